//! Writes the findings about a kernel's instruction.

use std::hash::BuildHasher;
use std::path::Path;
use std::sync::Arc;

use coxa_ir::Space;
use coxa_runtime::Provenance;
use coxa_workgroup::{Request, lanes_of};
use rustc_hash::FxBuildHasher;

use super::locations::LaunchInfo;
use super::races::Conflict;
use super::workgroup::DivergentBarrier;
use crate::findings::Findings;
use crate::instrument::protocol::{COMPUTED, MemoryAccess, UseKind};
use crate::order::Operation;
use crate::origins::{Origin, Origins};
use crate::record::{Kind, Note};
use crate::regions::{Regions, TrackedRegion, count_bytes};
use crate::variables::Variable;
use crate::{State, host};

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
    fn identity(&self) -> impl std::hash::Hash + use<> {
        self.kernel.identity(self.site)
    }

    /// The notes for the thread, then `others`, and last the note for the launch.
    fn notes(&self, lane: usize, others: impl IntoIterator<Item = Note>, folder: &Path) -> Vec<Note> {
        let own = self.kernel.locate(self.site, self.first_thread + lane as u32).note("by", folder);
        [own].into_iter().chain(others).chain([self.operation.note("the kernel was launched")]).collect()
    }

    #[cold]
    pub fn outside_own_memory(
        &self,
        findings: &mut Findings,
        access: MemoryAccess,
        lane: usize,
        address: u64,
        size: u32,
    ) {
        findings.add(Kind::OutOfBounds, self.identity(), |folder| {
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
    pub fn outside_variable(
        &self,
        findings: &mut Findings,
        access: MemoryAccess,
        lane: usize,
        address: u64,
        variable: &Variable,
    ) {
        findings.add(Kind::OutOfBounds, self.identity(), |folder| {
            let place = variable.describe_position(address, access.bytes.into());
            (format!("{} {place}", describe(access)), self.notes(lane, [], folder))
        });
    }

    /// `strayed_from` is the start of the allocation that the address was made from, if it is not in that.
    #[cold]
    pub fn bad_global(
        &self,
        findings: &mut Findings,
        regions: &Regions,
        access: MemoryAccess,
        lane: usize,
        address: u64,
        (strayed_from, is_aligned): (Option<u64>, bool),
    ) {
        let inside = regions.find(address);
        let base = strayed_from.and_then(|start| regions.find(start));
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

    #[cold]
    pub fn race(
        &self,
        findings: &mut Findings,
        access: MemoryAccess,
        (lane, address): (usize, u64),
        region: Option<&TrackedRegion>,
        conflict: Conflict,
        other: &Arc<Operation>,
    ) {
        let Conflict { cell, is_write } = conflict;
        let mut sites = [
            self.kernel.identity(self.site),
            other.kernel.as_ref().unwrap_or(self.kernel).identity(cell.site()),
        ];
        sites.sort_unstable();
        findings.add(Kind::Race, sites, |folder| {
            let mut others = other.access_notes(cell, is_write, folder);
            let threads = self.kernel.waves * self.kernel.lanes;
            let whose = if Arc::ptr_eq(other, self.operation) {
                others.pop();
                if cell.thread() / threads == self.first_thread / threads {
                    "another thread of its block"
                } else {
                    "another block"
                }
            } else {
                "a kernel in another stream"
            };
            let place = region.map_or_else(
                || format!("at byte {address} of shared memory"),
                |region| region.describe_position(address, 1),
            );
            let summary = format!(
                "{} {place} is not ordered with a {} by {whose}",
                describe(access),
                if is_write { "write" } else { "read" }
            );
            (
                summary,
                self.notes(
                    lane,
                    others.into_iter().chain(region.into_iter().flat_map(TrackedRegion::notes)),
                    folder,
                ),
            )
        });
    }

    pub fn races_with_transfers(
        &self,
        findings: &mut Findings,
        concurrent: &[Arc<Operation>],
        access: MemoryAccess,
        request: &Request,
        region: &TrackedRegion,
    ) {
        for other_operation in concurrent {
            let areas = other_operation.areas.iter().filter(|area| {
                (area.is_written || access.action.writes()) && area.overlaps(region.start, region.bytes)
            });
            for area in areas {
                let meets = |&lane: &usize| {
                    region.holds(request.addresses[lane], 1)
                        && area.overlaps(request.addresses[lane], access.bytes.into())
                };
                let Some(lane) = lanes_of(request.mask).find(meets) else { continue };
                findings.add(Kind::Race, (self.identity(), &other_operation.stack), |folder| {
                    let summary = format!(
                        "{} {} is not ordered with {} in another stream",
                        describe(access),
                        region.describe_position(request.addresses[lane], 1),
                        other_operation.call
                    );
                    let other = other_operation.note(if area.is_written {
                        "the other access is a write"
                    } else {
                        "the other access is a read"
                    });
                    (summary, self.notes(lane, [other].into_iter().chain(region.notes()), folder))
                });
            }
        }
    }

    /// The number of this instruction as the origin of uninitialised bits.
    #[cold]
    pub fn origin(
        &self,
        origins: &mut Origins,
        space: Space,
        lane: usize,
        region: Option<&TrackedRegion>,
    ) -> u32 {
        origins.number(
            FxBuildHasher.hash_one((self.identity(), region.map(|region| &region.made_at))),
            || Origin {
                location: self.kernel.locate(self.site, self.first_thread + lane as u32),
                memory: memory_name(space).into(),
                allocation: region.map(TrackedRegion::notes).unwrap_or_default(),
            },
        )
    }

    pub fn decided(&self, state: &mut State, outcome: UseKind, request: &Request) {
        let lane = request.mask.trailing_zeros() as usize;
        let effect = if outcome == UseKind::Branch { "decides a branch" } else { "decides an address" };
        self.uninitialized(&mut state.findings, &state.origins, lane, request.data[0][lane], effect);
    }

    /// All uses of values from one origin are one finding.
    #[cold]
    pub fn uninitialized(
        &self,
        findings: &mut Findings,
        origins: &Origins,
        lane: usize,
        origin: u32,
        effect: &str,
    ) {
        findings.add(Kind::Uninitialized, origin & !COMPUTED, |folder| {
            (
                format!("an uninitialised value {effect}"),
                self.notes(lane, origins.notes(origin, folder), folder),
            )
        });
    }

    #[cold]
    pub fn barrier(&self, findings: &mut Findings, missed: DivergentBarrier, first_thread: u32) {
        findings.add(Kind::Barrier, self.kernel.identity(missed.site), |folder| {
            let role = if missed.other.is_some() {
                "another barrier was reached by"
            } else {
                "it was passed over by"
            };
            let absent = self
                .kernel
                .locate(missed.other.unwrap_or(0), first_thread + missed.absent)
                .note(role, folder);
            let notes = Self { site: missed.site, first_thread, ..*self }.notes(
                missed.present as usize,
                [absent],
                folder,
            );
            (format!("only {} of a block's {} threads reach a barrier", missed.reached, missed.all), notes)
        });
    }

    #[cold]
    pub fn deadlock(&self, findings: &mut Findings, lane: u32) {
        findings.add(Kind::Deadlock, self.identity(), |folder| {
            ("a wait for memory that nothing is left to change".into(), self.notes(lane as usize, [], folder))
        });
    }
}
