//! What passes between the executor and a *tool*: the checker, the counters or the debugger.

use std::ops::Range;
use std::sync::atomic::AtomicBool;

use coxa_ir::Question;

use crate::{AccessFault, Request};

/// What the executor tells a tool about a launch.
#[derive(Clone, Copy)]
pub struct Dispatch<'a> {
    pub image_base: u64,
    /// The address of the arguments that the kernel reads.
    pub kernarg: u64,
    /// Ends the launch soon after it is set.
    pub cancel: &'a AtomicBool,
}

/// Follows one launch, on any number of threads.
pub trait LaunchTool: Sync {
    /// For workgroups that run one after another.
    fn for_workgroups(&self, place: WorkgroupPlace) -> Box<dyn WorkgroupTool + '_>;

    fn sharing(&self) -> Sharing;
}

/// How a launch's workgroups are shared among threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    Usual,
    /// In long runs of neighbours, and a small launch not at all.
    Coarse,
    Never,
}

/// Where a workgroup failed.
pub struct Culprit<'c> {
    pub wave: u32,
    pub lane: Option<u32>,
    pub address: Option<u32>,
    /// What it did, as a clause that follows the kernel's name.
    pub deed: &'c str,
}

/// What is the same for the workgroups that one tool is given.
#[derive(Clone)]
pub struct WorkgroupPlace {
    /// The addresses in this process of the buffers that [`Context`](crate::Context) describes.
    pub lds: u64,
    pub scratch: u64,
    pub frames: u64,
    pub states: u64,
    pub lds_bytes: u32,
    /// For each work-item.
    pub scratch_bytes: u32,
    /// The structures that the executor gives kernels to read.
    pub structures: [Range<u64>; 3],
}

pub trait WorkgroupTool {
    /// They stay at this address.
    fn shortcuts(&mut self) -> *mut Shortcuts {
        std::ptr::null_mut()
    }

    /// As many as its plan has, which stay at this address.
    fn counters(&mut self) -> *mut u64 {
        std::ptr::null_mut()
    }

    /// Code that calls no tool may start a workgroup without this.
    fn start(&mut self, _id: [u32; 3], _size: [u32; 3]) {}

    /// The thread is leaving the workgroup for a while. The executor drops the tool when it has no more.
    fn pause(&mut self) {}

    /// Says whether the access needs no probe. It runs under the fault guard, so it must not touch the program's memory.
    fn screen(&mut self, _screen: &Screen<'_>) -> bool {
        true
    }

    /// An error ends the launch.
    fn probe(&mut self, probe: Probe<'_>) -> Result<(), AccessFault>;

    /// The workgroup's memory and registers are as the failure left them.
    fn fail(&mut self, _culprit: &Culprit<'_>) {}
}

/// One `Op::Probe`, as a wave runs it.
pub struct Probe<'p> {
    pub number: u16,
    /// The address of the machine instruction.
    pub origin: u32,
    pub wave: u32,
    pub request: &'p mut Request,
}

/// One `Op::Screen`, as a wave runs it. Its mask is not empty.
pub struct Screen<'s> {
    pub question: Question,
    pub origin: u32,
    pub wave: u32,
    pub pointers: [u64; 2],
    pub lanes: Lanes<'s>,
}

/// The addresses of a wave's lanes.
#[derive(Clone, Copy)]
pub struct Lanes<'l> {
    pub mask: u64,
    pub rows: Rows,
    /// The address of each row's first lane.
    pub starts: &'l [u64; 64],
}

/// Lanes come in rows of equal length. Within a row, their addresses are evenly spaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Rows {
    /// The logarithm of the lanes in a row.
    pub shift: u32,
    pub step: i32,
}

impl Rows {
    /// Each lane is a row.
    pub const SCATTERED: Self = Self { shift: 0, step: 0 };
    pub const UNIFORM: Self = Self { shift: 6, step: 0 };

    /// The lanes of the first row.
    #[inline(always)]
    pub fn first_mask(self) -> u64 {
        u64::MAX >> (64 - (1 << self.shift))
    }

    /// As a register holds it in a call.
    #[inline]
    pub fn bits(self) -> u64 {
        u64::from(self.shift) | (self.step as u64) << 32
    }
}

impl Screen<'_> {
    /// The weights of a fingerprint's terms, which are these and then the start of each row.
    pub const QUESTION: usize = 0;
    pub const ROWS: usize = 1;
    pub const WAVE: usize = 2;
    pub const MASK: usize = 3;
    pub const POINTER: usize = 4;
    pub const STARTS: usize = 5;
    pub const WEIGHTS: [u64; Screen::STARTS + 64] = {
        let mut weights = [0; Screen::STARTS + 64];
        let (mut index, mut state) = (0, 1u64);
        while index < weights.len() {
            state =
                (state ^ state >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9).wrapping_add(0x9e37_79b9_7f4a_7c15);
            weights[index] = state | 1;
            index += 1;
        }
        weights
    };

    /// For a screen of 32-bit addresses. It leaves out the rows that have no active lane.
    #[inline(always)]
    pub fn fingerprint(&self) -> u64 {
        let Lanes { mask, rows, starts } = self.lanes;
        let weighted = |(term, weight): (u64, &u64)| term.wrapping_mul(*weight);
        let own = [self.question.0.into(), rows.bits(), self.wave.into(), mask, self.pointers[0]];
        let mut sum = own.into_iter().zip(&Self::WEIGHTS).map(weighted).fold(0, u64::wrapping_add);
        let row = rows.first_mask();
        for (index, &start) in starts.iter().enumerate().take(self.lanes.row_count()) {
            let start = if mask >> (index << rows.shift) & row != 0 { start as u32 } else { 0 };
            sum = sum.wrapping_add(u64::from(start).wrapping_mul(Self::WEIGHTS[Self::STARTS + index]));
        }
        sum
    }
}

impl Lanes<'_> {
    /// Up to the last that has an active lane.
    #[inline(always)]
    pub fn row_count(&self) -> usize {
        ((self.mask | 1).ilog2() >> self.rows.shift) as usize + 1
    }

    #[inline(always)]
    pub fn address(&self, lane: usize) -> u64 {
        let Rows { shift, step } = self.rows;
        let column = lane & ((1 << shift) - 1);
        self.starts[(lane >> shift) % 64].wrapping_add_signed(i64::from(step) * column as i64)
    }
}

/// Addresses at which one screen is known to pass, so that code need not call the checker.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Window {
    /// From [`Self::key`].
    pub key: u64,
    pub start: u64,
    /// Zero if it is closed.
    pub count: u64,
}

/// What lets code pass a screen without calling the checker.
#[repr(C)]
pub struct Shortcuts {
    /// Code moves this on to the next fingerprint, if it finds its screen's here.
    pub expected: *const u64,
    pub windows: [Window; Window::SLOTS],
}

// SAFETY: one thread at a time has it, with what it points to.
unsafe impl Send for Shortcuts {}

impl Window {
    pub const SLOTS: usize = 256;
    /// The weight of the second pointer in a key.
    pub const SECOND_POINTER: u64 = 3;

    #[inline]
    pub fn slot(question: Question) -> usize {
        question.index() % Self::SLOTS
    }

    /// Screens share slots, and a screen's pointers may change. So a window holds only for the same sum of these.
    #[inline]
    pub fn key(question: Question, [first, second]: [u64; 2]) -> u64 {
        const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;
        let own = u64::from(question.0).wrapping_mul(SPREAD);
        own.wrapping_add(first).wrapping_add(second.wrapping_mul(Self::SECOND_POINTER))
    }
}
