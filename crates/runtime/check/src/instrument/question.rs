//! What instrumented code asks, and where it puts the values that go with each question.

use coxa_ir::{Space, landmark};
use coxa_workgroup::Request;

use crate::cells::Manner;

/// The first rows of an access to global memory: two pointers that its address may come from.
pub const BASES_ROWS: usize = 4;

/// In the first row of an access's answer, which also has the origin of any uninitialised bits that it read.
/// A read's further rows are those bits.
pub const ALLOWED: u32 = 1 << 31;
/// In an origin: the bits did not come from there by copying alone.
pub const COMPUTED: u32 = 1;

pub const MAX_BYTES: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    Barrier,
    Call,
    Return,
    /// The wave reads a clock.
    Clock,
    /// The one row is the origin of an uninitialised value that decides this.
    Decides(Outcome),
    Access(Access),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Branch,
    Address,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub space: Space,
    pub action: Action,
    pub manner: Manner,
    pub bytes: u32,
    /// Whether every lane's address is made from the same pointer, which is then the last of its bases.
    pub shares_pointer: bool,
}

impl Access {
    /// How many of its bytes must be within bounds.
    pub fn needed_bytes(self) -> u64 {
        if self.action == Action::ScalarRead { (self.bytes - 1) / 4 * 4 + 1 } else { self.bytes }.into()
    }

    #[inline]
    pub fn answer_row(self) -> usize {
        Request::ROWS - 1 - if self.action.writes() { 0 } else { self.bytes.div_ceil(4) as usize }
    }

    /// From this row a write has the uninitialised bits of each dword, and then the dwords. The row before has the
    /// origin of those bits.
    #[inline]
    pub fn bits_row(self) -> usize {
        if self.space == Space::Global { BASES_ROWS + 1 } else { 1 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Read,
    /// The scalar unit reads whole dwords, however little of them it wants.
    ScalarRead,
    Write,
    /// An atomic that keeps nothing of the old value.
    Swap,
    Modify,
    /// An atomic addition whose result is used. Unless it adds zero, it is no wait for a flag.
    Count,
}

impl Action {
    pub fn writes(self) -> bool {
        !matches!(self, Self::Read | Self::ScalarRead)
    }

    pub fn is_atomic(self) -> bool {
        matches!(self, Self::Swap | Self::Modify | Self::Count)
    }
}

const BRANCH: u16 = 3;
const ADDRESS: u16 = 4;
const CLOCK: u16 = 5;

impl Question {
    pub fn number(self) -> u16 {
        match self {
            Self::Barrier => landmark::BARRIER,
            Self::Call => landmark::CALL,
            Self::Return => landmark::RETURN,
            Self::Clock => CLOCK,
            Self::Decides(Outcome::Branch) => BRANCH,
            Self::Decides(Outcome::Address) => ADDRESS,
            Self::Access(Access { space, action, manner, bytes, shares_pointer }) => {
                let kind = (space as u16) << 6 | (manner as u16) << 4 | action as u16;
                u16::from(shares_pointer) << 13 | (bytes as u16) << 8 | kind
            }
        }
    }

    #[inline(always)]
    pub fn of(number: u16) -> Self {
        let field = |shift: u32, width: u32| usize::from(number >> shift) % (1 << width);
        match number {
            landmark::BARRIER => Self::Barrier,
            landmark::CALL => Self::Call,
            landmark::RETURN => Self::Return,
            CLOCK => Self::Clock,
            BRANCH => Self::Decides(Outcome::Branch),
            ADDRESS => Self::Decides(Outcome::Address),
            _ => Self::Access(Access {
                space: Space::ALL[field(6, 2)],
                action: [
                    Action::Read,
                    Action::ScalarRead,
                    Action::Write,
                    Action::Swap,
                    Action::Modify,
                    Action::Count,
                ][field(0, 4)],
                manner: [Manner::Plain, Manner::Update, Manner::Signal][field(4, 2)],
                bytes: field(8, 5) as u32,
                shares_pointer: field(13, 1) != 0,
            }),
        }
    }
}
