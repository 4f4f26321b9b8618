//! Cuts machine code into *segments*: runs of instructions that the same threads go through.
//!
//! A segment starts at each address that can be jumped to, and after each jump, call and change of EXEC. Compilers also
//! turn on every lane for a few instructions, to save a whole register. Those stay in the segment around them.

use std::ops::Range;

use coxa_isa::Operation::*;
use coxa_isa::{Decoder, HardwareField, HardwareRegister, Instruction, Operand, Operands, Segment, sgpr};
use coxa_object::{CodeObject, Kernel};
use coxa_waits::Addresses;
use object::{Object, ObjectSection, SectionKind};
use rustc_hash::FxHashSet;

use crate::conditions;

#[derive(Default)]
pub struct Code {
    /// In order of address.
    pub steps: Vec<Step>,
    /// Whether it may leave for code that is not here.
    pub calls: bool,
    /// Whether it reads an aperture in the old way, which gives only the top 16 bits of an address.
    pub reads_short_apertures: bool,
}

/// One instruction.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub address: u32,
    pub kind: Kind,
    pub role: Role,
    pub starts_segment: bool,
    /// Whether it starts with other lanes on than its segment has.
    pub is_whole_wave: bool,
    /// For a conditional jump backwards, its target.
    pub repeats_from: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Other,
    /// By each lane, to global memory, LDS or scratch.
    Access,
    ScalarAccess,
    /// A compare that decides where threads go.
    Condition,
    Call,
    /// A return or a long branch.
    ComputedJump,
    End,
}

/// How sure it is that the threads which run an instruction are those that run its line. The compiler adds the first two
/// kinds on its own, on paths that it has made up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Jumps, waits, and work on masks.
    Control,
    /// Copies and spills.
    Move,
    Work,
}

impl Code {
    pub fn of_kernel(object: &CodeObject, kernel: &Kernel) -> Self {
        Self::of(object, std::iter::once(kernel.entry..kernel.entry + kernel.code_size), Some(kernel))
    }

    /// All that is in no kernel.
    pub fn of_functions(object: &CodeObject) -> Self {
        let mut kernels: Vec<_> =
            object.kernels().iter().map(|it| it.entry..it.entry + it.code_size).collect();
        kernels.sort_by_key(|kernel| kernel.start);
        let text = Self::addresses_in(object);
        let starts = [text.start].into_iter().chain(kernels.iter().map(|kernel| kernel.end));
        let ends = kernels.iter().map(|kernel| kernel.start).chain([text.end]);
        Self::of(object, starts.zip(ends).map(|(start, end)| start..end), None)
    }

    pub fn of_object(object: &CodeObject) -> Self {
        let mut all = Self::of_functions(object);
        for own in object.kernels().iter().map(|kernel| Self::of_kernel(object, kernel)) {
            all.steps.extend(own.steps);
            all.reads_short_apertures |= own.reads_short_apertures;
        }
        all.steps.sort_by_key(|step| step.address);
        all.steps.dedup_by_key(|step| step.address);
        all
    }

    /// From the first of an object's instructions to the last.
    pub fn addresses_in(object: &CodeObject) -> Range<u64> {
        let file = object::File::parse(object.bytes()).ok();
        let sections =
            file.iter().flat_map(|file| file.sections()).filter(|it| it.kind() == SectionKind::Text);
        let sections = sections.map(|it| it.address()..it.address().saturating_add(it.size()));
        let kernels = object.kernels().iter().map(|it| it.entry..it.entry + it.code_size);
        let all = sections.chain(kernels).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        all.map_or(0..0, |all| all.start..all.end.min(object.image_size() as u64))
    }

    fn of(object: &CodeObject, ranges: impl IntoIterator<Item = Range<u64>>, own: Option<&Kernel>) -> Self {
        let Some(kernel) = own.or(object.kernels().first()) else { return Self::default() };
        let decoder = Decoder::new(object.target(), kernel.wave_size(object.target()));
        let mut code = Self::default();
        for range in ranges {
            let functions = object.functions();
            let later = &functions[functions.partition_point(|function| function.address < range.start)..];
            let inside = later.iter().map(|function| function.address).take_while(|&start| start < range.end);
            let mut starts: Vec<u64> = [range.start].into_iter().chain(inside).chain([range.end]).collect();
            starts.dedup();
            for routine in starts.windows(2) {
                let instructions = decode(object, decoder, routine[0]..routine[1]);
                code.add(object, decoder, &instructions, own.map(|kernel| kernel.first_instruction() as u32));
            }
        }
        code
    }

    fn add(&mut self, object: &CodeObject, decoder: Decoder, all: &[(u32, Instruction)], first: Option<u32>) {
        let mut targets = jump_targets(all);
        targets.extend(first);
        let routine = self.steps.len();
        let mut ends_segment = true;
        // The register that has EXEC, while every lane is on.
        let mut saved = None;
        for (address, instruction) in all {
            let starts_segment = ends_segment || targets.contains(address);
            let is_whole_wave = saved.is_some() && !starts_segment;
            saved = saved.filter(|_| is_whole_wave).or_else(|| saves_exec_for_whole_wave(instruction));
            let role = if saved.is_some() { Role::Control } else { role_of(instruction) };
            ends_segment = is_jump(instruction) || saved.is_none() && writes_exec(instruction);
            if let Operands::Scalar(scalar) = &instruction.operands {
                let operation = instruction.operation;
                if matches!(operation, s_mov_b32 | s_mov_b64)
                    && writes_exec(instruction)
                    && scalar.src[0] == saved
                {
                    saved = None;
                }
                self.calls |= matches!(operation, s_swappc_b64 | s_call_b64 | s_setpc_b64);
                self.reads_short_apertures |= operation == s_getreg_b32
                    && HardwareField::decode(object.target(), scalar.immediate)
                        .is_some_and(|field| field.register == HardwareRegister::ShMemBases);
            }
            self.steps.push(Step {
                address: *address,
                kind: kind_of(instruction),
                role,
                starts_segment,
                is_whole_wave,
                repeats_from: branch_target(*address, instruction)
                    .filter(|target| target <= address && is_conditional_jump(instruction)),
            });
        }
        let steps = &mut self.steps[routine..];
        let mut end = steps.len();
        for index in (0..steps.len()).rev() {
            if steps[index].role != Role::Control && conditions::is_condition(decoder, &all[index..end]) {
                steps[index].kind = Kind::Condition;
            }
            if steps[index].starts_segment {
                end = index;
            }
        }
    }

