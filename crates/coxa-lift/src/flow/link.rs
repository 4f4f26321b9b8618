//! Builds one function from a program's routines.
//!
//! The IR has no calls. A callee is copied into its caller, or else has one copy whose return, like any
//! jump through a pointer, searches the addresses that it may go to. The stack is the program's own.

use std::collections::{BTreeMap, BTreeSet};

use coxa_ir::{Block, Builder, Expr, Function, Input, Terminator, TrapKind, Type};
use coxa_isa::Operand;
use rustc_hash::FxHashMap;

use super::program::{MAX_INSTRUCTIONS, Program};
use super::routine::{Entry, Routine, Step};
use super::{Destination, Flag, Transfer};
use crate::memory::buffer;
use crate::number::Number;
use crate::registers::Register;
use crate::wave::{Setting, Wave};
use crate::{LiftError, Problem, start};

pub(crate) fn link(program: &Program<'_>) -> Result<Function, LiftError> {
    let mut setting = program.setting();
    loop {
        match attempt(program, setting)? {
            Some(function) => return Ok(function),
            None => setting.presumes_scratch = false,
        }
    }
}

/// Gives `None` if a descriptor was wrongly presumed to be the scratch descriptor.
fn attempt(program: &Program<'_>, setting: Setting) -> Result<Option<Function>, LiftError> {
    let builder = Builder::new(Function::new(start::signature(setting.target, program.kernel)));
    let wave = Wave::new(&builder, setting);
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
        searches: Vec::new(),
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
        return Err(LiftError::Untranslatable { kernel: program.kernel.name.clone(), problems });
    }
    // The rest is reached only by guesses, so its problems are left as traps.
    linker.join_computed_jumps()?;
    wave.fill_phis();
    let presumed = wave.presumed_scratch.take();
    let function = builder.finish();
    Ok(buffer::are_scratch_descriptors(&function, presumed).then_some(function))
}

/// One translation of a routine.
#[derive(Clone, Copy)]
struct Instance<'p> {
    routine: &'p Routine,
    exit: usize,
}

/// A way back from a routine.
#[derive(Default)]
struct Exit {
    sites: Vec<Site>,
    /// Whether it has only the site that it was made for.
    is_direct: bool,
    /// Until something returns, the code after the calls is not lifted: there may be none.
    is_taken: bool,
}

/// The exit of every function that is called through a pointer.
const POINTER_EXIT: usize = 0;

#[derive(Clone, Copy)]
struct Site {
    /// The return address less the image's base. Its high half tells the copies of one call apart.
    key: u64,
    copy: usize,
    address: u32,
}

/// A block that will go on to the address in [`Register::JumpTarget`].
struct Search {
    block: Block,
    /// The instruction that jumps.
    address: u32,
    copy: usize,
    kind: SearchKind,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SearchKind {
    Return,
    Call,
    /// A tail call, a jump to a label, or a return that was not recognised.
    Jump,
}

struct Linker<'p, 'b> {
    program: &'p Program<'p>,
    wave: &'p Wave<'b>,
    copies: Vec<Instance<'p>>,
    shared_copies: FxHashMap<Entry, usize>,
    exits: Vec<Exit>,
    /// By copy and address.
    blocks: FxHashMap<(usize, u32), Block>,
    pending: Vec<(usize, u32, Block)>,
    searches: Vec<Search>,
    /// How many copies of the call that returns to each address there are.
    calls_at: FxHashMap<u32, u64>,
    problems: BTreeSet<Problem>,
    lifted: usize,
}

/// Lifting blocks.
impl<'p, 'b> Linker<'p, 'b> {
    fn add_exit(&mut self) -> usize {
        self.exits.push(Exit::default());
        self.exits.len() - 1
    }

    fn add_copy(&mut self, entry: Entry, exit: usize) -> usize {
        self.copies.push(Instance { routine: &self.program.routines[&entry], exit });
        self.copies.len() - 1
    }

    /// The block for an address, which the current block is about to lead to.
    fn block_at(&mut self, copy: usize, address: u32) -> Block {
        *self.blocks.entry((copy, address)).or_insert_with(|| {
            let is_only_way = self.copies[copy].routine.arrivals.get(&address) == Some(&1);
            let block = if is_only_way { self.wave.add_successor() } else { self.wave.builder.add_block() };
            self.wave.builder.function_mut()[block].origin = address;
            self.pending.push((copy, address, block));
            block
        })
    }

