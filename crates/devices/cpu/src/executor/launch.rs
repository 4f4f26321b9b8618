//! What the engine is asked to do, and how.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use coxa_workgroup::ProbeHandler;

use super::Program;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Interprets until compiling would pay, then compiles in the background.
    #[default]
    Auto,
    Interpret,
    /// Waits for the compiler, and fails if it does.
    Compile,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub mode: Mode,
    /// Keeps every wave in lockstep, instead of running it in strips.
    pub whole_waves: bool,
    /// For tests: strips of this many lanes, from 8 to a wave, whatever they cost.
    pub strip_lanes: Option<u32>,
    /// Gives the start of the allocation that holds an address, if no pointer into another can reach its memory.
    pub allocation_of: fn(u64) -> Option<u64>,
    /// `None` for as many as the process may use.
    pub threads: Option<usize>,
    /// Adds a checker's probes to each optimised kernel, which was lifted with its landmarks.
    pub instrument: Option<fn(&mut coxa_ir::Function)>,
    /// Shows the user one line.
    pub warn: fn(&str),
    /// Told of each compilation when it ends: the kernel's name and the time it took.
    pub compiled: fn(&str, std::time::Duration),
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            mode: Mode::Auto,
            whole_waves: false,
            strip_lanes: None,
            allocation_of: |_| None,
            threads: None,
            instrument: None,
            warn: |_| (),
            compiled: |_, _| (),
        }
    }
}

/// What of a launch decides which code runs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape<'a> {
    /// In work-items.
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_lds_bytes: u32,
    pub image_base: u64,
    pub arguments: &'a [u8],
}

pub struct Launch<'a> {
    pub program: &'a Arc<Program>,
    /// Where the code object's image was written.
    pub image_base: u64,
    /// The explicit and hidden arguments, 16-byte aligned, with 64 readable bytes after them.
    pub kernarg: u64,
    /// In work-items. It need not be a multiple of `block`.
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_lds_bytes: u32,
    /// Each work-item's stack, for a kernel whose need is not known ahead of time.
    pub stack_bytes: u32,
    /// Ends the launch soon after it is set, even one that is stuck in a loop. The engine sets it when
    /// a workgroup fails, so each launch needs its own.
    pub cancel: &'a AtomicBool,
    /// Called, from any worker, when a wave sends an interrupt: a hostcall is waiting.
    pub interrupt: &'a (dyn Fn() + Sync),
    /// Answers the probes of instrumented code, which runs on the calling thread alone.
    pub probe: Option<&'a ProbeHandler<'a>>,
}

impl Launch<'_> {
    /// # Safety
    ///
    /// `kernarg` must be what its comment says.
    pub(crate) unsafe fn shape(&self) -> Shape<'_> {
        let Self { grid, block, dynamic_lds_bytes, image_base, .. } = *self;
        let arguments = match self.program.argument_bytes() {
            0 => &[],
            // SAFETY: the caller's promise is the same.
            bytes => unsafe { std::slice::from_raw_parts(self.kernarg as *const u8, bytes) },
        };
        Shape { grid, block, dynamic_lds_bytes, image_base, arguments }
    }
}
