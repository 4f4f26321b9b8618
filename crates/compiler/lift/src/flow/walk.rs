//! A quick walk over machine code, which keeps no instruction.
//!
//! It follows a call or jump to a constant address, as the first path to get there computes it. So it may miss code
//! where a kernel computes any destination, as a return does.

use std::collections::{BTreeMap, BTreeSet, btree_map};
use std::hash::{Hash, Hasher};
use std::mem::discriminant;

use coxa_ir::{Builder, Function, Signature};
use coxa_isa::Operation::*;
use coxa_isa::{Extension, Instruction, Operand, Operands, VgprMsbs};
use rustc_hash::{FxHashMap, FxHashSet, FxHasher};

use super::code::CodeReader;
use super::escape::note_escapes;
use super::routine::{Entry, Step};
use super::tracking::State;
use super::{Destination, Transfer};
use crate::facts::{KernelFacts, Usage};
use crate::wave::Wave;
use crate::{LiftError, MAX_INSTRUCTIONS, MAX_JOINED_INSTRUCTIONS, start};

pub(super) struct Walk<'o> {
    code: CodeReader<'o>,
    facts: KernelFacts,
    budget: usize,
    /// A bit for each dword, by groups of 64.
    seen: FxHashMap<u32, u64>,
    callees: Vec<Entry>,
    /// By [`kind_of`], the values that such an instruction makes. `None` if it cannot be lifted.
    kinds: FxHashMap<u64, Option<usize>>,
    pub usage: Usage,
    pub instructions: usize,
    pub values: usize,
    /// The code addresses that it computes.
    pub targets: BTreeSet<u32>,
    /// Those that escape, if that is asked for.
    pub escaped: Option<FxHashSet<u32>>,
    pub computes_jumps: bool,
    pub has_unknown_jump: bool,
    /// Whether it met something that cannot be lifted.
    pub is_suspect: bool,
}

impl<'o> Walk<'o> {
    pub fn new(code: CodeReader<'o>) -> Self {
        Self {
            code,
            facts: KernelFacts::new(code.object, code.kernel, Usage::default()),
            budget: MAX_INSTRUCTIONS,
            seen: FxHashMap::default(),
            callees: Vec::new(),
            kinds: FxHashMap::default(),
            usage: Usage::default(),
            instructions: 0,
            values: 0,
            targets: BTreeSet::new(),
            escaped: None,
            computes_jumps: false,
            has_unknown_jump: false,
            is_suspect: false,
        }
    }

    /// It stops following calls once the kernel is too large to join.
    pub fn of_kernel(code: CodeReader<'o>) -> Result<Self, LiftError> {
        let mut walk = Self::new(code);
        walk.visit(Entry { address: start::first_instruction(code.kernel), link: None });
        if walk.is_over_budget() {
            return Err(LiftError::TooLarge);
        }
        walk.budget = MAX_JOINED_INSTRUCTIONS;
        walk.visit_all([]);
        Ok(walk)
    }

    pub fn is_over_budget(&self) -> bool {
        self.instructions > self.budget
    }

    /// Walks these functions, and all that has been called.
    pub fn visit_all(&mut self, functions: impl IntoIterator<Item = u32>) {
        self.callees.extend(functions.into_iter().map(Entry::of_function));
        while let Some(callee) = self.callees.pop() {
            self.visit(callee);
        }
    }

    pub fn visit(&mut self, entry: Entry) {
        // In order of address, few are waiting at once.
        let mut pending =
            BTreeMap::from([(entry.address, (State::on_entry(entry.link), Some(VgprMsbs::default())))]);
        while let Some((mut address, (mut state, mut msbs))) = pending.pop_first() {
            let mut has_ended = false;
            while !self.is_over_budget() && self.is_new(address) {
                let Ok(step) =
                    self.code.fetch(address).map(|instruction| Step::new(instruction, address, msbs))
                else {
                    self.is_suspect = true;
                    break;
                };
                msbs = step.msbs_after();
                let jump = self.count(&step, address, &mut state);
                if let Some(target) = jump {
                    self.is_suspect |= !self.code.contains(target);
                    match pending.entry(target) {
                        btree_map::Entry::Vacant(place) => _ = place.insert((state.clone(), msbs)),
                        btree_map::Entry::Occupied(_) => self.lose(&state),
                    }
                }
                if matches!(step.transfer, Some(Transfer::End | Transfer::Trap | Transfer::Jump(_))) {
                    has_ended = true;
                    break;
                }
                address = step.next(address);
                // A compiler ends a function with a call that never returns. What follows is not this kernel's.
                if matches!(step.transfer, Some(Transfer::Call { .. })) && self.code.ends_symbol(address) {
                    break;
                }
                if let Some((other, _)) = pending.remove(&address) {
                    self.lose(&other);
                }
            }
            if !has_ended {
                self.lose(&state);
            }
        }
    }

    /// The walk goes no further with this state.
    fn lose(&mut self, state: &State) {
        self.escaped.iter_mut().for_each(|escaped| escaped.extend(state.addresses()));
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
        let destination =
            step.transfer.and_then(Transfer::destination).map(|destination| match destination {
                Destination::Computed(operand) => state.destination(operand),
                fixed => fixed,
            });
        self.computes_jumps |=
            matches!(step.transfer.and_then(Transfer::destination), Some(Destination::Computed(_)));
        self.has_unknown_jump |= matches!(destination, Some(Destination::Computed(_)));
        if let Some(escaped) = &mut self.escaped {
            note_escapes(code, step, address, state, escaped);
        }
        let computed = state.step(&code, &step.instruction, address);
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
            (Some(Transfer::Branch { target, .. }), _) | (_, Some(Destination::Fixed(target))) => {
                Some(target)
            }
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
            if matches!(
                instruction.operation,
                s_getreg_b32
                    | s_setreg_b32
                    | s_setreg_imm32_b32
                    | s_sendmsg
                    | s_sendmsg_rtn_b32
                    | s_sendmsg_rtn_b64
                    | s_barrier_signal
                    | s_barrier_signal_isfirst
                    | s_barrier_wait
            ) {
                let number = if let Some(Operand::Integer(number)) = scalar.src[0] { number } else { 0 };
                (scalar.immediate, number).hash(hasher);
            }
        }
        Operands::Vector(vector) => {
            add_sources(&vector.src);
            discriminant(&vector.extension).hash(hasher);
            if let Extension::Matrix { cbsz, blgp, .. } | Extension::ScaledMatrix { cbsz, blgp, .. } =
                vector.extension
            {
                (cbsz, blgp, vector.src.map(is_scalar)).hash(hasher);
            }
        }
        Operands::Dual(halves) => halves.each_ref().map(kind_of).hash(hasher),
        Operands::Lds(lds) => lds.gds.hash(hasher),
        Operands::Flat(flat) => (discriminant(&flat.segment), flat.to_lds).hash(hasher),
        Operands::Buffer(buffer) => (buffer.to_lds, buffer.texture_fail_enable, buffer.format).hash(hasher),
        Operands::ScalarMemory(_) | Operands::Image(_) | Operands::Tensor(_) => {}
        Operands::Graphics => true.hash(hasher),
    }
    hasher.finish()
}
