//! A workgroup is cut into strips of consecutive work-items, which take turns on one thread.

use std::sync::atomic::AtomicBool;

use crate::Request;

/// Runs each strip in `first..end` whose point is below `limit`, in order, until it next suspends or ends.
/// Returns the least point among all the strips in that range, or at once a point from [`point::STOPPED`] up.
///
/// A wave's strips may pass a meeting point only when none of them is below [`point::MEET`], and a
/// workgroup's may pass a barrier only when none is below [`point::BARRIER`].
pub type Sweep = unsafe extern "C" fn(context: *mut Context, first: u32, end: u32, limit: u32) -> u32;

/// Where a strip goes on from: one of these classes, plus an index into [`Layout::point_origins`].
pub mod point {
    pub const START: u32 = 0;
    pub const YIELD: u32 = 1 << 24;
    pub const MEET: u32 = 2 << 24;
    pub const BARRIER: u32 = 3 << 24;
    pub const DONE: u32 = 4 << 24;
    /// A loop saw `Context::stop`. `Context::detail` is the loop's address.
    pub const STOPPED: u32 = 5 << 24;
    /// `Context::detail` is the index of the function's trap.
    pub const TRAPPED: u32 = 6 << 24;
    /// `Context::serve` refused a request.
    pub const FAILED: u32 = 7 << 24;
    pub const INDEX: u32 = YIELD - 1;
}

/// 2^32 over the golden ratio, whose multiples fall into step with no loop. If turns were all of one length, a loop that
/// takes and releases a lock might hold it at the end of each.
pub const PHASE_STEP: u32 = 0x9e37_79b9;

/// What one translation of a kernel needs from its caller.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Layout {
    /// The work-items in a strip: a power of two, at most a wave. Only strips that hold one are run.
    pub lanes: u32,
    /// For each strip. A multiple of 64.
    pub frame_bytes: u32,
    /// For each wave. A multiple of 64.
    pub exchange_bytes: u32,
    /// The address of the machine instruction at each point where a strip suspends.
    pub point_origins: Vec<u32>,
    /// Whether strips meet. If so, all the strips of a wave must run, even those with no work-item.
    pub meets: bool,
}

/// Each buffer is 64-byte aligned, and has [`Context::SLACK`] accessible bytes after its end.
#[repr(C)]
pub struct Context {
    pub kernarg: u64,
    pub dispatch_packet: u64,
    pub queue: u64,
    pub image_base: u64,
    pub grid_barriers: u64,
    pub workgroup_id: [u32; 3],
    pub workgroup_size: [u32; 3],
    pub lds_bytes: u32,
    /// For each work-item. A multiple of 4.
    pub scratch_bytes: u32,
    pub lds: *mut u8,
    /// Strip after strip. Within one, dword `d` of lane `l` is at byte `4 * (d * lanes + l)`.
    pub scratch: *mut u8,
    /// Strip after strip: the values that live across a suspension.
    pub frames: *mut u8,
    /// Wave after wave.
    pub exchange: *mut u8,
    /// One for each strip, set to [`point::START`] for a new workgroup.
    pub points: *mut u32,
    /// Loops poll it.
    pub stop: *const AtomicBool,
    pub detail: u32,
    /// Goes up in [`PHASE_STEP`]s, and says when the strips yield.
    pub phase: u32,
    /// Whether the launch is so large that its data is unlikely to be in the caches.
    pub is_large: bool,
    /// Does what [`crate::Service::decode`] reads from `service`, with `request`, for the strip and the machine
    /// instruction given. Returns false if the launch must fail.
    pub serve: unsafe extern "C" fn(context: *mut Context, service: u32, strip: u32, origin: u32) -> bool,
    pub request: Request,
}

impl Context {
    pub const SLACK: usize = 4096;

    /// From a half to one and a half times `length`, and different each time.
    #[inline]
    pub fn varied(&mut self, length: i32) -> i32 {
        self.phase = self.phase.wrapping_add(PHASE_STEP);
        length / 2 + ((i64::from(self.phase) * i64::from(length)) >> 32) as i32
    }
}
