//! Writes the findings about a kernel's instruction.

use std::hash::BuildHasher;
use std::sync::Arc;

use coxa_ir::Space;
use coxa_runtime::Provenance;
use coxa_source::variables::Array;
use coxa_workgroup::Request;
use rustc_hash::FxBuildHasher;

use super::locations::{LaunchInfo, ThreadLocation};
use super::races::Conflict;
use super::workgroup::DivergentBarrier;
use crate::blocks::Place;
use crate::findings::Folder;
use crate::instrument::protocol::{COMPUTED, MemoryAccess, UseKind};
use crate::order::Operation;
use crate::origins::Origin;
use crate::record::{Kind, Note, SourceTest};
use crate::regions::{RegionKind, TrackedRegion, count_bytes, describe_position};
use crate::variables::Variable;
use crate::{State, host, state, times};

/// For one wave at one instruction.
#[derive(Clone, Copy)]
pub struct Reporter<'r> {
    pub operation: &'r Arc<Operation>,
    pub kernel: &'r LaunchInfo,
    pub site: u32,
    pub first_thread: u32,
}

fn memory_name(space: Space) -> &'static str {
    match space {
        Space::Lds => "shared memory",
        Space::Scratch => "private memory",
        _ => "global memory",
    }
}

fn describe(access: MemoryAccess) -> String {
    let action = match access.action {
        action if action.is_atomic() => "atomic",
        action if action.writes() => "write",
        _ => "read",
    };
    format!("{} {}-byte {action}", if access.bytes == 8 { "an" } else { "a" }, access.bytes)
}

