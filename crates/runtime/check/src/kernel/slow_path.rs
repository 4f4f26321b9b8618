//! The slow path: checks one instruction's accesses lane by lane, and reports what is wrong with them.

use std::hash::BuildHasher;
use std::ptr;

use coxa_ir::Space;
use coxa_workgroup::{Probe, Request, lanes_of};
use rustc_hash::FxBuildHasher;

use super::LaunchChecker;
use super::lanes::{bases, variable_overrun};
use super::races::{Conflict, RaceDetector};
use super::reports::Reporter;
use super::workgroup::Workgroup;
use crate::cells::AccessKind;
use crate::findings::Findings;
use crate::instrument::protocol::{ALLOWED, Action, COMPUTED, MemoryAccess};
use crate::origins::Origins;
use crate::regions::{RegionKind, Regions, TrackedRegion};
use crate::shadow::{Exhausted, Piece, Shadow, pieces};
use crate::{State, host};

/// Checks the lanes of one instruction, and writes the probe's answer.
struct LaneChecker<'l> {
    access: MemoryAccess,
    request: &'l mut Request,
    /// `None` if races are not looked for.
    detector: Option<RaceDetector<'l>>,
    reporter: Reporter<'l>,
    /// What to report, and for which lane, once the shadow is no longer borrowed.
    events: Vec<(usize, Event)>,
}

enum Event {
    Race(Conflict),
    /// Bits were read that nothing had written.
    UninitializedRead,
    /// An uninitialised value with this origin became an output.
    Output(u32),
}

