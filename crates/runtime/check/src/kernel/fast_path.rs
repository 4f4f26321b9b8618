//! The fast path, for the common access: whole dwords, with no taint, and ordered after all earlier accesses.
//!
//! It gives up at anything that might be a finding. That needs no undoing, since the slow path records the same again.

use std::ops::Range;

use coxa_ir::{Shortcut, Space};
use coxa_workgroup::{Lanes, Screen};

use super::group_checker::GroupChecker;
use super::lanes::{runs, stepping, with_simd};
use super::races::{AmongStreams, HappensBefore, Order};
use super::runs::{READ, Racing, Runs, UPDATE, WRITE};
use super::stalls;
use crate::instrument::protocol::{Action, MemoryAccess};
use crate::regions::RegionKind;
use crate::shadow::{Cell, Exhausted, PAGE_DWORDS, Shadow};

impl GroupChecker<'_> {
    /// Says whether every lane may go on, and finds no taint.
    #[inline(always)]
    pub fn fast_path(
        &mut self,
        screen: &Screen<'_>,
        access: MemoryAccess,
        site: u32,
    ) -> Result<bool, Exhausted> {
        let Lanes { mask, rows, starts } = screen.lanes;
        let mask = if access.action == Action::ScalarRead { mask & mask.wrapping_neg() } else { mask };
        let lanes = Lanes { mask, rows, starts };
        let address = lanes.address(mask.trailing_zeros() as usize);
        if access.space == Space::Global {
            return self.global(screen, &lanes, address, access, site);
        }
        match self.check_arrays(screen.wave, site, access, &lanes, screen.pointers[0], false) {
            None => Ok(false),
            Some(array) if access.space == Space::Lds => {
                self.shared(screen, &lanes, (address, array), access, site)
            }
            Some(_) => self.private(screen, &lanes, access),
        }
    }

    /// As [`Self::fast_path`], for callers that are not worth a copy of it.
    #[inline(never)]
    pub fn passes(&mut self, screen: &Screen<'_>, access: MemoryAccess, site: u32) -> bool {
        with_simd(
            #[inline(always)]
            || self.fast_path(screen, access, site).unwrap_or(false),
        )
    }

    #[inline(always)]
    fn global(
        &mut self,
        screen: &Screen<'_>,
        lanes: &Lanes<'_>,
        address: u64,
        access: MemoryAccess,
        site: u32,
    ) -> Result<bool, Exhausted> {
        let bytes = u64::from(access.bytes);
        let known = self.screens.get_mut(screen.question.index());
        let Some(index) = self.views.find(address, known.as_ref().map_or(0, |known| known.view as usize))
        else {
            return Ok(false);
        };
        known.into_iter().for_each(|known| known.view = index as u32);
        if self.views.strayed_from(index, screen.pointers).is_some() {
            return Ok(false);
        }
        if access.action.writes() {
            self.prepare_store(index);
        }
        let view = self.views.get(index);
        let (mut bounds, origin) = (view.bounds.clone(), view.origin());
        if let Some(variables) = &view.variables {
            bounds = overlap(bounds, variables.extent(address));
        }
        if view.kind == RegionKind::Internal {
            return Ok(!access.action.is_atomic() && is_within(lanes, &bounds, bytes));
        }
        let has_nothing_to_race_with =
            || self.standing.is_alone && self.standing.precedes_the_rest && self.views.is_read_only(index);
        let is_quiet = screen.question.shortcut() == Shortcut::Window
            && (!self.launch.records_accesses || has_nothing_to_race_with());
        if is_quiet && self.views.is_read_only(index) && !stalls::is_watched() {
            let window = self.windows.covers(screen, address, bytes).unwrap_or_else(|| {
                let window = overlap(bounds.clone(), view.clean_run(address));
                self.windows.open(screen, Some(Space::Global), window.clone(), bytes);
                window
            });
            if is_within(lanes, &window, bytes) {
                return Ok(true);
            }
        }
        let runs = Runs { lanes, bytes, bounds, origin };
        if is_quiet || !self.launch.records_accesses {
            return runs.visit(&*view.shadow, &access.action);
        }
        let (own, cell) = (self.happens_before(screen.wave, Space::Global), self.cell(site, access.kind));
        match self.standing.is_alone {
            true => check_races(&runs, &*view.shadow, access.action, own, own, cell),
            false => {
                let order = AmongStreams { own, lookup: Some(&self.lookup) };
                check_races(&runs, &*view.shadow, access.action, order, own, cell)
            }
        }
    }

    /// Comes before a write to a view is recorded.
    #[inline(always)]
    pub fn prepare_store(&mut self, view: usize) {
        self.flight.take_off(self.clock.now());
        if self.views.is_read_only(view) && self.views.get(view).kind != RegionKind::Internal {
            self.views.forget_written();
            self.windows.close_global();
        }
    }

    #[inline(always)]
    fn shared(
        &mut self,
        screen: &Screen<'_>,
        lanes: &Lanes<'_>,
        (address, array): (u64, Range<u64>),
        access: MemoryAccess,
        site: u32,
    ) -> Result<bool, Exhausted> {
        let bytes = u64::from(access.bytes);
        let bounds = 0..self.own_bytes(Space::Lds).into();
        let is_quiet = screen.question.shortcut() == Shortcut::Window;
        if is_quiet && self.lds_plan.is_none() {
            let window = self.windows.covers(screen, address, bytes).unwrap_or_else(|| {
                let clean = self.group.lds.clean_run(address as usize / 4);
                let window =
                    overlap(overlap(array, bounds.clone()), 4 * clean.start as u64..4 * clean.end as u64);
                self.windows.open(screen, Some(Space::Lds), window.clone(), bytes);
                window
            });
            if is_within(lanes, &window, bytes) {
                return Ok(true);
            }
        }
        let runs = Runs { lanes, bytes, bounds, origin: 0 };
        if is_quiet || !self.launch.records_accesses {
            return runs.visit(&mut self.group.lds, &access.action);
        }
        let (own, cell) = (self.happens_before(screen.wave, Space::Lds), self.cell(site, access.kind));
        check_races(&runs, &mut self.group.lds, access.action, own, own, cell)
    }

    /// For the threads' own memory.
    #[inline(always)]
    fn private(
        &mut self,
        screen: &Screen<'_>,
        lanes: &Lanes<'_>,
        access: MemoryAccess,
    ) -> Result<bool, Exhausted> {
        let MemoryAccess { action, bytes, .. } = access;
        let joined = match (lanes.rows.shift, lanes.rows.step) {
            (0, _) => stepping::<1>(lanes.starts, lanes.mask, 0),
            (shift, 0) if 1 << shift >= self.launch.kernel.lanes => lanes.mask & lanes.mask << 1,
            _ => 0,
        };
        for (lane, count) in runs(lanes.mask, joined) {
            let start = lanes.address(lane);
            let end = start.saturating_add(bytes.into());
            let is_partial = action.writes() && !(start | end).is_multiple_of(4);
            if end > self.place.scratch_bytes.into() || action.is_atomic() || is_partial {
                return Ok(false);
            }
            for dword in start / 4..end.div_ceil(4) {
                let first = self.launch.kernel.scratch_index(dword as usize, screen.wave, lane);
                let dwords = first % PAGE_DWORDS..first % PAGE_DWORDS + count;
                let is_clean = (&mut self.group.scratch).with_page(first, |page| {
                    if action.writes() {
                        page.make_clean(dwords.clone());
                    }
                    Ok(page.is_clean(dwords))
                });
                if !is_clean? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

fn overlap(first: Range<u64>, second: Range<u64>) -> Range<u64> {
    first.start.max(second.start)..first.end.min(second.end)
}

#[inline(always)]
pub fn is_within(lanes: &Lanes<'_>, bounds: &Range<u64>, bytes: u64) -> bool {
    let count = (bounds.end + 1).saturating_sub(bounds.start + bytes);
    let is_outside = |address: u64| address.wrapping_sub(bounds.start) >= count;
    if lanes.rows.shift == 0 {
        return super::lanes::select(lanes.mask, |lane| is_outside(lanes.starts[lane])) == 0;
    }
    // The addresses in a row only rise or only fall.
    let (mut left, row) = (lanes.mask, lanes.rows.first_mask());
    while left != 0 {
        let first = left.trailing_zeros();
        let own = left & row << (first >> lanes.rows.shift << lanes.rows.shift);
        if is_outside(lanes.address(first as usize)) || is_outside(lanes.address(own.ilog2() as usize)) {
            return false;
        }
        left &= !own;
    }
    true
}

#[inline(always)]
fn check_races<O: Order>(
    runs: &Runs<'_>,
    shadow: impl Shadow,
    action: Action,
    order: O,
    own: HappensBefore,
    access: Cell,
) -> Result<bool, Exhausted> {
    match action {
        Action::Read | Action::ScalarRead => runs.visit(shadow, &Racing::<O, READ> { order, own, access }),
        Action::Write => runs.visit(shadow, &Racing::<O, WRITE> { order, own, access }),
        Action::Modify => runs.visit(shadow, &Racing::<O, UPDATE> { order, own, access }),
        Action::Swap | Action::FetchAdd => Ok(false),
    }
}
