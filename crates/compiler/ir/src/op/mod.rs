//! The operations of the IR.

mod arithmetic;
mod memory;
mod tensor;

pub use arithmetic::*;
pub use memory::*;
pub use tensor::*;

use crate::Type;

/// Each variant's comment lists its arguments. A *mask* is a `Bool` that says which lanes take part.
/// [`Stage::allows`](crate::Stage::allows) says at which stages each operation may appear.
///
/// The operations that look across lanes see the whole wave, except at [`Stage::Strips`](crate::Stage), where they see
/// only the strip's own lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Op {
    Const(u64),
    /// A register that nothing has written. A pass may give it any value; the engines give it zero.
    Undefined,
    Input(Input),
    /// One value for each predecessor of its block, in their order.
    Phi,
    Unary(Unary),
    Binary(Binary),
    Compare(Compare),
    /// `a * b + c`, rounded once.
    Fma,
    /// Condition, value if true, value if false.
    Select,
    /// Mask, new value, old value. It means what `Select` does, and marks a register write under EXEC.
    Merge,
    Math(Math),

    /// Boolean: the integer whose bit `i` is the argument in lane `i`.
    ///
    /// At `Strips`, `i` counts from the strip's first lane, and the bits above its lanes are zero. At `Synced` and
    /// `Threads` it still covers the wave, and all the wave's threads reach it together.
    Ballot,
    /// Integer: bit `i` of it, in lane `i`. It is the inverse of `Ballot`, and numbers lanes in the same way.
    LaneBit,
    /// Mask, condition: whether the condition holds in any lane of the mask.
    ///
    /// At `Strips` it covers only the strip. The wave's own `Any` has become a `Ballot` by then, unless the strip is a
    /// whole wave.
    Any,
    /// Mask: whether it is non-empty. Only a branch may use it, and that branch is proved to make no difference to a
    /// lane outside the mask. So each part of the wave may test only its own lanes.
    LocalAny(Skip),
    /// Two integers as wide as the wave, and EXEC: whether the integers differ. The `masks` pass turns it into an `Any`
    /// if they are masks, and into a plain comparison if not.
    Differs,
    /// Mask, value: the value in the first lane of the mask, or in lane 0 if the mask is empty.
    FirstLane,
    /// Value, uniform lane number. Lanes are numbered as for `Shuffle`.
    ReadLane,
    /// Old value, uniform lane number, uniform new value.
    WriteLane,
    /// Value, lane number: each lane reads the value from the lane that it names. Lane numbers wrap at the wave's size.
    ///
    /// At `Strips`, they count from the strip's first lane and wrap at its size. At `Synced` and `Threads` it still
    /// covers the wave, and all the wave's threads reach it together.
    Shuffle,
    /// Some dwords: the same elements in other lanes and dwords. It is only in code for tensor cores.
    Relayout(BitOrder),
    /// The dwords of A, of B and of four addends: the four dwords of the sums. Each 32 lanes make one product.
    MatrixProduct(Factors),

    /// Mask, address. Lanes outside the mask get any value.
    Load(AccessFlags),
    /// The `I32` or `I64` at this dword of a `Words`.
    Part(u8),
    /// Mask, address, and values that lie one after another. Where lanes conflict, one of them wins.
    Store(AccessFlags),
    /// Mask, address, operand, and a second operand if [`Atomic::has_second_operand`]. Returns the old value.
    Atomic(Space, Atomic),
    /// Orders all the wave's accesses before it with all those after it, for every wave in the scope.
    Fence(Scope),
    /// As `Fence`, except that a load after it may pass a store before it.
    Release(Scope),
    /// Waits for every wave of the workgroup that has not ended.
    Barrier,
    /// Lets other waves run.
    Yield,
    /// A conditional yield, in a loop that may be waiting for another wave. It is true when the time slice is over.
    Preempt,
    /// Uniform address and goal: waits until the counter there reaches the goal. The lifter expands it into a loop
    /// before it returns.
    Await,
    /// Marks a wait for the wave's stores to complete, which is all that some fences compile to. It does nothing
    /// itself. The lifter keeps one only before a store for which it may be the release.
    AwaitStores,
    /// Tells the host that a hostcall is waiting.
    Interrupt,
    /// Mask, `I64`, and any dwords: calls the launch's tool, unless the mask is empty. The tool defines what the
    /// number means. The result is zero outside the mask.
    Probe(u16),
    /// Mask, address and two uniform `I64`: asks the checker whether an access needs no probe. The result is a uniform
    /// `I32`, which is zero if it needs none or the mask is empty.
    Screen(Question),
    /// A uniform `I32` that is nearly always zero: whether it is not. A branch on it is laid out for that.
    Rare,
    /// Mask, uniform `I32`: adds that much for each lane of the mask to this one of the tool's counters.
    Count(u32),
    /// Mask: records that these lanes are at its origin, for the report of a failure that no mask explains.
    Position,
    /// In a fused function, records that the code which follows is this strip's.
    Strip(u8),
    /// A counter that runs at 100 MHz. The parts of a wave read it at different times.
    Clock,

    /// The `I32` in this [register](crate::register) of the wave's register file. Only a fragment has one.
    ReadRegister(u16),
    /// Value: sets all the lanes of a register. A scalar register takes only a uniform value.
    WriteRegister(u16),

    /// A constant for each lane of a strip, by its index in [`crate::Function::patterns`].
    Pattern(u32),
    /// A wave sync point: waits for the wave's other strips or threads, and orders their accesses.
    WaveSync,
    /// Actual address, uniform guard, offsets, and a uniform base for each of the strip's equal rows of lanes.
    ///
    /// The result is the actual address. Where the guard holds, that equals the row's base plus the offsets, which are
    /// sign-extended and multiplied by `scale`. They are often a `Pattern`.
    Address {
        scale: u8,
    },
}