impl LaunchChecker<'_> {
    /// Runs after the fast path has given up. Says whether it touched memory that the host can change unseen.
    pub fn slow_path(
        &mut self,
        state: &mut State,
        group: &mut Workgroup,
        probe: &mut Probe<'_>,
        access: MemoryAccess,
        reporter: Reporter<'_>,
    ) -> Result<bool, Exhausted> {
        let State { findings, regions, order, origins, .. } = state;
        let wave = probe.wave as usize;
        let detector = RaceDetector {
            order,
            operation: self.operation,
            concurrent: if access.space == Space::Global { &self.concurrent } else { &[] },
            access: self.cell(reporter.site, access.kind),
            displaced: Default::default(),
            acquired: group.waves[wave].acquired,
            happens_before: self.happens_before(group, probe.wave, access.space),
        };
        let mut lanes = LaneChecker {
            access,
            request: probe.request,
            detector: (self.records_accesses && access.space != Space::Scratch).then_some(detector),
            reporter,
            events: Vec::new(),
        };
        let mut is_host_visible = false;
        match access.space {
            Space::Global => {
                let is_runtime_memory = |address: u64| {
                    self.runtime_memory.iter().chain(&probe.structures).any(|range| range.contains(&address))
                };
                is_host_visible =
                    self.visit_global(&mut lanes, findings, regions, origins, is_runtime_memory)?;
            }
            Space::Lds => {
                lanes.visit_within(self.lds_bytes, findings, |lanes, lane, address| {
                    let memory = probe.lds[address as usize..].as_ptr();
                    lanes.visit(&mut group.lds, lane, address, |dword| dword, memory, false)
                })?;
                lanes.report_events(findings, origins, None);
            }
            _ => {
                let threads = (self.kernel.waves * self.kernel.lanes) as usize;
                lanes.visit_within(probe.scratch_bytes, findings, |lanes, lane, address| {
                    let thread = wave * self.kernel.lanes as usize + lane;
                    let shadow_index = |dword| dword * threads + thread;
                    lanes.visit(&mut group.scratch, lane, address, shadow_index, ptr::null(), false)
                })?;
                lanes.report_events(findings, origins, None);
            }
        }
        if access.kind == AccessKind::Synchronizing && access.space != Space::Scratch {
            self.poll_fingerprint = lanes.fingerprint(probe.lds);
        }
        if let Some(detector) = &lanes.detector {
            // The host's writes leave no cell, and a flag that it sets may come after anything.
            group.waves[wave].acquired = if is_host_visible && access.kind == AccessKind::Synchronizing {
                detector.acquired.max(self.times.start)
            } else {
                detector.acquired
            };
        }
        Ok(is_host_visible)
    }

    /// Takes the lanes a region at a time. Says whether any touched memory that the host can change unseen.
    fn visit_global(
        &self,
        lanes: &mut LaneChecker<'_>,
        findings: &mut Findings,
        regions: &mut Regions,
        origins: &mut Origins,
        is_runtime_memory: impl Fn(u64) -> bool,
    ) -> Result<bool, Exhausted> {
        let LaneChecker { access, reporter, .. } = *lanes;
        let mut is_host_visible = false;
        let mut remaining = lanes.request.mask;
        while remaining != 0 {
            let first = remaining.trailing_zeros() as usize;
            let address = lanes.request.addresses[first];
            if is_runtime_memory(address) {
                // It includes the counters of a grid barrier, which other devices write.
                is_host_visible = true;
                remaining &= !(1 << first);
                continue;
            }
            let strayed_from = strayed_from(regions, lanes.bases(first), address);
            let is_aligned = access.is_aligned(address);
            let is_valid = |region: &&mut TrackedRegion| {
                let is_live = region.freed.as_ref().is_none_or(|freed| {
                    freed.after.as_ref().is_some_and(|after| after.follows(&self.operation.point))
                });
                let is_in_bounds = region.holds(address, access.needed_bytes()) || region.is_mapping();
                is_live && is_in_bounds && strayed_from.is_none() && is_aligned
            };
            let Some(region) = regions.open(address).filter(is_valid) else {
                remaining &= !(1 << first);
                lanes.refuse(first);
                reporter.bad_global(findings, regions, access, first, address, (strayed_from, is_aligned));
                continue;
            };
            if let Some((strays, variable)) = variable_overrun(region, lanes.request, remaining, access) {
                remaining &= !strays;
                for lane in lanes_of(strays) {
                    lanes.refuse(lane);
                    reporter.outside_variable(
                        findings,
                        access,
                        lane,
                        lanes.request.addresses[lane],
                        variable,
                    );
                }
                continue;
            }
            is_host_visible |= matches!(region.kind, RegionKind::HostVisible | RegionKind::Internal);
            remaining &= !lanes.visit_region(region, remaining)?;
            lanes.report_events(findings, origins, Some(region));
            if !self.concurrent.is_empty()
                && access.kind != AccessKind::Synchronizing
                && region.kind != RegionKind::Internal
            {
                reporter.races_with_transfers(findings, &self.concurrent, access, lanes.request, region);
            }
        }
        Ok(is_host_visible)
    }
}

/// The start of an allocation that one of `bases` points into, unless the address is still in such an allocation.
fn strayed_from(regions: &Regions, bases: [u64; 2], address: u64) -> Option<u64> {
    let allocations = bases.into_iter().filter_map(|base| regions.find(base));
    let bounded = allocations.filter(|region| region.freed.is_none() && !region.is_mapping());
    // `None` sorts first, so the result is `None` if any base's allocation holds the address.
    bounded.map(|region| (!region.holds(address, 1)).then_some(region.start)).min().flatten()
}

