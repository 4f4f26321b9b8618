//! A kernel with all the routines that it can reach, and the choice of which to inline.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::CodeReader;
use super::escape::pointer_targets;
use super::gcc_runtime;
use super::routine::{Entry, Routine};
use crate::facts::Usage;
use crate::{LiftError, MAX_JOINED_INSTRUCTIONS, start};

/// The most instructions that the second and later copies of one routine may add.
const INLINING_BUDGET: usize = 2000;

pub(crate) struct Program<'o> {
    pub(super) code: CodeReader<'o>,
    pub(super) entry: Entry,
    pub(super) routines: FxHashMap<Entry, Routine>,
    /// The routines of which one copy serves all calls.
    pub(super) shared: FxHashSet<Entry>,
    pub(super) has_indirect_jump: bool,
    /// Where a call through a pointer may go.
    pub(super) indirect_targets: BTreeSet<u32>,
    /// The register in which such a call passes the return address.
    pointer_link: u8,
    /// The functions whose calls trap.
    pub(super) left_out: FxHashSet<u32>,
    /// The only code whose flat accesses may reach LDS, if that is known.
    pub(super) flat_lds_users: Option<Vec<Range<u64>>>,
}

impl<'o> Program<'o> {
    pub fn discover(code: CodeReader<'o>) -> Result<Self, LiftError> {
        let program = Self::without(code, gcc_runtime::left_out(code, false))?;
        let makes_tasks = |entry: &Entry| gcc_runtime::makes_tasks(code, entry.address);
        match !program.left_out.is_empty() && program.routines.keys().any(makes_tasks) {
            true => Self::without(code, gcc_runtime::left_out(code, true)),
            false => Ok(program),
        }
    }

    fn without(code: CodeReader<'o>, left_out: FxHashSet<u32>) -> Result<Self, LiftError> {
        let mut program = Self {
            left_out,
            flat_lds_users: None,
            code,
            entry: Entry { address: start::first_instruction(code.kernel), link: None },
            routines: FxHashMap::default(),
            shared: FxHashSet::default(),
            has_indirect_jump: false,
            indirect_targets: BTreeSet::new(),
            pointer_link: Entry::USUAL_LINK,
        };
        program.find_routines().ok_or(LiftError::TooLargeToJoin)?;
        program.choose_shared();
        program.flat_lds_users =
            gcc_runtime::flat_lds_users(code, program.routines.keys().map(|entry| entry.address));
        Ok(program)
    }

    pub(super) fn pointed_at(&self, address: u32) -> Entry {
        Entry { address, link: Some(self.pointer_link) }
    }

    fn callees(&self, routine: &Routine) -> Vec<Entry> {
        let mut callees = routine.callees();
        callees.retain(|callee| !self.left_out.contains(&callee.address));
        callees
    }

    fn find_routines(&mut self) -> Option<()> {
        let mut pending = VecDeque::from([self.entry]);
        let mut candidates = Vec::new();
        let is_from_gcc = gcc_runtime::is_linked_in(self.code);
        let mut remaining = MAX_JOINED_INSTRUCTIONS;
        while let Some(entry) = pending.pop_front() {
            if self.routines.contains_key(&entry) {
                continue;
            }
            let routine = Routine::discover(&self.code, entry, remaining)?;
            remaining -= routine.steps.len();
            pending.extend(self.callees(&routine));
            candidates.extend(&routine.labels);
            if is_from_gcc {
                candidates.extend(routine.taken_functions());
            }
            if routine.has_unknown_destination() {
                candidates.extend(&routine.functions);
                if !std::mem::replace(&mut self.has_indirect_jump, true) {
                    self.pointer_link = routine.pointer_link().unwrap_or(Entry::USUAL_LINK);
                    candidates.extend(pointer_targets(self.code));
                }
            }
            if self.has_indirect_jump {
                for address in candidates.drain(..) {
                    if !self.left_out.contains(&address) && self.indirect_targets.insert(address) {
                        pending.push_back(self.pointed_at(address));
                    }
                }
            }
            self.routines.insert(entry, routine);
        }
        Some(())
    }

    /// Walks the call graph depth first, so that a routine's size includes the copies made in it.
    fn choose_shared(&mut self) {
        let callees: FxHashMap<Entry, Vec<Entry>> =
            self.routines.iter().map(|(&entry, routine)| (entry, self.callees(routine))).collect();
        let budget = if self.left_out.is_empty() { INLINING_BUDGET } else { gcc_runtime::INLINING_BUDGET };
        let mut calls: FxHashMap<Entry, usize> = FxHashMap::default();
        for &callee in callees.values().flatten() {
            *calls.entry(callee).or_default() += 1;
        }
        // `None` while the routine is on the walk's path.
        let mut sizes: FxHashMap<Entry, Option<usize>> = FxHashMap::default();
        let roots = self.indirect_targets.iter().map(|&address| self.pointed_at(address)).chain([self.entry]);
        let mut stack: Vec<(Entry, bool)> = roots.map(|root| (root, false)).collect();
        while let Some((entry, is_leaving)) = stack.pop() {
            if is_leaving {
                let copied = callees[&entry].iter().filter(|callee| !self.shared.contains(callee));
                let size = self.routines[&entry].steps.len()
                    + copied.filter_map(|callee| sizes[callee]).sum::<usize>();
                if size * calls.get(&entry).map_or(0, |calls| calls - 1) > budget {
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

    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        for step in self.routines.values().flat_map(|routine| routine.steps.values()) {
            usage.add(self.code.object.target(), &step.instruction);
        }
        usage
    }
}
