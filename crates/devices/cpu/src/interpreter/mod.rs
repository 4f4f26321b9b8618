//! Runs a kernel's IR one wave at a time.
//!
//! A function is first turned into a list of steps, each with a pointer to the loop that carries it out and
//! the places of its operands in the wave's frame. See `step.rs` for how values are held.

mod arithmetic;
mod control;
mod lanes;
mod memory;
mod slots;
mod step;
mod translate;

use coxa_ir::Function;
use coxa_workgroup::{Context, Layout, Memory, Refusal, point};

use step::{Line, Step, Wave};

/// An access that ended the launch, and the address of its machine instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refused {
    pub refusal: Refusal,
    pub origin: u32,
}

pub struct Interpreter {
    steps: Vec<Step>,
    constants: Vec<Line>,
    /// For each point of the layout, the step at which a wave goes on.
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

    /// Does what a [`coxa_workgroup::Sweep`] does, but returns a refused access as an error.
    ///
    /// # Safety
    ///
    /// The context's buffers must fit [`Self::layout`]. The kernel follows whatever addresses it computes.
    pub unsafe fn sweep(
        &self,
        context: *mut Context,
        first: u32,
        end: u32,
        limit: u32,
    ) -> Result<u32, Refused> {
        let mut least = point::DONE;
        for index in first..end {
            // SAFETY: the caller's promise covers the points and the waves.
            let reached = unsafe {
                let point = (*context).points.add(index as usize);
                if *point < limit {
                    *point = self.run_wave(context, index, *point)?;
                }
                *point
            };
            if reached >= point::STOPPED {
                return Ok(reached);
            }
            least = least.min(reached);
        }
        Ok(least)
    }

    unsafe fn run_wave(&self, context: *mut Context, index: u32, from: u32) -> Result<u32, Refused> {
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
                outcome: Ok(point::DONE),
            };
            let mut step = wave.steps.add(self.resume_steps[(from & point::INDEX) as usize] as usize);
            while !step.is_null() {
                step = ((*step).run)(step, &mut wave);
            }
            wave.outcome
        }
    }
}
