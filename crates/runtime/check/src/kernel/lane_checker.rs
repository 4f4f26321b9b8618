//! Checks and records the access of one lane at a time, and writes the probe's answer.

use coxa_ir::Space;
use coxa_workgroup::{Request, lanes_of};

use super::flights::Flight;
use super::races::{Conflict, Meeting, RaceDetector};
use super::reports::Reporter;
use crate::instrument::protocol::{
    Action, BITS_ROW, COMPUTED, MemoryAccess, NAN_ROW, ORIGIN_ROW, READ_ANSWER_ROWS,
};
use crate::regions::RegionKind;
use crate::shadow::{Exhausted, Piece, Shadow, Taint, pieces};
use crate::{host, state, times};

pub struct LaneChecker<'l> {
    pub access: MemoryAccess,
    pub request: &'l mut Request,
    /// `None` if races are not looked for.
    pub detector: Option<RaceDetector<'l>>,
    pub reporter: Reporter<'l>,
    pub flight: &'l Flight,
    /// What to report, and for which lane, once no page is locked.
    pub events: Vec<(usize, Event)>,
}

pub enum Event {
    Race(Conflict),
    /// Bits were read that nothing had written.
    UninitializedRead,
    /// An uninitialised value with this origin became an output.
    Output(u32),
    /// So did a NaN.
    Nan(u32),
}

/// What a lane writes or reads, a dword after another.
#[derive(Clone, Copy, Default)]
struct Carried {
    value: u128,
    bits: u128,
    origin: u32,
    nan: u32,
}

impl Carried {
    fn value_of(self, piece: Piece) -> u32 {
        (self.value >> (8 * piece.offset)) as u32 & (piece.bits() >> (8 * piece.first))
    }

    /// Its type is not known, so it may be a NaN if either half would be one in binary16, unless it is an infinity.
    fn has_nan(self, piece: Piece) -> bool {
        const INFINITIES: [u32; 2] = [0x7f80_0000, 0x7ff0_0000];
        let value = self.value_of(piece);
        self.nan != 0
            && [value, value >> 16].iter().any(|half| half & 0x7fff > 0x7c00)
            && !INFINITIES.contains(&(value & u32::MAX >> 1))
    }
}

