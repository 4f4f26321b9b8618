//! Steps that copy values, move them between lanes, and give a wave its inputs.

use std::array::from_fn;

use coxa_ir::{Input, Op, Type};

use super::step::{GROUP, Lane, Run, Step, Wave, operation, run_of};

operation! {
    Duplicate<T: Lane> |step, wave| {
        let (result, source) = (wave.place(step.result), wave.place(step.args[0]));
        for group in 0..step.groups as usize {
            *result.group::<T>(group) = *source.group(group);
        }
    }
}

operation! {
    DuplicateBool |step, wave| {
        *wave.place(step.result).first::<u64>() = *wave.place(step.args[0]).first();
    }
}

pub fn copy(ty: Type) -> Run {
    match ty {
        Type::Bool => run_of::<DuplicateBool>(),
        Type::I64 => run_of::<Duplicate<u64>>(),
        _ => run_of::<Duplicate<u32>>(),
    }
}

/// Sets a uniform result that is held as `T`.
#[inline(always)]
pub unsafe fn give<T: Lane>(step: &Step, wave: &Wave, bits: u64) {
    // SAFETY: the caller's promise.
    unsafe { *wave.place(step.result).group(0) = [T::truncate(bits); GROUP] }
}

#[inline(always)]
unsafe fn give_bool(step: &Step, wave: &Wave, value: bool) {
    // SAFETY: the caller's result is a `Bool`.
    unsafe { *wave.place(step.result).first() = u64::from(value).wrapping_neg() }
}

/// The lane that a uniform operand names.
#[inline(always)]
unsafe fn named_lane(step: &Step, wave: &Wave) -> usize {
    // SAFETY: the caller's second argument is an `I32`.
    unsafe { (*wave.place(step.args[1]).first::<u32>() & (wave.memory.lanes - 1)) as usize }
}

operation! { Ballot<T: Lane> |step, wave| { give::<T>(step, wave, wave.mask(step.args[0])) } }

operation! {
    LaneBit<T: Lane> |step, wave| {
        let source = wave.place(step.args[0]);
        let own_bit = |lane: usize| (*source.lane::<T>(lane)).into() & 1 << lane;
        *wave.place(step.result).first::<u64>() = if source.is_uniform() {
            (*source.first::<T>()).into()
        } else {
            (0..wave.memory.lanes as usize).map(own_bit).sum()
        };
    }
}

operation! { Any |step, wave| { give_bool(step, wave, wave.mask(step.args[0]) & wave.mask(step.args[1]) != 0) } }

operation! {
    Differs<T: Lane> |step, wave| {
        give_bool(step, wave, *wave.place(step.args[0]).first::<T>() != *wave.place(step.args[1]).first());
    }
}

operation! {
    FirstLane |step, wave| {
        let lane = wave.mask(step.args[0]).trailing_zeros() as usize % 64;
        give::<u32>(step, wave, (*wave.place(step.args[1]).lane::<u32>(lane)).into());
    }
}

operation! {
    ReadLane |step, wave| {
        give::<u32>(step, wave, (*wave.place(step.args[0]).lane::<u32>(named_lane(step, wave))).into());
    }
}

operation! {
    WriteLane |step, wave| {
        Duplicate::<u32>::run(step, wave)?;
        *wave.place(step.result).lane::<u32>(named_lane(step, wave)) = *wave.place(step.args[2]).first();
    }
}

operation! {
    Shuffle |step, wave| {
        let (result, source, names) = (wave.place(step.result), wave.place(step.args[0]), wave.place(step.args[1]));
        let wrap = if source.is_uniform() { 0 } else { wave.memory.lanes - 1 };
        for group in 0..step.groups as usize {
            let names = *names.group::<u32>(group);
            *result.group(group) = from_fn(|lane| *source.first::<u32>().add((names[lane] & wrap) as usize));
        }
    }
}

pub fn find(op: Op, mask_type: Type) -> Option<Run> {
    let wide = mask_type == Type::I64;
    Some(match op {
        Op::Ballot if wide => run_of::<Ballot<u64>>(),
        Op::Ballot => run_of::<Ballot<u32>>(),
        Op::LaneBit if wide => run_of::<LaneBit<u64>>(),
        Op::LaneBit => run_of::<LaneBit<u32>>(),
        Op::Differs if wide => run_of::<Differs<u64>>(),
        Op::Differs => run_of::<Differs<u32>>(),
        Op::Any | Op::LocalAny(_) => run_of::<Any>(),
        Op::FirstLane => run_of::<FirstLane>(),
        Op::ReadLane => run_of::<ReadLane>(),
        Op::WriteLane => run_of::<WriteLane>(),
        Op::Shuffle => run_of::<Shuffle>(),
        _ => return None,
    })
}

operation! {
    /// `detail` is the field's offset in the context.
    ContextField<T: Lane> |step, wave| {
        give::<T>(step, wave, (*wave.context.byte_add(step.detail as usize).cast::<T>()).into());
    }
}

operation! { WaveId |step, wave| { give::<u32>(step, wave, wave.index.into()) } }

operation! {
    Launched |step, wave| {
        let left = (*wave.context).workgroup_size.iter().product::<u32>() - wave.index * wave.memory.lanes;
        *wave.place(step.result).first() = u64::MAX >> 64u32.saturating_sub(left);
    }
}

operation! {
    /// `detail` is the axis. The last axis does not wrap, so padding lanes go on counting.
    WorkItemId |step, wave| {
        let [width, height, _] = (*wave.context).workgroup_size;
        let (unit, extent) = [(1, width), (width, height), (width * height, 1 << 16)][step.detail as usize];
        // Exact for the indices of a workgroup, and it vectorises, which integer division does not.
        let divide = |index: u32, by: u32| ((index as i32 as f32 + 0.5) * (1.0 / by as f32)).to_int_unchecked::<i32>() as u32;
        for group in 0..step.groups as usize {
            let first = wave.index * wave.memory.lanes + (group * GROUP) as u32;
            *wave.place(step.result).group(group) = from_fn(|lane| {
                let along = divide(first + lane as u32, unit);
                along - divide(along, extent) * extent
            });
        }
    }
}

operation! {
    LaneId |step, wave| {
        for group in 0..step.groups as usize {
            *wave.place(step.result).group(group) = from_fn(|lane| (group * GROUP + lane) as u32);
        }
    }
}

/// The loop that computes an input, and its step's `detail`.
pub fn input(input: Input) -> Option<(Run, u32)> {
    macro_rules! field {
        ($lane:ty, $name:ident, $index:expr) => {
            (
                run_of::<ContextField<$lane>>(),
                std::mem::offset_of!(coxa_workgroup::Context, $name) as u32 + 4 * u32::from($index),
            )
        };
    }
    Some(match input {
        Input::Kernarg => field!(u64, kernarg, 0u8),
        Input::DispatchPacket => field!(u64, dispatch_packet, 0u8),
        Input::Queue => field!(u64, queue, 0u8),
        Input::ImageBase => field!(u64, image_base, 0u8),
        Input::GridBarriers => field!(u64, grid_barriers, 0u8),
        Input::WorkgroupId(axis) => field!(u32, workgroup_id, axis),
        Input::WorkgroupSize(axis) => field!(u32, workgroup_size, axis),
        Input::WorkItemId(axis) => (run_of::<WorkItemId>(), axis.into()),
        Input::LaneId => (run_of::<LaneId>(), 0),
        Input::Launched => (run_of::<Launched>(), 0),
        Input::WaveId => (run_of::<WaveId>(), 0),
        Input::StripStart => return None,
    })
}
