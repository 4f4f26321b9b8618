//! Finds races, by asking whether an earlier access is ordered before a wave's present one.
//!
//! A wave's own accesses always are. A wave that reads a flag is taken to come after everything that had happened
//! when the flag was written. That can hide a race, but never reports a false one.
//!
//! A dword remembers two reads that are not ordered with each other, from two workgroups if it can. Any later write
//! that is ordered after both is then ordered after all, unless a flag orders it.

use crate::shadow::{AccessKind, Cell, CellTest, Exhausted, Page, Piece, Run};
use crate::times::{Lookup, Whose};

/// Says which accesses are ordered before the present one.
pub trait Order: Copy {
    fn follows(self, cell: Cell) -> bool;

    /// Whether an access seems to be from the same workgroup.
    fn is_of_group(self, cell: Cell) -> bool;

    /// All accesses up to this time are.
    fn ordered_until(self) -> u64;
}

/// The order for a wave, given that every later time is its own launch's.
#[derive(Clone, Copy)]
pub struct HappensBefore {
    pub ordered_until: u64,
    /// All accesses up to this time are ordered before every wave that can reach the memory.
    pub finished_until: u64,
    pub barrier_time: u64,
    /// The first thread and the number of threads, of the wave and of its workgroup.
    pub wave: (u32, u32),
    pub group: (u32, u32),
}

#[inline(always)]
fn is_among((first, count): (u32, u32), cell: Cell) -> bool {
    cell.thread().wrapping_sub(first) < count
}

impl Order for HappensBefore {
    #[inline(always)]
    fn follows(self, cell: Cell) -> bool {
        cell.is_no_later_than(self.ordered_until)
            | self.is_of_wave(cell)
            | self.is_of_group(cell) & cell.is_no_later_than(self.barrier_time)
    }

    #[inline(always)]
    fn is_of_group(self, cell: Cell) -> bool {
        is_among(self.group, cell)
    }

    #[inline(always)]
    fn ordered_until(self) -> u64 {
        self.ordered_until
    }
}

impl HappensBefore {
    #[inline(always)]
    pub fn is_of_wave(self, cell: Cell) -> bool {
        is_among(self.wave, cell)
    }
}

/// The order for a wave whose memory other streams' work may have touched.
#[derive(Clone, Copy)]
pub struct AmongStreams<'l> {
    pub own: HappensBefore,
    /// `None` if there is no such work after all.
    pub lookup: Option<&'l Lookup<'l>>,
}

impl AmongStreams<'_> {
    /// A wave that reads a flag follows all times up to this one.
    pub fn time_to_acquire(self, page: &Page, dword: usize, is_global: bool) -> u64 {
        let write = page.writes.get(dword);
        let is_updated = write.kind() == AccessKind::UpdatedWrite;
        let is_of_launch = || self.lookup.is_none_or(|lookup| lookup.whose(write.time()) == Whose::Own);
        // The time of the last update is not kept, and another thread's clock may be behind that of an earlier writer.
        // But the page's latest write is no earlier.
        match () {
            _ if is_updated => page.writes.latest(),
            _ if !is_global || write.is_no_later_than(self.own.finished_until) => write.time(),
            _ if write.kind() == AccessKind::Synchronizing
                && self.own.is_of_wave(write)
                && is_of_launch() =>
            {
                0
            }
            _ => page.writes.latest(),
        }
    }
}

impl Order for AmongStreams<'_> {
    #[inline(always)]
    fn follows(self, cell: Cell) -> bool {
        match self.lookup.filter(|_| cell.time() > self.own.ordered_until).map(|it| it.whose(cell.time())) {
            None | Some(Whose::Own) => self.own.follows(cell),
            Some(whose) => whose == Whose::Earlier,
        }
    }

    #[inline(always)]
    fn is_of_group(self, cell: Cell) -> bool {
        self.own.is_of_group(cell)
    }

    #[inline(always)]
    fn ordered_until(self) -> u64 {
        self.own.ordered_until
    }
}

#[inline(always)]
pub fn record_reads(page: &mut Page, run: Run, access: Cell, order: impl Order) -> Result<(), Exhausted> {
    let [kept, other] = &mut page.reads;
    if !kept.replace(run, access, Follows(order))? {
        let is_foreign = kept.all(run, IsForeign(order));
        other.replace(run, access, IsSpare { order, is_foreign })?;
    }
    Ok(())
}

pub struct Follows<O>(pub O);

impl<O: Order> CellTest for Follows<O> {
    #[inline(always)]
    fn passes(&self, cell: Cell) -> bool {
        self.0.follows(cell)
    }
}

struct IsForeign<O>(O);

impl<O: Order> CellTest for IsForeign<O> {
    #[inline(always)]
    fn passes(&self, cell: Cell) -> bool {
        !self.0.is_of_group(cell)
    }
}

/// Whether the second read may go. It stays if it is the only one from another workgroup.
struct IsSpare<O> {
    order: O,
    /// Whether the first is from another workgroup.
    is_foreign: bool,
}

