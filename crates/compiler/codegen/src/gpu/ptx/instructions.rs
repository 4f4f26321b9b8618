//! The operations that are written as inline PTX, because LLVM has no intrinsic for them or renames it between
//! releases.

use std::mem::offset_of;

use coxa_ir::{AccessFlags, Math, Op, Scope, Signature, Space, Type, Unary, Value};

use super::{Emitter, Header, Mailbox, parameter_bytes};
use crate::gpu::emitter::Machine;
use crate::llvm::{BranchWeights, Operand, Ty};

/// The most bytes of parameters before PTX 8.1.
const SHORT_PARAMETERS: u32 = 4096;

/// `%globaltimer` counts nanoseconds, and the IR's clock runs at 100 MHz.
const NANOSECONDS_PER_TICK: u64 = 10;

/// The flags for `llc`, given a compute capability such as 86. The driver compiles PTX for any later GPU.
pub fn compiler_flags(signature: &Signature, capability: u32) -> [String; 3] {
    let target = [90, 80, 75].into_iter().find(|&target| target <= capability).unwrap_or(70);
    let version = if parameter_bytes(signature) > SHORT_PARAMETERS { 81 } else { 78 };
    [format!("-mcpu=sm_{target}"), format!("-mattr=+ptx{version}"), "-nvptx-fma-level=0".into()]
}

/// A name that PTX accepts. A mangled one stays as it is, so that profilers can demangle it.
pub fn symbol(name: &str) -> String {
    let escape = |byte: u8| {
        if byte.is_ascii_alphanumeric() || byte == b'_' {
            char::from(byte).into()
        } else {
            format!("${byte:02x}")
        }
    };
    String::from(if name.starts_with("_Z") { "" } else { "hip_" })
        + &name.bytes().map(escape).collect::<String>()
}

/// One module with the kernels of several that have the same target.
pub fn join_modules(modules: &[String]) -> String {
    let is_heading =
        |line: &&str| [".version", ".target", ".address_size"].iter().any(|word| line.starts_with(word));
    let headings = modules.iter().map(|module| module.lines().filter(is_heading).collect::<Vec<_>>());
    let bodies = modules.iter().flat_map(|module| module.lines().filter(|line| !is_heading(line)));
    headings.max().unwrap_or_default().into_iter().chain(bodies).flat_map(|line| [line, "\n"]).collect()
}

/// The approximations that are as good as AMD's. NVIDIA's logarithm, sine and cosine are not.
fn instruction(op: Math, ty: Type) -> Option<&'static str> {
    Some(match (op, ty) {
        (Math::FloatMin, Type::I32) => "min.f32 $0, $1, $2;",
        (Math::FloatMax, Type::I32) => "max.f32 $0, $1, $2;",
        (Math::Reciprocal, Type::I32) => "rcp.approx.ftz.f32 $0, $1;",
        (Math::ReciprocalSqrt, Type::I32) => "rsqrt.approx.ftz.f32 $0, $1;",
        (Math::ApproximateSqrt, Type::I32) => "sqrt.approx.ftz.f32 $0, $1;",
        (Math::Exp2, Type::I32) => "ex2.approx.ftz.f32 $0, $1;",
        (Math::DotSigned, _) => "dp4a.s32.s32 $0, $1, $2, $3;",
        (Math::DotUnsigned, _) => "dp4a.u32.u32 $0, $1, $2, $3;",
        (Math::DotMixed, _) => "dp4a.u32.s32 $0, $1, $2, $3;",
        (Math::PickBytes, _) => {
            "{ .reg .b32 s, t; and.b32 s, $3, 0x07070707; shr.u32 t, s, 4; or.b32 s, s, t; prmt.b32 s, s, 0, 0x4420; \
             prmt.b32 $0, $2, $1, s; }"
        }
        (Math::HalfFma, _) => {
            "{ .reg .b16 a, b, c; cvt.rn.f16.f32 a, $1; cvt.rn.f16.f32 b, $2; cvt.rn.f16.f32 c, $3; \
             fma.rn.f16 a, a, b, c; cvt.f32.f16 $0, a; }"
        }
        (Math::Ldexp, Type::I32) => LDEXP,
        _ => return None,
    })
}

/// One product if the power of two is a normal number. Otherwise the three that the `expand` pass would use.
const LDEXP: &str = "{ .reg .pred usual; .reg .b32 x, last, rest, half; \
    mov.b32 x, $1; add.s32 last, $2, 126; setp.le.u32 usual, last, 253; mov.b32 last, $2; @usual bra SCALE; \
    max.s32 last, $2, -126; min.s32 last, last, 127; sub.s32 rest, $2, last; \
    max.s32 rest, rest, -252; min.s32 rest, rest, 254; shr.s32 half, rest, 1; sub.s32 rest, rest, half; \
    mad.lo.s32 half, half, 0x800000, 0x3f800000; mad.lo.s32 rest, rest, 0x800000, 0x3f800000; \
    mul.rn.f32 x, x, half; mul.rn.f32 x, x, rest; \
    SCALE: mad.lo.s32 last, last, 0x800000, 0x3f800000; mul.rn.f32 $0, x, last; }";

