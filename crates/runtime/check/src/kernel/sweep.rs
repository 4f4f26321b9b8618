//! The quick way through the common access: whole dwords, initialised, and ordered after all earlier ones.
//!
//! It gives up at anything that might be a finding. What it has recorded by then is what the lane-by-lane check
//! records again.

use std::ops::Range;

use coxa_ir::Space;
use coxa_workgroup::Probe;
use coxa_workgroup::Request;

use super::Run;
use super::group::Group;
use super::lanes::{bases, leave_variables, runs, stepping, store_blanks, with_first_bases, with_simd};
use super::races::Horizon;
use super::runs::Runs;
use crate::State;
use crate::cells::{Cell, Manner};
use crate::instrument::question::{ALLOWED, Access};
use crate::regions::{Class, Region, Regions};
use crate::shadow::{Exhausted, PAGE_DWORDS, Shadow};

/// One instruction's accesses.
struct Sweep<'s> {
    access: Access,
    request: &'s Request,
    races: Option<&'s (Horizon, Cell)>,
}

impl Run<'_> {
    /// Answers that every lane may go on and finds only initialised bits. Says whether that is known to be right.
    #[inline(always)]
    pub fn sweep(
        &self,
        state: &mut State,
        group: &mut Group,
        probe: &mut Probe<'_>,
        access: Access,
        site: u32,
    ) -> Result<bool, Exhausted> {
        with_simd(
            #[inline(always)]
            move || {
                allow_all(probe.request, access.answer_row(), self.kernel.lanes);
                let (request, lanes) = (&*probe.request, probe.request.mask);
                if access.manner == Manner::Signal
                    || access.action.writes() && store_blanks(request, lanes, access)
                {
                    return Ok(false);
                }
                let races = (self.horizon(group, probe.wave, access.space), self.cell(site, access.manner));
                let sweep = Sweep { access, request, races: self.keeps_cells.then_some(&races) };
                match access.space {
                    Space::Global if self.rivals.1.is_empty() => sweep.global(&mut state.regions),
                    Space::Global => Ok(false),
                    Space::Lds => sweep.shared(&mut group.lds, lanes, 0..self.lds_bytes.into()),
                    _ => sweep.private(&mut group.scratch, probe.scratch_bytes.into(), |dword| {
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

impl Sweep<'_> {
    /// Takes the lanes of each pointer together.
    #[inline(always)]
    fn global(&self, regions: &mut Regions) -> Result<bool, Exhausted> {
        let mut left = self.request.mask;
        while left != 0 {
            let first = left.trailing_zeros() as usize;
            let (address, bases) = (self.request.addresses[first], bases(self.request, first));
            let is_plain = |region: &&mut Region| region.freed.is_none() && region.class != Class::Internal;
            let Some(region) = regions.open(address).filter(is_plain) else { return Ok(false) };
            let (bounds, alike) =
                (region.start..region.start + region.bytes, with_first_bases(self.request, left));
            let region = match bases.iter().any(|base| bounds.contains(base)) {
                true => Some(region),
                false if bases.iter().all(|&base| regions.find(base).is_none()) => regions.find_mut(address),
                false => None,
            };
            let Some(region) = region else { return Ok(false) };
            if leave_variables(region, self.request, alike, self.access).is_some()
                || !self.shared(&mut region.shadow, alike, bounds)?
            {
                return Ok(false);
            }
            left &= !alike;
        }
        Ok(true)
    }

    /// For memory that threads share.
    #[inline(always)]
    fn shared(&self, shadow: &mut Shadow, mut lanes: u64, bounds: Range<u64>) -> Result<bool, Exhausted> {
        let (request, bytes) = (self.request, u64::from(self.access.bytes));
        let mut joined = stepping::<1>(request, lanes, bytes);
        if !self.access.action.writes() && !(lanes & !joined).is_power_of_two() {
            // The rows of a two-dimensional block often read the same.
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

    /// For the threads' own memory, of `size` bytes each. `place` gives a dword's place in the shadow for lane 0.
    #[inline(always)]
    fn private(
        &self,
        shadow: &mut Shadow,
        size: u64,
        place: impl Fn(usize) -> usize,
    ) -> Result<bool, Exhausted> {
        let (lanes, Access { action, bytes, .. }) = (self.request.mask, self.access);
        for (lane, count) in runs(lanes, stepping::<1>(self.request, lanes, 0)) {
            let start = self.request.addresses[lane];
            let end = start + u64::from(bytes);
            if end > size || action.is_atomic() || action.writes() && !(start | end).is_multiple_of(4) {
                return Ok(false);
            }
            for dword in start / 4..end.div_ceil(4) {
                let first = place(dword as usize) + lane;
                let (page, dwords) = (shadow.page(first)?, first % PAGE_DWORDS..first % PAGE_DWORDS + count);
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
