//! A kernel with all the routines that it can reach, and the choice of which to inline.

use std::collections::{BTreeSet, VecDeque};

use coxa_isa::Operation::*;
use coxa_isa::{Decoder, Feature, HardwareField, HardwareRegister, Instruction, Operand, Operands, Target};
use coxa_object::{CodeObject, Hidden, Kernel, UserSgpr};
use rustc_hash::{FxHashMap, FxHashSet};

use super::routine::{CodeReader, Entry, Routine};

use crate::facts::{KernelFacts, MAX_VECTOR_REGISTERS};
use crate::{LiftError, mode, start};

/// For a kernel and all that it calls.
pub(crate) const MAX_INSTRUCTIONS: usize = 1 << 20;
/// The most instructions that the second and later copies of one routine may add.
const INLINING_BUDGET: usize = 2000;

pub(crate) struct Program<'o> {
    pub(super) code: CodeReader<'o>,
    pub(super) kernel: &'o Kernel,
    pub(super) entry: Entry,
    pub(super) routines: FxHashMap<Entry, Routine>,
    /// The routines of which one copy serves all calls.
    pub(super) shared: FxHashSet<Entry>,
    /// Where a call through a pointer may go.
    pub(super) indirect_targets: BTreeSet<u32>,
}

impl<'o> Program<'o> {
    pub fn discover(object: &'o CodeObject, kernel: &'o Kernel) -> Result<Self, LiftError> {
        let wave_size = start::wave_size(object.target(), kernel);
        let mut program = Self {
            code: CodeReader {
                object,
                decoder: Decoder::new(object.target(), wave_size),
                lanes: wave_size.lanes(),
            },
            kernel,
            entry: Entry { address: start::first_instruction(kernel), link: None },
            routines: FxHashMap::default(),
            shared: FxHashSet::default(),
            indirect_targets: BTreeSet::new(),
        };
        if u32::try_from(kernel.entry).is_err() {
            return Err(LiftError::TooFar);
        }
        program.find_routines().ok_or(LiftError::TooLarge)?;
        program.choose_shared();
        Ok(program)
    }

    fn find_routines(&mut self) -> Option<()> {
        let mut pending = VecDeque::from([self.entry]);
        let functions =
            self.code.object.functions().iter().filter_map(|function| function.address.try_into().ok());
        let mut candidates: Vec<u32> = functions.collect();
        let mut remaining = MAX_INSTRUCTIONS;
        let mut has_indirect_jump = false;
        while let Some(entry) = pending.pop_front() {
            if self.routines.contains_key(&entry) {
                continue;
            }
            let routine = Routine::discover(&self.code, entry, remaining)?;
            remaining -= routine.steps.len();
            pending.extend(routine.callees());
            candidates.extend(&routine.labels);
            has_indirect_jump |= routine.has_unknown_destination();
            if has_indirect_jump {
                let new = candidates.drain(..).filter(|&address| self.indirect_targets.insert(address));
                pending.extend(new.map(Entry::of_function));
            }
            self.routines.insert(entry, routine);
        }
        Some(())
    }

    /// Walks the call graph depth first, so that a routine's size includes the copies made in it.
    fn choose_shared(&mut self) {
        let callees: FxHashMap<Entry, Vec<Entry>> =
            self.routines.iter().map(|(&entry, routine)| (entry, routine.callees())).collect();
        let mut calls: FxHashMap<Entry, usize> = FxHashMap::default();
        for &callee in callees.values().flatten() {
            *calls.entry(callee).or_default() += 1;
        }
        // `None` while the routine is on the walk's path.
        let mut sizes: FxHashMap<Entry, Option<usize>> = FxHashMap::default();
        let roots =
            self.indirect_targets.iter().map(|&address| Entry::of_function(address)).chain([self.entry]);
        let mut stack: Vec<(Entry, bool)> = roots.map(|root| (root, false)).collect();
        while let Some((entry, is_leaving)) = stack.pop() {
            if is_leaving {
                let copied = callees[&entry].iter().filter(|callee| !self.shared.contains(callee));
                let size = self.routines[&entry].steps.len()
                    + copied.filter_map(|callee| sizes[callee]).sum::<usize>();
                if size * calls.get(&entry).map_or(0, |calls| calls - 1) > INLINING_BUDGET {
                    self.shared.insert(entry);
                }
                sizes.insert(entry, Some(size));
            } else if let Some(size) = sizes.get(&entry) {
                let is_recursive = size.is_none();
                if is_recursive {
                    self.shared.insert(entry);
                }
            } else {
                sizes.insert(entry, None);
                stack.push((entry, true));
                stack.extend(callees[&entry].iter().map(|&callee| (callee, false)));
            }
        }
    }

