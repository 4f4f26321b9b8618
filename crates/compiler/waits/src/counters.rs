//! The counters of a wave's outstanding memory instructions, and the waits for them.
//!
//! An instruction joins a *queue* when it is issued. A counter is the length of a queue, or for `lgkmcnt` of two.
//!
//! - The vector and LDS queues each complete in order. While an instruction is outstanding, so are the `n` behind
//!   it, and its counter is above `n` whatever else it counts. So a wait for `n` or less covers that instruction.
//! - The scalar queue completes in any order, so only a wait for zero covers anything in it.
//! - Issue stalls while a counter is at its maximum, so each instruction implies a wait for the maximum.
//!
//! Counting an instruction can only make earlier ones complete sooner. So one that may count, such as a cache
//! invalidation, is taken to. The counters that guard no load's result (`vscnt`, `storecnt`, `expcnt`) are left out.

use std::fmt;

use coxa_isa::Operation::{self, *};
use coxa_isa::{Family, Feature, Operand, Scalar, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Queue {
    /// `vmcnt`, or gfx12's `loadcnt`.
    Vector,
    /// `lgkmcnt`, or gfx12's `dscnt`.
    Lds,
    /// `lgkmcnt`, or gfx12's `kmcnt`.
    Scalar,
}

impl Queue {
    pub const ALL: [Self; 3] = [Self::Vector, Self::Lds, Self::Scalar];
    pub const IN_ORDER: [Self; 2] = [Self::Vector, Self::Lds];

    /// The most that its counter can hold. In a wait, this count waits for nothing.
    pub fn capacity(self, family: Family) -> u8 {
        use Family::*;
        match (self, family) {
            (_, Gfx7 | Gfx8) | (Self::Lds | Self::Scalar, Gfx9 | Cdna2 | Cdna3) => 15,
            (Self::Scalar, Gfx12 | Cdna5) => 31,
            (_, Gfx9 | Cdna2 | Cdna3 | Gfx10 | Gfx11 | Gfx12 | Cdna5) => 63,
        }
    }

    /// Whether a wait for `count` covers an instruction that has `behind` others after it in the queue.
    pub fn covers(self, count: u8, behind: u64) -> bool {
        count == 0 || self != Self::Scalar && behind >= count.into()
    }
}

/// A set of queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Queues(u8);

impl Queues {
    pub const NONE: Self = Self(0);
    pub const VECTOR: Self = Self(1 << Queue::Vector as u8);
    pub const LDS: Self = Self(1 << Queue::Lds as u8);
    pub const SCALAR: Self = Self(1 << Queue::Scalar as u8);
    pub const FLAT: Self = Self(Self::VECTOR.0 | Self::LDS.0);

    pub fn contains(self, queue: Queue) -> bool {
        self.0 >> queue as u8 & 1 != 0
    }

    pub fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// The count that an instruction waits for in each of [`Queue::ALL`]. One that cannot be known is taken as zero.
pub(crate) fn awaited_counts(target: Target, operation: Operation, scalar: &Scalar) -> [Option<u8>; 3] {
    use Family::*;
    let field = |lowest: u32, width: u32| (scalar.immediate >> lowest & ((1 << width) - 1)) as u8;
    let lgkm = |vector, count| [vector, Some(count), Some(count)];
    // These add a register to their constant.
    let sum = || if scalar.dst == Some(Operand::Null) { field(0, 6) } else { 0 };
    match operation {
        s_waitcnt => match target.family() {
            Gfx7 | Gfx8 => lgkm(Some(field(0, 4)), field(8, 4)),
            Gfx9 | Cdna2 | Cdna3 => lgkm(Some(field(0, 4) | field(14, 2) << 4), field(8, 4)),
            Gfx10 => lgkm(Some(field(0, 4) | field(14, 2) << 4), field(8, 6)),
            Gfx11 => lgkm(Some(field(10, 6)), field(4, 6)),
            // It ignores its operand, and acts as `s_wait_idle`.
            Gfx12 | Cdna5 => [Some(0); 3],
        },
        s_waitcnt_vmcnt => [Some(sum()), None, None],
        s_waitcnt_lgkmcnt => lgkm(None, sum()),
        s_wait_loadcnt => [Some(field(0, 6)), None, None],
        s_wait_dscnt | s_wait_storecnt_dscnt => [None, Some(field(0, 6)), None],
        s_wait_loadcnt_dscnt => [Some(field(8, 6)), Some(field(0, 6)), None],
        s_wait_kmcnt => [None, None, Some(field(0, 5))],
        s_wait_idle => [Some(0); 3],
        s_barrier if target.has(Feature::BarrierWaitsForCounters) => [Some(0); 3],
        _ => [None; 3],
    }
}

/// The weakest wait that covers a load. It displays as an instruction of the kernel's target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Wait {
    pub(crate) family: Family,
    /// For each of [`Queue::ALL`].
    pub(crate) counts: [Option<u8>; 3],
}

impl fmt::Display for Wait {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Family::*;
        let [vector, lds, scalar] = self.counts;
        match (self.family, vector, lds) {
            (Gfx12 | Cdna5, Some(vector), Some(lds)) => {
                write!(formatter, "s_wait_loadcnt_dscnt {:#x}", u16::from_be_bytes([vector, lds]))
            }
            (Gfx12 | Cdna5, Some(count), None) => write!(formatter, "s_wait_loadcnt {count:#x}"),
            (Gfx12 | Cdna5, None, Some(count)) => write!(formatter, "s_wait_dscnt {count:#x}"),
            (Gfx12 | Cdna5, None, None) => formatter.write_str("s_wait_kmcnt 0x0"),
            (Gfx7 | Gfx8 | Gfx9 | Cdna2 | Cdna3 | Gfx10 | Gfx11, ..) => {
                formatter.write_str("s_waitcnt")?;
                vector.iter().try_for_each(|count| write!(formatter, " vmcnt({count})"))?;
                lds.or(scalar).iter().try_for_each(|count| write!(formatter, " lgkmcnt({count})"))
            }
        }
    }
}
