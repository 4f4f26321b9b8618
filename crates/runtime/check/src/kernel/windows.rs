//! Opens and closes the windows through which [quiet](crate::instrument) accesses pass with no call.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use coxa_ir::Space;
use coxa_workgroup::{Screen, Shortcuts, Window};

/// How many workgroups have a window on global memory, and so may be reading it unseen.
static READERS: AtomicUsize = AtomicUsize::new(0);

pub fn hide_reads() -> bool {
    READERS.load(Relaxed) > 0
}

pub struct OpenWindows {
    pub shortcuts: Box<Shortcuts>,
    /// The slots that have been opened for each space.
    in_lds: Vec<usize>,
    in_global: Vec<usize>,
}

impl OpenWindows {
    pub fn new() -> Self {
        Self {
            shortcuts: Box::new(Shortcuts {
                expected: &super::traces::END,
                windows: [Window::default(); Window::SLOTS],
            }),
            in_lds: Vec::new(),
            in_global: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn of(&self, screen: &Screen<'_>) -> Window {
        self.shortcuts.windows[Window::slot(screen.question)]
    }

    /// For accesses of `bytes` that lie within a range.
    pub fn open(&mut self, screen: &Screen<'_>, space: Option<Space>, range: Range<u64>, bytes: u64) {
        let count = (range.end + 1).saturating_sub(range.start + bytes);
        let key = Window::key(screen.question, screen.pointers);
        self.set(screen, space, Window { key, start: range.start, count });
    }

    pub fn set(&mut self, screen: &Screen<'_>, space: Option<Space>, window: Window) {
        let slot = Window::slot(screen.question);
        let was_open = std::mem::replace(&mut self.shortcuts.windows[slot], window).count != 0;
        let opened = match space {
            Some(Space::Lds) => &mut self.in_lds,
            Some(_) => &mut self.in_global,
            None => return,
        };
        if space == Some(Space::Global) && window.count != 0 && opened.is_empty() {
            READERS.fetch_add(1, Relaxed);
        }
        if window.count != 0 && !(was_open && opened.contains(&slot)) {
            opened.push(slot);
        }
    }

    /// The range of the screen's window, if that is open for an address.
    #[inline(always)]
    pub fn covers(&self, screen: &Screen<'_>, address: u64, bytes: u64) -> Option<Range<u64>> {
        let Window { key, start, count } = self.of(screen);
        (address.wrapping_sub(start) < count && key == Window::key(screen.question, screen.pointers))
            .then_some(start..start + count + bytes - 1)
    }

    #[inline]
    pub fn close_lds(&mut self) {
        self.in_lds.drain(..).for_each(|slot| self.shortcuts.windows[slot].count = 0);
    }

    pub fn close_global(&mut self) {
        if !self.in_global.is_empty() {
            READERS.fetch_sub(1, Relaxed);
        }
        self.in_global.drain(..).for_each(|slot| self.shortcuts.windows[slot].count = 0);
    }
}
