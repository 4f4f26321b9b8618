//! Indirect jumps, calls and returns. The IR has none, so each becomes a binary search of its possible targets.

use std::collections::{BTreeMap, BTreeSet};

use coxa_ir::{Block, Expr, Input, Terminator, Type};
use coxa_isa::Operand;

use super::link::{CallSite, Linker, POINTER_EXIT};
use crate::LiftError;
use crate::number::NumberType;
use crate::registers::Register;

const NO_TARGET: &str = "jumps to an address where no function starts in its code object";

/// A block that will go on to the address in [`Register::JumpTarget`].
pub(super) struct IndirectJump {
    block: Block,
    /// The instruction that jumps.
    address: u32,
    copy: usize,
    kind: IndirectKind,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum IndirectKind {
    Return,
    Call,
    /// A tail call, a jump to a label, or a return that was not recognised.
    Jump,
}

impl<'b> Linker<'_, 'b> {
    /// Leaves the current block open, since not every address that it may go to is known yet.
    pub fn jump_indirectly(&mut self, copy: usize, address: u32, operand: Operand, kind: IndirectKind) {
        let wave = self.wave;
        wave.set(Register::JumpTarget, wave.read(operand, NumberType::unsigned(Type::I64)));
        wave.set(Register::JumpSource, wave.builder.u32(address));
        wave.commit();
        self.indirect_jumps.push(IndirectJump { block: wave.builder.block(), address, copy, kind });
    }

    pub fn join_computed_jumps(&mut self) -> Result<(), LiftError> {
        let mut functions = BTreeMap::new();
        if self.indirect_jumps.iter().any(|jump| jump.kind != IndirectKind::Return) {
            for &address in &self.program.indirect_targets {
                let copy = self.add_copy(self.program.pointed_at(address), POINTER_EXIT);
                functions.insert(u64::from(address), self.block_at(copy, address));
            }
        }
        let mut done = 0;
        while done < self.indirect_jumps.len() || !self.pending.is_empty() {
            for index in std::mem::replace(&mut done, self.indirect_jumps.len())..self.indirect_jumps.len() {
                self.labels(index);
            }
            self.lift_pending()?;
        }
        // A function that was reached by a tail call returns to where its caller would have.
        let jumps = self.indirect_jumps.iter().filter(|jump| jump.kind == IndirectKind::Jump);
        let exits: BTreeSet<usize> = jumps.map(|jump| self.copies[jump.copy].exit).collect();
        let inherited: Vec<CallSite> =
            exits.into_iter().flat_map(|exit| self.exits[exit].sites.clone()).collect();
        self.exits[POINTER_EXIT].sites.extend(inherited);
        // Jumps with the same targets share one search tree. Otherwise there would be jumps times targets edges.
        let mut groups: BTreeMap<(IndirectKind, usize), Vec<usize>> = BTreeMap::new();
        for (index, jump) in self.indirect_jumps.iter().enumerate() {
            let owner = match jump.kind {
                IndirectKind::Return => self.copies[jump.copy].exit,
                IndirectKind::Call => 0,
                IndirectKind::Jump => jump.copy,
            };
            groups.entry((jump.kind, owner)).or_default().push(index);
        }
        for ((kind, _), members) in groups {
            let mut targets = if kind == IndirectKind::Return { BTreeMap::new() } else { functions.clone() };
            targets.extend(self.labels(members[0]));
            if kind != IndirectKind::Call {
                let sites = &self.exits[self.copies[self.indirect_jumps[members[0]].copy].exit].sites;
                targets.extend(sites.iter().map(|site| (site.key, self.blocks[&(site.copy, site.address)])));
            }
            self.build_tree(&members, &Vec::from_iter(targets));
        }
        Ok(())
    }

    /// The blocks of its own routine that an indirect jump may go to.
    fn labels(&mut self, jump: usize) -> Vec<(u64, Block)> {
        let IndirectJump { copy, kind, .. } = self.indirect_jumps[jump];
        let labels = self.copies[copy].routine.labels.iter().filter(|_| kind == IndirectKind::Jump);
        labels.map(|&label| (label.into(), self.block_at(copy, label))).collect()
    }

    fn build_tree(&self, members: &[usize], targets: &[(u64, Block)]) {
        let wave = self.wave;
        let builder = self.wave.builder;
        builder.set_origin(self.indirect_jumps[members[0]].address);
        let root = builder.add_block();
        let miss = builder.add_block();
        let mut traps = BTreeMap::new();
        for &member in members {
            let IndirectJump { block, address, copy, .. } = self.indirect_jumps[member];
            builder.move_to(block);
            builder.terminate(Terminator::Jump(root));
            traps.entry(u64::from(address)).or_insert_with(|| {
                let trap = builder.add_block();
                let step = &self.copies[copy].routine.steps[&address];
                builder.move_to(trap);
                self.steps.trap(&self.program.code.problem_with(&step.instruction, address, NO_TARGET));
                trap
            });
        }
        builder.move_to(root);
        self.bisect(wave.get(Register::JumpTarget) - builder.input(Input::ImageBase), targets, Some(miss));
        builder.move_to(miss);
        self.bisect(wave.get(Register::JumpSource), &Vec::from_iter(traps), None);
    }

    /// Goes to the block that the key names. Without a `miss` block, the key must name one.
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
