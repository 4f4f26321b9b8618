//! A kernel with all the routines that it can reach, and the choice of which to copy into their callers.

use std::collections::{BTreeSet, VecDeque};

use coxa_isa::Operation::*;
use coxa_isa::{Decoder, Feature, Form, HardwareField, HardwareRegister, Instruction, Operand, Target};
use coxa_object::{CodeObject, Hidden, Kernel, UserSgpr};
use rustc_hash::{FxHashMap, FxHashSet};

use super::routine::{Code, Entry, Routine};

use crate::wave::{Extras, Setting};
use crate::{LiftError, mode, start};

/// For a kernel and all that it calls.
pub(crate) const MAX_INSTRUCTIONS: usize = 1 << 20;
/// The most instructions that the second and later copies of one routine may add.
const COPY_BUDGET: usize = 2000;

pub(crate) struct Program<'o> {
    pub(super) code: Code<'o>,
    pub(super) kernel: &'o Kernel,
    pub(super) entry: Entry,
    pub(super) routines: FxHashMap<Entry, Routine>,
    /// The routines of which one copy serves all calls.
    pub(super) shared: FxHashSet<Entry>,
    /// Where a call through a pointer may go.
    pub(super) guesses: BTreeSet<u32>,
}

impl<'o> Program<'o> {
    pub fn discover(object: &'o CodeObject, kernel: &'o Kernel) -> Result<Self, LiftError> {
        let wave_size = start::wave_size(object.target(), kernel);
        let mut program = Self {
            code: Code {
                object,
                decoder: Decoder::new(object.target(), wave_size),
                lanes: wave_size.lanes(),
            },
            kernel,
            entry: Entry { address: start::first_instruction(kernel), link: None },
            routines: FxHashMap::default(),
            shared: FxHashSet::default(),
            guesses: BTreeSet::new(),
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
        let (mut room, mut must_guess) = (MAX_INSTRUCTIONS, false);
        while let Some(entry) = pending.pop_front() {
            if self.routines.contains_key(&entry) {
                continue;
            }
            let routine = Routine::discover(&self.code, entry, room)?;
            room -= routine.steps.len();
            pending.extend(routine.callees());
            candidates.extend(&routine.labels);
            must_guess |= routine.has_unknown_destination();
            if must_guess {
                let new = candidates.drain(..).filter(|&address| self.guesses.insert(address));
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
        callees.values().flatten().for_each(|&callee| *calls.entry(callee).or_default() += 1);
        // `None` while the routine is on the walk's path.
        let mut sizes: FxHashMap<Entry, Option<usize>> = FxHashMap::default();
        let roots = self.guesses.iter().map(|&address| Entry::of_function(address)).chain([self.entry]);
        let mut stack: Vec<(Entry, bool)> = roots.map(|root| (root, false)).collect();
        while let Some((entry, is_leaving)) = stack.pop() {
            if is_leaving {
                let copied = callees[&entry].iter().filter(|callee| !self.shared.contains(callee));
                let size = self.routines[&entry].steps.len()
                    + copied.filter_map(|callee| sizes[callee]).sum::<usize>();
                if size * calls.get(&entry).map_or(0, |calls| calls - 1) > COPY_BUDGET {
                    self.shared.insert(entry);
                }
                sizes.insert(entry, Some(size));
            } else if let Some(size) = sizes.get(&entry) {
                self.shared.extend(size.is_none().then_some(entry));
            } else {
                sizes.insert(entry, None);
                stack.push((entry, true));
                stack.extend(callees[&entry].iter().map(|&callee| (callee, false)));
            }
        }
    }

    pub(super) fn setting(&self) -> Setting {
        let (target, kernel) = (self.code.object.target(), self.kernel);
        let mut seen = Seen::default();
        self.routines
            .values()
            .flat_map(|routine| routine.steps.values())
            .for_each(|step| seen.add(target, &step.instruction));
        let has_sgpr = |wanted| kernel.descriptor.user_sgprs().any(|sgpr| sgpr == wanted);
        let loads_aperture = |hidden| {
            !target.has(Feature::ApertureRegs)
                && (has_sgpr(UserSgpr::Queue) || start::hidden_offset(kernel, hidden).is_some())
        };
        let has_scratch =
            kernel.descriptor.scratch_bytes_per_lane() > 0 || kernel.descriptor.uses_dynamic_stack();
        let has_scratch_descriptor = has_scratch && has_sgpr(UserSgpr::ScratchDescriptor);
        Setting {
            target,
            has_sram_ecc: self.code.object.has_sram_ecc(),
            initial_mode: start::initial_mode(target, kernel),
            changing_mode_bits: seen.mode_bits,
            flat_reaches_lds: seen.shared_aperture || loads_aperture(Hidden::SharedBase),
            flat_reaches_scratch: has_scratch
                && (seen.private_aperture || loads_aperture(Hidden::PrivateBase)),
            vector_registers: if (1..256).contains(&kernel.vector_registers) {
                kernel.vector_registers
            } else {
                256
            },
            has_scratch_descriptor,
            presumes_scratch: has_scratch_descriptor,
            extras: Extras::None,
        }
    }

    /// Whether it moves the stack pointer otherwise than a frame's start and end do.
    pub fn has_unscaled_stack(&self) -> bool {
        const STACK_POINTER: Option<Operand> = Some(Operand::Sgpr(32));
        let is_foreign =
            |source| matches!(source, Some(Operand::Sgpr(number)) if !(32..=34).contains(&number));
        let allocates = |instruction: &Instruction| match &instruction.form {
            Form::Scalar(scalar) => scalar.dst == STACK_POINTER && scalar.src.into_iter().any(is_foreign),
            Form::Vector(vector) => {
                instruction.operation == v_readfirstlane_b32 && vector.dst == STACK_POINTER
            }
            _ => false,
        };
        let mut steps = self.routines.values().flat_map(|routine| routine.steps.values());
        self.kernel.descriptor.uses_dynamic_stack() && steps.any(|step| allocates(&step.instruction))
    }

    /// Names an address by the kernel or function that holds it.
    pub(super) fn place(&self, address: u32) -> String {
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

/// What some instruction of the program does.
#[derive(Default)]
struct Seen {
    mode_bits: u32,
    shared_aperture: bool,
    private_aperture: bool,
}

impl Seen {
    fn add(&mut self, target: Target, instruction: &Instruction) {
        let sources = match &instruction.form {
            Form::Scalar(scalar) => {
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
            Form::Vector(vector) => vector.src,
            Form::Dual(halves) => return halves.iter().for_each(|half| self.add(target, half)),
            _ => return,
        };
        self.shared_aperture |= sources.contains(&Some(Operand::SharedBase));
        self.private_aperture |= sources.contains(&Some(Operand::PrivateBase));
    }
}
