//! Builds one function from a program's routines.
//!
//! The IR has no calls, so a callee is usually inlined: each call gets a copy of it. A recursive or large routine has
//! one shared copy, whose return is an indirect jump to one of its call sites. The stack is the program's own.

use std::collections::BTreeSet;

use coxa_ir::{Block, Builder, Function, Input, Terminator, TrapKind, landmark};
use coxa_isa::Operand;
use rustc_hash::FxHashMap;

use super::indirect::{IndirectJump, IndirectKind};
use super::program::{MAX_INSTRUCTIONS, Program};
use super::routine::{Entry, Routine, Step};
use super::{Destination, Flag, Transfer};
use crate::facts::KernelFacts;
use crate::memory::descriptor;
use crate::registers::Register;
use crate::wave::Wave;
use crate::{LiftError, Problem, start};

pub(crate) fn link(program: &Program<'_>, has_landmarks: bool) -> Result<Function, LiftError> {
    let mut facts = KernelFacts { has_landmarks, ..program.facts() };
    loop {
        match attempt(program, facts)? {
            Some(function) => return Ok(function),
            None => facts.assumes_scratch = false,
        }
    }
}

/// Gives `None` if a descriptor was wrongly assumed to be the scratch descriptor.
fn attempt(program: &Program<'_>, facts: KernelFacts) -> Result<Option<Function>, LiftError> {
    let builder = Builder::new(Function::new(start::signature(facts.target, program.kernel)));
    let wave = Wave::new(&builder, facts);
    builder.set_origin(program.entry.address);
    start::set_registers(&wave, program.kernel);
    let mut linker = Linker {
        program,
        wave: &wave,
        copies: Vec::new(),
        shared_copies: FxHashMap::default(),
        exits: vec![Exit { is_taken: true, ..Exit::default() }],
        blocks: FxHashMap::default(),
        pending: Vec::new(),
        indirect_jumps: Vec::new(),
        calls_at: FxHashMap::default(),
        problems: BTreeSet::new(),
        lifted: 0,
    };
    let exit = linker.add_exit();
    let kernel = linker.add_copy(program.entry, exit);
    linker.jump(kernel, program.entry.address);
    linker.lift_pending()?;
    if !linker.problems.is_empty() {
        let problems = linker.problems.into_iter().collect();
        return Err(LiftError::Untranslatable { problems });
    }
    // The remaining code is only a possible target of indirect jumps. It may never run, so its problems become traps.
    linker.join_computed_jumps()?;
    wave.fill_phis();
    let assumed = wave.assumed_scratch.take();
    let function = builder.finish();
    Ok(descriptor::are_scratch_descriptors(&function, assumed).then_some(function))
}

/// One lifted copy of a routine.
#[derive(Clone, Copy)]
pub(super) struct RoutineCopy<'p> {
    pub routine: &'p Routine,
    pub exit: usize,
}

/// The call sites that a copy of a routine can return to.
#[derive(Default)]
pub(super) struct Exit {
    pub sites: Vec<CallSite>,
    /// Whether it has only one site, so that a return is a plain jump.
    is_direct: bool,
    /// Whether a return has been seen. Until then the code after the calls is not lifted, since there may be none.
    is_taken: bool,
}

/// The exit of every function that is called through a pointer.
pub(super) const POINTER_EXIT: usize = 0;

#[derive(Clone, Copy)]
pub(super) struct CallSite {
    /// The return address less the image's base. Its high half tells the copies of one call apart.
    pub key: u64,
    pub copy: usize,
    pub address: u32,
}

pub(super) struct Linker<'p, 'b> {
    pub program: &'p Program<'p>,
    pub wave: &'p Wave<'b>,
    pub copies: Vec<RoutineCopy<'p>>,
    shared_copies: FxHashMap<Entry, usize>,
    pub exits: Vec<Exit>,
    /// By copy and address.
    pub blocks: FxHashMap<(usize, u32), Block>,
    pub pending: Vec<(usize, u32, Block)>,
    pub indirect_jumps: Vec<IndirectJump>,
    /// How many copies of the call that returns to each address there are.
    calls_at: FxHashMap<u32, u64>,
    problems: BTreeSet<Problem>,
    /// How many instructions have been lifted, counting each copy.
    lifted: usize,
}

