//! A quick walk over a kernel's code, which keeps no instruction. It finds what fragments must know of the whole
//! kernel, how large the kernel is, and nearly all the kernels that have an instruction with no translation.
//!
//! It follows a call or jump to a constant address, as the first path to get there computes it. So it may miss code,
//! and it assumes the worst of a kernel that computes any destination.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};
use std::mem::discriminant;

use coxa_ir::{Builder, Function, Signature};
use coxa_isa::{Extension, Instruction, Operand, Operands};
use coxa_object::CodeObject;
use rustc_hash::{FxHashMap, FxHasher};
use serde::{Deserialize, Serialize};

use super::code::CodeReader;
use super::program::Program;
use super::routine::{Entry, Step};
use super::steps::NO_TARGET;
use super::tracking::State;
use super::{Destination, Transfer};
use crate::facts::{KernelFacts, Usage};
use crate::wave::Wave;
use crate::{LiftError, MAX_INSTRUCTIONS, MAX_JOINED_INSTRUCTIONS, MAX_JOINED_VALUES, Problem, start};

/// The longest instruction that is usual.
const LONG_INSTRUCTION_BYTES: u64 = 8;
/// A guess, for code that was not walked.
const BYTES_PER_VALUE: u64 = 2;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Survey {
    pub usage: Usage,
    /// How many instructions it saw.
    pub instructions: usize,
    /// About how many values the kernel has, with all that it may call. `None` if that is too large for one function.
    pub joined_values: Option<usize>,
    /// Where a computed jump may go, of the addresses that are known so far.
    targets: BTreeSet<u32>,
}

impl Survey {
    /// Fails if the kernel is too large, or has an instruction of a kind that has no translation. A fragment traps at
    /// any other that cannot be lifted.
    pub fn of(object: &CodeObject, kernel_index: usize) -> Result<Self, LiftError> {
        let code = CodeReader::new(object, kernel_index)?;
        let mut walk = Walk::of_kernel(code, MAX_INSTRUCTIONS)?;
        if walk.is_suspect {
            // The instruction may be one that never runs, such as data after a call that does not return.
            if let Err(error @ LiftError::Untranslatable { .. }) = crate::lift(object, kernel_index) {
                return Err(error);
            }
        }
        let unseen_bytes: u64 =
            object.functions().iter().filter(|_| walk.has_unknown_jump).map(|function| function.size).sum();
        let values = walk.values + (unseen_bytes / BYTES_PER_VALUE) as usize;
        let least_instructions = walk.instructions.max((unseen_bytes / LONG_INSTRUCTION_BYTES) as usize);
        let can_join = least_instructions <= MAX_JOINED_INSTRUCTIONS && walk.values <= MAX_JOINED_VALUES;
        let mut survey = Self {
            usage: walk.usage,
            instructions: walk.instructions,
            joined_values: can_join.then_some(values),
            targets: walk.targets.clone(),
        };
        if walk.computes_jumps {
            let allocates = code.kernel.descriptor.uses_dynamic_stack() && (!can_join || walk.may_allocate());
            survey.usage = Usage { shared_aperture: true, private_aperture: true, allocates, ..walk.usage };
        }
        Ok(survey)
    }

    pub(crate) fn check_joinable(code: CodeReader<'_>) -> Result<(), LiftError> {
        let mut walk = Walk::of_kernel(code, MAX_JOINED_INSTRUCTIONS)?;
        if walk.has_unknown_jump {
            walk.visit_all(code.function_starts());
        }
        let fits = walk.instructions <= MAX_JOINED_INSTRUCTIONS && walk.values <= MAX_JOINED_VALUES;
        fits.then_some(()).ok_or(LiftError::TooLargeToJoin)
    }

