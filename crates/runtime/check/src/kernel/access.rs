//! Checks one instruction's accesses, lane by lane.

use std::hash::BuildHasher;

use coxa_ir::Space;
use coxa_workgroup::Probe;
use coxa_workgroup::{Request, lanes_of};
use rustc_hash::FxBuildHasher;

use super::Run;
use super::group::Group;
use super::lanes::{bases, leave_variables};
use super::races::{Conflict, View};
use super::reports::Reporter;
use crate::cells::Manner;
use crate::findings::Findings;
use crate::instrument::question::{ALLOWED, Access, Action, COMPUTED};
use crate::origins::Origins;
use crate::regions::{Class, Region};
use crate::shadow::{Exhausted, Shadow, pieces};
use crate::{State, host};

/// The work on one instruction, in memory whose bounds have been checked.
struct Lanes<'l> {
    access: Access,
    request: &'l mut Request,
    /// `None` where races are not looked for.
    view: Option<View<'l>>,
    reporter: Reporter<'l>,
    /// What is left to report once the shadow is no longer borrowed.
    events: Vec<(usize, Event)>,
}

pub enum Event {
    Race(Conflict),
    /// Bits were read that nothing had written.
    Blank,
    /// An uninitialised value with this origin became an output.
    Output(u32),
}

impl Run<'_> {
    /// Follows a sweep that did not settle it. Says whether the memory is such as the host can change unseen.
    pub fn access(
        &mut self,
        state: &mut State,
        group: &mut Group,
        probe: &mut Probe<'_>,
        access: Access,
        reporter: Reporter<'_>,
    ) -> Result<bool, Exhausted> {
        let State { findings, regions, order, origins, .. } = state;
        let (wave, threads, is_global) =
            (probe.wave as usize, self.kernel.waves * self.kernel.lanes, access.space == Space::Global);
        let view = View {
            order,
            operation: self.operation,
            rivals: if is_global { &self.rivals.1 } else { &[] },
            access: self.cell(reporter.site, access.manner),
            displaced: Default::default(),
            acquired: group.waves[wave].acquired,
            horizon: self.horizon(group, probe.wave, access.space),
        };
        let mut lanes = Lanes {
            access,
            request: probe.request,
            view: (self.keeps_cells && access.space != Space::Scratch).then_some(view),
            reporter,
            events: Vec::new(),
        };
        let (mut left, mut is_open) = (lanes.request.mask, false);
        let needed = access.needed_bytes();
        if !is_global {
            let (size, is_lds) = if access.space == Space::Lds {
                (self.lds_bytes, true)
            } else {
                (probe.scratch_bytes, false)
            };
            for lane in lanes_of(left) {
                let address = lanes.request.addresses[lane];
                if address + needed > size.into() {
                    lanes.refuse(lane);
                    reporter.outside_own_memory(findings, access, lane, address, size);
                } else if is_lds {
                    lanes.visit(
                        &mut group.lds,
                        lane,
                        address,
                        |dword| dword,
                        probe.lds[address as usize..].as_ptr(),
                        Class::Image,
                    )?;
                } else {
                    let thread = wave * self.kernel.lanes as usize + lane;
                    lanes.visit(
                        &mut group.scratch,
                        lane,
                        address,
                        |dword| dword * threads as usize + thread,
                        std::ptr::null(),
                        Class::Image,
                    )?;
                }
            }
            lanes.settle(findings, origins, None);
            left = 0;
        }
        while left != 0 {
            let first = left.trailing_zeros() as usize;
            let address = lanes.request.addresses[first];
            if self.given.iter().chain(&probe.structures).any(|range| range.contains(&address)) {
                // The counters of a barrier across the grid are among them.
                (left, is_open) = (left & (left - 1), true);
                continue;
            }
            let strayed_from = lanes
                .bases(first)
                .into_iter()
                .filter_map(|base| regions.find(base))
                .filter(|base| base.freed.is_none() && !base.is_mapping());
            let strayed_from =
                strayed_from.map(|base| (!base.holds(address, 1)).then_some(base.start)).min().flatten();
            let is_fit = |region: &&mut Region| {
                let is_live = region.freed.as_ref().is_none_or(|freed| {
                    freed.after.as_ref().is_some_and(|after| after.follows(&self.operation.point))
                });
                is_live && (region.holds(address, needed) || region.is_mapping()) && strayed_from.is_none()
            };
            let is_aligned = |address: u64| !access.action.is_atomic() || address.is_multiple_of(needed);
            let Some(region) = regions.open(address).filter(is_fit).filter(|_| is_aligned(address)) else {
                left &= left - 1;
                lanes.refuse(first);
                reporter.bad_global(
                    findings,
                    regions,
                    access,
                    first,
                    address,
                    (strayed_from, is_aligned(address)),
                );
                continue;
            };
            if let Some((strays, variable)) = leave_variables(region, lanes.request, left, access) {
                left &= !strays;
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
            is_open |= matches!(region.class, Class::Open | Class::Internal);
            let (bases, mut previous) = (lanes.bases(first), None);
            for lane in lanes_of(left) {
                let address = lanes.request.addresses[lane];
                // With other bases, a lane may have strayed here.
                let is_alike = || {
                    lanes.bases(lane) == bases || lanes.bases(lane).iter().any(|&base| region.holds(base, 1))
                };
                if lane != first && !(region.holds(address, needed) && is_aligned(address) && is_alike()) {
                    continue;
                }
                left &= !(1 << lane);
                if region.class != Class::Internal && !lanes.repeats(&mut previous, lane) {
                    let offset = region.offset(address);
                    lanes.visit(
                        &mut region.shadow,
                        lane,
                        offset,
                        |dword| dword,
                        address as *const u8,
                        region.class,
                    )?;
                }
            }
            lanes.settle(findings, origins, Some(region));
            if !self.rivals.1.is_empty() && access.manner != Manner::Signal && region.class != Class::Internal
            {
                reporter.races_with_transfers(findings, &self.rivals.1, access, lanes.request, region);
            }
        }
        if access.manner == Manner::Signal && access.space != Space::Scratch {
            self.polled = lanes.fingerprint(probe.lds);
        }
        if let Some(view) = &lanes.view {
            // What the host writes leaves no trace, and can come after anything.
            let acquired = if is_open && access.manner == Manner::Signal {
                view.acquired.max(self.times.start)
            } else {
                view.acquired
            };
            group.waves[wave].acquired = acquired;
        }
        Ok(is_open)
    }
}