    pub fn segments(&self) -> impl Iterator<Item = &[Step]> {
        self.steps.chunk_by(|_, next| !next.starts_segment)
    }
}

/// It leaves out what cannot be decoded, and the padding at the end.
fn decode(object: &CodeObject, decoder: Decoder, addresses: Range<u64>) -> Vec<(u32, Instruction)> {
    let mut all = Vec::new();
    let mut address = addresses.start;
    while let Some(bytes) = object.code_at(address).filter(|_| address < addresses.end.min(u32::MAX.into())) {
        let instruction = decoder.decode(bytes).ok();
        let size = instruction.as_ref().map_or(4, |instruction| instruction.size);
        all.extend(instruction.map(|instruction| (address as u32, instruction)));
        address += u64::from(size);
    }
    while all.pop_if(|(_, last)| matches!(last.operation, s_nop | s_code_end)).is_some() {}
    all
}

fn jump_targets(instructions: &[(u32, Instruction)]) -> FxHashSet<u32> {
    let mut targets = FxHashSet::default();
    let mut addresses = Addresses::default();
    for (address, instruction) in instructions {
        let Operands::Scalar(scalar) = &instruction.operands else { continue };
        targets.extend(branch_target(*address, instruction));
        targets.extend(addresses.step(instruction.operation, scalar, *address));
    }
    targets
}

fn branch_target(address: u32, instruction: &Instruction) -> Option<u32> {
    let Operands::Scalar(scalar) = &instruction.operands else { return None };
    (matches!(instruction.operation, s_branch | s_call_b64) || is_conditional_jump(instruction))
        .then(|| address.wrapping_add(4).wrapping_add_signed(4 * i32::from(scalar.immediate as i16)))
        .or_else(|| instruction.long_branch_target(address))
}

fn is_conditional_jump(instruction: &Instruction) -> bool {
    instruction.operation.name().starts_with("s_cbranch")
}

fn is_jump(instruction: &Instruction) -> bool {
    is_conditional_jump(instruction)
        || matches!(instruction.operation, s_branch | s_add_pc_i64 | s_trap)
        || matches!(kind_of(instruction), Kind::Call | Kind::ComputedJump | Kind::End)
}

pub(crate) fn writes_exec(instruction: &Instruction) -> bool {
    let is_exec = |operand| matches!(operand, Some(Operand::Sgpr(number)) if number & !1 == sgpr::EXEC);
    let name = instruction.operation.name();
    match &instruction.operands {
        Operands::Scalar(scalar) => {
            is_exec(scalar.dst) || name.contains("saveexec") || name.contains("wrexec")
        }
        Operands::Vector(vector) => {
            is_exec(vector.dst) || is_exec(vector.mask_dst) || name.starts_with("v_cmpx")
        }
        _ => false,
    }
}

/// A function's prologue turns on just the lanes that were off.
fn saves_exec_for_whole_wave(instruction: &Instruction) -> Option<Operand> {
    let Operands::Scalar(scalar) = &instruction.operands else { return None };
    let saves = [s_or_saveexec_b32, s_or_saveexec_b64, s_xor_saveexec_b32, s_xor_saveexec_b64];
    scalar
        .dst
        .filter(|_| saves.contains(&instruction.operation) && scalar.src[0] == Some(Operand::Integer(-1)))
}

fn kind_of(instruction: &Instruction) -> Kind {
    match (&instruction.operands, instruction.operation) {
        (Operands::Lds(_) | Operands::Flat(_) | Operands::Buffer(_), _) => Kind::Access,
        (Operands::ScalarMemory(_), _) => Kind::ScalarAccess,
        (_, s_swappc_b64 | s_call_b64) => Kind::Call,
        (_, s_setpc_b64) => Kind::ComputedJump,
        (_, s_endpgm | s_endpgm_saved) => Kind::End,
        _ => Kind::Other,
    }
}

fn role_of(instruction: &Instruction) -> Role {
    const CONTROL: [&str; 8] =
        ["s_wait", "s_delay", "s_nop", "s_clause", "s_branch", "s_cbranch", "s_mov", "s_sendmsg"];
    const LOGIC: [&str; 5] = ["s_and", "s_or", "s_xor", "s_not", "s_cselect"];
    const MOVES: [&str; 4] = ["v_mov_b", "v_pk_mov", "v_accvgpr", "v_dual_mov"];
    let starts = |prefixes: &[&str]| prefixes.iter().any(|it| instruction.operation.name().starts_with(it));
    match &instruction.operands {
        Operands::Scalar(_) if starts(&CONTROL) || starts(&LOGIC) => Role::Control,
        _ if matches!(instruction.operation, v_readlane_b32 | v_writelane_b32 | v_nop) => Role::Control,
        Operands::Flat(flat) if flat.segment == Segment::Scratch && flat.address.is_none() => Role::Move,
        Operands::Buffer(buffer) if !buffer.indexed && !buffer.has_offset => Role::Move,
        _ if starts(&MOVES) => Role::Move,
        _ => Role::Work,
    }
}