/// Lifting blocks.
impl Linker<'_, '_> {
    fn add_exit(&mut self) -> usize {
        self.exits.push(Exit::default());
        self.exits.len() - 1
    }

    pub fn add_copy(&mut self, entry: Entry, exit: usize) -> usize {
        self.copies.push(RoutineCopy { routine: &self.program.routines[&entry], exit });
        self.copies.len() - 1
    }

    /// The block for an address, which the current block is about to lead to.
    pub fn block_at(&mut self, copy: usize, address: u32) -> Block {
        *self.blocks.entry((copy, address)).or_insert_with(|| {
            let has_one_predecessor = self.copies[copy].routine.predecessor_counts.get(&address) == Some(&1);
            let block =
                if has_one_predecessor { self.wave.add_successor() } else { self.wave.builder.add_block() };
            self.wave.builder.function_mut()[block].origin = address;
            self.pending.push((copy, address, block));
            block
        })
    }

    fn jump(&mut self, copy: usize, address: u32) {
        let block = self.block_at(copy, address);
        self.wave.builder.terminate(Terminator::Jump(block));
    }

    pub fn lift_pending(&mut self) -> Result<(), LiftError> {
        while let Some((copy, address, block)) = self.pending.pop() {
            self.wave.builder.move_to(block);
            self.lift_block(copy, address);
            if self.lifted > 2 * MAX_INSTRUCTIONS {
                return Err(LiftError::TooLarge);
            }
        }
        Ok(())
    }

    fn lift_block(&mut self, copy: usize, mut address: u32) {
        let routine = self.copies[copy].routine;
        let before = routine.steps.get(&address.wrapping_sub(4));
        if before.is_some_and(|step| matches!(step.transfer, Some(Transfer::Call { .. }))) {
            self.wave.builder.set_origin(address);
            self.wave.mark(landmark::RETURN, self.wave.builder.bool(true));
        }
        loop {
            self.wave.builder.set_origin(address);
            let Some(step) = routine.steps.get(&address) else {
                let reason = self.program.code.fetch(address).err().unwrap_or_default();
                return self.fail(address, reason);
            };
            self.lifted += 1;
            if step.transfer.is_none() {
                self.lift_step(step, address);
            }
            let next = step.next(address);
            let is_last = step.transfer.is_some() || routine.predecessor_counts.contains_key(&next);
            if is_last && self.wave.indexed_operands.take() != 0 {
                return self.fail_at(
                    step,
                    address,
                    "ends a block with register indexing on, which is not supported",
                );
            }
            match step.transfer {
                Some(transfer) => return self.transfer(copy, step, address, transfer),
                None if is_last => return self.jump(copy, next),
                None => address = next,
            }
        }
    }

    /// After a failure lifting goes on, in a block that nothing reaches, to find the other problems.
    fn lift_step(&mut self, step: &Step, address: u32) {
        let wave = self.wave;
        let builder = self.wave.builder;
        let is_lifted = wave.execute(&step.instruction, address);
        let mut requirements = wave.take_requirements();
        if !is_lifted {
            let is_graphics = step.instruction.operands == coxa_isa::Operands::Graphics;
            let reason = if is_graphics {
                "is a graphics instruction, which is not supported"
            } else {
                "is not supported"
            };
            requirements = vec![(builder.bool(false), reason)];
        }
        for (condition, otherwise) in requirements {
            let [holds, fails] = [wave.add_successor(), wave.add_successor()];
            builder.terminate(Terminator::Branch(condition.value, [holds, fails]));
            builder.move_to(fails);
            if condition.is_zero() {
                self.fail_at(step, address, otherwise);
            } else {
                wave.trap(
                    TrapKind::Illegal,
                    trap_message(&self.problem(address, self.describe(step, otherwise))),
                );
            }
            builder.move_to(holds);
        }
    }

    /// The instruction's text, then the clause.
    pub fn describe(&self, step: &Step, clause: &str) -> String {
        format!("`{}` {clause}", self.program.code.decoder.print(&step.instruction))
    }

    pub fn problem(&self, address: u32, reason: String) -> Problem {
        Problem { address, location: self.program.location(address), reason }
    }