impl Lanes<'_> {
    fn dwords(&self) -> usize {
        self.access.bytes.div_ceil(4) as usize
    }

    fn answer_row(&self) -> usize {
        self.access.answer_row()
    }

    /// Of what an access finds. While it stays the same, nothing has changed for the wave.
    fn fingerprint(&self, lds: &[u8]) -> u64 {
        let allowed =
            lanes_of(self.request.mask).filter(|&lane| self.request.data[self.answer_row()][lane] != 0);
        allowed.map(|lane| self.request.addresses[lane]).fold(0, |print, address| {
            let start = if self.access.space == Space::Lds {
                lds[address as usize..].as_ptr()
            } else {
                address as *const u8
            };
            let found = host::read(start, self.access.bytes.min(8) as usize).unwrap_or(0);
            FxBuildHasher.hash_one((print, address, found))
        })
    }

    fn refuse(&mut self, lane: usize) {
        self.request.data[self.answer_row()][lane] = 0;
    }

    #[inline]
    fn bases(&self, lane: usize) -> [u64; 2] {
        bases(self.request, lane)
    }

    /// Whether a lane reads just what the one before it found initialised.
    #[inline]
    fn repeats(&self, previous: &mut Option<usize>, lane: usize) -> bool {
        let is_clean = |other: usize| {
            self.request.addresses[other] == self.request.addresses[lane]
                && self.request.data[self.answer_row()][other] == ALLOWED
                && self.events.is_empty()
        };
        previous.replace(lane).is_some_and(is_clean) && !self.access.action.writes()
    }

    /// Up to 16 bytes of a lane's, from consecutive rows.
    #[inline]
    fn row_bytes(request: &Request, first_row: usize, dwords: usize, lane: usize) -> u128 {
        (0..dwords)
            .fold(0, |all, dword| all | u128::from(request.data[first_row + dword][lane]) << (32 * dword))
    }

    /// `place` moves a dword of the access to its place in the shadow. `memory` has the bytes that are there now.
    #[inline(always)]
    fn visit(
        &mut self,
        shadow: &mut Shadow,
        lane: usize,
        offset: u64,
        place: impl Fn(usize) -> usize,
        memory: *const u8,
        class: Class,
    ) -> Result<(), Exhausted> {
        let (Access { action, bytes, space, .. }, dwords) = (self.access, self.dwords());
        let thread = self.reporter.first_thread + lane as u32;
        let (mut found, mut origin, mut conflict) = (0u128, 0, None);
        let (request, bits_row) = (&*self.request, self.access.bits_row());
        let (bits, cause) = if action.writes() {
            (Self::row_bytes(request, bits_row, dwords, lane), request.data[bits_row - 1][lane])
        } else {
            (0, 0)
        };
        // Padding is copied, and never computed or stored alone.
        let is_output = bits != 0
            && space == Space::Global
            && (cause & COMPUTED != 0
                || action.is_atomic()
                || class == Class::Open && bytes >= 4 && bits.count_ones() == 8 * bytes);
        let keeps_bits = !is_output && class != Class::Open;
        for piece in pieces(offset, bytes.into()) {
            let piece = crate::shadow::Piece { dword: place(piece.dword), ..piece };
            let page = shadow.page(piece.dword)?;
            let blank = page.uninitialized(piece.dword) & piece.bits();
            if blank != 0 && !matches!(action, Action::Write | Action::Swap) {
                found |= u128::from(blank >> (8 * piece.first)) << (8 * piece.offset);
                origin = origin.max(page.origins.get(piece.dword));
            }
            if let Some(view) = &mut self.view {
                let value = |lane: usize| {
                    (Self::row_bytes(request, bits_row + dwords, dwords, lane) >> (8 * piece.offset)) as u32
                        & (piece.bits() >> (8 * piece.first))
                };
                let changes = || {
                    let old =
                        || host::read(memory.wrapping_add(piece.offset as usize), piece.length as usize);
                    action.is_atomic() || blank != 0 || old() != Some(value(lane).into())
                };
                let differs_from = |other: u32| {
                    request.addresses[other as usize] == request.addresses[lane]
                        && value(other as usize) != value(lane)
                };
                let found = if action.writes() {
                    view.write(
                        page,
                        piece,
                        thread,
                        action == Action::Count && value(lane) != 0,
                        changes,
                        differs_from,
                    )?
                } else {
                    view.read(page, piece, thread)?
                };
                conflict = conflict.or(found);
            }
            if action.writes() {
                let stored =
                    if keeps_bits { ((bits >> (8 * piece.offset)) as u32) << (8 * piece.first) } else { 0 };
                page.write(piece.dword, piece.bits(), stored, cause)?;
            }
        }
        self.events.extend(conflict.map(|conflict| (lane, Event::Race(conflict))));
        self.events.extend(is_output.then_some((lane, Event::Output(cause))));
        if found != 0 {
            let row = self.answer_row();
            self.request.data[row][lane] = origin | ALLOWED;
            (row + 1..Request::ROWS)
                .for_each(|own| self.request.data[own][lane] = (found >> (32 * (own - row - 1))) as u32);
            self.events.extend((origin == 0 || action.writes()).then_some((lane, Event::Blank)));
        }
        Ok(())
    }

    fn settle(&mut self, findings: &mut Findings, origins: &mut Origins, region: Option<&Region>) {
        let (reporter, row, mut number) = (self.reporter, self.answer_row(), None);
        for (lane, event) in self.events.drain(..) {
            let address = self.request.addresses[lane];
            match event {
                Event::Race(conflict) => {
                    let owner = self.view.as_ref().and_then(|view| view.order.owner(conflict.cell.time()));
                    reporter.race(
                        findings,
                        self.access,
                        (lane, address),
                        region,
                        conflict,
                        owner.unwrap_or(reporter.operation),
                    );
                }
                Event::Output(origin) => {
                    reporter.uninitialized(findings, origins, lane, origin, "is written to global memory")
                }
                Event::Blank => {
                    let origin = *number
                        .get_or_insert_with(|| reporter.origin(origins, self.access.space, lane, region));
                    self.request.data[row][lane] |=
                        if self.request.data[row][lane] == ALLOWED { origin } else { 0 };
                    if self.access.action.writes() {
                        reporter.uninitialized(
                            findings,
                            origins,
                            lane,
                            self.request.data[row][lane] & !ALLOWED,
                            "is updated by an atomic",
                        );
                    }
                }
            }
        }
    }
}
