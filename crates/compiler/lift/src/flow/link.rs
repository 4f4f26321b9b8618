//! Builds one function from a program's routines.
//!
//! The IR has no calls, so a callee is usually inlined: each call gets a copy of it. A recursive or large routine has
//! one shared copy, whose return is an indirect jump to one of its call sites. The stack is the program's own.

use coxa_ir::{Block, Builder, CallPaths, Function, Input, Signature, Terminator, Type, landmark};
use coxa_isa::Operand;
use coxa_waits::Plan;
use rustc_hash::FxHashMap;

use super::code::CodeReader;
use super::indirect::{IndirectJump, IndirectKind};
use super::program::Program;
use super::routine::{Entry, Routine, Step};
use super::steps::StepLifter;
use super::{Destination, Transfer};
use crate::facts::{KernelFacts, Purpose};
use crate::memory::descriptor;
use crate::scalar::barriers;
use crate::wave::Wave;
use crate::{Additions, LiftError, MAX_JOINED_INSTRUCTIONS, MAX_JOINED_VALUES, start};

const STACK_POINTER: Operand = Operand::Sgpr(32);

pub(crate) fn link(
    program: &Program<'_>,
    purpose: Purpose,
    additions: Additions<'_>,
    waits: Option<&Plan>,
) -> Result<Function, LiftError> {
    let CodeReader { object, kernel, .. } = program.code;
    let usage = program.usage();
    let mut facts = KernelFacts { purpose, ..KernelFacts::new(object, kernel, usage) };
    let calls_through_pointers = program.has_indirect_jump;
    let call_paths = additions.leaves_trail.then(|| CallPaths::new(object.image_size()));
    let signature = Signature {
        calls_through_pointers,
        call_paths,
        aligns_accesses: !program.left_out.is_empty(),
        ..start::signature(facts.target, kernel, usage)
    };
    loop {
        match attempt(program, signature.clone(), facts, additions.plan, waits)? {
            Some(function) => return Ok(function),
            None => facts.assumes_scratch = false,
        }
    }
}

