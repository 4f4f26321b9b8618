//! Checks the shared memory of a whole workgroup at once, where it does what an earlier one did.
//!
//! A workgroup's LDS starts uninitialised, and no other can reach it. So the verdicts on its accesses and barriers depend
//! only on their sequence. A *trace* is such a sequence in which nothing was amiss. While a later workgroup repeats it,
//! code only compares a 64-bit fingerprint of each event, and the shadow is left alone. At the first event that differs,
//! or that brings a taint or a flag into it, the events so far are replayed into the shadow.
//!
//! Only the barriers matter to global memory, so the trace says how many have been passed at each of its events.

use std::ops::Range;

use coxa_ir::Question;
use coxa_workgroup::{Lanes, Rows, Screen, Window};

/// The most events, and the most addresses, that a trace holds.
const MAX_LENGTH: usize = 1 << 18;
/// Ends the fingerprints, and is all that code finds while no trace is being followed.
pub static END: u64 = 0;
/// The most workgroups that go untraced after several in a row have differed.
const MAX_REST: u32 = 256;

#[derive(Clone)]
struct Event {
    question: Question,
    wave: u32,
    site: u32,
    pointers: [u64; 2],
    mask: u64,
    rows: Rows,
    starts: Range<u32>,
    /// The window that it left open.
    window: Window,
    barriers: Barriers,
}

/// Where a workgroup is among its barriers.
#[derive(Clone, Copy, Default)]
pub struct Barriers {
    pub passed: u32,
    /// A bit for each wave that is at the next.
    pub arrived: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Off,
    Recording,
    Following,
}

#[derive(Default)]
pub struct Trace {
    pub mode: Mode,
    size: [u32; 3],
    events: Vec<Event>,
    /// One for each event, and then [`END`].
    fingerprints: Vec<u64>,
    starts: Vec<u64>,
    /// How many workgroups in a row have differed, and how many are still to go untraced.
    misses: u32,
    rest: u32,
}

impl Trace {
    /// For a new workgroup. Returns the fingerprint that code should expect first.
    pub fn start(&mut self, size: [u32; 3]) -> *const u64 {
        if self.mode == Mode::Following {
            self.misses = 0;
        }
        if std::mem::replace(&mut self.size, size) != size {
            self.truncate(0);
        }
        self.mode = match self.rest.checked_sub(1) {
            Some(_) => Mode::Off,
            None if self.events.is_empty() => Mode::Recording,
            None => Mode::Following,
        };
        self.rest = self.rest.saturating_sub(1);
        if self.mode == Mode::Following { self.fingerprints.as_ptr() } else { &END }
    }

    /// How many events have been repeated, given the fingerprint that code expects next.
    #[inline(always)]
    pub fn position(&self, expected: *const u64) -> usize {
        (expected as usize - self.fingerprints.as_ptr() as usize) / size_of::<u64>()
    }

    #[inline(always)]
    pub fn barriers_at(&self, position: usize) -> Barriers {
        self.events.get(position.wrapping_sub(1)).map_or(Barriers::default(), |event| event.barriers)
    }

    /// If a screen repeats the event at a position, the window that it left open.
    #[inline(always)]
    pub fn repeat(&self, position: usize, screen: &Screen<'_>) -> Option<Window> {
        let event = self.events.get(position).filter(|event| event.question == screen.question)?;
        (self.fingerprints[position] == screen.fingerprint()).then_some(event.window)
    }

    /// Adds a screen that has passed.
    pub fn record(&mut self, screen: &Screen<'_>, site: u32, window: Window, barriers: Barriers) {
        let Screen { question, wave, pointers, lanes: Lanes { mask, rows, starts }, .. } = *screen;
        if self.starts.len() >= MAX_LENGTH {
            self.mode = Mode::Off;
            return;
        }
        let first = self.starts.len() as u32;
        self.starts.extend(&starts[..screen.lanes.row_count()]);
        let starts = first..self.starts.len() as u32;
        self.fingerprints.truncate(self.events.len());
        self.fingerprints.extend([screen.fingerprint(), END]);
        self.events.push(Event { question, wave, site, pointers, mask, rows, starts, window, barriers });
    }

    /// Gives `visit` each event before a position, with its site.
    pub fn replay(&self, position: usize, mut visit: impl FnMut(&Screen<'_>, u32)) {
        let mut all = [0; 64];
        for &Event { question, wave, site, pointers, mask, rows, ref starts, .. } in &self.events[..position]
        {
            all[..starts.len()].copy_from_slice(&self.starts[starts.start as usize..starts.end as usize]);
            visit(
                &Screen { question, origin: 0, wave, pointers, lanes: Lanes { mask, rows, starts: &all } },
                site,
            );
        }
    }

    /// Records what the workgroup does from a position on, in place of what the trace had. That costs time for nothing
    /// if addresses depend on data, so each miss in a row doubles the workgroups that go untraced.
    pub fn leave(&mut self, position: usize) {
        self.truncate(position);
        self.mode = Mode::Recording;
        self.rest = ((1 << self.misses.min(16)) - 1).min(MAX_REST);
        self.misses += 1;
    }

    fn truncate(&mut self, length: usize) {
        self.events.truncate(length);
        self.starts.truncate(self.events.last().map_or(0, |event| event.starts.end as usize));
        self.fingerprints.truncate(length);
        self.fingerprints.push(END);
    }
}
