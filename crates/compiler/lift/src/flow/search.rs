//! Jumps to computed addresses, as a search of the addresses that each may go to.

use std::collections::{BTreeMap, BTreeSet};

use coxa_ir::{Block, Expr, Input, Terminator, TrapKind, Type};
use coxa_isa::Operand;

use super::link::{Linker, POINTER_EXIT, Site, stopped};
use super::routine::Entry;
use crate::LiftError;
use crate::number::Number;
use crate::registers::Register;

/// A block that will go on to the address in [`Register::JumpTarget`].
pub(super) struct Search {
    block: Block,
    /// The instruction that jumps.
    address: u32,
    copy: usize,
    kind: SearchKind,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SearchKind {
    Return,
    Call,
    /// A tail call, a jump to a label, or a return that was not recognised.
    Jump,
}

impl<'b> Linker<'_, 'b> {
    /// Leaves the current block open, since not every address that it may go to is known yet.
    pub fn search(&mut self, copy: usize, address: u32, operand: Operand, kind: SearchKind) {
        let wave = self.wave;
        wave.set(Register::JumpTarget, wave.read(operand, Number::unsigned(Type::I64)));
        wave.set(Register::JumpSource, wave.builder.u32(address));
        wave.commit();
        self.searches.push(Search { block: wave.builder.block(), address, copy, kind });
    }

    pub fn join_computed_jumps(&mut self) -> Result<(), LiftError> {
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
