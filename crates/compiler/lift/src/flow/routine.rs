//! The code that can be reached from one entry without following calls.

use std::collections::{BTreeMap, BTreeSet};

use coxa_isa::{Instruction, Operand, VgprMsbs};
use rustc_hash::FxHashMap;

use super::code::CodeReader;
use super::tracking::State;
use super::{Destination, Transfer};

/// Where a routine starts, and the scalar register that holds its return address there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Entry {
    pub address: u32,
    pub link: Option<u8>,
}

/// A decoded instruction.
pub(super) struct Step {
    /// With `msbs` applied.
    pub instruction: Instruction,
    /// As they are before it. `None` if the paths to it disagree.
    pub msbs: Option<VgprMsbs>,
    /// Where it goes, if it ends a block. A computed destination is replaced once it is resolved.
    pub transfer: Option<Transfer>,
}

/// An address that is reached, and the MSBs on the way there.
type Edge = (u32, Option<VgprMsbs>);

#[derive(Default)]
pub(super) struct Routine {
    pub steps: FxHashMap<u32, Step>,
    /// How many edges lead to each address that starts a block.
    pub predecessor_counts: FxHashMap<u32, u32>,
    /// The code addresses that it computes, other than those of functions.
    pub labels: BTreeSet<u32>,
    /// Those of functions.
    pub functions: BTreeSet<u32>,
}

impl Step {
    pub fn new(mut instruction: Instruction, address: u32, msbs: Option<VgprMsbs>) -> Self {
        msbs.inspect(|msbs| msbs.apply(&mut instruction));
        Self { transfer: Transfer::of(&instruction, address), instruction, msbs }
    }

    pub fn msbs_after(&self) -> Option<VgprMsbs> {
        VgprMsbs::set_by(&self.instruction).or(self.msbs)
    }

    pub fn next(&self, address: u32) -> u32 {
        address.wrapping_add(self.instruction.size.into())
    }
}

impl Routine {
    /// Gives up, with `None`, at more than `limit` instructions.
    pub fn discover(code: &CodeReader<'_>, entry: Entry, limit: usize) -> Option<Self> {
        let mut routine = Self::default();
        let mut resolved = BTreeMap::new();
        let mut roots = vec![(entry.address, Some(VgprMsbs::default()))];
        // Resolving a jump can reveal more code, which can show that another jump has several targets. So repeat
        // until nothing changes.
        loop {
            routine.decode(code, roots, limit)?;
            routine.count_predecessors(entry);
            let is_computed = |(&address, step): (&u32, &Step)| {
                let encoded = Transfer::of(&step.instruction, address).and_then(Transfer::destination);
                matches!(encoded, Some(Destination::Computed(_)))
            };
            if !routine.steps.iter().any(is_computed) {
                return Some(routine);
            }
            let labels = routine.labels.len();
            let changed = routine.resolve(code, entry, &mut resolved);
            if !changed && labels == routine.labels.len() {
                return Some(routine);
            }
            roots = resolved.keys().flat_map(|&address| routine.edges(address)).collect();
        }
    }

    fn decode(&mut self, code: &CodeReader<'_>, mut pending: Vec<Edge>, limit: usize) -> Option<()> {
        while let Some((address, msbs)) = pending.pop() {
            let earlier = self.steps.get(&address).map(|step| step.msbs);
            if earlier.is_none_or(|earlier| earlier.is_some() && earlier != msbs)
                && code.contains(address)
                && let Ok(instruction) = code.fetch(address)
            {
                self.steps
                    .insert(address, Step::new(instruction, address, msbs.filter(|_| earlier.is_none())));
                pending.extend(self.edges(address));
                if self.steps.len() > limit {
                    return None;
                }
            }
        }
        Some(())
    }

    fn edges(&self, address: u32) -> impl Iterator<Item = Edge> + use<> {
        let msbs = self.steps[&address].msbs_after();
        self.successors(address).into_iter().map(move |to| (to, msbs))
    }

    fn successors(&self, address: u32) -> smallvec::SmallVec<[u32; 2]> {
        let step = &self.steps[&address];
        match step.transfer {
            None | Some(Transfer::Call { .. }) => [step.next(address)].into_iter().collect(),
            Some(Transfer::Branch { target, .. }) => [target, step.next(address)].into(),
            Some(Transfer::Jump(Destination::Fixed(target))) => [target].into_iter().collect(),
            Some(Transfer::Jump(Destination::Computed(_))) => self.labels.iter().copied().collect(),
            Some(_) => Default::default(),
        }
    }

    fn count_predecessors(&mut self, entry: Entry) {
        // Callers reach the entry, and 2 stands for any number above one.
        let mut predecessor_counts = FxHashMap::from_iter([(entry.address, 2)]);
        let mut fallthroughs = Vec::with_capacity(self.steps.len());
        for (&address, step) in &self.steps {
            // A return or a computed jump can arrive by any number of edges.
            let edges = match step.transfer {
                None => {
                    fallthroughs.push(step.next(address));
                    continue;
                }
                Some(Transfer::Call { .. } | Transfer::Jump(Destination::Computed(_))) => 2,
                Some(_) => 1,
            };
            for to in self.successors(address) {
                *predecessor_counts.entry(to).or_default() += edges;
            }
        }
        for next in fallthroughs {
            predecessor_counts.entry(next).and_modify(|count| *count += 1);
        }
        self.predecessor_counts = predecessor_counts;
    }

