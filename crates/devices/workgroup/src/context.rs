//! The state of a running workgroup. It is cut into strips of consecutive work-items, which run as coroutines on one
//! thread.

use std::sync::atomic::AtomicBool;

use coxa_ir::Question;

use crate::{AccessSite, Request, Rows, Shortcuts, Trail};

/// Resumes each strip in `first..end` whose state is below `limit`, in order, and runs it until it suspends or ends.
/// Returns the least state of all the strips in that range. If a strip reaches [`state::STOPPED`] or above, it returns
/// that state at once.
///
/// The caller may let a wave's strips pass a sync point only when none of them is below [`state::WAVE_SYNC`]. It may
/// let a workgroup's strips pass a barrier only when none is below [`state::BARRIER`].
pub type ResumeFn = unsafe extern "C" fn(context: *mut Context, first: u32, end: u32, limit: u32) -> u32;

/// Performs the [encoded service](crate::Service::encode) on [`Context::request`], for the given strip and machine
/// instruction. Returns false if the launch must fail.
pub type ServeFn = unsafe extern "C" fn(context: *mut Context, service: u32, strip: u32, origin: u32) -> bool;

/// Answers an `Op::Screen` of a wave. [`Context::request`] has its pointers, and the address at which each row starts.
pub type ScreenFn = unsafe extern "C" fn(
    context: *mut Context,
    question: Question,
    origin: u32,
    wave: u32,
    mask: u64,
    rows: Rows,
) -> u32;

/// A strip's state is one of these classes, which says why it is suspended, plus the index of its resume point in
/// [`Layout::state_origins`].
pub mod state {
    pub const START: u32 = 0;
    pub const YIELD: u32 = 1 << 24;
    /// A yield to the workgroup's other waves, by one that is waiting for nothing.
    pub const PACED: u32 = YIELD | INDEX;
    pub const WAVE_SYNC: u32 = 2 << 24;
    pub const BARRIER: u32 = 3 << 24;
    pub const DONE: u32 = 4 << 24;
    /// A loop saw `Context::stop`. `Context::detail` is the loop's address.
    pub const STOPPED: u32 = 5 << 24;
    /// `Context::detail` is the index of the function's trap.
    pub const TRAPPED: u32 = 6 << 24;
    /// `Context::serve` refused a request.
    pub const FAILED: u32 = 7 << 24;
    /// The bits of a state that hold the index.
    pub const INDEX: u32 = YIELD - 1;
}

/// The step of the yield counter: 2^32 over the golden ratio, whose multiples have no short period. If all time slices
/// had the same length, a loop that takes and releases a lock might hold it at the end of every one.
pub const YIELD_COUNTER_STEP: u32 = 0x9e37_79b9;

/// What one translation of a kernel needs from its caller.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Layout {
    /// The work-items in a strip: a power of two, at most a wave. Only strips that hold one are run.
    pub lanes: u32,
    /// The size of each strip's frame. A multiple of 64.
    pub frame_bytes: u32,
    /// The size of each wave's exchange memory. A multiple of 64.
    pub exchange_bytes: u32,
    /// The address of the machine instruction at each resume point.
    pub state_origins: Vec<u32>,
    /// Whether the code has wave sync points. If so, all the strips of a wave must run, even those with no work-item.
    pub has_wave_syncs: bool,
    /// Whether it is proved to wait for no other workgroup, and so needs no time slices to make progress.
    pub never_waits: bool,
    /// Whether the first strip does the work of all, so that no other must be run.
    pub is_fused: bool,
    /// Whether strips take the work-items along y first.
    pub is_transposed: bool,
    /// The accesses that it records in the [`Trail`].
    pub accesses: Vec<AccessSite>,
    /// It is there if the code is a [`RoundFn`](crate::RoundFn), and not a [`ResumeFn`].
    pub rounds: Option<RoundLayout>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct RoundLayout {
    /// For each resume point, the class of state in which strips wait there.
    pub classes: Vec<u32>,
    /// The 64-bit words at [`Context::states`]: the [`StripSets`](crate::StripSets), and then the code's own.
    pub words: u32,
}

/// What compiled code and the interpreter are given. Each buffer is 64-byte aligned, and has [`Context::SLACK`]
/// accessible bytes after its end.
#[repr(C)]
pub struct Context {
    pub kernarg: u64,
    pub dispatch_packet: u64,
    pub queue: u64,
    pub image_base: u64,
    pub grid_barriers: u64,
    pub cluster_shape: u32,
    pub workgroup_id: [u32; 3],
    pub workgroup_size: [u32; 3],
    pub lds_bytes: u32,
    /// The scratch of each work-item. A multiple of 4.
    pub scratch_bytes: u32,
    pub lds: *mut u8,
    /// The scratch of each strip in order. Within one, dword `d` of lane `l` is at byte `4 * (d * lanes + l)`.
    pub scratch: *mut u8,
    /// The frame of each strip in order. It holds the values that are live across a suspension.
    pub frames: *mut u8,
    /// The exchange memory of each wave in order.
    pub exchange: *mut u8,
    /// The state of each strip, which is [`state::START`] for a new workgroup. Or else the
    /// [`StripSets`](crate::StripSets).
    pub states: *mut u32,
    /// Every loop polls it, and ends the launch if it is set.
    pub stop: *const AtomicBool,
    /// More about a failure. See [`state::STOPPED`] and [`state::TRAPPED`].
    pub detail: u32,
    /// It advances by [`YIELD_COUNTER_STEP`], and decides when strips yield.
    pub yield_counter: u32,
    /// Whether the launch is so large that its data is unlikely to be in the caches.
    pub is_large: bool,
    pub serve: ServeFn,
    /// The same, with LLVM's `preserve_all` convention.
    pub serve_rarely: ServeFn,
    pub screen: ScreenFn,
    /// Only checked code has them.
    pub shortcuts: *mut Shortcuts,
    /// Those that `Op::Count` adds to.
    pub counters: *mut u64,
    pub trail: Trail,
    pub request: Request,
}

impl Context {
    pub const SLACK: usize = 4096;

    /// A length between a half and one and a half times `length`, which is different at each call.
    #[inline]
    pub fn jitter(&mut self, length: i32) -> i32 {
        self.yield_counter = self.yield_counter.wrapping_add(YIELD_COUNTER_STEP);
        length / 2 + ((i64::from(self.yield_counter) * i64::from(length)) >> 32) as i32
    }
}
