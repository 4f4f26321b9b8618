//! The state in which a wave starts.

use coxa_ir::{AccessFlags, Coherence, Expr, Input, Signature, Space, Type, dispatch_packet};
use coxa_isa::{Feature, Operand, Target, sgpr};
use coxa_object::{ArgumentKind, Hidden, Kernel, UserSgpr};

use crate::cluster::Cluster;
use crate::facts::Usage;
use crate::memory::descriptor::SCRATCH_DESCRIPTOR;
use crate::mode;
use crate::registers::Register;
use crate::scalar::barriers;
use crate::wave::Wave;

const MAX_USER_SGPRS: usize = 32;
/// The offset of `private_segment_size` in a dispatch packet.
const PACKET_SCRATCH_BYTES: u32 = 24;

pub(crate) fn first_instruction(kernel: &Kernel) -> u32 {
    kernel.first_instruction() as u32
}

pub(crate) fn initial_mode(target: Target, kernel: &Kernel) -> u32 {
    let mut mode = kernel.descriptor.initial_mode();
    if !target.has(Feature::IeeeMode) {
        mode &= !(1 << mode::IEEE);
    }
    if !target.has(Feature::Dx10ClampMode) {
        mode |= 1 << mode::DX10_CLAMP;
    }
    mode
}

pub(crate) fn hidden_offset(kernel: &Kernel, hidden: Hidden) -> Option<u32> {
    let argument = kernel.arguments.iter().find(|argument| argument.kind == ArgumentKind::Hidden(hidden));
    argument.map(|argument| argument.offset)
}

pub(crate) fn signature(target: Target, kernel: &Kernel, usage: Usage) -> Signature {
    Signature {
        call_paths: None,
        name: kernel.name.clone(),
        entry: kernel.entry as u32,
        wave_lanes: kernel.wave_size(target).lanes(),
        max_workgroup_size: kernel.max_workgroup_size,
        static_lds_bytes: kernel.descriptor.static_lds_bytes(),
        scratch_bytes: kernel.descriptor.scratch_bytes_per_lane(),
        dynamic_stack: kernel.descriptor.uses_dynamic_stack(),
        has_unscaled_stack: kernel.descriptor.uses_dynamic_stack() && usage.allocates,
        kernarg_bytes: kernel.kernarg_bytes,
        block_count_offsets: [0, 1, 2].map(|axis| hidden_offset(kernel, Hidden::BlockCount(axis))),
        block_size_offsets: [0, 1, 2].map(|axis| hidden_offset(kernel, Hidden::GroupSize(axis))),
        disjoint: Default::default(),
        calls_through_pointers: false,
        aligns_accesses: false,
        is_fragment: false,
    }
}

pub(crate) fn set_registers(wave: &Wave<'_>, kernel: &Kernel) {
    let builder = wave.builder;
    wave.set(Register::Exec, builder.input(Input::Launched));
    wave.set_mode_field(0, 32, builder.u32(wave.facts.initial_mode));
    wave.write(Operand::Sgpr(sgpr::FLAT_SCRATCH), builder.u64(0));
    set_scalars(wave, 0, user_values(wave, kernel));
    set_scalars(wave, kernel.descriptor.user_sgpr_count(), system_values(wave, kernel));
    if wave.has(Feature::ArchitectedSgprs) {
        let mut ids = [0, 1, 2].map(|axis| builder.input(Input::WorkgroupId(axis)));
        if wave.has(Feature::Clusters) {
            let cluster = Cluster::of(wave);
            wave.set(Register::Scalar(sgpr::TTMP0 + 6), cluster.description());
            ids = cluster.ids();
            barriers::start_wave(wave);
        }
        let [x, y, z] = ids;
        let yz = if kernel.descriptor.wants_workgroup_id(2) { y | z << 16 } else { y };
        // `ttmp7` has the Y and Z IDs, `ttmp8` the wave ID from bit 25, and `ttmp9` the X ID.
        set_scalars(wave, u32::from(sgpr::TTMP0) + 7, vec![yz, builder.input(Input::WaveId) << 25, x]);
    }
    let ids = [0, 1, 2].map(|axis| {
        let is_wanted = u32::from(axis) < kernel.descriptor.work_item_axes();
        if is_wanted { builder.input(Input::WorkItemId(axis)) } else { builder.u32(0) }
    });
    if wave.has(Feature::PackedTid) {
        wave.set(Register::Vector(0), ids[0] | (ids[1] | ids[2] << 10) << 10);
    } else {
        let wanted = (0..kernel.descriptor.work_item_axes() as u16).zip(ids);
        for (axis, id) in wanted {
            wave.set(Register::Vector(axis), id);
        }
    }
    wave.commit();
}

