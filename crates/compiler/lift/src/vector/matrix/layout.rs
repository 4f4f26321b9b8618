//! Which lane and which part of its registers holds each element of a matrix product.

use coxa_ir::Expr;

use crate::element::ElementType;

/// The schemes by which elements are spread over lanes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LaneScheme {
    Cdna,
    /// Every 16 lanes hold a whole copy of both factors.
    Gfx11,
    Gfx12,
    /// Its results lie as gfx12's do.
    Cdna5,
}

/// A product of `blocks` independent pairs of matrices, each giving `size` rows and columns.
#[derive(Clone, Copy)]
pub(super) struct MatrixLayout {
    pub scheme: LaneScheme,
    pub lanes: u32,
    pub size: u32,
    pub depth: u32,
    pub blocks: u32,
    pub is_sparse: bool,
    /// Whether it is one of the products that take 4, 6 and 8 bits.
    pub is_microscaled: bool,
}

/// How the `depth` elements of one row of A, or one column of B, are distributed among groups of lanes.
#[derive(Clone, Copy)]
pub(super) struct Distribution {
    /// How many consecutive elements a lane gets in each round.
    run: u32,
    groups: u32,
    /// Whether the second and third of four groups change places.
    is_crossed: bool,
}

impl Distribution {
    /// The group that holds element `k`, and its index among a lane's elements.
    pub fn locate(self, k: u32) -> (u32, u32) {
        let round = k / (self.run * self.groups);
        let group = k / self.run % self.groups;
        (if self.is_crossed { group >> 1 | (group & 1) << 1 } else { group }, round * self.run + k % self.run)
    }

    pub fn elements_per_lane(self, depth: u32) -> u32 {
        depth / self.groups
    }
}

impl MatrixLayout {
    /// The number of lanes in a group of [`Distribution`].
    pub fn group_lanes(self) -> u32 {
        self.size * self.blocks
    }

    /// A sparse A is counted as if its zeros were stored.
    pub fn distribution(self, element: ElementType, is_first_factor: bool) -> Distribution {
        let stored_bits = (self.depth * element.bits()) >> u32::from(self.is_sparse && is_first_factor);
        let groups = match self.scheme {
            LaneScheme::Gfx11 => 1,
            // A lane holds at least one register.
            _ => (self.lanes / self.group_lanes()).min(stored_bits / 32),
        };
        if self.scheme == LaneScheme::Cdna5 {
            let run = match element.bits() {
                ..8 => 32,
                _ if self.is_sparse || self.is_microscaled => 16,
                _ => (self.depth / groups).min(8),
            };
            return Distribution { run, groups, is_crossed: false };
        }
        let is_split = self.scheme == LaneScheme::Cdna && stored_bits / groups == 256;
        let is_crossed = self.scheme == LaneScheme::Gfx12 && groups == 4;
        Distribution { run: self.depth / groups / if is_split { 2 } else { 1 }, groups, is_crossed }
    }

    pub fn results_per_lane(self) -> u32 {
        self.size * self.size * self.blocks / self.lanes
    }

    /// The block and the row of a lane's result. Its column is the lane's number modulo the size.
    pub fn result_position<'b>(self, lane: Expr<'b>, result: u32, is_double: bool) -> (Expr<'b>, Expr<'b>) {
        let size_bits = self.size.trailing_zeros();
        let group = lane >> size_bits;
        let groups = self.lanes / self.size;
        let row = match self.scheme {
            LaneScheme::Cdna if is_double && self.blocks > 1 => return (group & 3, group >> 2),
            LaneScheme::Cdna if !is_double => (group << 2) + (result / 4 * groups * 4 + result % 4),
            LaneScheme::Cdna | LaneScheme::Gfx11 => group + result * groups,
            LaneScheme::Gfx12 | LaneScheme::Cdna5 => ((group & 1) << 3) + (group >> 1 << 2) + result,
        };
        if self.blocks == 1 { (lane.builder.u32(0), row) } else { (row >> size_bits, row & (self.size - 1)) }
    }
}
