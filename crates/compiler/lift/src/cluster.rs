//! Where a workgroup is in its cluster. One that was launched alone is a cluster of one.

use coxa_ir::{Builder, Expr, Input};

use crate::wave::Wave;

#[derive(Clone, Copy)]
pub(crate) struct Cluster<'b>(&'b Builder);

impl<'b> Cluster<'b> {
    pub fn of(wave: &Wave<'b>) -> Self {
        Self(wave.builder)
    }

    fn shape(self) -> Expr<'b> {
        self.0.input(Input::ClusterShape)
    }

    pub fn has_others(self) -> Expr<'b> {
        self.shape().differs(0)
    }

    fn sizes(self) -> [Expr<'b>; 3] {
        [0, 4, 8].map(|first| self.shape().field(first, 4) + 1)
    }

    pub fn workgroups(self) -> Expr<'b> {
        let [x, y, z] = self.sizes();
        x * y * z
    }

    /// The cluster's place in the grid.
    pub fn ids(self) -> [Expr<'b>; 3] {
        let sizes = self.sizes();
        [0, 1, 2].map(|axis| self.0.input(Input::WorkgroupId(axis)).div_unsigned(sizes[usize::from(axis)]))
    }

    /// The IDs of its first workgroup.
    pub fn first_workgroup(self) -> [Expr<'b>; 3] {
        let (ids, sizes) = (self.ids(), self.sizes());
        [0, 1, 2].map(|axis| ids[axis] * sizes[axis])
    }

    /// The workgroup's place in the cluster.
    fn position(self) -> [Expr<'b>; 3] {
        let first = self.first_workgroup();
        [0, 1, 2].map(|axis| self.0.input(Input::WorkgroupId(axis)) - first[usize::from(axis)])
    }

    /// `ttmp6`: the position, the sizes less one, and their product less one.
    pub fn description(self) -> Expr<'b> {
        let [x, y, z] = self.position();
        x | y << 4 | z << 8 | self.shape() << 12 | (self.workgroups() - 1) << 24
    }

    /// `IB_STS2`: from bit 6 an ID, which is zero outside a cluster, and from bit 21 the workgroup's flat position.
    pub fn status(self) -> Expr<'b> {
        let ([x, y, z], [width, height, _]) = (self.position(), self.sizes());
        self.has_others().low() << 6 | (x + width * (y + height * z)) << 21
    }
}