    fn jump(&mut self, copy: usize, address: u32) {
        let block = self.block_at(copy, address);
        self.wave.builder.terminate(Terminator::Jump(block));
    }

    fn lift_pending(&mut self) -> Result<(), LiftError> {
        while let Some((copy, address, block)) = self.pending.pop() {
            self.wave.builder.move_to(block);
            self.lift_block(copy, address);
            if self.lifted > 2 * MAX_INSTRUCTIONS {
                return Err(self.program.too_large());
            }
        }
        Ok(())
    }

    fn lift_block(&mut self, copy: usize, mut address: u32) {
        let routine = self.copies[copy].routine;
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
            let is_last = step.transfer.is_some() || routine.arrivals.contains_key(&next);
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

    /// After a failure the walk goes on, in a block that nothing reaches, to find the other problems.
    fn lift_step(&mut self, step: &Step, address: u32) {
        let (wave, builder) = (self.wave, self.wave.builder);
        let is_lifted = wave.execute(&step.instruction, address);
        let mut requirements = wave.take_requirements();
        if !is_lifted {
            let is_graphics = step.instruction.form == coxa_isa::Form::Graphics;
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
                wave.trap(TrapKind::Illegal, stopped(&self.problem(address, self.about(step, otherwise))));
            }
            builder.move_to(holds);
        }
    }

    fn about(&self, step: &Step, clause: &str) -> String {
        format!("`{}` {clause}", self.program.code.decoder.print(&step.instruction))
    }

    fn problem(&self, address: u32, reason: String) -> Problem {
        Problem { address, place: self.program.place(address), reason }
    }

    fn fail_at(&mut self, step: &Step, address: u32, clause: &str) {
        self.fail(address, self.about(step, clause));
    }

    fn fail(&mut self, address: u32, reason: String) {
        let problem = self.problem(address, reason);
        self.wave.trap(TrapKind::Illegal, stopped(&problem));
        self.problems.insert(problem);
    }
}

fn stopped(problem: &Problem) -> String {
    format!("cannot go on: {problem}")
}

/// Branches, calls and returns.
impl<'b> Linker<'_, 'b> {
    fn transfer(&mut self, copy: usize, step: &Step, address: u32, transfer: Transfer) {
        let (wave, builder) = (self.wave, self.wave.builder);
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
                let (text, place) =
                    (self.program.code.decoder.print(&step.instruction), self.program.place(address));
                wave.trap(TrapKind::Requested, format!("stopped itself with `{text}` at {place}"));
            }
            Transfer::Branch { flag, when, target } => {
                let is_set = match flag {
                    Flag::Scc => wave.scc(),
                    Flag::Vcc => wave.is_vcc_nonzero(),
                    Flag::Exec => wave.is_any_lane_active(),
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
                    _ => self.search(copy, address, operand, SearchKind::Return),
                }
            }
            Transfer::Jump(Destination::Computed(operand)) => {
                self.take_exit(self.copies[copy].exit);
                self.search(copy, address, operand, SearchKind::Jump);
            }
            Transfer::Call { destination, link } => self.call(copy, step, address, destination, link),
        }
    }

    fn call(&mut self, copy: usize, step: &Step, address: u32, destination: Destination, link: Operand) {
        let next = step.next(address);
        let earlier = self.calls_at.entry(next).or_default();
        let site = Site { key: *earlier << 32 | u64::from(next), copy, address: next };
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
                self.search(copy, address, operand, SearchKind::Call);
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

    /// Leaves the current block open, since not every address that it may go to is known yet.
    fn search(&mut self, copy: usize, address: u32, operand: Operand, kind: SearchKind) {
        let wave = self.wave;
        wave.set(Register::JumpTarget, wave.read(operand, Number::unsigned(Type::I64)));
        wave.set(Register::JumpSource, wave.builder.u32(address));
        wave.commit();
        self.searches.push(Search { block: wave.builder.block(), address, copy, kind });
    }
}

