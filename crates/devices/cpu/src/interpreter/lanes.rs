//! Steps that copy values, move them between lanes, and give a wave its inputs.

use std::array::from_fn;

use coxa_ir::{Input, Op, Type};

use super::step::{GROUP, Lane, Step, StepFn, Wave, operation, step_fn};

operation! {
    Duplicate<T: Lane> |step, wave| {
        let result = wave.locate(step.result);
let source = wave.locate(step.args[0]);
        for group in 0..step.groups as usize {
            *result.group::<T>(group) = *source.group(group);
        }
    }
}

operation! {
    DuplicateBool |step, wave| {
        *wave.locate(step.result).first::<u64>() = *wave.locate(step.args[0]).first();
    }
}

pub fn copy(ty: Type) -> StepFn {
    match ty {
        Type::Bool => step_fn::<DuplicateBool>(),
        Type::I64 => step_fn::<Duplicate<u64>>(),
        _ => step_fn::<Duplicate<u32>>(),
    }
}

/// Sets a uniform result that is held as `T`.
#[inline(always)]
pub unsafe fn set_uniform<T: Lane>(step: &Step, wave: &Wave, bits: u64) {
    // SAFETY: the caller's promise.
    unsafe { *wave.locate(step.result).group(0) = [T::truncate(bits); GROUP] }
}

#[inline(always)]
unsafe fn set_bool(step: &Step, wave: &Wave, value: bool) {
    // SAFETY: the caller's result is a `Bool`.
    unsafe { *wave.locate(step.result).first() = u64::from(value).wrapping_neg() }
}

/// The lane that a uniform operand names.
#[inline(always)]
unsafe fn named_lane(step: &Step, wave: &Wave) -> usize {
    // SAFETY: the caller's second argument is an `I32`.
    unsafe { (*wave.locate(step.args[1]).first::<u32>() & (wave.memory.lanes - 1)) as usize }
}

operation! { Ballot<T: Lane> |step, wave| { set_uniform::<T>(step, wave, wave.mask(step.args[0])) } }

operation! {
    LaneBit<T: Lane> |step, wave| {
        let source = wave.locate(step.args[0]);
        let own_bit = |lane: usize| (*source.lane::<T>(lane)).into() & 1 << lane;
        *wave.locate(step.result).first::<u64>() = if source.is_uniform() {
            (*source.first::<T>()).into()
        } else {
            (0..wave.memory.lanes as usize).map(own_bit).sum()
        };
    }
}

operation! { Any |step, wave| { set_bool(step, wave, wave.mask(step.args[0]) & wave.mask(step.args[1]) != 0) } }

operation! {
    Differs<T: Lane> |step, wave| {
        set_bool(step, wave, *wave.locate(step.args[0]).first::<T>() != *wave.locate(step.args[1]).first());
    }
}

operation! {
    FirstLane |step, wave| {
        let lane = wave.mask(step.args[0]).trailing_zeros() as usize % 64;
        set_uniform::<u32>(step, wave, (*wave.locate(step.args[1]).lane::<u32>(lane)).into());
    }
}

operation! {
    ReadLane |step, wave| {
        set_uniform::<u32>(step, wave, (*wave.locate(step.args[0]).lane::<u32>(named_lane(step, wave))).into());
    }
}

operation! {
    WriteLane |step, wave| {
        Duplicate::<u32>::run(step, wave)?;
        *wave.locate(step.result).lane::<u32>(named_lane(step, wave)) = *wave.locate(step.args[2]).first();
    }
}

operation! {
    Shuffle |step, wave| {
        let result = wave.locate(step.result);
let source = wave.locate(step.args[0]);
let names = wave.locate(step.args[1]);
        let wrap = if source.is_uniform() { 0 } else { wave.memory.lanes - 1 };
        for group in 0..step.groups as usize {
            let names = *names.group::<u32>(group);
            *result.group(group) = from_fn(|lane| *source.first::<u32>().add((names[lane] & wrap) as usize));
        }
    }
}

pub fn find(op: Op, mask_type: Type) -> Option<StepFn> {
    let wide = mask_type == Type::I64;
    Some(match op {
        Op::Ballot if wide => step_fn::<Ballot<u64>>(),
        Op::Ballot => step_fn::<Ballot<u32>>(),
        Op::LaneBit if wide => step_fn::<LaneBit<u64>>(),
        Op::LaneBit => step_fn::<LaneBit<u32>>(),
        Op::Differs if wide => step_fn::<Differs<u64>>(),
        Op::Differs => step_fn::<Differs<u32>>(),
        Op::Any | Op::LocalAny(_) => step_fn::<Any>(),
        Op::FirstLane => step_fn::<FirstLane>(),
        Op::ReadLane => step_fn::<ReadLane>(),
        Op::WriteLane => step_fn::<WriteLane>(),
        Op::Shuffle => step_fn::<Shuffle>(),
        _ => return None,
    })
}

operation! {
    /// `detail` is the field's offset in the context.
    ContextField<T: Lane> |step, wave| {
        set_uniform::<T>(step, wave, (*wave.context.byte_add(step.detail as usize).cast::<T>()).into());
    }
}

operation! { WaveId |step, wave| { set_uniform::<u32>(step, wave, wave.index.into()) } }

operation! {
    Launched |step, wave| {
        let left = (*wave.context).workgroup_size.iter().product::<u32>() - wave.index * wave.memory.lanes;
        *wave.locate(step.result).first() = u64::MAX >> 64u32.saturating_sub(left);
    }
}

operation! {
    /// `detail` is the axis. The last axis does not wrap, so padding lanes go on counting.
    WorkItemId |step, wave| {
        let [width, height, _] = (*wave.context).workgroup_size;
        let (unit, extent) = [(1, width), (width, height), (width * height, 1 << 16)][step.detail as usize];
        // This is exact for the indices of a workgroup, and unlike integer division it vectorises.
        let divide = |index: u32, by: u32| ((index as i32 as f32 + 0.5) * (1.0 / by as f32)).to_int_unchecked::<i32>() as u32;
        for group in 0..step.groups as usize {
            let first = wave.index * wave.memory.lanes + (group * GROUP) as u32;
            *wave.locate(step.result).group(group) = from_fn(|lane| {
                let along = divide(first + lane as u32, unit);
                along - divide(along, extent) * extent
            });
        }
    }
}

operation! {
    LaneId |step, wave| {
        for group in 0..step.groups as usize {
            *wave.locate(step.result).group(group) = from_fn(|lane| (group * GROUP + lane) as u32);
        }
    }
}

/// The loop that computes an input, and its step's `detail`.
pub fn input(input: Input) -> Option<(StepFn, u32)> {
    macro_rules! field {
        ($lane:ty, $name:ident, $index:expr) => {
            (
                step_fn::<ContextField<$lane>>(),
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
        Input::ClusterShape => field!(u32, cluster_shape, 0u8),
        Input::WorkgroupId(axis) => field!(u32, workgroup_id, axis),
        Input::WorkgroupSize(axis) => field!(u32, workgroup_size, axis),
        Input::WorkItemId(axis) => (step_fn::<WorkItemId>(), axis.into()),
        Input::LaneId => (step_fn::<LaneId>(), 0),
        Input::Launched => (step_fn::<Launched>(), 0),
        Input::WaveId => (step_fn::<WaveId>(), 0),
        Input::StripStart => return None,
    })
}
