//! The slow path: checks one instruction's accesses lane by lane, and reports what is wrong with them.

use std::hash::BuildHasher;

use coxa_ir::{Question, Shortcut, Space};
use coxa_workgroup::{Request, Screen, lanes_of};
use rustc_hash::FxBuildHasher;

use super::group_checker::GroupChecker;
use super::lane_checker::LaneChecker;
use super::lanes::{bases, by_bases, stores_taint};
use super::races::{AmongStreams, RaceDetector};
use crate::instrument::protocol::{Action, MemoryAccess, ProbeKind, REFUSED};
use crate::regions::RegionKind;
use crate::shadow::{AccessKind, Exhausted};
use crate::{host, state};

impl GroupChecker<'_> {
    pub fn probe_access(&mut self, wave: u32, site: u32, access: MemoryAccess, request: &mut Request) {
        request.data[access.answer_row()..].fill([0; 64]);
        let is_synchronizing = access.kind == AccessKind::Synchronizing && access.space != Space::Scratch;
        let is_tainted = access.action.writes() && stores_taint(request, access);
        if is_synchronizing || access.space == Space::Lds {
            self.stop_tracing();
        }
        if is_tainted && access.space == Space::Lds {
            self.windows.close_lds();
        }
        if access.space != Space::Global && self.launch.kernel.code.has_debug_info {
            for (lanes, [anchor, _]) in by_bases(request) {
                self.check_arrays(wave, site, access, &lanes, anchor, true);
            }
        }
        if !is_synchronizing && !is_tainted && self.passes_in_groups(wave, site, access, request) {
            return;
        }
        if access.action.writes() {
            // The fast path may have recorded some lanes, which must not be taken for others of this instruction.
            self.clock.tick();
        }
        let Ok(is_host_visible) = self.slow_path(wave, site, access, request) else {
            return state().report_exhaustion();
        };
        // The host can end a wait on memory that it can write, so such a wait is never a deadlock.
        if is_synchronizing && is_host_visible {
            self.stall.end();
        } else if is_synchronizing && access.action != Action::Write {
            let lds = if access.space == Space::Lds { self.place.lds } else { 0 };
            self.poll(wave, site, request.mask, || fingerprint(request, access, lds));
        }
        // The host's writes leave no cell, nor do unchecked kernels', and a flag that they set may come after anything.
        if is_synchronizing && (is_host_visible || self.standing.has_unseen_company) {
            self.acquire(wave, self.latest_time());
            self.polled.push((wave, None));
        }
    }

    fn passes_in_groups(&mut self, wave: u32, site: u32, access: MemoryAccess, request: &Request) -> bool {
        let question = Question::new(u16::MAX, ProbeKind::Access(access).number(), Shortcut::None);
        by_bases(request).all(|(lanes, pointers)| {
            self.passes(&Screen { question, origin: 0, wave, pointers, lanes }, access, site)
        })
    }

    /// Says whether it touched memory that the host can change unseen.
    fn slow_path(
        &mut self,
        wave: u32,
        site: u32,
        access: MemoryAccess,
        request: &mut Request,
    ) -> Result<bool, Exhausted> {
        let is_global = access.space == Space::Global;
        let (groups, is_host_visible) = match access.space {
            Space::Global => self.by_views(wave, site, access, request),
            _ => (vec![(0, self.inside_own_memory(wave, site, access, request))], false),
        };
        let lookup = Some(&self.lookup).filter(|_| is_global && !self.standing.is_alone);
        let detector = RaceDetector {
            order: AmongStreams { own: self.happens_before(wave, access.space), lookup },
            access: self.cell(site, access.kind),
            is_global,
            acquired: 0,
            displaced: Default::default(),
        };
        let mut lanes = LaneChecker {
            access,
            request,
            detector: (self.launch.records_accesses && access.space != Space::Scratch).then_some(detector),
            reporter: self.reporter(wave, site),
            flight: &self.flight,
            events: Vec::new(),
        };
        let kernel = self.launch.kernel;
        for (view, mask) in groups {
            match access.space {
                Space::Global => {
                    let view = self.views.get(view);
                    lanes.visit_all(mask, &*view.shadow, view.origin(), 0, |dword, _| dword, view.kind)?;
                    if access.kind == AccessKind::Synchronizing && lanes.detector.is_some() {
                        let dwords = lanes_of(mask)
                            .map(|lane| (lanes.request.addresses[lane] - view.origin()) as usize / 4);
                        self.polled.extend(dwords.map(|dword| (wave, Some((view.shadow.clone(), dword)))));
                    }
                }
                Space::Lds => {
                    lanes.visit_all(
                        mask,
                        &mut self.group.lds,
                        0,
                        self.place.lds,
                        |dword, _| dword,
                        RegionKind::Device,
                    )?;
                }
                _ => {
                    let index = |dword, lane| kernel.scratch_index(dword, wave, lane);
                    lanes.visit_all(mask, &mut self.group.scratch, 0, 0, index, RegionKind::Device)?;
                }
            }
        }
        let acquired = lanes.detector.as_ref().map_or(0, |detector| detector.acquired);
        lanes.report_events();
        if acquired > 0 {
            self.acquire(wave, acquired);
        }
        Ok(is_host_visible)
    }

    /// For shared or private memory. Returns the lanes that are within it, and reports the others.
    fn inside_own_memory(&self, wave: u32, site: u32, access: MemoryAccess, request: &mut Request) -> u64 {
        let size = self.own_bytes(access.space);
        let mut inside = request.mask;
        for lane in lanes_of(request.mask) {
            let address = request.addresses[lane];
            if address + access.needed_bytes() > size.into() {
                inside &= !(1 << lane);
                request.data[access.answer_row()][lane] = REFUSED;
                self.reporter(wave, site).outside_own_memory(access, lane, address, size);
            }
        }
        inside
    }

    /// Groups the lanes that have a shadow by their views, and reports those that may not go on. Also says whether any
    /// touches memory that the host can change unseen.
    fn by_views(
        &mut self,
        wave: u32,
        site: u32,
        access: MemoryAccess,
        request: &mut Request,
    ) -> (Vec<(usize, u64)>, bool) {
        let reporter = self.reporter(wave, site);
        let mut groups: Vec<(usize, u64)> = Vec::new();
        let mut last = 0;
        for lane in lanes_of(request.mask) {
            let (address, pointers) = (request.addresses[lane], bases(request, lane));
            let found = self.views.find(address, last);
            let strayed_from = found.and_then(|index| self.views.strayed_from(index, pointers));
            let is_valid = |&index: &usize| {
                self.views.get(index).holds(address, access.needed_bytes())
                    && access.is_aligned(address)
                    && strayed_from.is_none()
            };
            let Some(index) = found.filter(is_valid) else {
                request.data[access.answer_row()][lane] = REFUSED;
                reporter.bad_global(
                    access,
                    lane,
                    address,
                    strayed_from.map_or(pointers, |pointer| [pointer; 2]),
                );
                continue;
            };
            last = index;
            match groups.iter_mut().find(|(view, _)| *view == index) {
                Some((_, mask)) => *mask |= 1 << lane,
                None => groups.push((index, 1 << lane)),
            }
        }
        for (index, mask) in &mut groups {
            if access.action.writes() {
                self.prepare_store(*index);
            }
            let pointer = bases(request, mask.trailing_zeros() as usize);
            let pointer = pointer.into_iter().rfind(|&base| access.shares_pointer && base != 0);
            while let Some(variables) = &self.views.get(*index).variables
                && let Some((strays, variable)) =
                    variables.strays(request, *mask, access.needed_bytes(), pointer)
            {
                *mask &= !strays;
                for lane in lanes_of(strays) {
                    request.data[access.answer_row()][lane] = REFUSED;
                    reporter.outside_variable(access, lane, request.addresses[lane], variable);
                }
            }
        }
        let kind = |&(index, _): &(usize, u64)| self.views.get(index).kind;
        let is_host_visible =
            groups.iter().any(|it| matches!(kind(it), RegionKind::HostVisible | RegionKind::Internal));
        groups.retain(|group| kind(group) != RegionKind::Internal);
        (groups, is_host_visible)
    }
}

/// A hash of the addresses and of the values there. While it stays the same, a polling wave sees no change.
fn fingerprint(request: &Request, access: MemoryAccess, base: u64) -> u64 {
    let allowed =
        lanes_of(request.mask).filter(|&lane| request.data[access.answer_row()][lane] & REFUSED == 0);
    allowed.map(|lane| request.addresses[lane]).fold(0, |hash, address| {
        let found = host::read(base + address, access.bytes.min(8) as usize).unwrap_or(0);
        FxBuildHasher.hash_one((hash, address, found))
    })
}
