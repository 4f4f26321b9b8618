//! The protocol between instrumented code and the checker: the kinds of probe, and where each puts its values.
//!
//! A probe passes its values, and gets its answer, in the *rows* of a [`Request`]. A row has a dword for each lane.

use coxa_ir::{Space, landmark};
use coxa_workgroup::Request;

use crate::shadow::AccessKind;

/// The first rows of an access: two pointers that its address may come from. A screen has them too.
pub const BASES_ROWS: usize = 4;
/// Outside global memory, the high half of the first pointer may say what its low half is: the constant of a direct
/// address, or the pointer that indices were added to.
pub const DIRECT: u32 = 1;
pub const POINTER: u32 = 2;

/// A write goes on with the origins of its uninitialised bits and of its NaN. From `BITS_ROW` it has the uninitialised
/// bits of each dword, and then the dwords.
pub const ORIGIN_ROW: usize = BASES_ROWS;
pub const NAN_ROW: usize = ORIGIN_ROW + 1;
pub const BITS_ROW: usize = NAN_ROW + 1;

/// Set in the first row of the answer if the lane must not make its access.
pub const REFUSED: u32 = 1 << 31;
/// A read's answer starts with the same two origins, and goes on with the uninitialised bits of each dword.
pub const READ_ANSWER_ROWS: usize = 2;
/// A flag in an origin: the bits have been through arithmetic, and not only copied.
pub const COMPUTED: u32 = 1;