impl LaneChecker<'_> {
    /// The lanes are in bounds. The shadow starts at the address `origin`, and `shadow_index` maps a dword from there and
    /// a lane to its dword in the shadow. Addresses count from `base` in this process.
    pub fn visit_all(
        &mut self,
        lanes: u64,
        mut shadow: impl Shadow,
        origin: u64,
        base: u64,
        shadow_index: impl Fn(usize, usize) -> usize,
        kind: RegionKind,
    ) -> Result<(), Exhausted> {
        let mut clean_read = None;
        for lane in lanes_of(lanes) {
            let address = self.request.addresses[lane];
            if clean_read != Some(address) {
                let pieces = pieces(address - origin, self.access.bytes.into());
                let pieces = pieces.map(|piece| Piece { dword: shadow_index(piece.dword, lane), ..piece });
                let is_clean =
                    self.visit(&mut shadow, lane, pieces, base + address, kind == RegionKind::HostVisible)?;
                let is_shared = self.access.space != Space::Scratch && !self.access.action.writes();
                clean_read = (is_clean && is_shared && self.events.is_empty()).then_some(address);
            }
        }
        Ok(())
    }

    fn written(&self, lane: usize) -> Carried {
        let dwords = self.access.bytes.div_ceil(4) as usize;
        let data = &self.request.data;
        let from = |row: usize| {
            (0..dwords).fold(0, |all, dword| all | u128::from(data[row + dword][lane]) << (32 * dword))
        };
        Carried {
            value: from(BITS_ROW + dwords),
            bits: from(BITS_ROW),
            origin: data[ORIGIN_ROW][lane],
            nan: data[NAN_ROW][lane],
        }
    }

    /// Says whether the lane found no taint. `memory` is where its bytes are in this process.
    #[inline(always)]
    fn visit(
        &mut self,
        shadow: &mut impl Shadow,
        lane: usize,
        pieces: impl Iterator<Item = Piece>,
        memory: u64,
        is_host_visible: bool,
    ) -> Result<bool, Exhausted> {
        let MemoryAccess { action, bytes, space, .. } = self.access;
        let thread = self.reporter.first_thread + lane as u32;
        let written = if action.writes() { self.written(lane) } else { Carried::default() };
        let mut read = Carried::default();
        let (mut conflict, mut has_nan) = (None, false);
        // Copying a struct's padding is harmless. But padding is never computed with, or stored by itself.
        let is_output = written.bits != 0
            && space == Space::Global
            && (written.origin & COMPUTED != 0
                || action.is_atomic()
                || is_host_visible && bytes >= 4 && written.bits.count_ones() == 8 * bytes);
        for piece in pieces {
            has_nan |= written.has_nan(piece);
            let bits = if is_output {
                0
            } else {
                ((written.bits >> (8 * piece.offset)) as u32) << (8 * piece.first)
            };
            let taint = Taint {
                bits,
                origin: written.origin,
                nan: if written.has_nan(piece) { written.nan } else { 0 },
            };
            let (old, meeting) = shadow.with_page(piece.dword, |page| {
                let old = page.taint(piece.dword);
                if action.writes() {
                    page.write(
                        piece.dword,
                        piece.bits(),
                        if is_host_visible { Taint::default() } else { taint },
                    )?;
                }
                let meeting = match &mut self.detector {
                    Some(detector) if action.writes() => {
                        let increments = action == Action::FetchAdd && written.value_of(piece) != 0;
                        detector.write(page, piece, thread, increments)?
                    }
                    Some(detector) => detector.read(page, piece, thread)?.map(Meeting::Race),
                    None => None,
                };
                Ok((old, meeting))
            })?;
            let uninitialized = old.bits & piece.bits();
            if !matches!(action, Action::Write | Action::Swap) {
                read.bits |= u128::from(uninitialized >> (8 * piece.first)) << (8 * piece.offset);
                read.origin = read.origin.max(if uninitialized != 0 { old.origin } else { 0 });
                read.nan = read.nan.max(old.nan);
            }
            conflict = conflict.or_else(|| self.judge(meeting?, lane, piece, memory, uninitialized));
        }
        let nan = (has_nan && space == Space::Global).then_some(Event::Nan(written.nan));
        let events = [conflict.map(Event::Race), is_output.then_some(Event::Output(written.origin)), nan];
        self.events.extend(events.into_iter().flatten().map(|event| (lane, event)));
        let answer = &mut self.request.data[self.access.answer_row()..];
        answer[0][lane] = read.origin;
        if !action.writes() {
            answer[1][lane] = read.nan;
            for (dword, bits) in answer[READ_ANSWER_ROWS..].iter_mut().enumerate() {
                bits[lane] = (read.bits >> (32 * dword)) as u32;
            }
        }
        if read.bits != 0 && (read.origin == 0 || action.writes()) {
            self.events.push((lane, Event::UninitializedRead));
        }
        Ok(read.bits == 0 && read.nan == 0)
    }

    /// A store is no race if it leaves what is there, or if the lanes that it meets store the same.
    #[cold]
    fn judge(
        &self,
        meeting: Meeting,
        lane: usize,
        piece: Piece,
        memory: u64,
        uninitialized: u32,
    ) -> Option<Conflict> {
        let value = |lane: usize| self.written(lane).value_of(piece);
        let is_global = self.access.space == Space::Global;
        // A copy's values are not known before it has run.
        let is_copy = |conflict: Conflict| {
            is_global && times::owner(conflict.cell.time()).is_some_and(|(_, it)| it.kernel.is_none())
        };
        match meeting {
            Meeting::Race(conflict) => Some(conflict),
            Meeting::Lane(conflict) | Meeting::RaceIfChanged(conflict)
                if self.access.may_be_atomic && conflict.is_write && !is_copy(conflict) =>
            {
                None
            }
            Meeting::Lane(conflict) => {
                let other = (conflict.cell.thread() - self.reporter.first_thread) as usize;
                let addresses = &self.request.addresses;
                (addresses[other] == addresses[lane] && value(other) != value(lane)).then_some(conflict)
            }
            Meeting::RaceIfChanged(conflict) => {
                let time = conflict.cell.time();
                // Only the bytes that both accesses touch count.
                let shared = u32::from_le_bytes(std::array::from_fn(|byte| {
                    (conflict.cell.bytes() >> byte & 1) * u8::MAX
                }));
                let differs = || {
                    let found = host::read(memory + piece.offset, piece.length as usize);
                    found.is_none_or(|found| (found as u32 ^ value(lane)) << (8 * piece.first) & shared != 0)
                };
                let is_settled =
                    || !is_global || !conflict.is_write || self.flight.await_others(time) && differs();
                (self.access.action.is_atomic()
                    || uninitialized & shared != 0
                    || differs() && is_settled()
                    || is_copy(conflict))
                .then_some(conflict)
            }
        }
    }

    pub fn report_events(self) {
        if self.events.is_empty() {
            return;
        }
        let Self { access, reporter, request, events, .. } = self;
        let state = &mut *state();
        let mut new_origin = None;
        for (lane, event) in events {
            let address = request.addresses[lane];
            match event {
                Event::Race(conflict) => reporter.race(state, access, lane, address, conflict),
                Event::Output(origin) => {
                    reporter.uninitialized(state, lane, origin, "is written to global memory")
                }
                Event::Nan(origin) => reporter.nan(state, lane, address, origin),
                Event::UninitializedRead => {
                    // Bits that have no origin yet get this instruction as theirs.
                    let answer = &mut request.data[access.answer_row()][lane];
                    if *answer == 0 {
                        *answer = *new_origin
                            .get_or_insert_with(|| reporter.origin(state, access.space, lane, address));
                    }
                    if access.action.writes() {
                        reporter.uninitialized(state, lane, *answer, "is updated by an atomic");
                    }
                }
            }
        }
    }
}