pub fn has_instruction(op: Math, ty: Type) -> bool {
    op == Math::Cycles || instruction(op, ty).is_some()
}

impl Machine for Emitter<'_> {
    fn load(&self, value: Value, access: AccessFlags, lane: usize) -> Vec<Operand> {
        self.read_value(value, access, lane)
    }

    fn store(&self, value: Value, access: AccessFlags, lane: usize) {
        self.write_value(value, access, lane);
    }

    fn atomic_place(&self, value: Value, space: Space, lane: usize) -> (Operand, Operand, &'static str) {
        let place = self.locate(value, AccessFlags::plain(space), lane);
        (place.pointer, place.happens, "")
    }

    fn flushes_float_sums(&self, space: Space) -> bool {
        space == Space::Global
    }

    fn effect(&self, op: Op) {
        match op {
            Op::Fence(scope) => {
                self.statement(["fence.sc.cta;", "fence.sc.gpu;", "fence.sc.sys;"][scope as usize])
            }
            Op::Release(scope) => self.fence(scope),
            Op::Barrier => self.statement("barrier.sync 0;"),
            Op::WaveSync if self.threads.spans_two_warps => {
                self.writer.assembly(Ty::VOID, "barrier.sync $0, 64;", "r", &[self.barrier_of_wave()]);
            }
            Op::WaveSync => self.statement("bar.warp.sync -1;"),
            // The fence keeps a loop's loads inside it.
            Op::Yield => self.statement("fence.acq_rel.cta; nanosleep.u32 32;"),
            // The GPU schedules warps itself, so only that fence is needed, and only occasionally.
            Op::Preempt => self.statement(
                "{ .reg .pred due; .reg .b32 time; mov.u32 time, %clock; and.b32 time, time, 0xff0; \
                 setp.eq.u32 due, time, 0; @due fence.acq_rel.cta; }",
            ),
            _ => self.interrupt(),
        }
    }

    fn special(&self, value: Value, lane: usize) -> Operand {
        let inst = &self.function[value];
        match inst.op {
            Op::Math(Math::Cycles) => self.writer.assembly(Ty::I64, "mov.u64 $0, %clock64;", "=l", &[]),
            Op::Math(op) => self.math(op, &self.args(value, lane)),
            Op::Clock => self.clock(),
            Op::Ballot if self.threads.spans_two_warps => {
                let args = [self.barrier_of_wave(), self.get(inst.args[0], lane)];
                let any =
                    self.writer.assembly(Ty::BOOL, "barrier.red.or.pred $0, $1, 64, $2;", "=b,r,b", &args);
                self.writer.resize(any, 64)
            }
            Op::Ballot => {
                let half = |lane| self.ballot(self.get(inst.args[0], lane));
                if inst.ty == Type::I64 { self.writer.pack(half(0), half(1)) } else { half(0) }
            }
            _ => {
                let known = self.threads.source_halves.get(&value).and_then(|halves| halves[lane]);
                self.read_lane(inst.args[0], self.get(inst.args[1], lane), known)
            }
        }
    }

    /// PTX's conversions saturate as the IR's do, which LLVM does not know. But it gives a binary64 NaN no zero.
    fn to_integer(&self, op: Unary, float: Operand) -> Option<Operand> {
        let text =
            if op == Unary::FloatToSigned { "cvt.rzi.s32.f32 $0, $1;" } else { "cvt.rzi.u32.f32 $0, $1;" };
        (float.ty == Ty::I32).then(|| self.writer.pure_assembly(Ty::I32, text, "=r,r", &[float]))
    }

    fn on_tensor_cores(&self, value: Value) -> Vec<Vec<Operand>> {
        match self.function[value].op {
            Op::Relayout(order) => self.relayout(value, order),
            Op::MatrixProduct(factors) => {
                self.lanes_of(value).map(|lane| self.multiply(value, factors, lane)).collect()
            }
            op => unreachable!("{op} is not for tensor cores"),
        }
    }

    fn lane_number(&self, lane: usize) -> Operand {
        let threads = self.function.signature.wave_lanes / self.threads.lanes;
        let first = self.writer.with_constant("and", self.special_register("tid.x"), u64::from(threads) - 1);
        self.writer.with_constant("add", first, u64::from(threads) * lane as u64)
    }

    /// Ends the block. At run time, the trap ends all work on the GPU.
    fn trap(&self, index: u32) {
        let kernel =
            self.writer.with_constant("shl", self.parameter(Ty::I64, offset_of!(Header, kernel_number)), 32);
        self.post(
            self.in_mailbox(offset_of!(Mailbox, trap)),
            self.writer.with_constant("or", kernel, index.into()),
        );
        self.statement("trap;");
        self.writer.line(format_args!("ret void"));
    }
}

