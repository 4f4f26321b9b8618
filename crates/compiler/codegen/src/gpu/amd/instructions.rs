//! The operations that are AMD's own instructions.

use coxa_ir::{AccessFlags, Atomic, Input, Math, Op, Space, Type, Value};
use coxa_isa::{Family, Feature};

use super::Emitter;
use crate::gpu::emitter::Machine;
use crate::llvm::{BranchWeights, Operand, Ty};

const MSG_INTERRUPT: u64 = 1;

pub fn has_instruction(op: Math, ty: Type) -> bool {
    use Math::*;
    match op {
        Cycles => true,
        ApproximateSqrt | Exp2 | Log2 | Sin | Cos => ty == Type::I32,
        FloatMin | FloatMax | Reciprocal | ReciprocalSqrt | Ldexp | FrexpMantissa | FrexpExponent | Class
        | DivFmas | DivFixup => matches!(ty, Type::I32 | Type::I64),
        _ => false,
    }
}

impl Machine for Emitter<'_> {
    fn load(&self, value: Value, access: AccessFlags, _: usize) -> Vec<Operand> {
        self.read(value, access)
    }

    fn store(&self, value: Value, access: AccessFlags, _: usize) {
        self.write(value, access);
    }

    fn atomic_place(&self, value: Value, space: Space, _: usize) -> (Operand, Operand, &'static str) {
        let scope =
            if space == Space::Global { "syncscope(\"one-as\")" } else { "syncscope(\"workgroup-one-as\")" };
        (self.pointer(value, AccessFlags::plain(space)), self.mask(value), scope)
    }

    /// Without hints LLVM makes a compare-and-swap loop of most atomics, in case the memory is across PCIe or
    /// fine-grained. The original was one instruction, which asks the same of the memory. The exception is a float
    /// atomic from a GPU on which that works in fine-grained memory too.
    fn atomic_hints(&self, op: Atomic) -> &'static str {
        let works_in_any_grain =
            matches!(self.machine.options.from.family(), Family::Cdna3 | Family::Gfx12 | Family::Cdna5);
        match op {
            Atomic::FloatAdd if works_in_any_grain => "",
            _ => ", !amdgpu.no.remote.memory !{}, !amdgpu.no.fine.grained.memory !{}",
        }
    }

    fn effect(&self, op: Op) {
        match op {
            Op::Fence(scope) | Op::Release(scope) => {
                self.fence(["workgroup", "agent", ""][scope as usize], "acq_rel")
            }
            Op::Barrier | Op::Yield | Op::Preempt if self.machine.time_slices.is_some() => {
                self.end_time_slice(op == Op::Barrier)
            }
            Op::Barrier => self.barrier(),
            Op::Yield => self.pause(),
            // The GPU schedules waves by itself. The fence stops LLVM from hoisting loads out of the loop.
            Op::Preempt => self.fence("wavefront", "acq_rel"),
            Op::WaveSync => {
                self.fence("wavefront", "release");
                self.instruction("wave.barrier", &[]);
                self.fence("wavefront", "acquire");
            }
            // An interrupt. With no event number, the driver checks every signal.
            _ => self.instruction("s.sendmsg", &[MSG_INTERRUPT, 0]),
        }
    }

    fn special(&self, value: Value, _: usize) -> Operand {
        let writer = &self.writer;
        let args = self.args(value, 0);
        match self.function[value].op {
            Op::Math(Math::Cycles) => self.cycles(args[0]),
            Op::Math(op) => self.math(op, &args),
            Op::Clock => writer.call("llvm.readsteadycounter", Ty::I64, &[]),
            Op::Ballot if self.is_paired() => {
                let all = self.ballot(args[0]);
                let is_low = self.is_in_low_half(self.machine.lane);
                writer.select(is_low, writer.resize(all, 32), writer.high_half(all))
            }
            Op::Ballot => self.ballot(args[0]),
            _ if self.is_paired() => {
                let own_half = writer.with_constant("and", self.machine.lane, 32);
                self.permute(args[0], writer.binary("or", writer.with_constant("and", args[1], 31), own_half))
            }
            Op::ReadLane => {
                let lane = writer.with_constant("and", args[1], u64::from(self.machine.lanes) - 1);
                writer.intrinsic("amdgcn.readlane", &[args[0], lane])
            }
            _ => self.shuffle(args[0], args[1]),
        }
    }

    fn lane_number(&self, _: usize) -> Operand {
        self.writer.with_constant("and", self.machine.lane, u64::from(self.function.signature.wave_lanes) - 1)
    }

    fn trap(&self, _: u32) {
        if !self.has(Feature::GetDoorbellId) {
            // LLVM would look for the queue among hidden arguments, which the original may lack.
            self.writer.assembly(Ty::VOID, "s_trap 2", "{s[0:1]}", &[self.structure(Input::Queue)]);
        } else {
            self.writer.call("llvm.trap", Ty::VOID, &[]);
        }
        self.writer.line(format_args!("ret void"));
    }

    /// Two paired waves take turns in a loop. Code on the way out of that loop would not run until the other wave had
    /// left it too, so end the turn first.
    fn before_return(&self) {
        self.end_time_slice(false);
    }

    /// LLVM would fold a product into a mixed-precision instruction, which loses the sign of a zero.
    fn before_narrowing(&self, float: Operand) -> Operand {
        self.writer.pure_assembly(float.ty, "", "=v,0", &[float])
    }

    fn keep(&self, value: Value, operands: &[Operand]) {
        if let Some(time_slices) = &self.machine.time_slices {
            time_slices.keep(&self.writer, value, operands);
        }
    }

    fn recall(&self, value: Value, index: usize, defined: Operand) -> Operand {
        let kept = self
            .machine
            .time_slices
            .as_ref()
            .and_then(|time_slices| time_slices.recall(&self.writer, value, index, defined.ty));
        kept.unwrap_or(defined)
    }
}