/// What a [`Op::Screen`] asks. The checker defines all but the fields that engines read here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[repr(transparent)]
pub struct Question(pub u32);

/// How an engine may pass a screen without calling the checker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortcut {
    None,
    /// If its addresses are in a window that the checker has left open.
    Window,
    /// If it has the fingerprint that the checker expects next.
    Trace,
}

impl Question {
    const NUMBER_BITS: u32 = 14;

    /// `index` tells most screens of a function apart.
    #[inline]
    pub fn new(index: u16, number: u16, shortcut: Shortcut) -> Self {
        Self(u32::from(index) << 16 | (shortcut as u32) << Self::NUMBER_BITS | u32::from(number))
    }

    #[inline]
    pub fn index(self) -> usize {
        (self.0 >> 16) as usize
    }

    #[inline]
    pub fn number(self) -> u16 {
        self.0 as u16 % (1 << Self::NUMBER_BITS)
    }

    #[inline]
    pub fn shortcut(self) -> Shortcut {
        match self.0 as u16 >> Self::NUMBER_BITS {
            1 => Shortcut::Window,
            2 => Shortcut::Trace,
            _ => Shortcut::None,
        }
    }
}

/// The checks that instrumented code makes only if they are wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct OptionalChecks {
    pub waits: bool,
    pub nans: bool,
}

/// The numbers of the probes that the lifter can add for a tool, at events that only the machine code shows.
pub mod landmark {
    /// Its mask has the threads that reach it.
    pub const BARRIER: u16 = 0;
    /// Its `I64` is the stack pointer.
    pub const CALL: u16 = 1;
    /// At the instruction after a call.
    pub const RETURN: u16 = 2;
    /// At the start of a run of instructions whose waits are followed, with EXEC as its mask. Also at a
    /// [`Pause`](crate::Pause), for all lanes.
    pub const STEP: u16 = 3;
    /// At the start of the device library's `malloc` and `free`, with the argument in each lane of EXEC.
    pub const MALLOC: u16 = 4;
    pub const FREE: u16 = 5;
    /// After a `RETURN` in code that has those functions, with the result in each lane of EXEC.
    pub const RESULT: u16 = 6;
}

