//! The kernel's inputs, from the registers and structures that the hardware sets up.

use coxa_ir::{Input, MAX_WORKGROUP_SIZE, dispatch_packet};

use super::{CONSTANT_SPACE, Emitter, IMAGE_BASE};
use crate::gpu::emitter::Machine;
use crate::llvm::{Element, Operand, Ty, Writer};

const CONSTANT_POINTER: Ty = Ty::scalar(Element::Pointer(CONSTANT_SPACE));
const AXES: [&str; 3] = ["x", "y", "z"];

pub fn lane(writer: &Writer, lanes: u32) -> Operand {
    let count = |half: &str, below: Operand| {
        writer.call(&format!("llvm.amdgcn.mbcnt.{half}"), Ty::I32, &[Ty::I32.constant(u64::MAX), below])
    };
    let low = count("lo", Ty::I32.constant(0));
    if lanes == 64 { count("hi", low) } else { low }
}

/// The attributes that keep LLVM from asking the hardware and the runtime for more than `body` reads.
pub fn unused_inputs(body: &str) -> String {
    let ids = AXES.iter().flat_map(|axis| ["workitem", "workgroup"].map(|kind| format!("{kind}-id-{axis}")));
    let others =
        ["dispatch-ptr", "queue-ptr", "dispatch-id", "implicitarg-ptr", "lds-kernel-id", "flat-scratch-init"];
    let is_unused = |name: &String| !body.contains(&format!("@llvm.amdgcn.{}(", name.replace('-', ".")));
    ids.chain(others.map(String::from))
        .filter(is_unused)
        .map(|name| format!("\"amdgpu-no-{name}\" "))
        .collect()
}

impl Emitter<'_> {
    /// The address of the arguments, the dispatch packet or the queue.
    pub fn structure(&self, input: Input) -> Operand {
        let name = match input {
            Input::Kernarg => "kernarg.segment",
            Input::DispatchPacket => "dispatch",
            _ => "queue",
        };
        self.writer.call(&format!("llvm.amdgcn.{name}.ptr"), CONSTANT_POINTER, &[])
    }

    /// Where two waves share a hardware wave, this also ends the second if it has no work-item.
    pub fn define_inputs(&self) {
        if self.threads.needs_whole_wave && self.is_paired() {
            let writer = &self.writer;
            let first = self.writer.with_constant("and", self.item(), !31);
            writer.require(writer.compare("icmp ult", first, self.items()), || {
                writer.line(format_args!("ret void"))
            });
        }
        self.inputs().for_each(|(value, input)| self.define(value, |_| vec![self.input(input)]));
    }

    fn input(&self, input: Input) -> Operand {
        let writer = &self.writer;
        let id = |kind: &str, axis: u8| {
            writer.call(&format!("llvm.amdgcn.{kind}.id.{}", AXES[usize::from(axis)]), Ty::I32, &[])
        };
        match input {
            Input::Kernarg | Input::DispatchPacket | Input::Queue => {
                writer.cast("ptrtoint", self.structure(input), Ty::I64)
            }
            Input::ImageBase => {
                writer.assign(Ty::I64, format_args!("load i64, {CONSTANT_POINTER} @{IMAGE_BASE}, align 8"))
            }
            Input::WorkgroupId(axis) => id("workgroup", axis),
            // A lane with no work-item may hold any value here, and the passes rely on an ID having ten bits.
            Input::WorkItemId(axis) if self.threads.needs_whole_wave => {
                let unknown = writer.pure_assembly(Ty::I32, "", "=v,0", &[id("workitem", axis)]);
                writer.with_constant("and", unknown, u64::from(MAX_WORKGROUP_SIZE) - 1)
            }
            Input::WorkItemId(axis) => id("workitem", axis),
            Input::WorkgroupSize(axis) => {
                let field = |ty: Ty, first: u32| {
                    let bytes = ty.bits() / 8;
                    let offset = i64::from(first + bytes * u32::from(axis));
                    writer.load_invariant(
                        ty,
                        writer.offset(self.structure(Input::DispatchPacket), offset),
                        bytes,
                    )
                };
                let whole = writer.resize(field(Ty::integer(16), dispatch_packet::WORKGROUP_SIZE), 32);
                let before = writer.binary("mul", id("workgroup", axis), whole);
                writer.intrinsic(
                    "umin",
                    &[whole, writer.binary("sub", field(Ty::I32, dispatch_packet::GRID_SIZE), before)],
                )
            }
            // Retargeted code is never launched in clusters.
            Input::ClusterShape => Ty::I32.constant(0),
            Input::LaneId => self.lane_number(0),
            Input::WaveId => {
                writer.with_constant("udiv", self.item(), self.function.signature.wave_lanes.into())
            }
            Input::Launched => writer.compare("icmp ult", self.item(), self.items()),
            Input::GridBarriers | Input::StripStart => unreachable!("a kernel with {input:?} is refused"),
        }
    }

    fn items(&self) -> Operand {
        let [x, y, z] = [0, 1, 2].map(|axis| self.input(Input::WorkgroupSize(axis)));
        self.writer.binary("mul", self.writer.binary("mul", x, y), z)
    }

    /// The lane's index in its workgroup. The first lane always has a work-item.
    fn item(&self) -> Operand {
        let writer = &self.writer;
        let below = |above: Operand, axis: u8| {
            let rows = writer.binary("mul", above, self.input(Input::WorkgroupSize(axis)));
            writer.binary("add", rows, self.input(Input::WorkItemId(axis)))
        };
        let native = below(below(self.input(Input::WorkItemId(2)), 1), 0);
        if !self.threads.needs_whole_wave {
            return native;
        }
        writer.binary(
            "add",
            writer.intrinsic("amdgcn.readlane", &[native, Ty::I32.constant(0)]),
            self.machine.lane,
        )
    }
}