    fn fail_at(&mut self, step: &Step, address: u32, clause: &str) {
        self.fail(address, self.describe(step, clause));
    }

    fn fail(&mut self, address: u32, reason: String) {
        let problem = self.problem(address, reason);
        self.wave.trap(TrapKind::Illegal, trap_message(&problem));
        self.problems.insert(problem);
    }
}

pub(super) fn trap_message(problem: &Problem) -> String {
    format!("cannot go on: {problem}")
}

/// Branches, calls and returns.
impl Linker<'_, '_> {
    fn transfer(&mut self, copy: usize, step: &Step, address: u32, transfer: Transfer) {
        let wave = self.wave;
        let builder = self.wave.builder;
        let target = match (transfer, transfer.destination()) {
            (Transfer::Branch { target, .. }, _) | (_, Some(Destination::Fixed(target))) => Some(target),
            _ => None,
        };
        if let Some(target) = target.filter(|&target| !self.program.code.contains(target)) {
            return self.fail_at(step, address, &format!("jumps outside the code, to {target:#x}"));
        }
        match transfer {
            Transfer::End => builder.terminate(Terminator::Return),
            Transfer::Trap => {
                let text = self.program.code.decoder.print(&step.instruction);
                let location = self.program.location(address);
                wave.trap(TrapKind::Requested, format!("stopped itself with `{text}` at {location}"));
            }
            Transfer::Branch { flag, when, target } => {
                let is_set = match flag {
                    Flag::Scc => wave.get(Register::Scc),
                    Flag::Vcc => wave.is_vcc_nonzero(),
                    Flag::Exec => wave.exec().any(wave.builder.bool(true)),
                };
                let [other, taken] = [step.next(address), target].map(|to| self.block_at(copy, to));
                builder.terminate(Terminator::Branch(
                    is_set.value,
                    if when { [taken, other] } else { [other, taken] },
                ));
            }
            Transfer::Jump(Destination::Fixed(target)) => self.jump(copy, target),
            Transfer::Jump(Destination::Caller(operand)) => {
                self.take_exit(self.copies[copy].exit);
                match &self.exits[self.copies[copy].exit] {
                    Exit { is_direct: true, sites, .. } => self.jump(sites[0].copy, sites[0].address),
                    _ => self.jump_indirectly(copy, address, operand, IndirectKind::Return),
                }
            }
            Transfer::Jump(Destination::Computed(operand)) => {
                self.take_exit(self.copies[copy].exit);
                self.jump_indirectly(copy, address, operand, IndirectKind::Jump);
            }
            Transfer::Call { destination, link } => self.call(copy, step, address, destination, link),
        }
    }

    fn call(&mut self, copy: usize, step: &Step, address: u32, destination: Destination, link: Operand) {
        let next = step.next(address);
        self.wave.mark(landmark::CALL, self.wave.builder.bool(true));
        let earlier = self.calls_at.entry(next).or_default();
        let site = CallSite { key: *earlier << 32 | u64::from(next), copy, address: next };
        *earlier += 1;
        self.wave.write(link, self.wave.builder.input(Input::ImageBase) + site.key);
        let exit = match destination {
            Destination::Fixed(target) => {
                self.wave.commit();
                let callee = self.copy_for_call(Entry::called(target, link));
                self.jump(callee, target);
                self.copies[callee].exit
            }
            Destination::Computed(operand) | Destination::Caller(operand) => {
                self.jump_indirectly(copy, address, operand, IndirectKind::Call);
                POINTER_EXIT
            }
        };
        self.exits[exit].sites.push(site);
        if self.exits[exit].is_taken {
            self.block_at(copy, next);
        }
    }

    fn copy_for_call(&mut self, entry: Entry) -> usize {
        self.shared_copies.get(&entry).copied().unwrap_or_else(|| {
            let exit = self.add_exit();
            let copy = self.add_copy(entry, exit);
            if self.program.shared.contains(&entry) {
                self.shared_copies.insert(entry, copy);
            } else {
                self.exits[exit].is_direct = true;
            }
            copy
        })
    }

    fn take_exit(&mut self, exit: usize) {
        if !std::mem::replace(&mut self.exits[exit].is_taken, true) {
            for site in self.exits[exit].sites.clone() {
                self.block_at(site.copy, site.address);
            }
        }
    }
}
