//! Opens and closes the windows through which [quiet](crate::instrument) accesses pass with no call.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use coxa_ir::Space;
use coxa_workgroup::{Screen, Window, Windows};

/// How many workgroups have a window on global memory, and so may be reading it unseen.
static READERS: AtomicUsize = AtomicUsize::new(0);

pub fn hide_reads() -> bool {
    READERS.load(Relaxed) > 0
}

pub struct OpenWindows {
    table: Box<Windows>,
    /// The slots that have been opened for each space.
    in_lds: Vec<usize>,
    in_global: Vec<usize>,
}

impl OpenWindows {
    pub fn new() -> Self {
        Self {
            table: Box::new([Window::default(); Window::SLOTS]),
            in_lds: Vec::new(),
            in_global: Vec::new(),
        }
    }

    pub fn table(&self) -> *const Windows {
        &raw const *self.table
    }

    /// For accesses of `bytes` that lie within a range.
    pub fn open(&mut self, screen: &Screen<'_>, space: Option<Space>, range: Range<u64>, bytes: u64) {
        let slot = Window::slot(screen.question);
        let count = (range.end + 1).saturating_sub(range.start + bytes);
        let key = Window::key(screen.question, screen.pointers);
        self.table[slot] = Window { key, start: range.start, count };
        let opened = match space {
            Some(Space::Lds) => &mut self.in_lds,
            Some(_) => &mut self.in_global,
            None => return,
        };
        if space == Some(Space::Global) && opened.is_empty() {
            READERS.fetch_add(1, Relaxed);
        }
        if !opened.contains(&slot) {
            opened.push(slot);
        }
    }

    /// Whether the screen's window is the one that it would be given again for this address.
    #[inline(always)]
    pub fn covers(&self, screen: &Screen<'_>, address: u64) -> Option<Range<u64>> {
        let Window { key, start, count } = self.table[Window::slot(screen.question)];
        (address.wrapping_sub(start) < count && key == Window::key(screen.question, screen.pointers))
            .then_some(start..start + count)
    }

    #[inline]
    pub fn close_lds(&mut self) {
        self.in_lds.drain(..).for_each(|slot| self.table[slot].count = 0);
    }

    pub fn close_global(&mut self) {
        if !self.in_global.is_empty() {
            READERS.fetch_sub(1, Relaxed);
        }
        self.in_global.drain(..).for_each(|slot| self.table[slot].count = 0);
    }
}
