//! The kinds of launch for which a kernel gets code of its own, and which kind a launch is.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};
use std::time::Duration;

use coxa_compile::Result;
use coxa_compile::cpu::{LONGEST_GRID, Specialization};
use coxa_host::fork;
use coxa_runtime::Shape;

use super::bespoke::Classes;
use super::code::KernelCode;
use super::tuning::Tuning;

/// After this many block shapes, a kernel's further shapes share generic code.
const MAX_SPECIALIZED_SHAPES: usize = 6;

/// The code for one kind of launch, and how such launches have gone.
#[derive(Default)]
pub(super) struct Variant {
    pub specialization: Option<Specialization>,
    /// The cache is asked once.
    pub cached: OnceLock<Option<KernelCode>>,
    pub compiled: OnceLock<Result<KernelCode>>,
    /// The [`fork::generation`] in which a background compilation started.
    pub compiling_in: AtomicU32,
    /// The time spent in slower code, summed over threads and launches.
    pub slow_nanoseconds: AtomicU64,
    /// What the latest launch still expected to spend there.
    pub expected_nanoseconds: AtomicU64,
    /// What compiling would take, once a first attempt has found that out.
    pub price: OnceLock<Duration>,
    /// What a workgroup took lately, or zero before the first.
    pub workgroup_nanoseconds: AtomicU64,
    pub tuning: Tuning,
    pub classes: Classes,
}

impl Variant {
    pub fn is_being_compiled(&self) -> bool {
        self.compiling_in.load(Relaxed) == fork::generation() && !self.is_final()
    }

    /// The compiled code with which tuning starts.
    pub fn first_compiled(&self) -> Option<&KernelCode> {
        self.cached.get().and_then(Option::as_ref).or_else(|| self.compiled.get()?.as_ref().ok())
    }

    /// Whether it has reached its last tier.
    pub fn is_final(&self) -> bool {
        self.compiled.get().is_some() || self.cached.get().is_some_and(Option::is_some)
    }
}

#[derive(Default)]
pub(super) struct Variants {
    /// For each shape, the variant for any pointers and the one for pointers in separate allocations.
    specialized: [OnceLock<Box<[Variant; 2]>>; MAX_SPECIALIZED_SHAPES],
    pub generic: Variant,
}

impl Variants {
    /// `None` if this shape needs generic code, or if there are too many shapes.
    pub fn for_shape(&self, shape: &Shape) -> Option<&[Variant; 2]> {
        let is_usual = |(items, block): (u32, u32)| items.is_multiple_of(block) && items <= LONGEST_GRID;
        if !shape.grid.into_iter().zip(shape.block).all(is_usual) {
            return None;
        }
        let has_dynamic_lds = shape.dynamic_lds_bytes > 0;
        let wanted = |has_disjoint_pointers| {
            Some(Specialization { block: shape.block, has_dynamic_lds, has_disjoint_pointers })
        };
        let new = || {
            Box::new(
                [false, true]
                    .map(wanted)
                    .map(|specialization| Variant { specialization, ..Variant::default() }),
            )
        };
        let mut pairs = self.specialized.iter().map(|slot| &**slot.get_or_init(new));
        pairs.find(|pair| pair[0].specialization == wanted(false))
    }
}

/// What decides a launch's variant.
#[derive(Clone, Copy)]
pub struct LaunchFacts<'l> {
    pub shape: Shape,
    pub image_base: u64,
    pub arguments: &'l [u8],
}

/// A launch's variant. Which pointers matter is known only once the kernel is optimised, which may be while the launch
/// runs. Until then it has the variant for any pointers.
pub(super) struct Choice<'l> {
    pub facts: LaunchFacts<'l>,
    pub any_pointers: &'l Variant,
    pub disjoint_pointers: Option<&'l Variant>,
    /// Zero, or one more than whether it has settled on `disjoint_pointers`. A `OnceLock` slows an empty launch.
    settled: AtomicU8,
}

impl<'l> Choice<'l> {
    pub fn new(
        facts: LaunchFacts<'l>,
        any_pointers: &'l Variant,
        disjoint_pointers: Option<&'l Variant>,
    ) -> Self {
        Self { facts, any_pointers, disjoint_pointers, settled: AtomicU8::new(0) }
    }

    pub fn for_pointers(&self, are_disjoint: bool) -> &'l Variant {
        self.disjoint_pointers.filter(|_| are_disjoint).unwrap_or(self.any_pointers)
    }

    pub fn settled(&self) -> Option<&'l Variant> {
        self.settled.load(Relaxed).checked_sub(1).map(|are_disjoint| self.for_pointers(are_disjoint != 0))
    }

    /// The first call decides.
    pub fn settle(&self, are_disjoint: bool) -> &'l Variant {
        let earlier = self.settled.compare_exchange(0, 1 + u8::from(are_disjoint), Relaxed, Relaxed).err();
        self.for_pointers(earlier.map_or(are_disjoint, |earlier| earlier > 1))
    }
}