    /// Checks that the jump at `source` may go to `target`: to a function, to the instruction after a call, or to an
    /// address that the kernel's code computes. It remembers the target, whose code may compute further ones.
    pub fn admit_jump(
        &mut self,
        object: &CodeObject,
        kernel_index: usize,
        source: u32,
        target: u32,
    ) -> Result<(), Problem> {
        let code = CodeReader::new(object, kernel_index).expect("the kernel was surveyed");
        let follows_call = || {
            let call = code.fetch(target.wrapping_sub(4)).ok().and_then(|before| Transfer::of(&before, 0));
            matches!(call, Some(Transfer::Call { .. }))
        };
        if code.contains(target) {
            if self.targets.contains(&target) || follows_call() {
                return Ok(());
            }
            let mut is_computed = || {
                let mut walk = Walk::new(code, MAX_INSTRUCTIONS);
                walk.visit_all(self.targets.iter().copied());
                // Another kernel may have passed it a pointer that a function computed.
                if !walk.targets.contains(&target) {
                    walk.visit_all(code.function_starts());
                }
                self.targets.extend(&walk.targets);
                walk.is_over_budget() || self.targets.contains(&target)
            };
            if code.is_function(target) || code.function_starts().any(|start| start == target) || is_computed() {
                self.targets.insert(target);
                return Ok(());
            }
        }
        Err(match code.fetch(source) {
            Ok(jump) => code.problem_with(&jump, source, NO_TARGET),
            Err(reason) => code.problem(source, reason),
        })
    }
}

struct Walk<'o> {
    code: CodeReader<'o>,
    facts: KernelFacts,
    budget: usize,
    /// A bit for each dword, by groups of 64.
    seen: FxHashMap<u32, u64>,
    callees: Vec<Entry>,
    /// By [`kind_of`], the values that such an instruction makes. `None` if it cannot be lifted.
    kinds: FxHashMap<u64, Option<usize>>,
    usage: Usage,
    instructions: usize,
    values: usize,
    /// The code addresses that it computes.
    targets: BTreeSet<u32>,
    computes_jumps: bool,
    has_unknown_jump: bool,
    is_suspect: bool,
}

impl<'o> Walk<'o> {
    fn new(code: CodeReader<'o>, budget: usize) -> Self {
        Self {
            code,
            facts: KernelFacts::new(code.object, code.kernel, Usage::default()),
            budget,
            seen: FxHashMap::default(),
            callees: Vec::new(),
            kinds: FxHashMap::default(),
            usage: Usage::default(),
            instructions: 0,
            values: 0,
            targets: BTreeSet::new(),
            computes_jumps: false,
            has_unknown_jump: false,
            is_suspect: false,
        }
    }

    /// `budget` applies to the kernel's callees. Its own code is walked as far as its limit.
    fn of_kernel(code: CodeReader<'o>, budget: usize) -> Result<Self, LiftError> {
        let mut walk = Self::new(code, MAX_INSTRUCTIONS);
        walk.visit(Entry { address: start::first_instruction(code.kernel), link: None });
        if walk.is_over_budget() {
            return Err(LiftError::TooLarge);
        }
        walk.budget = budget;
        walk.visit_all([]);
        Ok(walk)
    }

    fn is_over_budget(&self) -> bool {
        self.instructions > self.budget
    }

    /// Whether the kernel, as one function, has a run-time `alloca`.
    fn may_allocate(&mut self) -> bool {
        self.visit_all(self.code.function_starts().collect::<Vec<_>>());
        (self.usage.allocates || self.is_over_budget())
            && (Survey::check_joinable(self.code).and_then(|()| Program::discover(self.code)).ok())
                .is_none_or(|program| program.usage().allocates)
    }

    /// Walks these functions, and all that has been called.
    fn visit_all(&mut self, functions: impl IntoIterator<Item = u32>) {
        self.callees.extend(functions.into_iter().map(Entry::of_function));
        while let Some(callee) = self.callees.pop() {
            self.visit(callee);
        }
    }

    fn visit(&mut self, entry: Entry) {
        // In order of address, few are waiting at once.
        let mut pending = BTreeMap::from([(entry.address, State::on_entry(entry.link))]);
        while let Some((mut address, mut state)) = pending.pop_first() {
            while !self.is_over_budget() && self.is_new(address) {
                let Ok(step) = self.code.fetch(address).map(|instruction| Step::new(instruction, address)) else {
                    self.is_suspect = true;
                    break;
                };
                let jump = self.count(&step, address, &mut state);
                if let Some(target) = jump {
                    self.is_suspect |= !self.code.contains(target);
                    pending.entry(target).or_insert_with(|| state.clone());
                }
                if matches!(step.transfer, Some(Transfer::End | Transfer::Trap | Transfer::Jump(_))) {
                    break;
                }
                address = step.next(address);
                if !pending.is_empty() {
                    pending.remove(&address);
                }
            }
        }
    }

