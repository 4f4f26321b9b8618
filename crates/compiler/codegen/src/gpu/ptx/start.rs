//! The kernel's prologue, in which a thread finds its work-items.

use std::mem::offset_of;

use coxa_ir::threads::{Threads, launch_data_offset};
use coxa_ir::{Input, MAX_WORKGROUP_SIZE, Value};

use super::{Emitter, Header, Options, Ptx, STACK_OVERFLOW, ThreadLayout, WARP, launch, parameter_bytes};
use crate::gpu::emitter::Machine;
use crate::llvm::{Element, Operand, Ty, Writer};

pub const GENERIC_SPACE: u32 = 0;
pub const GLOBAL_SPACE: u32 = 1;
const SHARED_SPACE: u32 = 3;
const LOCAL_SPACE: u32 = 5;

/// A thread that needs more than this gets as many as its block allows.
const MANY_REGISTERS: u32 = 255;

pub fn write(threads: &Threads, symbol: &str, options: &Options, layout: ThreadLayout) -> String {
    let function = &threads.function;
    let writer = Writer::new();
    let pointer = |space| Ty::scalar(Element::Pointer(space));
    let scratch = |_| {
        let memory =
            writer.assign(Ty::POINTER, format_args!("alloca [{} x i8], align 16", options.scratch_bytes + 4));
        writer.cast("addrspacecast", memory, pointer(LOCAL_SPACE))
    };
    let machine = Ptx {
        scratch: (0..threads.lanes).map(scratch).collect(),
        lds: writer.assign(
            pointer(SHARED_SPACE),
            format_args!("getelementptr i8, ptr addrspace(3) @{symbol}_lds, i32 0"),
        ),
        overflow: writer.label(),
        options,
        symbol,
        global_space: GLOBAL_SPACE,
    };
    let mut emitter = Emitter::new(writer, threads, &options.zeros, machine);
    if emitter.takes_parameter_address() {
        emitter.machine.global_space = GENERIC_SPACE;
    }
    emitter.write_start(layout);
    emitter.write_blocks();
    emitter.writer.start(emitter.machine.overflow);
    emitter.trap(STACK_OVERFLOW);

    let max_items = Some(function.signature.max_workgroup_size)
        .filter(|size| (1..MAX_WORKGROUP_SIZE).contains(size))
        .unwrap_or(MAX_WORKGROUP_SIZE);
    // The bound caps registers, so that every legal block launches.
    let max_threads = layout.threads_for(options.block.map_or(max_items, |block| block.iter().product()));
    // Left to itself, ptxas may answer a hopeless need for registers by using very few.
    let least_blocks =
        if threads.pressure * threads.lanes > MANY_REGISTERS { ", !\"minctasm\", i32 1" } else { "" };
    let bytes = parameter_bytes(&function.signature);
    let signature = format!(
        "define ptx_kernel void @{symbol}(ptr byval([{bytes} x i8]) align 16 %launch) convergent nounwind"
    );
    format!(
        "target triple = \"nvptx64-nvidia-cuda\"\n@{symbol}_lds = external addrspace(3) global [0 x i8], align 16\n{}\
         !nvvm.annotations = !{{!3}}\n!3 = !{{ptr @{symbol}, !\"kernel\", i32 1, !\"maxntidx\", i32 {max_threads}{least_blocks}}}\n",
        emitter.writer.finish(&signature)
    )
}

impl Emitter<'_> {
    /// The offset from which a load can be read straight out of the parameter.
    pub fn parameter_offset(&self, load: Value) -> Option<u32> {
        let (input, offset) = launch_data_offset(self.function, load)?;
        let offset = offset.checked_add(launch::start_of(input))?;
        let bytes = self.function.access_bytes(load);
        let is_inside = offset <= parameter_bytes(&self.function.signature) - bytes;
        (is_inside && offset.is_multiple_of(bytes.min(4))).then_some(offset)
    }

    fn takes_parameter_address(&self) -> bool {
        let is_direct = |&user: &Value| self.parameter_offset(user).is_some();
        let escapes = |user: &Value| {
            !is_direct(user)
                && (self.function[*user].op.has_effect() || !self.uses.of(*user).iter().all(is_direct))
        };
        self.inputs().any(|(value, input)| {
            matches!(input, Input::Kernarg | Input::DispatchPacket | Input::Queue)
                && self.uses.of(value).iter().any(escapes)
        })
    }

    /// Defines the inputs, and ends the threads that a workgroup at the grid's edge has no use for.
    fn write_start(&self, layout: ThreadLayout) {
        let writer = &self.writer;
        let wave = u64::from(self.function.signature.wave_lanes);
        let ids = ["ctaid.x", "ctaid.y", "ctaid.z"].map(|name| self.special_register(name));
        let [x, y, z] = [0, 1, 2].map(|axis| self.workgroup_size(axis, ids[axis]));
        let plane = writer.binary("mul", x, y);
        let count = writer.binary("mul", plane, z);
        let thread = self.special_register("tid.x");
        let first = match self.threads.lanes {
            1 => thread,
            _ => writer.binary("add", thread, writer.with_constant("and", thread, !u64::from(WARP - 1))),
        };
        if self.machine.options.block.is_none() {
            let start = writer.with_constant("and", first, !u64::from(layout.items - 1));
            writer
                .require(writer.compare("icmp ult", start, count), || writer.line(format_args!("ret void")));
        }
        let is_line = self.machine.options.block.is_some_and(|[_, y, z]| y * z == 1);
        for (value, input) in self.inputs() {
            self.define(value, |lane| {
                let item = writer.with_constant("add", first, u64::from(WARP) * lane as u64);
                vec![match input {
                    Input::Kernarg | Input::DispatchPacket | Input::Queue => {
                        writer.with_constant("add", self.parameter_address(), launch::start_of(input).into())
                    }
                    Input::ImageBase => self.parameter(Ty::I64, offset_of!(Header, image_base)),
                    Input::GridBarriers => self.parameter(Ty::I64, offset_of!(Header, grid_barriers)),
                    Input::ClusterShape => self.parameter(Ty::I32, offset_of!(Header, cluster_shape)),
                    Input::WorkgroupId(axis) => ids[usize::from(axis)],
                    Input::WorkgroupSize(axis) => [x, y, z][usize::from(axis)],
                    Input::WorkItemId(0) if is_line => item,
                    Input::WorkItemId(0) => writer.binary("urem", item, x),
                    Input::WorkItemId(1) => writer.binary("urem", writer.binary("udiv", item, x), y),
                    Input::WorkItemId(_) => writer.binary("udiv", item, plane),
                    Input::LaneId => writer.with_constant("and", item, wave - 1),
                    Input::WaveId => writer.with_constant("udiv", item, wave),
                    Input::Launched => writer.compare("icmp ult", item, count),
                    Input::StripStart => unreachable!("threads are not strips"),
                }]
            });
        }
    }

    fn workgroup_size(&self, axis: usize, id: Operand) -> Operand {
        let writer = &self.writer;
        if let Some(block) = self.machine.options.block {
            return Ty::I32.constant(block[axis].into());
        }
        let whole = writer.resize(self.parameter(Ty::integer(16), offset_of!(Header, block) + 2 * axis), 32);
        let grid = self.parameter(Ty::I32, offset_of!(Header, grid) + 4 * axis);
        writer.intrinsic("umin", &[whole, writer.binary("sub", grid, writer.binary("mul", id, whole))])
    }
}
