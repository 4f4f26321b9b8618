//! Steps that choose the next step, or hand control back.

use std::sync::atomic::{Ordering, fence};

use coxa_workgroup::{Request, Service, point};

use super::lanes::give;
use super::step::{GROUP, Step, Wave, operation};

/// A wave yields after about this many back edges, in case it is waiting for another.
const PATIENCE: i32 = 1 << 14;

/// What an access that a spin wait would use takes from a wave's patience.
pub const POLL_COST: i32 = PATIENCE / 64;

operation! { Begin |_step, wave| { *wave.patience() = PATIENCE } }

/// `detail` is the step to go to, here and in the other jumps.
pub unsafe fn jump(step: *const Step, wave: &mut Wave) -> *const Step {
    // SAFETY: the target is one of the steps.
    unsafe { wave.steps.add((*step).detail as usize) }
}

/// Jumps if the argument is `WHEN`.
pub unsafe fn branch<const WHEN: bool>(step: *const Step, wave: &mut Wave) -> *const Step {
    // SAFETY: the argument is a `Bool`, and a step follows.
    unsafe { if (wave.mask((*step).args[0]) != 0) == WHEN { jump(step, wave) } else { step.add(1) } }
}

/// Jumps, unless it is time to yield: then it goes on to the next step, which does that.
pub unsafe fn jump_patiently<const COST: i32>(step: *const Step, wave: &mut Wave) -> *const Step {
    // SAFETY: the context is live, and a step follows.
    unsafe {
        if (*(*wave.context).stop).load(Ordering::Relaxed) {
            (*wave.context).detail = (*step).origin;
            return wave.leave(point::STOPPED);
        }
        *wave.patience() -= COST;
        if *wave.patience() > 0 {
            return jump(step, wave);
        }
        *wave.patience() = (*wave.context).varied(PATIENCE);
        step.add(1)
    }
}

/// `detail` is the point.
pub unsafe fn suspend(step: *const Step, wave: &mut Wave) -> *const Step {
    // SAFETY: the step is live.
    wave.leave(unsafe { (*step).detail })
}

/// `detail` is the trap's index.
pub unsafe fn trap(step: *const Step, wave: &mut Wave) -> *const Step {
    // SAFETY: the step and the context are live.
    unsafe { (*wave.context).detail = (*step).detail };
    wave.leave(point::TRAPPED)
}

pub unsafe fn full_fence(step: *const Step, _: &mut Wave) -> *const Step {
    fence(Ordering::SeqCst);
    step.wrapping_add(1)
}

pub unsafe fn release_fence(step: *const Step, _: &mut Wave) -> *const Step {
    fence(Ordering::AcqRel);
    step.wrapping_add(1)
}

unsafe fn ask(step: &Step, wave: &Wave, service: Service) {
    // SAFETY: the context is live. These services cannot fail.
    unsafe { ((*wave.context).serve)(wave.context, service.encode(), wave.index, step.origin) };
}

operation! { Interrupt |step, wave| { ask(step, wave, Service::Interrupt) } }

operation! {
    Clock |step, wave| {
        ask(step, wave, Service::Clock);
        give::<u64>(step, wave, (*wave.context).request.addresses[0]);
    }
}

operation! {
    /// The third argument is `Words`. `detail` has the number, then a byte each for the dwords given and got.
    Probe |step, wave| {
        let ([low, high, given, got], lanes) = (step.detail.to_le_bytes(), step.groups as usize * GROUP);
        let (mask, request) = (wave.mask(step.args[0]), &raw mut (*wave.context).request);
        let row = |operand, index: usize| wave.place(operand).first::<u32>().add(index * lanes);
        if mask != 0 {
            (*request).mask = mask;
            (0..lanes).for_each(|lane| (*request).addresses[lane] = *wave.place(step.args[1]).lane(lane));
            (0..given.into()).for_each(|index| row(step.args[2], index).copy_to((*request).data[index].as_mut_ptr(), lanes));
            ask(step, wave, Service::Probe(u16::from_le_bytes([low, high])));
        }
        for (index, answer) in (&(*request).data)[Request::ROWS - usize::from(got)..].iter().enumerate() {
            row(step.result, index).copy_from(if mask == 0 { &[0; 64] } else { answer }.as_ptr(), lanes);
        }
    }
}