    fn is_new(&mut self, address: u32) -> bool {
        let bit = 1 << (address / 4 % 64);
        let group = self.seen.entry(address / 4 / 64).or_default();
        std::mem::replace(group, *group | bit) & bit == 0
    }

    /// Takes note of an instruction, and returns where in its routine it may jump to.
    fn count(&mut self, step: &Step, address: u32, state: &mut State) -> Option<u32> {
        let code = self.code;
        self.instructions += 1;
        self.usage.add(self.facts.target, &step.instruction);
        let destination = step.transfer.and_then(Transfer::destination).map(|destination| match destination {
            Destination::Computed(operand) => state.destination(operand),
            fixed => fixed,
        });
        self.computes_jumps |= matches!(step.transfer.and_then(Transfer::destination), Some(Destination::Computed(_)));
        self.has_unknown_jump |= matches!(destination, Some(Destination::Computed(_)));
        let computed = state.step(code.object, &step.instruction, address, code.lanes);
        if let Some(label) = computed.filter(|&label| code.contains(label)) {
            self.targets.insert(label);
        }
        match (step.transfer, destination) {
            (None, _) => {
                let facts = self.facts;
                let lift = || values_of(&step.instruction, facts, code.lanes);
                let values = *self.kinds.entry(kind_of(&step.instruction)).or_insert_with(lift);
                self.values += values.unwrap_or(0);
                self.is_suspect |= values.is_none();
                None
            }
            (Some(Transfer::Call { link, .. }), Some(Destination::Fixed(callee))) => {
                self.targets.extend(Some(callee).filter(|&callee| code.contains(callee)));
                self.callees.push(Entry::called(callee, link));
                None
            }
            (Some(Transfer::Branch { target, .. }), _) | (_, Some(Destination::Fixed(target))) => Some(target),
            _ => None,
        }
    }
}

/// How many values an instruction makes by itself, or `None` if it cannot be lifted.
fn values_of(instruction: &Instruction, facts: KernelFacts, lanes: u32) -> Option<usize> {
    let signature = Signature { wave_lanes: lanes, is_fragment: true, ..Signature::default() };
    let builder = Builder::new(Function::new(signature));
    let wave = Wave::new(&builder, KernelFacts { assumes_scratch: false, ..facts });
    let is_lifted = builder.sharing_values(|| wave.execute(instruction, 0));
    let is_possible = wave.take_requirements().iter().all(|(condition, _)| !condition.is_zero());
    let function = builder.function();
    let computed = function.values().filter(|&value| !function[value].args.is_empty());
    (is_lifted && is_possible).then(|| computed.count())
}

/// A hash of all that usually decides whether an instruction can be lifted.
fn kind_of(instruction: &Instruction) -> u64 {
    let hasher = &mut FxHasher::default();
    let is_scalar = |operand: Option<Operand>| operand.map(|operand| !crate::wave::is_per_lane(operand));
    instruction.operation.hash(hasher);
    let mut add_sources = |sources: &[Option<Operand>]| {
        sources.iter().for_each(|source| matches!(source, Some(Operand::Graphics(_))).hash(hasher));
    };
    match &instruction.operands {
        Operands::Scalar(scalar) => {
            add_sources(&scalar.src);
            // These name a hardware register, a message or a barrier.
            if ["reg", "msg", "barrier"].iter().any(|word| instruction.mnemonic.contains(word)) {
                (scalar.immediate, scalar.src[0].map(|source| source == Operand::Integer(-1))).hash(hasher);
            }
        }
        Operands::Vector(vector) => {
            add_sources(&vector.src);
            discriminant(&vector.extension).hash(hasher);
            if let Extension::Matrix { cbsz, blgp, .. } | Extension::ScaledMatrix { cbsz, blgp, .. } = vector.extension {
                (cbsz, blgp, vector.src.map(is_scalar)).hash(hasher);
            }
        }
        Operands::Dual(halves) => halves.each_ref().map(kind_of).hash(hasher),
        Operands::Lds(lds) => lds.gds.hash(hasher),
        Operands::Flat(flat) => (discriminant(&flat.segment), flat.to_lds).hash(hasher),
        Operands::Buffer(buffer) => (buffer.to_lds, buffer.texture_fail_enable, buffer.format).hash(hasher),
        Operands::ScalarMemory(_) | Operands::Graphics => {}
    }
    hasher.finish()
}