    pub(super) fn facts(&self) -> KernelFacts {
        let target = self.code.object.target();
        let kernel = self.kernel;
        let mut usage = Usage::default();
        for step in self.routines.values().flat_map(|routine| routine.steps.values()) {
            usage.add(target, &step.instruction);
        }
        let has_sgpr = |wanted| kernel.descriptor.user_sgprs().any(|sgpr| sgpr == wanted);
        let loads_aperture = |hidden| {
            !target.has(Feature::ApertureRegs)
                && (has_sgpr(UserSgpr::Queue) || start::hidden_offset(kernel, hidden).is_some())
        };
        let has_scratch =
            kernel.descriptor.scratch_bytes_per_lane() > 0 || kernel.descriptor.uses_dynamic_stack();
        let has_scratch_descriptor = has_scratch && has_sgpr(UserSgpr::ScratchDescriptor);
        KernelFacts {
            target,
            has_sram_ecc: self.code.object.has_sram_ecc(),
            initial_mode: start::initial_mode(target, kernel),
            changing_mode_bits: usage.mode_bits,
            flat_reaches_lds: usage.shared_aperture || loads_aperture(Hidden::SharedBase),
            flat_reaches_scratch: has_scratch
                && (usage.private_aperture || loads_aperture(Hidden::PrivateBase)),
            vector_registers: if (1..MAX_VECTOR_REGISTERS).contains(&kernel.vector_registers) {
                kernel.vector_registers
            } else {
                MAX_VECTOR_REGISTERS
            },
            has_scratch_descriptor,
            assumes_scratch: has_scratch_descriptor,
            has_landmarks: false,
        }
    }

    /// Whether it has a run-time `alloca`: it sets the stack pointer from something other than the stack, frame and
    /// base pointers, `s32` to `s34`.
    pub fn has_unscaled_stack(&self) -> bool {
        const STACK_POINTER: Option<Operand> = Some(Operand::Sgpr(32));
        let is_other_register =
            |source| matches!(source, Some(Operand::Sgpr(number)) if !(32..=34).contains(&number));
        let allocates = |instruction: &Instruction| match &instruction.operands {
            Operands::Scalar(scalar) => {
                scalar.dst == STACK_POINTER && scalar.src.into_iter().any(is_other_register)
            }
            Operands::Vector(vector) => {
                instruction.operation == v_readfirstlane_b32 && vector.dst == STACK_POINTER
            }
            _ => false,
        };
        let mut steps = self.routines.values().flat_map(|routine| routine.steps.values());
        self.kernel.descriptor.uses_dynamic_stack() && steps.any(|step| allocates(&step.instruction))
    }

    /// Names an address by the kernel or function that holds it.
    pub(super) fn location(&self, address: u32) -> String {
        let address = u64::from(address);
        let functions =
            self.code.object.functions().iter().map(|function| (function.address, &function.name));
        let symbols = functions.chain([(self.kernel.entry, &self.kernel.name)]);
        match symbols.filter(|&(start, _)| start <= address).max_by_key(|&(start, _)| start) {
            Some((start, name)) => format!("{name}+{:#x}", address - start),
            None => format!("{address:#x}"),
        }
    }
}

/// The state that any of the program's instructions uses.
#[derive(Default)]
struct Usage {
    mode_bits: u32,
    shared_aperture: bool,
    private_aperture: bool,
}

impl Usage {
    fn add(&mut self, target: Target, instruction: &Instruction) {
        let sources = match &instruction.operands {
            Operands::Scalar(scalar) => {
                let field_of = |register| {
                    HardwareField::decode(target, scalar.immediate).filter(|field| field.register == register)
                };
                match instruction.operation {
                    s_round_mode => self.mode_bits |= 0xf << mode::ROUNDING,
                    s_denorm_mode => self.mode_bits |= 0xf << mode::DENORMALS,
                    s_setreg_b32 | s_setreg_imm32_b32 => {
                        if let Some(field) = field_of(HardwareRegister::Mode) {
                            self.mode_bits |= u32::MAX >> (32 - field.width) << field.first_bit;
                        }
                    }
                    s_getreg_b32 => {
                        if let Some(field) = field_of(HardwareRegister::ShMemBases) {
                            self.private_aperture |= field.first_bit < 16;
                            self.shared_aperture |= field.first_bit + field.width > 16;
                        }
                    }
                    _ => {}
                }
                scalar.src
            }
            Operands::Vector(vector) => vector.src,
            Operands::Dual(halves) => return halves.iter().for_each(|half| self.add(target, half)),
            _ => return,
        };
        self.shared_aperture |= sources.contains(&Some(Operand::SharedBase));
        self.private_aperture |= sources.contains(&Some(Operand::PrivateBase));
    }
}