pub const MAX_BYTES: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeKind {
    /// The first screen of a kernel. If it fails, a `WrittenRoot` follows for each pointer that the kernel writes through.
    Entry,
    /// Its address is the pointer's offset in the arguments.
    WrittenRoot,
    Barrier,
    /// Its first pointer is the stack pointer.
    Call,
    Return,
    /// A run of instructions starts, with the first pointer as EXEC.
    Step,
    /// The start of the device library's `malloc`, or of its `free`. The address is the argument.
    Allocator {
        frees: bool,
    },
    /// The address is the result of the call that has just returned.
    Returned,
    /// An instruction has made a NaN. The one row says whether an operand was one, and the answer is an origin.
    Nan,
    /// The wave reads a clock.
    Clock,
    /// An uninitialised value decides a branch or an address. The one row is its origin.
    UninitializedUse(UseKind),
    Access(MemoryAccess),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UseKind {
    Branch,
    Address,
}

// Too large for a register, so that its fields are not packed into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(align(32))]
pub struct MemoryAccess {
    pub space: Space,
    pub action: Action,
    pub kind: AccessKind,
    pub bytes: u32,
    /// Whether every lane's address is made from the same pointer, which is then the last of its bases.
    pub shares_pointer: bool,
    /// For a store through a pointer that the kernel also reads atomically. Before gfx942, nothing else tells an atomic
    /// store from a plain one.
    pub may_be_atomic: bool,
}

impl MemoryAccess {
    /// How many of its bytes must be within bounds.
    pub fn needed_bytes(self) -> u64 {
        if self.action == Action::ScalarRead { (self.bytes - 1) / 4 * 4 + 1 } else { self.bytes }.into()
    }

    /// Only atomics need to be aligned.
    #[inline]
    pub fn is_aligned(self, address: u64) -> bool {
        !self.action.is_atomic() || address.is_multiple_of(self.needed_bytes())
    }

    #[inline]
    pub fn answer_row(self) -> usize {
        Request::ROWS
            - 1
            - if self.action.writes() { 0 } else { READ_ANSWER_ROWS - 1 + self.bytes.div_ceil(4) as usize }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Read,
    /// The scalar unit reads whole dwords, even if the program needs only part of the last one.
    ScalarRead,
    Write,
    /// An atomic that keeps nothing of the old value.
    Swap,
    /// Any other atomic.
    Modify,
    /// An atomic addition whose result is used. Unless it adds zero, it is not a wait for a flag.
    FetchAdd,
}

impl Action {
    pub fn writes(self) -> bool {
        !matches!(self, Self::Read | Self::ScalarRead)
    }

    pub fn is_atomic(self) -> bool {
        matches!(self, Self::Swap | Self::Modify | Self::FetchAdd)
    }
}

// The probe numbers that follow those of `landmark`.
const BRANCH: u16 = 16;
const ADDRESS: u16 = 17;
const CLOCK: u16 = 18;
const ENTRY: u16 = 19;
const WRITTEN_ROOT: u16 = 20;
const NAN: u16 = 21;

// The fields of an access's probe number. The size is never zero, so it differs from the numbers above.
const MAY_BE_ATOMIC_SHIFT: u32 = 3;
const KIND_SHIFT: u32 = 4;
const SPACE_SHIFT: u32 = 6;
const BYTES_SHIFT: u32 = 8;
const SHARES_POINTER_SHIFT: u32 = 13;

static ACTIONS: [Action; 6] =
    [Action::Read, Action::ScalarRead, Action::Write, Action::Swap, Action::Modify, Action::FetchAdd];
static KINDS: [AccessKind; 3] = [AccessKind::Plain, AccessKind::Update, AccessKind::Synchronizing];

impl ProbeKind {
    pub fn number(self) -> u16 {
        match self {
            Self::Barrier => landmark::BARRIER,
            Self::Call => landmark::CALL,
            Self::Return => landmark::RETURN,
            Self::Step => landmark::STEP,
            Self::Allocator { frees: false } => landmark::MALLOC,
            Self::Allocator { frees: true } => landmark::FREE,
            Self::Returned => landmark::RESULT,
            Self::Clock => CLOCK,
            Self::Entry => ENTRY,
            Self::WrittenRoot => WRITTEN_ROOT,
            Self::Nan => NAN,
            Self::UninitializedUse(UseKind::Branch) => BRANCH,
            Self::UninitializedUse(UseKind::Address) => ADDRESS,
            Self::Access(MemoryAccess { space, action, kind, bytes, shares_pointer, may_be_atomic }) => {
                u16::from(shares_pointer) << SHARES_POINTER_SHIFT
                    | (bytes as u16) << BYTES_SHIFT
                    | (space as u16) << SPACE_SHIFT
                    | (kind as u16) << KIND_SHIFT
                    | u16::from(may_be_atomic) << MAY_BE_ATOMIC_SHIFT
                    | action as u16
            }
        }
    }

    #[inline(always)]
    pub fn of(number: u16) -> Self {
        let field = |start: u32, end: u32| usize::from(number >> start) % (1 << (end - start));
        match number {
            landmark::BARRIER => Self::Barrier,
            landmark::CALL => Self::Call,
            landmark::RETURN => Self::Return,
            landmark::STEP => Self::Step,
            landmark::MALLOC | landmark::FREE => Self::Allocator { frees: number == landmark::FREE },
            landmark::RESULT => Self::Returned,
            CLOCK => Self::Clock,
            ENTRY => Self::Entry,
            WRITTEN_ROOT => Self::WrittenRoot,
            NAN => Self::Nan,
            BRANCH => Self::UninitializedUse(UseKind::Branch),
            ADDRESS => Self::UninitializedUse(UseKind::Address),
            _ => Self::Access(MemoryAccess {
                space: Space::ALL[field(SPACE_SHIFT, BYTES_SHIFT)],
                action: ACTIONS[field(0, MAY_BE_ATOMIC_SHIFT)],
                kind: KINDS[field(KIND_SHIFT, SPACE_SHIFT)],
                bytes: field(BYTES_SHIFT, SHARES_POINTER_SHIFT) as u32,
                shares_pointer: number >> SHARES_POINTER_SHIFT & 1 != 0,
                may_be_atomic: number >> MAY_BE_ATOMIC_SHIFT & 1 != 0,
            }),
        }
    }
}