impl Reporter<'_> {
    pub fn identity(&self) -> (u64, u32) {
        self.kernel.identity(self.site)
    }

    pub fn locate(&self, lane: usize) -> ThreadLocation {
        self.kernel.locate(self.site, self.first_thread + lane as u32)
    }

    /// The notes for the thread, then `others`, and last the note for the launch.
    pub fn notes(&self, lane: usize, others: impl IntoIterator<Item = Note>, folder: &Folder) -> Vec<Note> {
        let own = self.locate(lane).note("by", folder);
        [own].into_iter().chain(others).chain([self.operation.note("the kernel was launched")]).collect()
    }

    #[cold]
    pub fn outside_own_memory(&self, access: MemoryAccess, lane: usize, address: u64, size: u32) {
        state().findings.add(Kind::OutOfBounds, self.identity(), |folder| {
            let owner = if access.space == Space::Lds { "block" } else { "thread" };
            let memory = memory_name(access.space);
            let size = count_bytes(size.into());
            (
                format!(
                    "{} at byte {} of {memory}, of which the {owner} has {size}",
                    describe(access),
                    address as i32
                ),
                self.notes(lane, [], folder),
            )
        });
    }

    #[cold]
    pub fn outside_variable(&self, access: MemoryAccess, lane: usize, address: u64, variable: &Variable) {
        state().findings.add(Kind::OutOfBounds, self.identity(), |folder| {
            let place = variable.describe_position(address, access.bytes.into());
            (format!("{} {place}", describe(access)), self.notes(lane, [], folder))
        });
    }

    /// `thread` is the number in the launch. Unless it `is_certain`, the source must show that `array` was meant.
    #[cold]
    pub fn outside_array(
        &self,
        access: MemoryAccess,
        thread: u32,
        address: u64,
        array: &Array,
        landed: Option<&Array>,
        is_certain: bool,
    ) {
        let test = (!is_certain).then(|| SourceTest(array.name.clone()));
        state().findings.add_if(
            Kind::OutOfBounds,
            (self.identity(), &array.name, is_certain),
            test,
            |folder| {
                let (bytes, memory) = (array.bounds.end - array.bounds.start, memory_name(access.space));
                let name = format!("the {bytes}-byte variable {} in {memory}", array.name);
                let place = describe_position(&name, &array.bounds, address, access.bytes.into());
                let landed =
                    landed.map(|other| format!(", which lands in {}", other.name)).unwrap_or_default();
                (
                    format!("{} {place}{landed}", describe(access)),
                    Self { first_thread: thread, ..*self }.notes(0, [], folder),
                )
            },
        );
    }

    /// `load` is the site and the thread of the load that is not waited for, and `cure` is what is missing.
    #[cold]
    pub fn early_use(&self, lane: usize, (noun, site, thread): (&str, u32, u32), what: &str, cure: &str) {
        state().findings.add(Kind::Wait, (self.identity(), site), |folder| {
            let earlier = self.kernel.locate(site, thread).note(&format!("the {noun} was made by"), folder);
            (
                format!("{what} before the wait for its {noun}; {cure} would cover that"),
                self.notes(lane, [earlier], folder),
            )
        });
    }

    /// `pointers` are those that the address may have been made from.
    #[cold]
    pub fn bad_global(&self, access: MemoryAccess, lane: usize, address: u64, pointers: [u64; 2]) {
        let state = &mut *state();
        let is_aligned = access.is_aligned(address);
        if is_aligned && self.outside_block(state, access, lane, address, pointers) {
            return;
        }
        let State { findings, regions, .. } = state;
        let inside = regions.find(address);
        let homes = pointers.into_iter().filter_map(|pointer| regions.find(pointer));
        let mut homes = homes.filter(|region| region.freed.is_none() && !region.is_mapping());
        let base = homes.clone().next().filter(|_| !homes.any(|region| region.holds(address, 1)));
        let region = base.or(inside).or_else(|| regions.nearest(address));
        let kind = match region {
            Some(region) if region.freed.is_some() && inside.is_some() => Kind::UseAfterFree,
            Some(region) if !is_aligned && region.holds(address, 1) => Kind::Misaligned,
            // Just outside registered memory lies more of the program's own, so that is host memory too.
            _ if inside.is_none()
                && region.is_none_or(|region| region.provenance == Provenance::Registered)
                && host::is_readable(address) =>
            {
                Kind::HostMemory
            }
            _ => Kind::OutOfBounds,
        };
        findings.add(kind, self.identity(), |folder| {
            let place = region.map(|region| region.describe_position(address, access.bytes.into()));
            let landed = inside.filter(|_| base.is_some());
            let rest = match (kind, place) {
                (Kind::HostMemory, _) => {
                    format!("at {address:#x}, in host memory that is neither pinned nor registered")
                }
                (Kind::UseAfterFree, Some(place)) => format!("{place} that has been freed"),
                (Kind::Misaligned, Some(place)) => {
                    format!("{place}, which is not a multiple of {}", access.bytes)
                }
                (_, Some(place)) => {
                    place
                        + &landed
                            .map(|other| format!(", which lands in {}", other.name()))
                            .unwrap_or_default()
                }
                (_, None) => format!("at {address:#x}, which is in no allocation"),
            };
            let allocations = region
                .filter(|_| kind != Kind::HostMemory)
                .into_iter()
                .chain(landed)
                .flat_map(TrackedRegion::notes);
            (format!("{} {rest}", describe(access)), self.notes(lane, allocations, folder))
        });
    }

    /// Reports an access that is in its allocation, and not in its block. Says whether it is such.
    fn outside_block(
        &self,
        state: &mut State,
        access: MemoryAccess,
        lane: usize,
        address: u64,
        pointers: [u64; 2],
    ) -> bool {
        let Some(region) = state.regions.find(address).filter(|region| region.freed.is_none()) else {
            return false;
        };
        let allocation = region.bounds();
        let pools = state
            .heap
            .as_ref()
            .filter(|_| region.kind == RegionKind::Internal)
            .unwrap_or(&self.operation.pools);
        let block_at = |address: u64| match pools.place(address, &allocation) {
            Place::Block(block) => Some(block),
            _ => None,
        };
        let own = pointers.into_iter().filter(|pointer| allocation.contains(pointer));
        let home = own.filter_map(|pointer| block_at(pointer).filter(|it| it.bounds.start == pointer)).next();
        let is_from_elsewhere =
            pointers[0] == pointers[1] && pointers[0] != 0 && !allocation.contains(&pointers[0]);
        let is_marked = !matches!(pools.place(address, &allocation), Place::Unmarked(_));
        let block = home.or_else(|| pools.nearest(address, &allocation).filter(|_| is_marked));
        let is_use_after_free = block.is_some_and(|it| it.freed.is_some() && it.bounds.contains(&address));
        if is_from_elsewhere || block.is_none() && !is_marked {
            return false;
        }
        let kind = if is_use_after_free { Kind::UseAfterFree } else { Kind::OutOfBounds };
        state.findings.add(kind, self.identity(), |folder| {
            let Some(block) = block else {
                let place = region.describe_position(address, 1);
                return (
                    format!("{} {place}, in a pool that has no blocks", describe(access)),
                    self.notes(lane, region.notes(), folder),
                );
            };
            let rest = match block_at(address)
                .filter(|landed| landed.bounds != block.bounds && landed.freed.is_none())
            {
                _ if is_use_after_free => " that has been freed".into(),
                landed => {
                    landed.map(|landed| format!(", which lands in {}", landed.name())).unwrap_or_default()
                }
            };
            let place = block.describe_position(address, access.bytes.into());
            (format!("{} {place}{rest}", describe(access)), self.notes(lane, block.notes(folder), folder))
        });
        true
    }

    #[cold]
    pub fn race(
        &self,
        state: &mut State,
        access: MemoryAccess,
        lane: usize,
        address: u64,
        conflict: Conflict,
    ) {
        let Conflict { cell, is_write } = conflict;
        let region = state.regions.find(address).filter(|_| access.space == Space::Global);
        let owner = region.and_then(|_| times::owner(cell.time()));
        let other = owner.as_ref().map_or(self.operation, |(_, owner)| owner);
        // It has races of its own, which no program can mend.
        if self.kernel.is_in_libgomp(self.site)
            && other.kernel.as_ref().is_some_and(|it| it.is_in_libgomp(cell.site()))
        {
            return;
        }
        let theirs = other
            .kernel
            .as_ref()
            .map_or((FxBuildHasher.hash_one(&other.stack), 0), |it| it.identity(cell.site()));
        let own = self.identity();
        state.findings.add(Kind::Race, (own.min(theirs), own.max(theirs)), |folder| {
            let mut others = other.access_notes(conflict, folder);
            let threads = self.kernel.waves * self.kernel.lanes;
            let action = if is_write { "write" } else { "read" };
            let whose = if Arc::ptr_eq(other, self.operation) {
                others.pop();
                let is_near = cell.thread() / threads == self.first_thread / threads;
                format!(
                    "a {action} by {}",
                    if is_near { "another thread of its block" } else { "another block" }
                )
            } else if other.kernel.is_some() {
                format!("a {action} by a kernel in another stream")
            } else {
                format!("{} in another stream", other.call)
            };
            let place = region.map_or_else(
                || format!("at byte {address} of shared memory"),
                |region| region.describe_position(address, 1),
            );
            others.extend(region.into_iter().flat_map(TrackedRegion::notes));
            (
                format!("{} {place} is not ordered with {whose}", describe(access)),
                self.notes(lane, others, folder),
            )
        });
    }

    /// The number of this instruction as the origin of uninitialised bits.
    #[cold]
    pub fn origin(&self, state: &mut State, space: Space, lane: usize, address: u64) -> u32 {
        let region = state.regions.find(address).filter(|_| space == Space::Global);
        state.origins.number(
            FxBuildHasher.hash_one((self.identity(), region.map(|region| &region.made_at))),
            || Origin {
                location: self.locate(lane),
                role: format!("it was read from {} that nothing had written, by", memory_name(space)),
                allocation: region.map(TrackedRegion::notes).unwrap_or_default(),
            },
        )
    }

    /// The number of this instruction as the origin of a NaN. Lanes that are not active make them too, so it names none.
    pub fn nan_origin(&self, was_read: bool) -> u32 {
        state().origins.number(FxBuildHasher.hash_one((self.identity(), was_read, Kind::Nan)), || Origin {
            location: self.locate(0).of_any_thread(),
            role: if was_read {
                "it came from an operand that was already a NaN, first"
            } else {
                "it was made"
            }
            .into(),
            allocation: Vec::new(),
        })
    }

    /// All the NaNs from one origin are one finding.
    #[cold]
    pub fn nan(&self, state: &mut State, lane: usize, address: u64, origin: u32) {
        state.findings.add(Kind::Nan, origin, |folder| {
            let region = state.regions.find(address);
            let place = region
                .map(|region| format!(", {}", region.describe_position(address, 1)))
                .unwrap_or_default();
            (
                format!("a NaN is written to global memory{place}"),
                self.notes(lane, state.origins.notes(origin, folder), folder),
            )
        });
    }

    pub fn decided(&self, outcome: UseKind, request: &Request) {
        let lane = request.mask.trailing_zeros() as usize;
        let effect = if outcome == UseKind::Branch { "decides a branch" } else { "decides an address" };
        self.uninitialized(&mut state(), lane, request.data[0][lane], effect);
    }

    /// All uses of values from one origin are one finding.
    #[cold]
    pub fn uninitialized(&self, state: &mut State, lane: usize, origin: u32, effect: &str) {
        state.findings.add(Kind::Uninitialized, origin & !COMPUTED, |folder| {
            (
                format!("an uninitialised value {effect}"),
                self.notes(lane, state.origins.notes(origin, folder), folder),
            )
        });
    }

    /// It is for the first wave of the block, at the barrier.
    #[cold]
    pub fn barrier(&self, missed: DivergentBarrier) {
        state().findings.add(Kind::Barrier, self.identity(), |folder| {
            let role = if missed.other.is_some() {
                "another barrier was reached by"
            } else {
                "it was passed over by"
            };
            let absent = self.kernel.locate(missed.other.unwrap_or(0), self.first_thread + missed.absent);
            let notes = self.notes(missed.present as usize, [absent.note(role, folder)], folder);
            (format!("only {} of a block's {} threads reach a barrier", missed.reached, missed.all), notes)
        });
    }

    #[cold]
    pub fn deadlock(&self, lane: u32) {
        state().findings.add(Kind::Deadlock, self.identity(), |folder| {
            ("a wait for memory that nothing is left to change".into(), self.notes(lane as usize, [], folder))
        });
    }
}
