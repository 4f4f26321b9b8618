//! Code for an AMD GPU: one kernel that takes the same arguments as the original.

mod instructions;
mod memory;
mod start;
mod time_slices;

use coxa_ir::passes::Observer;
use coxa_ir::threads::{self, Hardware};
use coxa_ir::{Function, Input, Op, Value};
use coxa_isa::Target;

use crate::llvm::{Label, Operand, Ty, Writer};
use time_slices::TimeSlices;

/// A variable that the linker must supply. It holds the address of the original code object's image.
pub const IMAGE_BASE: &str = "coxa.image_base";

const GLOBAL_SPACE: u32 = 1;
const LDS_SPACE: u32 = 3;
const CONSTANT_SPACE: u32 = 4;
const SCRATCH_SPACE: u32 = 5;

#[derive(Clone, Debug, Hash)]
pub struct Options {
    pub from: Target,
    pub to: Target,
    /// The code object version, 4 or later.
    pub version: u8,
    /// The scratch of each work-item.
    pub scratch_bytes: u32,
    /// The offsets of the arguments that tell where the apertures are, each with the value that lifted code expects.
    pub apertures: Vec<(u32, u32)>,
}

struct Amd<'f> {
    options: &'f Options,
    /// The lanes of the hardware's wave. If it is twice as wide as the code's, each half of it runs one of the code's
    /// waves.
    lanes: u32,
    /// The thread's lane in the hardware's wave.
    lane: Operand,
    scratch: Operand,
    overflow: Label,
    time_slices: Option<TimeSlices>,
}

type Emitter<'f> = super::emitter::Emitter<'f, Amd<'f>>;

fn hardware_lanes(function: &Function, target: Target) -> u32 {
    function.signature.wave_lanes.max(target.native_wave_size().lanes())
}

/// The flags for `llc`. LDS keeps the original's layout, so LLVM must not put anything else there.
pub fn compiler_flags(target: Target) -> [String; 2] {
    [format!("-mcpu={target}"), "-disable-promote-alloca-to-lds".into()]
}

/// A module with these definitions.
pub fn module(definitions: &str, version: u8) -> String {
    format!(
        "target triple = \"amdgcn-amd-amdhsa\"\n{definitions}!llvm.module.flags = !{{!3}}\n\
         !3 = !{{i32 1, !\"amdhsa_code_object_version\", i32 {version}00}}\n"
    )
}

/// Quotes and escapes a string for LLVM.
pub fn quoted(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).into(),
        _ => format!("\\{byte:02x}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}

/// Takes a function that is optimised, and not yet expanded.
pub fn emit(function: &Function, options: &Options, observer: &mut Observer<'_>) -> String {
    let lanes = hardware_lanes(function, options.to);
    let signature = &function.signature;
    let hardware = Hardware { warp: lanes, is_amd: true, has: instructions::has_instruction };
    let threads = threads::prepare(function.clone(), None, hardware, observer);
    let writer = Writer::new();
    if threads.needs_whole_wave {
        // Lanes with no work-item hold values too, such as spilled scalar registers.
        writer.call("llvm.amdgcn.init.exec", Ty::VOID, &[Ty::I64.constant(u64::MAX)]);
    }
    let is_wave_id = |&arg: &Value| threads.function[arg].op == Op::Input(Input::WaveId);
    let has = |wanted: Op| threads.function.contains(|op| op == wanted);
    let may_diverge = threads.needs_whole_wave
        || threads.function.insts.iter().any(|inst| inst.args.iter().any(is_wave_id));
    let is_time_sliced = lanes > signature.wave_lanes
        && (has(Op::Yield) || has(Op::Preempt) || has(Op::Barrier) && may_diverge);
    let machine = Amd {
        options,
        lanes,
        scratch: memory::allocate(&writer, &format!("[{} x i8]", options.scratch_bytes)),
        time_slices: is_time_sliced.then(|| TimeSlices::new(&writer, &threads.function)),
        lane: start::lane(&writer, lanes),
        overflow: writer.label(),
    };
    let emitter = Emitter::new(writer, &threads, &[], machine);
    emitter.define_inputs();
    emitter.with_time_slices(|| emitter.write_blocks());
    emitter.writer.start(emitter.machine.overflow);
    super::emitter::Machine::trap(&emitter, 0);

    let parameter = match signature.kernarg_bytes {
        0 => String::new(),
        bytes => format!("ptr addrspace(4) byref([{bytes} x i8]) align 16 %arguments"),
    };
    let name = quoted(&signature.name);
    let body = emitter.writer.finish(&format!("define protected amdgpu_kernel void @{name}({parameter}) #0"));
    let unused = start::unused_inputs(&body);
    let definitions = format!(
        "@{IMAGE_BASE} = external protected addrspace(4) global i64, align 8\n{body}\
         attributes #0 = {{ convergent nounwind \"target-features\"=\"+wavefrontsize{lanes}\" \
         \"amdgpu-flat-work-group-size\"=\"1,{}\" \"amdgpu-lds-size\"=\"{}\" {unused} }}\n",
        signature.max_workgroup_size, signature.static_lds_bytes,
    );
    module(&definitions, options.version)
}
