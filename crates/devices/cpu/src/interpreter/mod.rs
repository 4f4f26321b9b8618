//! The interpreter, which runs a kernel's IR one whole wave at a time.
//!
//! A function is first translated into threaded code: a list of steps. Each step has a pointer to the function that
//! performs it, and the offsets of its operands in the wave's frame. `step.rs` says how values are stored.

mod arithmetic;
mod control;
mod lanes;
mod memory;
mod slots;
mod step;
mod translate;

use coxa_ir::Function;
use coxa_workgroup::{AccessFault, Context, Layout, Memory, state};

use step::{CacheLine, Step, Wave};

/// An access that ended the launch, and the address of its machine instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FaultAt {
    pub kind: AccessFault,
    pub origin: u32,
}

pub struct Interpreter {
    steps: Vec<Step>,
    constants: Vec<CacheLine>,
    /// For each resume point of the layout, the step at which a wave continues.
    resume_steps: Vec<u32>,
    layout: Layout,
}

impl Interpreter {
    /// # Panics
    ///
    /// If the function is cut into strips, or has a `Math` operation that was not expanded.
    pub fn new(function: &Function) -> Self {
        translate::translate(function)
    }

    /// Each strip is a whole wave.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Does what a [`coxa_workgroup::ResumeFn`] does, but returns a faulting access as an error.
    ///
    /// # Safety
    ///
    /// The context's buffers must fit [`Self::layout`]. The kernel accesses whatever addresses it computes.
    pub unsafe fn resume(
        &self,
        context: *mut Context,
        first: u32,
        end: u32,
        limit: u32,
    ) -> Result<u32, FaultAt> {
        let mut least = state::DONE;
        for index in first..end {
            // SAFETY: the caller promises a state and a frame for each wave in the range.
            let reached = unsafe {
                let state = (*context).states.add(index as usize);
                if *state < limit {
                    *state = self.run_wave(context, index, *state)?;
                }
                *state
            };
            if reached >= state::STOPPED {
                return Ok(reached);
            }
            least = least.min(reached);
        }
        Ok(least)
    }

    unsafe fn run_wave(&self, context: *mut Context, index: u32, from: u32) -> Result<u32, FaultAt> {
        let lanes = self.layout.lanes;
        // SAFETY: `translate` keeps operands inside the frame and the constants, and jumps inside the steps.
        unsafe {
            let frame = (*context).frames.add(index as usize * self.layout.frame_bytes as usize);
            let mut wave = Wave {
                bases: [frame, self.constants.as_ptr().cast_mut().cast()],
                steps: self.steps.as_ptr(),
                context,
                memory: Memory::of_strip(&*context, lanes, index, 0),
                all_lanes: u64::MAX >> (64 - lanes),
                index,
                outcome: Ok(state::DONE),
            };
            let mut step = wave.steps.add(self.resume_steps[(from & state::INDEX) as usize] as usize);
            while !step.is_null() {
                step = ((*step).run)(step, &mut wave);
            }
            wave.outcome
        }
    }
}
