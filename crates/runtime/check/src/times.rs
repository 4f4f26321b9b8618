//! Logical times, with which accesses are stamped. Each operation takes ranges of them, so a time names its operation.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use coxa_host::sync::{RankedLock, rank};

use crate::order::{Operation, StreamPoint};

/// The most ranges that are looked at to find how far all earlier operations are ordered. The rest are looked up one by
/// one, when an access meets them.
const MAX_SCANNED: usize = 256;

/// By the start of each range, its end and its operation.
static OWNERS: RankedLock<rank::Leaf, BTreeMap<u64, (u64, Arc<Operation>)>> =
    RankedLock::new(BTreeMap::new());
/// The latest time that has been taken. It changes under the lock.
static LAST: AtomicU64 = AtomicU64::new(0);

pub fn last() -> u64 {
    LAST.load(Relaxed)
}

/// Takes times that are later than all taken so far. Returns them with any of the operation's that they continue.
pub fn take(operation: &Arc<Operation>, count: u64) -> Range<u64> {
    let mut owners = OWNERS.lock();
    let next = LAST.fetch_add(count, Relaxed) + 1;
    let continued =
        owners.last_key_value().filter(|(_, (end, owner))| *end == next && Arc::ptr_eq(owner, operation));
    let start = continued.map_or(next, |(&start, _)| start);
    owners.insert(start, (next + count, operation.clone()));
    start..next + count
}

/// The operation that took a time, and the range around it. `None` if it comes before all outstanding and future ones.
pub fn owner(time: u64) -> Option<(Range<u64>, Arc<Operation>)> {
    let owners = OWNERS.lock();
    let (&start, (end, owner)) = owners.range(..=time).next_back()?;
    (time < *end).then(|| (start..*end, owner.clone()))
}

/// Drops the oldest operations while they pass a test.
pub fn forget(is_past: impl Fn(&Operation) -> bool) {
    let mut owners = OWNERS.lock();
    while owners.first_key_value().is_some_and(|(_, (_, owner))| is_past(owner)) {
        owners.pop_first();
    }
}

/// A time up to which all belong to operations that pass a test, given that those up to `known` do.
pub fn passing_until(known: u64, passes: impl Fn(&Operation) -> bool) -> u64 {
    let owners = OWNERS.lock();
    let mut later = owners.range(known + 1..).enumerate();
    let first_other = later.find(|(count, (_, (_, owner)))| *count == MAX_SCANNED || !passes(owner));
    first_other.map_or(last(), |(_, (start, _))| start - 1)
}

/// Whose a time is, as seen from one point in a stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Whose {
    Own,
    Earlier,
    Unordered,
}

/// Looks up times, and remembers the last few answers.
pub struct Lookup<'p> {
    point: &'p StreamPoint,
    recent: RefCell<Vec<(Range<u64>, Whose)>>,
}

impl<'p> Lookup<'p> {
    const REMEMBERED: usize = 8;

    pub fn new(point: &'p StreamPoint) -> Self {
        Self { point, recent: RefCell::default() }
    }

    pub fn whose(&self, time: u64) -> Whose {
        let mut recent = self.recent.borrow_mut();
        if let Some(&(_, whose)) = recent.iter().find(|(times, _)| times.contains(&time)) {
            return whose;
        }
        let found = match owner(time) {
            Some((times, owner)) if std::ptr::eq(&owner.point, self.point) => (times, Whose::Own),
            Some((times, owner)) if !self.point.follows(&owner) => (times, Whose::Unordered),
            Some((times, _)) => (times, Whose::Earlier),
            // Operations are dropped oldest first.
            None => (0..time + 1, Whose::Earlier),
        };
        recent.truncate(Self::REMEMBERED - 1);
        recent.insert(0, found);
        recent[0].1
    }
}
