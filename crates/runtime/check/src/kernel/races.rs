//! Finds races, by asking whether an earlier access is ordered before a wave's present one.
//!
//! A wave's own accesses always are. A wave that reads a flag is taken to come after everything that had happened
//! when the flag was written. That can hide a race, but never reports a false one.

use std::sync::Arc;

use crate::cells::{AccessKind, Cell};
use crate::order::{Operation, StreamOrder};
use crate::shadow::{Exhausted, Page, Piece};

/// Finds the races of one instruction of one wave.
pub struct RaceDetector<'v> {
    pub order: &'v StreamOrder,
    pub operation: &'v Arc<Operation>,
    pub concurrent: &'v [Arc<Operation>],
    /// The access, with no thread or bytes yet.
    pub access: Cell,
    pub acquired: u64,
    pub happens_before: HappensBefore,
    /// The last dword written, and the cell that this instruction displaced there. The next lane may share the dword.
    pub displaced: (usize, Cell),
}

/// Which accesses are ordered before a wave's present one, given that no other stream has concurrent work.
#[derive(Clone, Copy)]
pub struct HappensBefore {
    /// All accesses up to this time are.
    pub ordered_until: u64,
    /// All accesses up to this time are ordered before every wave that can reach the memory.
    pub finished_until: u64,
    pub barrier_time: u64,
    /// The first thread and the number of threads, of the wave and of its workgroup.
    pub wave: (u32, u32),
    pub group: (u32, u32),
}

impl HappensBefore {
    #[inline(always)]
    pub fn follows(self, cell: Cell) -> bool {
        cell.is_no_later_than(self.ordered_until) | self.is_nearby(cell)
    }

    /// Whether an access is this wave's, or its workgroup's before a barrier.
    #[inline(always)]
    fn is_nearby(self, cell: Cell) -> bool {
        let within = |(first, count): (u32, u32)| cell.thread().wrapping_sub(first) < count;
        within(self.wave) | within(self.group) & cell.is_no_later_than(self.barrier_time)
    }
}

/// The other side of a race.
#[derive(Clone, Copy)]
pub struct Conflict {
    pub cell: Cell,
    pub is_write: bool,
}

impl RaceDetector<'_> {
    #[inline(always)]
    fn is_before(&self, cell: Cell) -> bool {
        if self.concurrent.is_empty() {
            return self.happens_before.follows(cell);
        }
        cell.time() <= self.acquired
            || self.of_another_operation(cell.time()).unwrap_or_else(|| self.happens_before.is_nearby(cell))
    }

    /// Whether the access at `time` is ordered before this one, or `None` if this launch made it.
    #[cold]
    fn of_another_operation(&self, time: u64) -> Option<bool> {
        match self.order.owner(time) {
            Some(owner) if Arc::ptr_eq(owner, self.operation) => None,
            owner => Some(owner.is_none_or(|owner| {
                !self.concurrent.iter().any(|other_operation| Arc::ptr_eq(other_operation, owner))
            })),
        }
    }

    /// A synchronising access never conflicts, since its other side may compile to a plain one. Updates commute.
    #[inline(always)]
    fn conflicts(&self, cell: Cell, bytes: u8) -> bool {
        cell.bytes() & bytes != 0
            && !self.is_before(cell)
            && matches!(
                (cell.kind(), self.access.kind()),
                (AccessKind::Plain | AccessKind::UpdatedWrite, AccessKind::Plain | AccessKind::Update)
                    | (AccessKind::Update, AccessKind::Plain)
            )
    }

    #[inline(always)]
    pub fn read(
        &mut self,
        page: &mut Page,
        piece: Piece,
        thread: u32,
    ) -> Result<Option<Conflict>, Exhausted> {
        let write = page.writes.get(piece.dword);
        let earlier = page.reads.get(piece.dword);
        if self.access.kind() == AccessKind::Synchronizing {
            self.acquire(page, write);
            return Ok(None);
        }
        // Keep an earlier read that is not ordered before this one: it may race with a write that this one does not.
        if self.is_before(earlier) {
            page.reads.set(piece.dword, self.merged_cell(earlier, piece, thread))?;
        }
        Ok(self.conflicts(write, piece.bytes()).then_some(Conflict { cell: write, is_write: true }))
    }

    /// `changes` says whether it writes something other than what was there before the instruction, and
    /// `differs_from` whether it writes something other than a lane of its own wave. An access that `increments`
    /// a counter synchronises, but it races with a plain write as an update does.
    #[inline(always)]
    pub fn write(
        &mut self,
        page: &mut Page,
        piece: Piece,
        thread: u32,
        increments: bool,
        changes: impl Fn() -> bool,
        differs_from: impl Fn(u32) -> bool,
    ) -> Result<Option<Conflict>, Exhausted> {
        let mut write = page.writes.get(piece.dword);
        let read = page.reads.get(piece.dword);
        let bytes = piece.bytes();
        let updates = increments || self.access.kind() == AccessKind::Update;
        let keeps_plain_write =
            updates && !write.is_atomic() && !write.is_no_later_than(self.happens_before.finished_until);
        let increment_races =
            increments && keeps_plain_write && write.bytes() & bytes != 0 && !self.is_before(write);
        if self.access.kind() == AccessKind::Synchronizing {
            self.acquire(page, write);
        }
        page.writes.set(piece.dword, self.merged_cell(write, piece, thread))?;
        if keeps_plain_write {
            page.writes.set(piece.dword, write.updated())?;
        }
        if increment_races {
            return Ok(Some(Conflict { cell: write, is_write: true }));
        }
        if write.time() == self.access.time() {
            if write.bytes() & bytes != 0 {
                let clashes = self.access.kind() == AccessKind::Plain
                    && differs_from(write.thread() - self.happens_before.wave.0);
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
        let time = if write.kind() == AccessKind::UpdatedWrite { page.writes.latest() } else { write.time() };
        self.acquired = self.acquired.max(time);
        self.happens_before.ordered_until = self.happens_before.ordered_until.max(time);
    }

    /// The new cell for a dword. Lanes of one instruction share the cell, so it keeps the bytes that they have touched.
    #[inline(always)]
    fn merged_cell(&self, earlier: Cell, piece: Piece, thread: u32) -> Cell {
        let is_same = earlier.time() == self.access.time() && earlier.site() == self.access.site();
        self.access.with_thread(thread, piece.bytes() | if is_same { earlier.bytes() } else { 0 })
    }
}