/// The values that a wave starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Input {
    Kernarg,
    DispatchPacket,
    /// An `amd_queue_t`, from which gfx8 code reads the apertures.
    Queue,
    ImageBase,
    /// Counters in global memory that start at zero: eight for barriers across the grid, or the
    /// [workgroups' records](crate::barrier_record).
    GridBarriers,
    /// The size of the launch's clusters, as [`cluster_shape`](crate::cluster_shape) encodes it.
    ClusterShape,
    WorkgroupId(u8),
    WorkItemId(u8),
    LaneId,
    /// The first value of EXEC: false in the lanes that pad a workgroup to whole waves.
    Launched,
    /// The wave's index in its workgroup.
    WaveId,
    /// The size of this workgroup, which at the grid's edge can be less than the launch's.
    WorkgroupSize(u8),
    /// The index in the workgroup of the strip's first work-item.
    StripStart,
}

impl Input {
    pub fn ty(self) -> Type {
        match self {
            Self::Kernarg | Self::DispatchPacket | Self::Queue | Self::ImageBase | Self::GridBarriers => {
                Type::I64
            }
            Self::Launched => Type::Bool,
            _ => Type::I32,
        }
    }
}

listed! {
    /// The state of a part of the wave after it skips code because none of its own lanes is in the mask.
    Skip {
        /// Its values are those that it would have had by running the code.
        Exact,
        /// Some values are stale, but only the code for other lanes uses them.
        Stale,
    }
}

impl Op {
    /// Whether it is *unpinned*: it belongs to no block, and is available everywhere.
    pub fn is_unpinned(self) -> bool {
        matches!(self, Self::Const(_) | Self::Undefined | Self::Input(_) | Self::Pattern(_))
    }

    /// Whether each lane's result depends only on that lane's arguments, as [`crate::evaluate`] computes it.
    pub fn is_arithmetic(self) -> bool {
        matches!(
            self,
            Self::Unary(_) | Self::Binary(_) | Self::Compare(_) | Self::Fma | Self::Select | Self::Merge
        )
    }

    /// Whether a lane's result depends on the other lanes' arguments or on their number, apart from a local branch.
    pub fn crosses_lanes(self) -> bool {
        use Op::*;
        matches!(
            self,
            Any | Ballot
                | LaneBit
                | FirstLane
                | ReadLane
                | WriteLane
                | Shuffle
                | Relayout(_)
                | MatrixProduct(_)
        )
    }

    /// Whether it must run even if nothing uses its result.
    pub fn has_effect(self) -> bool {
        match self {
            Self::Load(access) => access.coherence == Coherence::Volatile,
            Self::Store(_) | Self::Atomic(..) | Self::Fence(_) | Self::Release(_) => true,
            Self::Interrupt | Self::Preempt | Self::Await | Self::AwaitStores | Self::WriteRegister(_) => {
                true
            }
            _ => self.suspends() || self.calls_tool() || self.only_records(),
        }
    }

    /// Whether its only effect is a record that the kernel cannot see, so that it orders nothing.
    pub fn only_records(self) -> bool {
        matches!(self, Self::Count(_) | Self::Position | Self::Strip(_))
    }

    pub fn calls_tool(self) -> bool {
        matches!(self, Self::Probe(_) | Self::Screen(_))
    }

    /// Whether it shows that the kernel reads *flags*: memory that other workgroups or the host write while it runs.
    pub fn reads_flag(self) -> bool {
        self == Self::Load(AccessFlags { space: Space::Global, coherence: Coherence::Volatile })
            || matches!(self, Self::Fence(Scope::Device | Scope::System))
    }

    /// Whether a strip stops here, to be resumed later.
    pub fn suspends(self) -> bool {
        matches!(self, Self::Barrier | Self::Yield | Self::WaveSync)
    }

    /// Whether the same arguments always give the same result.
    pub fn is_pure(self) -> bool {
        match self {
            Self::Load(access) => access.coherence == Coherence::Invariant,
            Self::Phi | Self::Clock | Self::ReadRegister(_) => false,
            _ => !self.has_effect(),
        }
    }

    /// The memory that it touches. Its first two arguments are then a mask and an address.
    pub fn space(self) -> Option<Space> {
        match self {
            Self::Load(access) | Self::Store(access) => Some(access.space),
            Self::Atomic(space, _) => Some(space),
            _ => None,
        }
    }
}
