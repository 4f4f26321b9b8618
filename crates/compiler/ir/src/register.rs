//! The numbers of the registers in a wave's *register file*, through which the fragments of a kernel pass its state.
//!
//! The hardware's scalar registers have their own numbers, and EXEC is two of them.

/// 0 or 1.
pub const SCC: u16 = 176;
pub const MODE: u16 = 177;
/// The address, in the code object, at which the wave goes on. It is 0 for a new wave.
pub const PC: u16 = 178;
/// The address of the instruction that computed [`PC`], or 0 after a branch.
pub const JUMP_SOURCE: u16 = 179;
/// A [`Stop`].
pub const STOP: u16 = 180;
/// Counts down to the wave's next yield.
pub const FUEL: u16 = 181;
/// The index of the block at which a fragment of several starts.
pub const ENTRY: u16 = 182;
/// 1 while the wave waits at a barrier across the grid, for the count in [`AWAITED`].
pub const IS_AWAITING: u16 = 183;
pub const AWAITED: u16 = 184;
/// After a computed jump, the upper half of its distance from the code object's start.
pub const PC_HIGH: u16 = 185;
/// Which code object [`PC`] is in. It is 0 for the kernel's own.
pub const OBJECT: u16 = 186;
/// 1 if the wave has read LDS since the other waves last had a turn.
pub const HAS_READ_LDS: u16 = 187;
/// 1 if the wave does not wait for the others at a [`Pause::InStep`](crate::Pause). Only a debugger sets it.
pub const RUNS_AHEAD: u16 = 188;

pub const FIRST_VECTOR: u16 = 189;
/// A target has either accumulators or, in wave32, 1,024 vector registers.
pub const FIRST_ACCUMULATOR: u16 = FIRST_VECTOR + 256;
pub const COUNT: u16 = FIRST_VECTOR + 1024;

/// How many of them a wave of this size can have.
pub const fn count(lanes: u32) -> u16 {
    if lanes > 32 { FIRST_ACCUMULATOR + 256 } else { COUNT }
}

pub fn is_scalar(number: u16) -> bool {
    number < FIRST_VECTOR
}

listed! {
    /// What a wave does after a fragment.
    Stop {
        /// It goes on at once.
        None,
        Yield,
        /// It lets the other waves of its workgroup catch up.
        Pace,
        Barrier,
        End,
    }
}