/// Jumps through pointers.
impl<'b> Linker<'_, 'b> {
    fn join_computed_jumps(&mut self) -> Result<(), LiftError> {
        let mut functions = BTreeMap::new();
        if self.searches.iter().any(|search| search.kind != SearchKind::Return) {
            for &address in &self.program.guesses {
                let copy = self.add_copy(Entry::of_function(address), POINTER_EXIT);
                functions.insert(u64::from(address), self.block_at(copy, address));
            }
        }
        let mut done = 0;
        while done < self.searches.len() || !self.pending.is_empty() {
            for index in std::mem::replace(&mut done, self.searches.len())..self.searches.len() {
                self.labels(index);
            }
            self.lift_pending()?;
        }
        // A function that was reached by a tail call returns to where its caller would have.
        let jumps = self.searches.iter().filter(|search| search.kind == SearchKind::Jump);
        let exits: BTreeSet<usize> = jumps.map(|search| self.copies[search.copy].exit).collect();
        let inherited: Vec<Site> =
            exits.into_iter().flat_map(|exit| self.exits[exit].sites.clone()).collect();
        self.exits[POINTER_EXIT].sites.extend(inherited);
        // Searches with the same targets share one tree, or edges would grow with their product.
        let mut groups: BTreeMap<(SearchKind, usize), Vec<usize>> = BTreeMap::new();
        for (index, search) in self.searches.iter().enumerate() {
            let owner = match search.kind {
                SearchKind::Return => self.copies[search.copy].exit,
                SearchKind::Call => 0,
                SearchKind::Jump => search.copy,
            };
            groups.entry((search.kind, owner)).or_default().push(index);
        }
        for ((kind, _), members) in groups {
            let mut targets = if kind == SearchKind::Return { BTreeMap::new() } else { functions.clone() };
            targets.extend(self.labels(members[0]));
            if kind != SearchKind::Call {
                let sites = &self.exits[self.copies[self.searches[members[0]].copy].exit].sites;
                targets.extend(sites.iter().map(|site| (site.key, self.blocks[&(site.copy, site.address)])));
            }
            self.build_tree(&members, &Vec::from_iter(targets));
        }
        Ok(())
    }

    /// The blocks of its own routine that a search may go to.
    fn labels(&mut self, search: usize) -> Vec<(u64, Block)> {
        let Search { copy, kind, .. } = self.searches[search];
        let labels = self.copies[copy].routine.labels.iter().filter(|_| kind == SearchKind::Jump);
        labels.map(|&label| (label.into(), self.block_at(copy, label))).collect()
    }

    fn build_tree(&self, members: &[usize], targets: &[(u64, Block)]) {
        let (wave, builder) = (self.wave, self.wave.builder);
        builder.set_origin(self.searches[members[0]].address);
        let (root, miss) = (builder.add_block(), builder.add_block());
        let mut traps = BTreeMap::new();
        for &member in members {
            let Search { block, address, copy, .. } = self.searches[member];
            builder.move_to(block);
            builder.terminate(Terminator::Jump(root));
            traps.entry(u64::from(address)).or_insert_with(|| {
                let (trap, step) = (builder.add_block(), &self.copies[copy].routine.steps[&address]);
                let problem =
                    self.problem(address, self.about(step, "jumps to an address where no function starts"));
                builder.move_to(trap);
                wave.trap(TrapKind::Illegal, stopped(&problem));
                trap
            });
        }
        builder.move_to(root);
        self.bisect(wave.get(Register::JumpTarget) - builder.input(Input::ImageBase), targets, Some(miss));
        builder.move_to(miss);
        self.bisect(wave.get(Register::JumpSource), &Vec::from_iter(traps), None);
    }

    /// Goes to the block that the key names. Without `miss`, it must name one.
    fn bisect(&self, key: Expr<'b>, targets: &[(u64, Block)], miss: Option<Block>) {
        let builder = self.wave.builder;
        match (targets, miss) {
            (&[(only, block)], Some(miss)) => {
                builder.terminate(Terminator::Branch(key.equals(only).value, [block, miss]))
            }
            (&[(_, block)], None) | (&[], Some(block)) => builder.terminate(Terminator::Jump(block)),
            _ => {
                let (lower, upper) = targets.split_at(targets.len() / 2);
                let blocks = [self.wave.add_successor(), self.wave.add_successor()];
                builder.terminate(Terminator::Branch(key.lt_unsigned(upper[0].0).value, blocks));
                for (block, half) in blocks.into_iter().zip([lower, upper]) {
                    builder.move_to(block);
                    self.bisect(key, half, miss);
                }
            }
        }
    }
}