impl<O: Order> CellTest for IsSpare<O> {
    #[inline(always)]
    fn passes(&self, cell: Cell) -> bool {
        self.is_foreign | self.order.is_of_group(cell) | self.order.follows(cell)
    }
}

/// The other side of a race.
#[derive(Clone, Copy)]
pub struct Conflict {
    pub cell: Cell,
    pub is_write: bool,
}

/// What a write meets.
pub enum Meeting {
    Race(Conflict),
    /// It is a race if the write changes what is there.
    RaceIfChanged(Conflict),
    /// Another lane of the instruction writes there too.
    Lane(Conflict),
}

/// Finds the races of one instruction of one wave.
pub struct RaceDetector<'l> {
    pub order: AmongStreams<'l>,
    /// The access, with no thread or bytes yet.
    pub access: Cell,
    pub is_global: bool,
    pub acquired: u64,
    /// The last dword written, and the cell that this instruction displaced there. The next lane may share the dword.
    pub displaced: (usize, Cell),
}

impl RaceDetector<'_> {
    /// A synchronising access never conflicts, since its other side may compile to a plain one. Updates commute.
    #[inline(always)]
    fn conflicts(&self, cell: Cell, bytes: u8) -> bool {
        cell.bytes() & bytes != 0
            && matches!(
                (cell.kind(), self.access.kind()),
                (AccessKind::Plain | AccessKind::UpdatedWrite, AccessKind::Plain | AccessKind::Update)
                    | (AccessKind::Update, AccessKind::Plain)
            )
            && !self.order.follows(cell)
    }

    fn is_this_instruction(&self, cell: Cell) -> bool {
        cell.time() == self.access.time()
            && cell.site() == self.access.site()
            && self.order.own.is_of_wave(cell)
    }

    #[inline(always)]
    pub fn read(
        &mut self,
        page: &mut Page,
        piece: Piece,
        thread: u32,
    ) -> Result<Option<Conflict>, Exhausted> {
        if self.access.kind() == AccessKind::Synchronizing {
            self.acquire(page, piece.dword);
            return Ok(None);
        }
        let earlier =
            page.reads.iter().map(|reads| reads.get(piece.dword)).find(|&it| self.is_this_instruction(it));
        let cell = self.access.with_thread(thread, piece.bytes() | earlier.map_or(0, Cell::bytes));
        record_reads(page, Run::of_one(piece.dword), cell, self.order)?;
        let write = page.writes.get(piece.dword);
        Ok(self.conflicts(write, piece.bytes()).then_some(Conflict { cell: write, is_write: true }))
    }

    /// An access that `increments` a counter synchronises, but it races with a plain write as an update does.
    #[inline(always)]
    pub fn write(
        &mut self,
        page: &mut Page,
        piece: Piece,
        thread: u32,
        increments: bool,
    ) -> Result<Option<Meeting>, Exhausted> {
        let mut write = page.writes.get(piece.dword);
        let bytes = piece.bytes();
        let updates = increments || self.access.kind() == AccessKind::Update;
        let keeps_plain_write =
            updates && !write.is_atomic() && !write.is_no_later_than(self.order.own.finished_until);
        let increment_races =
            increments && keeps_plain_write && write.bytes() & bytes != 0 && !self.order.follows(write);
        if self.access.kind() == AccessKind::Synchronizing {
            self.acquire(page, piece.dword);
        }
        // Lanes of one instruction share the cell, so it keeps the bytes that they have touched.
        let is_shared = self.is_this_instruction(write);
        page.writes.set(
            piece.dword,
            self.access.with_thread(thread, bytes | if is_shared { write.bytes() } else { 0 }),
        )?;
        if keeps_plain_write {
            page.writes.set(piece.dword, write.updated())?;
        }
        if increment_races {
            return Ok(Some(Meeting::Race(Conflict { cell: write, is_write: true })));
        }
        if is_shared {
            if write.bytes() & bytes != 0 {
                let is_plain = self.access.kind() == AccessKind::Plain;
                return Ok(is_plain.then_some(Meeting::Lane(Conflict { cell: write, is_write: true })));
            }
            write = if self.displaced.0 == piece.dword { self.displaced.1 } else { Cell::default() };
        }
        self.displaced = (piece.dword, write);
        let [first, second] = page.reads.each_ref().map(|reads| (reads.get(piece.dword), false));
        let conflict =
            [(write, true), first, second].into_iter().find(|&(cell, _)| self.conflicts(cell, bytes));
        Ok(conflict.map(|(cell, is_write)| Meeting::RaceIfChanged(Conflict { cell, is_write })))
    }

    fn acquire(&mut self, page: &Page, dword: usize) {
        self.acquired = self.acquired.max(self.order.time_to_acquire(page, dword, self.is_global));
        let own = &mut self.order.own;
        own.ordered_until = own.ordered_until.max(self.acquired);
    }
}