    /// Works out the computed destinations, and says whether any differs from what the last round found.
    fn resolve(
        &mut self,
        code: &CodeReader<'_>,
        entry: Entry,
        resolved: &mut BTreeMap<u32, Destination>,
    ) -> bool {
        let mut states = FxHashMap::from_iter([(entry.address, State::on_entry(entry.link))]);
        let mut pending = BTreeSet::from([entry.address]);
        let mut found = BTreeMap::new();
        while let Some(mut address) = pending.pop_first() {
            let mut state = states[&address].clone();
            while let Some(step) = self.steps.get(&address) {
                let encoded = Transfer::of(&step.instruction, address).and_then(Transfer::destination);
                if let Some(Destination::Computed(operand)) = encoded {
                    let destination = match state.destination(operand) {
                        Destination::Computed(_) if entry.looks_like_return(code, step, operand) => {
                            Destination::LikelyCaller(operand)
                        }
                        known => known,
                    };
                    found.insert(address, (operand, destination));
                }
                let computed = state.step(code, &step.instruction, address);
                if let Some(label) = computed.filter(|&label| code.contains(label)) {
                    if code.is_function(label) { &mut self.functions } else { &mut self.labels }
                        .insert(label);
                }
                if step.transfer.is_none() && !self.predecessor_counts.contains_key(&step.next(address)) {
                    address = step.next(address);
                    continue;
                }
                for to in self.successors(address) {
                    let is_new = !states.contains_key(&to);
                    if states.entry(to).or_insert_with(|| state.clone()).meet(&state) || is_new {
                        pending.insert(to);
                    }
                }
                break;
            }
        }
        let mut changed = false;
        for (address, (operand, now)) in found {
            let before = resolved.get(&address).copied();
            let now = match (before, now) {
                (Some(Destination::Caller(_)), Destination::LikelyCaller(_)) => now,
                _ if before.is_none_or(|before| before == now) => now,
                _ => Destination::Computed(operand),
            };
            changed |= resolved.insert(address, now) != Some(now);
            if let Some(Step {
                transfer: Some(Transfer::Jump(destination) | Transfer::Call { destination, .. }),
                ..
            }) = self.steps.get_mut(&address)
            {
                *destination = now;
            }
        }
        changed
    }

    /// The routines that it calls directly, once for each call, in a fixed order.
    pub fn callees(&self) -> Vec<Entry> {
        let callee = |step: &Step| match step.transfer? {
            Transfer::Call { destination: Destination::Fixed(address), link } => {
                Some(Entry::called(address, link))
            }
            _ => None,
        };
        let mut callees: Vec<Entry> = self.steps.values().filter_map(callee).collect();
        callees.sort();
        callees
    }

    /// The functions whose address it computes, and which it does not call.
    pub fn taken_functions(&self) -> impl Iterator<Item = u32> {
        let called: BTreeSet<u32> = self.callees().iter().map(|callee| callee.address).collect();
        self.functions.iter().copied().filter(move |function| !called.contains(function))
    }

    /// The register for the return address in a call through a pointer, if it has one.
    pub fn pointer_link(&self) -> Option<u8> {
        let link = |step: &Step| match step.transfer? {
            Transfer::Call { destination: Destination::Computed(_), link } => Entry::called(0, link).link,
            _ => None,
        };
        self.steps.values().filter_map(link).max()
    }

    pub fn has_unknown_destination(&self) -> bool {
        self.steps.values().filter_map(|step| step.transfer).any(|transfer| match transfer {
            Transfer::Call { destination, .. } => !matches!(destination, Destination::Fixed(_)),
            _ => matches!(transfer, Transfer::Jump(Destination::Computed(_))),
        })
    }
}

impl Entry {
    /// The register in which the calling convention passes the return address.
    pub const USUAL_LINK: u8 = 30;

    pub fn called(address: u32, link: Operand) -> Self {
        Self { address, link: if let Operand::Sgpr(number) = link { Some(number) } else { None } }
    }

    /// GCC saves the return address with flat accesses, which are not followed, and returns through the register that
    /// it came in. LLVM's saves are followed, so there such a jump is something else.
    fn looks_like_return(self, code: &CodeReader<'_>, step: &Step, operand: Operand) -> bool {
        matches!(step.transfer, Some(Transfer::Jump(_)))
            && self.link.is_some_and(|link| link != Self::USUAL_LINK && operand == Operand::Sgpr(link))
            && code.is_function(self.address)
    }

    pub fn of_function(address: u32) -> Self {
        Self { address, link: Some(Self::USUAL_LINK) }
    }
}