impl Emitter<'_> {
    /// Whether the GPU that will run the code has the feature.
    fn has(&self, feature: Feature) -> bool {
        self.machine.options.to.has(feature)
    }

    /// Whether each hardware wave64 runs two of the kernel's wave32s.
    pub fn is_paired(&self) -> bool {
        self.machine.lanes > self.function.signature.wave_lanes
    }

    fn instruction(&self, name: &str, constants: &[u64]) {
        let args: Vec<Operand> = constants.iter().map(|&bits| Ty::I32.constant(bits)).collect();
        self.writer.call(&format!("llvm.amdgcn.{name}"), Ty::VOID, &args);
    }

    fn fence(&self, scope: &str, order: &str) {
        self.writer.line(format_args!("fence syncscope(\"{scope}\") {order}"));
    }

    pub fn barrier(&self) {
        self.fence("workgroup", "release");
        self.instruction("s.barrier", &[]);
        self.fence("workgroup", "acquire");
    }

    /// The fence stops LLVM from hoisting loads out of a polling loop.
    pub fn pause(&self) {
        self.instruction("s.sleep", &[1]);
        self.fence("workgroup", "acq_rel");
    }

    /// A ballot over the hardware's whole wave, which may hold two of the kernel's.
    pub fn ballot(&self, condition: Operand) -> Operand {
        let ty = Ty::integer(self.machine.lanes);
        self.writer.call(&format!("llvm.amdgcn.ballot.{ty}"), ty, &[condition])
    }

    fn is_in_low_half(&self, lane: Operand) -> Operand {
        self.writer.compare("icmp eq", self.writer.with_constant("and", lane, 32), Ty::I32.constant(0))
    }

    fn permute(&self, dword: Operand, lane: Operand) -> Operand {
        self.writer.call(
            "llvm.amdgcn.ds.bpermute",
            Ty::I32,
            &[self.writer.with_constant("shl", lane, 2), dword],
        )
    }

    /// Some GPUs permute only within each half of a wave64, and need more steps to reach the other half.
    fn shuffle(&self, dword: Operand, lane: Operand) -> Operand {
        let writer = &self.writer;
        let lane = writer.with_constant("and", lane, u64::from(self.machine.lanes) - 1);
        let near = self.permute(dword, lane);
        let is_near = || self.is_in_low_half(writer.binary("xor", lane, self.machine.lane));
        if self.machine.lanes == 32 || self.has(Feature::WaveWideBpermute) {
            near
        } else if self.has(Feature::Permlane64) {
            let far = self.permute(writer.intrinsic("amdgcn.permlane64", &[dword]), lane);
            writer.select(is_near(), near, far)
        } else {
            let all_near = writer.compare("icmp eq", self.ballot(is_near()), Ty::I64.constant(u64::MAX));
            let arm = |all_near| vec![if all_near { near } else { self.shuffle_lane_by_lane(dword, lane) }];
            writer.if_else(all_near, BranchWeights::Unknown, arm)[0]
        }
    }

    fn shuffle_lane_by_lane(&self, dword: Operand, lane: Operand) -> Operand {
        let writer = &self.writer;
        let before = writer.current();
        let round = writer.label();
        let done = writer.label();
        let source = writer.local(Ty::I32);
        let so_far = writer.local(Ty::I32);
        writer.jump(round);
        writer.start(round);
        let offered = writer.intrinsic("amdgcn.readlane", &[dword, source]);
        let result = writer.select(writer.compare("icmp eq", lane, source), offered, so_far);
        let next = writer.with_constant("add", source, 1);
        writer.phi(round, source, [(Ty::I32.constant(0), before), (next, round)]);
        writer.phi(round, so_far, [(dword, before), (result, round)]);
        writer.branch(
            writer.compare("icmp ult", next, Ty::I32.constant(64)),
            BranchWeights::Likely,
            [round, done],
        );
        writer.start(done);
        result
    }

    /// gfx11's counter of cycles wraps at 20 bits, so there the steady counter is scaled to a usual clock.
    fn cycles(&self, steady: Operand) -> Operand {
        const CYCLES_PER_TICK: u64 = 25;
        match self.machine.options.to.family() {
            Family::Gfx11 => self.writer.with_constant("mul", steady, CYCLES_PER_TICK),
            Family::Gfx12 | Family::Cdna5 => self.writer.call("llvm.readcyclecounter", Ty::I64, &[]),
            _ => self.writer.call("llvm.amdgcn.s.memtime", Ty::I64, &[]),
        }
    }

    fn math(&self, op: Math, args: &[Operand]) -> Operand {
        let writer = &self.writer;
        let ty = args[0].ty;
        let float = |index: usize| writer.bitcast(args[index], ty.as_float());
        let a = float(0);
        let suffix = ty.as_float().suffix();
        let quiet = |index: usize| writer.intrinsic("canonicalize", &[float(index)]);

        let angle =
            || if self.has(Feature::TrigLimitedRange) { writer.intrinsic("amdgcn.fract", &[a]) } else { a };
        let result = match op {
            Math::FloatMin => writer.intrinsic("minnum", &[quiet(0), quiet(1)]),
            Math::FloatMax => writer.intrinsic("maxnum", &[quiet(0), quiet(1)]),
            Math::Reciprocal => writer.intrinsic("amdgcn.rcp", &[a]),
            Math::ReciprocalSqrt => writer.intrinsic("amdgcn.rsq", &[a]),
            Math::ApproximateSqrt => writer.intrinsic("amdgcn.sqrt", &[a]),
            Math::Exp2 => writer.intrinsic("amdgcn.exp2", &[a]),
            Math::Log2 => writer.intrinsic("amdgcn.log", &[a]),
            // Code that was built for such a GPU is taken to keep its angles in range.
            Math::Sin | Math::Cos if self.machine.options.from.has(Feature::TrigLimitedRange) => {
                writer.intrinsic(if op == Math::Sin { "amdgcn.sin" } else { "amdgcn.cos" }, &[a])
            }
            Math::Sin => writer.intrinsic("amdgcn.sin", &[angle()]),
            Math::Cos => writer.intrinsic("amdgcn.cos", &[angle()]),
            Math::Ldexp => writer.call(&format!("llvm.ldexp.{suffix}.i32"), a.ty, &[a, args[1]]),
            Math::FrexpMantissa => writer.intrinsic("amdgcn.frexp.mant", &[a]),
            Math::FrexpExponent => {
                return writer.call(&format!("llvm.amdgcn.frexp.exp.i32.{suffix}"), Ty::I32, &[a]);
            }
            Math::Class => {
                return writer.call(&format!("llvm.amdgcn.class.{suffix}"), Ty::BOOL, &[a, args[1]]);
            }
            Math::DivFmas => writer.intrinsic("amdgcn.div.fmas", &[a, float(1), float(2), args[3]]),
            Math::DivFixup => writer.intrinsic("amdgcn.div.fixup", &[a, float(1), float(2)]),
            _ => unreachable!("the other operations were expanded"),
        };
        writer.bitcast(result, ty)
    }
}