fn set_scalars<'b>(wave: &Wave<'b>, first: u32, values: Vec<Expr<'b>>) {
    for (number, value) in (first..).zip(values) {
        wave.set(Register::Scalar(number as u8), value);
    }
}

fn user_values<'b>(wave: &Wave<'b>, kernel: &Kernel) -> Vec<Expr<'b>> {
    let builder = wave.builder;
    let pointer = |input| vec![builder.input(input).low(), builder.input(input).high()];
    let invariant = AccessFlags { space: Space::Global, coherence: Coherence::Invariant };
    let load = |input, offset: u32| {
        builder.load(invariant, Type::I32, builder.bool(true), builder.input(input) + offset)
    };
    let values = |sgpr| match sgpr {
        UserSgpr::ScratchDescriptor => {
            let mut words = SCRATCH_DESCRIPTOR.map(|word| builder.u32(word)).to_vec();
            if let Some(offset) = hidden_offset(kernel, Hidden::LinearScratch) {
                words[0] = load(Input::Kernarg, offset);
                words[1] = words[1] | load(Input::Kernarg, offset + 4);
            }
            words
        }
        UserSgpr::DispatchPacket => pointer(Input::DispatchPacket),
        UserSgpr::Queue => pointer(Input::Queue),
        UserSgpr::Kernarg => pointer(Input::Kernarg),
        UserSgpr::DispatchId | UserSgpr::FlatScratchInit => vec![builder.u32(0); 2],
        UserSgpr::ScratchSize => vec![load(Input::DispatchPacket, PACKET_SCRATCH_BYTES)],
    };
    let preloaded =
        kernel.descriptor.preloaded_kernarg_dwords().take_while(|dword| 4 * dword < kernel.kernarg_bytes);
    let all = kernel
        .descriptor
        .user_sgprs()
        .flat_map(values)
        .chain(preloaded.map(|dword| load(Input::Kernarg, 4 * dword)));
    all.take(MAX_USER_SGPRS).collect()
}

fn system_values<'b>(wave: &Wave<'b>, kernel: &Kernel) -> Vec<Expr<'b>> {
    let builder = wave.builder;
    let axes = (0..3).filter(|&axis| kernel.descriptor.wants_workgroup_id(axis.into()));
    let mut values: Vec<_> = axes.map(|axis| builder.input(Input::WorkgroupId(axis))).collect();
    if kernel.descriptor.wants_workgroup_info() {
        let [x, y, z] = [0, 1, 2].map(|axis| builder.input(Input::WorkgroupSize(axis)));
        let index = builder.input(Input::WaveId);
        let count = (x * y * z + (wave.lanes - 1)).div_unsigned(wave.lanes);
        let high_index = if wave.has(Feature::WaveIdInWorkgroupInfo) { index << 20 } else { builder.u32(0) };
        // Bit 31 marks the first wave. The wave's index is from bit 6, above the number of waves.
        values.push(index.equals(0).low() << 31 | high_index | index << 6 | count);
    }
    if !wave.has(Feature::ArchitectedFlatScratch) {
        values.push(scratch_offset(wave, kernel));
    }
    values
}

/// The wave's offset into scratch. It is 0 unless all the waves' scratch is one block of global memory.
fn scratch_offset<'b>(wave: &Wave<'b>, kernel: &Kernel) -> Expr<'b> {
    let builder = wave.builder;
    if hidden_offset(kernel, Hidden::LinearScratch).is_none() {
        return builder.u32(0);
    }
    let invariant = AccessFlags { space: Space::Global, coherence: Coherence::Invariant };
    let field = |offset: u32| {
        builder.load(invariant, Type::I32, builder.bool(true), builder.input(Input::DispatchPacket) + offset)
    };
    // A partial workgroup has the room of a whole one.
    let size = |axis: u32| field(dispatch_packet::WORKGROUP_SIZE + axis / 2 * 4) >> (axis % 2 * 16) & 0xffff;
    let count = |axis: u32| (field(dispatch_packet::GRID_SIZE + 4 * axis) - 1).div_unsigned(size(axis)) + 1;
    let [x, y, z] = [0, 1, 2].map(|axis| builder.input(Input::WorkgroupId(axis)));
    let waves = (size(0) * size(1) * size(2) + (wave.lanes - 1)).div_unsigned(wave.lanes);
    let index = (x + count(0) * (y + count(1) * z)) * waves + builder.input(Input::WaveId);
    index * kernel.descriptor.scratch_bytes_per_lane().wrapping_mul(wave.lanes)
}
