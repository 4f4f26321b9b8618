//! Whether an earlier access is ordered before a wave's present one.
//!
//! A wave's own accesses always are. A thread that reads a flag is taken to be after everything that had happened
//! when the flag was written: that hides some races, and invents none.

use std::sync::Arc;

use crate::cells::{Cell, Manner};
use crate::order::{Operation, Order};
use crate::shadow::{Exhausted, Page, Piece};

/// What a wave knows when it makes an access.
pub struct View<'v> {
    pub order: &'v Order,
    pub operation: &'v Arc<Operation>,
    pub rivals: &'v [Arc<Operation>],
    /// The access, with no thread or bytes yet.
    pub access: Cell,
    pub acquired: u64,
    pub horizon: Horizon,
    /// The last dword written, and its write before this instruction, which the next lane may share.
    pub displaced: (usize, Cell),
}

/// Which accesses are before a wave's present one, given that no other stream's work is under way.
#[derive(Clone, Copy)]
pub struct Horizon {
    /// All up to this time are.
    pub settled: u64,
    /// All up to this time are before every wave that can reach the memory.
    pub over: u64,
    pub barrier_time: u64,
    /// First threads, and counts.
    pub wave: (u32, u32),
    pub group: (u32, u32),
}

impl Horizon {
    #[inline(always)]
    pub fn follows(self, cell: Cell) -> bool {
        cell.is_by(self.settled) | self.is_nearby(cell)
    }

    /// Whether an access is this wave's, or its group's before a barrier.
    #[inline(always)]
    fn is_nearby(self, cell: Cell) -> bool {
        let within = |(first, count): (u32, u32)| cell.thread().wrapping_sub(first) < count;
        within(self.wave) | within(self.group) & cell.is_by(self.barrier_time)
    }
}

/// The other side of a race.
#[derive(Clone, Copy)]
pub struct Conflict {
    pub cell: Cell,
    pub is_write: bool,
}

impl View<'_> {
    #[inline(always)]
    fn is_before(&self, cell: Cell) -> bool {
        if self.rivals.is_empty() {
            return self.horizon.follows(cell);
        }
        cell.time() <= self.acquired
            || self.of_another_operation(cell.time()).unwrap_or_else(|| self.horizon.is_nearby(cell))
    }

    #[cold]
    fn of_another_operation(&self, time: u64) -> Option<bool> {
        match self.order.owner(time) {
            Some(owner) if Arc::ptr_eq(owner, self.operation) => None,
            owner => {
                Some(owner.is_none_or(|owner| !self.rivals.iter().any(|rival| Arc::ptr_eq(rival, owner))))
            }
        }
    }

    /// A signal can look like a plain access on its other side, and updates commute.
    #[inline(always)]
    fn conflicts(&self, cell: Cell, bytes: u8) -> bool {
        cell.bytes() & bytes != 0
            && !self.is_before(cell)
            && matches!(
                (cell.manner(), self.access.manner()),
                (Manner::Plain | Manner::Updated, Manner::Plain | Manner::Update)
                    | (Manner::Update, Manner::Plain)
            )
    }

    #[inline(always)]
    pub fn read(
        &mut self,
        page: &mut Page,
        piece: Piece,
        thread: u32,
    ) -> Result<Option<Conflict>, Exhausted> {
        let (write, earlier) = (page.writes.get(piece.dword), page.reads.get(piece.dword));
        if self.access.manner() == Manner::Signal {
            self.acquire(page, write);
            return Ok(None);
        }
        // A read that is not before this one can still meet a write that this one cannot.
        if self.is_before(earlier) {
            page.reads.set(piece.dword, self.extending(earlier, piece, thread))?;
        }
        Ok(self.conflicts(write, piece.bytes()).then_some(Conflict { cell: write, is_write: true }))
    }

    /// `changes` says whether it writes something other than what was there before the instruction, and
    /// `differs_from` whether it writes something other than a lane of its own wave. An access that `counts` is a
    /// signal, but races with a plain write as an update does.
    #[inline(always)]
    pub fn write(
        &mut self,
        page: &mut Page,
        piece: Piece,
        thread: u32,
        counts: bool,
        changes: impl Fn() -> bool,
        differs_from: impl Fn(u32) -> bool,
    ) -> Result<Option<Conflict>, Exhausted> {
        let (mut write, read, bytes) =
            (page.writes.get(piece.dword), page.reads.get(piece.dword), piece.bytes());
        let updates = counts || self.access.manner() == Manner::Update;
        let stays = updates && !write.is_atomic() && !write.is_by(self.horizon.over);
        let miscounts = counts && stays && write.bytes() & bytes != 0 && !self.is_before(write);
        if self.access.manner() == Manner::Signal {
            self.acquire(page, write);
        }
        page.writes.set(piece.dword, self.extending(write, piece, thread))?;
        if stays {
            page.writes.set(piece.dword, write.updated())?;
        }
        if miscounts {
            return Ok(Some(Conflict { cell: write, is_write: true }));
        }
        if write.time() == self.access.time() {
            if write.bytes() & bytes != 0 {
                let clashes = self.access.manner() == Manner::Plain
                    && differs_from(write.thread() - self.horizon.wave.0);
                return Ok(clashes.then_some(Conflict { cell: write, is_write: true }));
            }
            write = if self.displaced.0 == piece.dword { self.displaced.1 } else { Cell::default() };
        }
        self.displaced = (piece.dword, write);
        let conflict =
            [(write, true), (read, false)].into_iter().find(|&(cell, _)| self.conflicts(cell, bytes));
        Ok(conflict.filter(|_| changes()).map(|(cell, is_write)| Conflict { cell, is_write }))
    }

    fn acquire(&mut self, page: &Page, write: Cell) {
        // The time of the last update is not kept, but the page's latest write is no earlier.
        let time = if write.manner() == Manner::Updated { page.writes.latest() } else { write.time() };
        self.acquired = self.acquired.max(time);
        self.horizon.settled = self.horizon.settled.max(time);
    }

    /// The lanes of one instruction that touch a dword share its cell.
    #[inline(always)]
    fn extending(&self, earlier: Cell, piece: Piece, thread: u32) -> Cell {
        let is_same = earlier.time() == self.access.time() && earlier.site() == self.access.site();
        self.access.by(thread, piece.bytes() | if is_same { earlier.bytes() } else { 0 })
    }
}