impl Emitter<'_> {
    pub fn math(&self, op: Math, args: &[Operand]) -> Operand {
        let text = instruction(op, Type::I32).expect("the other operations were expanded");
        self.writer.pure_assembly(Ty::I32, text, &format!("=r{}", ",r".repeat(args.len())), args)
    }

    pub fn special_register(&self, name: &str) -> Operand {
        self.writer.call(&format!("llvm.nvvm.read.ptx.sreg.{name}"), Ty::I32, &[])
    }

    /// Loads an integer from the kernel's parameter, at an offset that is a multiple of its size.
    pub fn parameter(&self, ty: Ty, offset: usize) -> Operand {
        let text = format!(
            "ld.param.u{} $0, [{}_param_0+{offset}];",
            ty.bits(),
            self.machine.symbol.replace('$', "$$")
        );
        let (register, constraint) = if ty == Ty::I64 { (ty, "=l") } else { (Ty::I32, "=r") };
        self.writer.resize(self.writer.pure_assembly(register, &text, constraint, &[]), ty.bits())
    }

    /// The generic address of the kernel's parameter.
    pub fn parameter_address(&self) -> Operand {
        let text = format!(
            "{{ mov.u64 $0, {}_param_0; cvta.param.u64 $0, $0; }}",
            self.machine.symbol.replace('$', "$$")
        );
        self.writer.pure_assembly(Ty::I64, &text, "=l", &[])
    }

    pub fn ballot(&self, condition: Operand) -> Operand {
        self.writer.assembly(Ty::I32, "vote.sync.ballot.b32 $0, $1, -1;", "=r,b", &[condition])
    }

    /// A dword from the thread of this warp that the low five bits of `thread` name.
    pub fn shuffle(&self, dword: Operand, thread: Operand) -> Operand {
        self.writer.assembly(Ty::I32, "shfl.sync.idx.b32 $0, $1, $2, 31, -1;", "=r,r,r", &[dword, thread])
    }

    pub fn fence(&self, scope: Scope) {
        self.statement(["fence.acq_rel.cta;", "fence.acq_rel.gpu;", "fence.acq_rel.sys;"][scope as usize]);
    }

    pub fn clock(&self) -> Operand {
        self.writer.with_constant(
            "udiv",
            self.writer.assembly(Ty::I64, "mov.u64 $0, %globaltimer;", "=l", &[]),
            NANOSECONDS_PER_TICK,
        )
    }

    /// Takes all the hostcalls that are ready, and posts them as one chain.
    pub fn interrupt(&self) {
        let writer = &self.writer;
        let is_set = |word: Operand| writer.compare("icmp ne", word, Ty::I64.constant(0));
        let stack = self.parameter(Ty::I64, offset_of!(Header, ready_hostcalls));
        self.fence(Scope::System);
        let chain = writer.if_else(is_set(stack), BranchWeights::Unknown, |is_there| {
            let take = || writer.assembly(Ty::I64, "atom.sys.global.exch.b64 $0, [$1], 0;", "=l,l", &[stack]);
            vec![if is_there { take() } else { stack }]
        })[0];
        writer.if_else(is_set(chain), BranchWeights::Unknown, |is_some| {
            if is_some {
                let posted = self.in_mailbox(offset_of!(Mailbox, posted));
                let number =
                    writer.assembly(Ty::I32, "atom.sys.global.add.u32 $0, [$1], 1;", "=r,l", &[posted]);
                let place = writer.resize(writer.with_constant("and", number, Mailbox::RING as u64 - 1), 64);
                let ring = self.in_mailbox(offset_of!(Mailbox, hostcalls));
                self.post(writer.binary("add", ring, writer.with_constant("shl", place, 3)), chain);
            }
            Vec::new()
        });
    }

    /// `half` is the half of the wave that `source` is in, if that is known.
    fn read_lane(&self, value: Value, source: Operand, half: Option<usize>) -> Operand {
        let writer = &self.writer;
        let from = |half: usize| self.shuffle(self.get(value, half), source);
        match half.or(source.as_constant().map(|lane| lane as usize / 32 % 2)) {
            _ if self.lanes_of(value).len() == 1 => from(0),
            Some(half) => from(half),
            None => {
                let is_low =
                    writer.compare("icmp eq", writer.with_constant("and", source, 32), Ty::I32.constant(0));
                writer.select(is_low, from(0), from(1))
            }
        }
    }

    /// Barrier 0 is the whole block's.
    fn barrier_of_wave(&self) -> Operand {
        let wave = self.writer.with_constant("lshr", self.special_register("tid.x"), 6);
        self.writer.with_constant("add", wave, 1)
    }

    fn in_mailbox(&self, offset: usize) -> Operand {
        self.writer.with_constant("add", self.parameter(Ty::I64, offset_of!(Header, mailbox)), offset as u64)
    }

    fn post(&self, address: Operand, word: Operand) {
        let text = "fence.acq_rel.sys; st.volatile.global.u64 [$0], $1; fence.sc.sys;";
        self.writer.assembly(Ty::VOID, text, "l,l", &[address, word]);
    }

    fn statement(&self, text: &str) {
        self.writer.assembly(Ty::VOID, text, "", &[]);
    }
}