impl LaneChecker<'_> {
    /// For shared or private memory of `size` bytes. Calls `visit` for each lane in bounds, and reports the others.
    fn visit_within(
        &mut self,
        size: u32,
        findings: &mut Findings,
        mut visit: impl FnMut(&mut Self, usize, u64) -> Result<(), Exhausted>,
    ) -> Result<(), Exhausted> {
        for lane in lanes_of(self.request.mask) {
            let address = self.request.addresses[lane];
            if address + self.access.needed_bytes() > size.into() {
                self.refuse(lane);
                self.reporter.outside_own_memory(findings, self.access, lane, address, size);
            } else {
                visit(self, lane, address)?;
            }
        }
        Ok(())
    }

    /// Visits the first of `lanes`, which is valid in `region`, and the others that plainly are. Returns those lanes.
    fn visit_region(&mut self, region: &mut TrackedRegion, lanes: u64) -> Result<u64, Exhausted> {
        let first = lanes.trailing_zeros() as usize;
        let first_bases = self.bases(first);
        let mut previous = None;
        let mut visited = 0;
        for lane in lanes_of(lanes) {
            let address = self.request.addresses[lane];
            // A lane with other bases may have strayed here from another allocation.
            let belongs = || {
                self.bases(lane) == first_bases || self.bases(lane).iter().any(|&base| region.holds(base, 1))
            };
            let fits = region.holds(address, self.access.needed_bytes()) && self.access.is_aligned(address);
            if lane != first && !(fits && belongs()) {
                continue;
            }
            visited |= 1 << lane;
            if region.kind != RegionKind::Internal && !self.repeats(&mut previous, lane) {
                let offset = region.offset(address);
                let is_host_visible = region.kind == RegionKind::HostVisible;
                self.visit(
                    &mut region.shadow,
                    lane,
                    offset,
                    |dword| dword,
                    address as *const u8,
                    is_host_visible,
                )?;
            }
        }
        Ok(visited)
    }

    fn answer_row(&self) -> usize {
        self.access.answer_row()
    }

    /// A hash of the addresses and of the values there. While it stays the same, a polling wave sees no change.
    fn fingerprint(&self, lds: &[u8]) -> u64 {
        let allowed =
            lanes_of(self.request.mask).filter(|&lane| self.request.data[self.answer_row()][lane] != 0);
        allowed.map(|lane| self.request.addresses[lane]).fold(0, |hash, address| {
            let start = if self.access.space == Space::Lds {
                lds[address as usize..].as_ptr()
            } else {
                address as *const u8
            };
            let found = host::read(start, self.access.bytes.min(8) as usize).unwrap_or(0);
            FxBuildHasher.hash_one((hash, address, found))
        })
    }

    /// Tells the kernel to leave the lane out of the access.
    fn refuse(&mut self, lane: usize) {
        self.request.data[self.answer_row()][lane] = 0;
    }

    #[inline]
    fn bases(&self, lane: usize) -> [u64; 2] {
        bases(self.request, lane)
    }

    /// Whether a lane reads the same address as the previous one, which found nothing wrong there.
    #[inline]
    fn repeats(&self, previous: &mut Option<usize>, lane: usize) -> bool {
        let is_clean = |other: usize| {
            self.request.addresses[other] == self.request.addresses[lane]
                && self.request.data[self.answer_row()][other] == ALLOWED
                && self.events.is_empty()
        };
        previous.replace(lane).is_some_and(is_clean) && !self.access.action.writes()
    }

    /// A lane's value of up to 16 bytes, from consecutive rows.
    #[inline]
    fn row_bytes(request: &Request, first_row: usize, dwords: usize, lane: usize) -> u128 {
        (0..dwords)
            .fold(0, |all, dword| all | u128::from(request.data[first_row + dword][lane]) << (32 * dword))
    }

    /// Checks and records one lane's access, which is in bounds.
    ///
    /// `shadow_index` maps a dword of the memory to its dword in the shadow. `memory` points at the bytes that are
    /// there before the access.
    #[inline(always)]
    fn visit(
        &mut self,
        shadow: &mut Shadow,
        lane: usize,
        offset: u64,
        shadow_index: impl Fn(usize) -> usize,
        memory: *const u8,
        is_host_visible: bool,
    ) -> Result<(), Exhausted> {
        let MemoryAccess { action, bytes, space, .. } = self.access;
        let dwords = bytes.div_ceil(4) as usize;
        let thread = self.reporter.first_thread + lane as u32;
        let request = &*self.request;
        let bits_row = self.access.bits_row();
        // The uninitialised bits that the lane writes and reads, each with their origin.
        let (written_bits, written_origin) = if action.writes() {
            (Self::row_bytes(request, bits_row, dwords, lane), request.data[bits_row - 1][lane])
        } else {
            (0, 0)
        };
        let mut read_bits = 0u128;
        let mut read_origin = 0;
        let mut conflict = None;
        // Copying a struct's padding is harmless. But padding is never computed with, or stored by itself.
        let is_output = written_bits != 0
            && space == Space::Global
            && (written_origin & COMPUTED != 0
                || action.is_atomic()
                || is_host_visible && bytes >= 4 && written_bits.count_ones() == 8 * bytes);
        let keeps_bits = !is_output && !is_host_visible;
        for piece in pieces(offset, bytes.into()) {
            let piece = Piece { dword: shadow_index(piece.dword), ..piece };
            let page = shadow.page(piece.dword)?;
            let uninitialized = page.uninitialized(piece.dword) & piece.bits();
            if uninitialized != 0 && !matches!(action, Action::Write | Action::Swap) {
                read_bits |= u128::from(uninitialized >> (8 * piece.first)) << (8 * piece.offset);
                read_origin = read_origin.max(page.origins.get(piece.dword));
            }
            if let Some(detector) = &mut self.detector {
                let value = |lane: usize| {
                    (Self::row_bytes(request, bits_row + dwords, dwords, lane) >> (8 * piece.offset)) as u32
                        & (piece.bits() >> (8 * piece.first))
                };
                let changes = || {
                    let old =
                        || host::read(memory.wrapping_add(piece.offset as usize), piece.length as usize);
                    action.is_atomic() || uninitialized != 0 || old() != Some(value(lane).into())
                };
                let differs_from = |other: u32| {
                    request.addresses[other as usize] == request.addresses[lane]
                        && value(other as usize) != value(lane)
                };
                let found = if action.writes() {
                    let increments = action == Action::FetchAdd && value(lane) != 0;
                    detector.write(page, piece, thread, increments, changes, differs_from)?
                } else {
                    detector.read(page, piece, thread)?
                };
                conflict = conflict.or(found);
            }
            if action.writes() {
                let bits = ((written_bits >> (8 * piece.offset)) as u32) << (8 * piece.first);
                page.write(piece.dword, piece.bits(), if keeps_bits { bits } else { 0 }, written_origin)?;
            }
        }
        if let Some(conflict) = conflict {
            self.events.push((lane, Event::Race(conflict)));
        }
        if is_output {
            self.events.push((lane, Event::Output(written_origin)));
        }
        if read_bits != 0 {
            let row = self.answer_row();
            self.request.data[row][lane] = read_origin | ALLOWED;
            for (dword, bits) in self.request.data[row + 1..].iter_mut().enumerate() {
                bits[lane] = (read_bits >> (32 * dword)) as u32;
            }
            if read_origin == 0 || action.writes() {
                self.events.push((lane, Event::UninitializedRead));
            }
        }
        Ok(())
    }

    fn report_events(
        &mut self,
        findings: &mut Findings,
        origins: &mut Origins,
        region: Option<&TrackedRegion>,
    ) {
        let Self { access, reporter, .. } = *self;
        let mut new_origin = None;
        for (lane, event) in self.events.drain(..) {
            match event {
                Event::Race(conflict) => {
                    let owner = self.detector.as_ref().and_then(|it| it.order.owner(conflict.cell.time()));
                    let other = owner.unwrap_or(reporter.operation);
                    reporter.race(
                        findings,
                        access,
                        (lane, self.request.addresses[lane]),
                        region,
                        conflict,
                        other,
                    );
                }
                Event::Output(origin) => {
                    reporter.uninitialized(findings, origins, lane, origin, "is written to global memory")
                }
                Event::UninitializedRead => {
                    // Bits that have no origin yet get this instruction as theirs.
                    let origin = *new_origin
                        .get_or_insert_with(|| reporter.origin(origins, access.space, lane, region));
                    let answer = &mut self.request.data[access.answer_row()][lane];
                    if *answer == ALLOWED {
                        *answer |= origin;
                    }
                    if access.action.writes() {
                        reporter.uninitialized(
                            findings,
                            origins,
                            lane,
                            *answer & !ALLOWED,
                            "is updated by an atomic",
                        );
                    }
                }
            }
        }
    }
}
