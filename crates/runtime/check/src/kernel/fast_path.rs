//! The fast path, for the common access: whole dwords, initialised, and ordered after all earlier accesses.
//!
//! It gives up at anything that might be a finding. That needs no undoing, since the slow path records the same again.

use std::ops::Range;

use coxa_ir::Space;
use coxa_workgroup::{Probe, Request};

use super::LaunchChecker;
use super::lanes::{
    bases, runs, stepping, stores_uninitialized, variable_overrun, with_first_bases, with_simd,
};
use super::races::HappensBefore;
use super::runs::Runs;
use super::workgroup::Workgroup;
use crate::State;
use crate::cells::{AccessKind, Cell};
use crate::instrument::protocol::{ALLOWED, MemoryAccess};
use crate::regions::{RegionKind, Regions, TrackedRegion};
use crate::shadow::{Exhausted, PAGE_DWORDS, Shadow};

/// One instruction's accesses.
struct FastPath<'s> {
    access: MemoryAccess,
    request: &'s Request,
    races: Option<&'s (HappensBefore, Cell)>,
}

impl LaunchChecker<'_> {
    /// Answers that every lane may go on and finds only initialised bits. Says whether that is known to be right.
    #[inline(always)]
    pub fn fast_path(
        &self,
        state: &mut State,
        group: &mut Workgroup,
        probe: &mut Probe<'_>,
        access: MemoryAccess,
        site: u32,
    ) -> Result<bool, Exhausted> {
        with_simd(
            #[inline(always)]
            move || {
                allow_all(probe.request, access.answer_row(), self.kernel.lanes);
                let request = &*probe.request;
                let lanes = request.mask;
                if access.kind == AccessKind::Synchronizing
                    || access.action.writes() && stores_uninitialized(request, lanes, access)
                {
                    return Ok(false);
                }
                let races =
                    (self.happens_before(group, probe.wave, access.space), self.cell(site, access.kind));
                let fast_path = FastPath { access, request, races: self.records_accesses.then_some(&races) };
                match access.space {
                    Space::Global if self.concurrent.is_empty() => fast_path.global(&mut state.regions),
                    Space::Global => Ok(false),
                    Space::Lds => fast_path.shared(&mut group.lds, lanes, 0..self.lds_bytes.into()),
                    _ => fast_path.private(&mut group.scratch, probe.scratch_bytes.into(), |dword| {
                        (dword * self.kernel.waves as usize + probe.wave as usize)
                            * self.kernel.lanes as usize
                    }),
                }
            },
        )
    }
}

#[inline(always)]
fn allow_all(request: &mut Request, row: usize, lanes: u32) {
    for first in (0..lanes as usize).step_by(32) {
        let mask = (request.mask >> first) as u32;
        for (lane, answer) in request.data[row][first..first + 32].iter_mut().enumerate() {
            *answer = (mask >> lane & 1) * ALLOWED;
        }
        for bits in &mut request.data[row + 1..] {
            bits[first..first + 32].fill(0);
        }
    }
}

impl FastPath<'_> {
    /// Takes together the lanes that have the same base pointers.
    #[inline(always)]
    fn global(&self, regions: &mut Regions) -> Result<bool, Exhausted> {
        let mut remaining = self.request.mask;
        while remaining != 0 {
            let first = remaining.trailing_zeros() as usize;
            let address = self.request.addresses[first];
            let bases = bases(self.request, first);
            let is_plain =
                |region: &&mut TrackedRegion| region.freed.is_none() && region.kind != RegionKind::Internal;
            let Some(region) = regions.open(address).filter(is_plain) else { return Ok(false) };
            let bounds = region.start..region.start + region.bytes;
            let alike = with_first_bases(self.request, remaining);
            let region = match bases.iter().any(|base| bounds.contains(base)) {
                true => Some(region),
                false if bases.iter().all(|&base| regions.find(base).is_none()) => regions.find_mut(address),
                false => None,
            };
            let Some(region) = region else { return Ok(false) };
            if variable_overrun(region, self.request, alike, self.access).is_some()
                || !self.shared(&mut region.shadow, alike, bounds)?
            {
                return Ok(false);
            }
            remaining &= !alike;
        }
        Ok(true)
    }

    /// For memory that threads share.
    #[inline(always)]
    fn shared(&self, shadow: &mut Shadow, mut lanes: u64, bounds: Range<u64>) -> Result<bool, Exhausted> {
        let request = self.request;
        let bytes = u64::from(self.access.bytes);
        let mut joined = stepping::<1>(request, lanes, bytes);
        if !self.access.action.writes() && !(lanes & !joined).is_power_of_two() {
            // The rows of a two-dimensional block often read the same addresses, so the repeats are skipped.
            lanes &= !stepping::<32>(request, lanes, 0);
            lanes &= !stepping::<16>(request, lanes, 0);
            if joined == 0 {
                lanes &= !stepping::<1>(request, lanes, 0);
            }
            joined &= lanes & lanes << 1;
        }
        Runs { addresses: &request.addresses, lanes, joined, bytes, bounds }.record(
            shadow,
            self.access.action,
            self.races,
        )
    }

    /// For the threads' own memory, of `size` bytes each. `shadow_index` is for a dword of lane 0.
    #[inline(always)]
    fn private(
        &self,
        shadow: &mut Shadow,
        size: u64,
        shadow_index: impl Fn(usize) -> usize,
    ) -> Result<bool, Exhausted> {
        let lanes = self.request.mask;
        let MemoryAccess { action, bytes, .. } = self.access;
        for (lane, count) in runs(lanes, stepping::<1>(self.request, lanes, 0)) {
            let start = self.request.addresses[lane];
            let end = start + u64::from(bytes);
            if end > size || action.is_atomic() || action.writes() && !(start | end).is_multiple_of(4) {
                return Ok(false);
            }
            for dword in start / 4..end.div_ceil(4) {
                let first = shadow_index(dword as usize) + lane;
                let page = shadow.page(first)?;
                let dwords = first % PAGE_DWORDS..first % PAGE_DWORDS + count;
                if action.writes() {
                    page.initialize(dwords)?;
                } else if !page.is_initialized(dwords) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}