/// Gives `None` if a descriptor was wrongly assumed to be the scratch descriptor.
fn attempt(
    program: &Program<'_>,
    signature: Signature,
    facts: KernelFacts,
    plan: Option<&coxa_ir::ProbePlan>,
    waits: Option<&Plan>,
) -> Result<Option<Function>, LiftError> {
    let builder = Builder::new(Function::new(signature));
    let wave = Wave::new(&builder, facts);
    builder.set_origin(program.entry.address);
    start::set_registers(&wave, program.code.kernel);
    let mut linker = Linker {
        program,
        wave: &wave,
        waits,
        allocator: match facts.purpose {
            Purpose::Checking { .. } => program.code.object.allocator(),
            _ => [None; 2],
        },
        copies: Vec::new(),
        shared_copies: FxHashMap::default(),
        exits: vec![Exit { is_taken: true, ..Exit::default() }],
        blocks: FxHashMap::default(),
        pending: Vec::new(),
        indirect_jumps: Vec::new(),
        calls_at: FxHashMap::default(),
        steps: StepLifter::new(program.code, &wave, plan),
        lifted: 0,
    };
    let exit = linker.add_exit();
    let kernel = linker.add_copy(program.entry, exit);
    linker.jump(kernel, program.entry.address);
    linker.lift_pending()?;
    if !linker.steps.problems.is_empty() {
        let problems = linker.steps.problems.into_iter().collect();
        return Err(LiftError::Untranslatable { problems });
    }
    if facts.purpose == Purpose::FindingProblems {
        return Ok(Some(Function::default()));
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
    origin_offset: u32,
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
    waits: Option<&'p Plan>,
    /// Where `malloc` and `free` start, if they are to be marked.
    allocator: [Option<u64>; 2],
    pub copies: Vec<RoutineCopy<'p>>,
    shared_copies: FxHashMap<Entry, usize>,
    pub exits: Vec<Exit>,
    /// By copy and address.
    pub blocks: FxHashMap<(usize, u32), Block>,
    pub pending: Vec<(usize, u32, Block)>,
    pub indirect_jumps: Vec<IndirectJump>,
    /// How many copies of the call that returns to each address there are.
    calls_at: FxHashMap<u32, u64>,
    pub steps: StepLifter<'p, 'b>,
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
        self.copies.push(RoutineCopy { routine: &self.program.routines[&entry], exit, origin_offset: 0 });
        self.copies.len() - 1
    }

    /// The block for an address, which the current block is about to lead to.
    pub fn block_at(&mut self, copy: usize, address: u32) -> Block {
        *self.blocks.entry((copy, address)).or_insert_with(|| {
            let has_one_predecessor = self.copies[copy].routine.predecessor_counts.get(&address) == Some(&1);
            let block =
                if has_one_predecessor { self.wave.add_successor() } else { self.wave.builder.add_block() };
            self.wave.builder.function_mut()[block].origin =
                address.wrapping_add(self.copies[copy].origin_offset);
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
            let builder = self.wave.builder;
            self.steps.start_block();
            self.wave.origin_offset.set(self.copies[copy].origin_offset);
            if let Some(users) = &self.program.flat_lds_users {
                let is_user = users.iter().any(|function| function.contains(&address.into()));
                self.wave.flat_reaches_lds.set(is_user && self.wave.facts.flat_reaches_lds);
            }
            builder.sharing_values(|| self.lift_block(copy, address));
            if self.lifted > 2 * MAX_JOINED_INSTRUCTIONS
                || builder.function().insts.len() > 2 * MAX_JOINED_VALUES
            {
                return Err(LiftError::TooLargeToJoin);
            }
        }
        Ok(())
    }

    /// A function's first 64-bit argument, and its result, are in `v0` and `v1`.
    fn mark_first_vector(&self, landmark: u16) {
        let wave = self.wave;
        wave.mark_with(landmark, wave.exec(), || {
            wave.dword(Operand::Vgpr(0), 0).pack(wave.dword(Operand::Vgpr(0), 1))
        });
    }

    fn lift_block(&mut self, copy: usize, mut address: u32) {
        let routine = self.copies[copy].routine;
        let before = routine.steps.get(&address.wrapping_sub(4));
        if before.is_some_and(|step| matches!(step.transfer, Some(Transfer::Call { .. }))) {
            self.wave.move_to_instruction(address);
            self.wave.mark(landmark::RETURN, self.wave.builder.bool(true));
            if self.allocator != [None; 2] {
                self.mark_first_vector(landmark::RESULT);
            }
        }
        if let Some(index) = self.allocator.iter().position(|&entry| entry == Some(address.into())) {
            self.wave.move_to_instruction(address);
            self.mark_first_vector([landmark::MALLOC, landmark::FREE][index]);
        }
        let start = address;
        loop {
            self.wave.move_to_instruction(address);
            let Some(step) = routine.steps.get(&address) else {
                let reason = self.program.code.fetch(address).err().unwrap_or_default();
                return self.steps.fail(self.program.code.problem(address, reason));
            };
            self.lifted += 1;
            if self.waits.is_some_and(|plan| plan.needs_mark(address, address == start)) {
                self.wave.mark(landmark::STEP, self.wave.exec());
            }
            self.steps.announce(address);
            if !self.steps.follow_msbs(step, address) {
                return;
            }
            if step.transfer.is_none() {
                self.steps.lift(step, address);
            }
            let next = step.next(address);
            let is_last = step.transfer.is_some() || routine.predecessor_counts.contains_key(&next);
            if is_last && !self.steps.can_leave(step, address) {
                return;
            }
            match step.transfer {
                Some(transfer) => return self.transfer(copy, step, address, transfer),
                None if is_last => return self.jump(copy, next),
                None => address = next,
            }
        }
    }
}

/// Branches, calls and returns.
impl Linker<'_, '_> {
    fn transfer(&mut self, copy: usize, step: &Step, address: u32, transfer: Transfer) {
        let builder = self.wave.builder;
        // Every loop has a jump backward.
        if let Transfer::Branch { target, .. } | Transfer::Jump(Destination::Fixed(target)) = transfer
            && target <= address
        {
            self.wave.record_position();
        }
        match transfer {
            Transfer::End => {
                barriers::end_wave(self.wave);
                builder.terminate(Terminator::Return)
            }
            Transfer::Trap => unreachable!("a trap cannot leave its block"),
            Transfer::Branch { flag, when, target } => {
                let is_set = self.steps.is_set(flag);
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
            Transfer::Jump(Destination::LikelyCaller(operand)) => {
                self.take_exit(self.copies[copy].exit);
                self.jump_indirectly(copy, address, operand, IndirectKind::Return);
            }
            Transfer::Jump(Destination::Computed(operand)) => {
                self.take_exit(self.copies[copy].exit);
                self.jump_indirectly(copy, address, operand, IndirectKind::Jump);
            }
            Transfer::Call { destination: Destination::Fixed(target), .. }
                if self.program.left_out.contains(&target) =>
            {
                let code = self.program.code;
                let name = code.function_at(target).map_or("", |function| &function.name);
                let clause = format!("calls `{name}`, which runs only on the CPU and with no tool");
                self.steps.trap(&code.problem_with(&step.instruction, address, &clause));
            }
            Transfer::Call { destination, link } => self.call(copy, step, address, destination, link),
        }
    }

    fn call(&mut self, copy: usize, step: &Step, address: u32, destination: Destination, link: Operand) {
        let next = step.next(address);
        let stack_pointer = || self.wave.dword(STACK_POINTER, 0).resize(Type::I64);
        self.wave.mark_with(landmark::CALL, self.wave.builder.bool(true), stack_pointer);
        let earlier = self.calls_at.entry(next).or_default();
        let site = CallSite { key: *earlier << 32 | u64::from(next), copy, address: next };
        *earlier += 1;
        self.wave.write(link, self.wave.builder.input(Input::ImageBase) + site.key);
        let exit = match destination {
            Destination::Fixed(target) => {
                self.wave.commit();
                let callee = self.copy_for_call(Entry::called(target, link), address);
                self.jump(callee, target);
                self.copies[callee].exit
            }
            Destination::Computed(operand)
            | Destination::Caller(operand)
            | Destination::LikelyCaller(operand) => {
                self.jump_indirectly(copy, address, operand, IndirectKind::Call);
                POINTER_EXIT
            }
        };
        self.exits[exit].sites.push(site);
        if self.exits[exit].is_taken {
            self.block_at(copy, next);
        }
    }

    fn copy_for_call(&mut self, entry: Entry, call: u32) -> usize {
        self.shared_copies.get(&entry).copied().unwrap_or_else(|| {
            let exit = self.add_exit();
            let copy = self.add_copy(entry, exit);
            if self.program.shared.contains(&entry) {
                self.shared_copies.insert(entry, copy);
            } else {
                self.exits[exit].is_direct = true;
                if let Some(paths) = &mut self.wave.builder.function_mut().signature.call_paths {
                    self.copies[copy].origin_offset = paths.add(call + self.wave.origin_offset.get());
                }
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
