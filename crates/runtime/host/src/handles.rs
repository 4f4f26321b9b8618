//! The numbers that stand for objects in the C APIs. They are looked up, never dereferenced, and never reused.

use std::collections::VecDeque;
use std::fmt;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::sync::{Lock, SharedLock};

/// How many destroyed handles of each table keep the name of the call that destroyed them.
const HISTORY_LENGTH: usize = 1024;

// A handle looks like an aligned user-space pointer, since some bindings store it as one:
// bit 45 set, five bits for the table's number, 36 for a serial number, and four zeros.
const MARK: u64 = 1 << 45;
const TABLE_SHIFT: u32 = 40;
const SERIAL_STEP: u64 = 16;
const MAX_TABLES: usize = (MARK >> TABLE_SHIFT) as usize;

/// The kind of each table, by its number. A table takes the next number when it issues its first handle.
/// No other lock is taken while this one is held.
static KINDS: Lock<Vec<&'static str>> = Lock::new(Vec::new());

/// The live objects of one kind. Tables are meant to be `static`: at most 32 can ever issue handles.
pub struct HandleTable<T> {
    kind: &'static str,
    state: SharedLock<State<T>>,
}

struct State<T> {
    live: FxHashMap<u64, T>,
    /// The bits that all of the table's handles share, once it has issued one.
    prefix: Option<u64>,
    last_serial: u64,
    /// The latest handles to be destroyed, each with the call that did it.
    destroyed: VecDeque<(u64, &'static str)>,
}

/// A handle that is not in its table. It displays as a diagnosis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadHandle {
    pub kind: &'static str,
    pub handle: u64,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Null,
    DestroyedBy(&'static str),
    /// By a call that is no longer in the history.
    Destroyed,
    OtherKind(&'static str),
    NeverCreated,
}

impl<T: Clone> HandleTable<T> {
    /// `kind` is a noun for diagnoses, such as "stream".
    pub const fn new(kind: &'static str) -> Self {
        let live = FxHashMap::with_hasher(FxBuildHasher);
        let state = State { live, prefix: None, last_serial: 0, destroyed: VecDeque::new() };
        Self { kind, state: SharedLock::new(state) }
    }

    pub fn insert(&self, object: T) -> u64 {
        let mut state = self.state.write();
        let prefix = *state.prefix.get_or_insert_with(|| new_prefix(self.kind));
        state.last_serial += SERIAL_STEP;
        let handle = prefix + state.last_serial;
        state.live.insert(handle, object);
        handle
    }

    /// For an object whose handle must be a real address, because programs read through it.
    pub fn insert_at(&self, handle: u64, object: T) {
        self.state.write().live.insert(handle, object);
    }

    pub fn find(&self, handle: u64) -> Option<T> {
        self.state.read().live.get(&handle).cloned()
    }

    /// `call` is the API call that destroys the handle.
    pub fn remove(&self, handle: u64, call: &'static str) -> Option<T> {
        self.state.write().remove(handle, call)
    }

    /// Returns what it removed, so that the objects are dropped with the table unlocked.
    pub fn remove_where(&self, matches: impl Fn(&T) -> bool, call: &'static str) -> Vec<T> {
        let mut state = self.state.write();
        let handles: Vec<u64> =
            state.live.iter().filter(|(_, object)| matches(object)).map(|(&handle, _)| handle).collect();
        handles.into_iter().filter_map(|handle| state.remove(handle, call)).collect()
    }

    /// Whether [`insert`](Self::insert) has ever returned this handle.
    pub fn has_issued(&self, handle: u64) -> bool {
        self.state.read().has_issued(handle)
    }

    pub fn all(&self) -> Vec<T> {
        self.state.read().live.values().cloned().collect()
    }

    pub fn count(&self) -> usize {
        self.state.read().live.len()
    }

    /// Says why a handle was not found.
    #[cold]
    pub fn explain(&self, handle: u64) -> BadHandle {
        BadHandle { kind: self.kind, handle, reason: self.state.read().explain(handle) }
    }
}

#[cold]
fn new_prefix(kind: &'static str) -> u64 {
    let mut kinds = KINDS.lock();
    let number = kinds.len();
    assert!(number < MAX_TABLES, "a handle has no room for the number of another table");
    kinds.push(kind);
    MARK | (number as u64) << TABLE_SHIFT
}

impl<T> State<T> {
    fn remove(&mut self, handle: u64, call: &'static str) -> Option<T> {
        let object = self.live.remove(&handle)?;
        if self.destroyed.len() == HISTORY_LENGTH {
            self.destroyed.pop_front();
        }
        self.destroyed.push_back((handle, call));
        Some(object)
    }

    fn has_issued(&self, handle: u64) -> bool {
        let Some(prefix) = self.prefix else { return false };
        let serial = handle.wrapping_sub(prefix);
        (1..=self.last_serial).contains(&serial) && serial.is_multiple_of(SERIAL_STEP)
    }

    fn explain(&self, handle: u64) -> Reason {
        if handle == 0 {
            return Reason::Null;
        }
        if let Some(&(_, call)) = self.destroyed.iter().rfind(|&&(destroyed, _)| destroyed == handle) {
            return Reason::DestroyedBy(call);
        }
        if self.has_issued(handle) {
            return Reason::Destroyed;
        }
        let table_number = |handle: u64| ((handle ^ MARK) >> TABLE_SHIFT) as usize;
        let number = table_number(handle);
        match KINDS.lock().get(number) {
            Some(&kind) if self.prefix.map(table_number) != Some(number) => Reason::OtherKind(kind),
            _ => Reason::NeverCreated,
        }
    }
}

impl fmt::Display for BadHandle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, handle, reason } = self;
        let subject = format_args!("the {kind} {handle:#x}");
        match reason {
            Reason::Null => write!(formatter, "the {kind} is null"),
            Reason::DestroyedBy(call) => write!(formatter, "{subject} was destroyed by {call}"),
            Reason::Destroyed => write!(formatter, "{subject} was destroyed earlier"),
            Reason::OtherKind(other) => write!(
                formatter,
                "{subject} is a handle of another kind ({other}); check the order of the arguments"
            ),
            Reason::NeverCreated => {
                write!(formatter, "{subject} was never created; is the variable uninitialised?")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diagnosis(table: &HandleTable<u8>, handle: u64) -> String {
        assert_eq!(table.find(handle), None);
        table.explain(handle).to_string().replace(&format!("{handle:#x} "), "")
    }

    #[test]
    fn each_kind_of_bad_handle_has_its_own_diagnosis() {
        let streams = HandleTable::new("stream");
        let events = HandleTable::new("event");
        let stream = streams.insert(1);
        assert_eq!(streams.find(stream), Some(1));
        streams.remove(stream, "hipStreamDestroy").unwrap();

        assert_eq!(diagnosis(&streams, 0), "the stream is null");
        assert_eq!(diagnosis(&streams, stream), "the stream was destroyed by hipStreamDestroy");
        assert!(diagnosis(&streams, events.insert(2)).contains("another kind (event)"));
        assert!(diagnosis(&streams, 0xdead_beef).contains("never created"));
        assert!(diagnosis(&streams, stream + SERIAL_STEP).contains("never created"));
    }

    #[test]
    fn a_handle_is_not_reused_and_is_known_as_destroyed_beyond_the_history() {
        let streams = HandleTable::new("stream");
        let first = streams.insert(0);
        streams.remove(first, "a call").unwrap();
        for _ in 0..HISTORY_LENGTH {
            let next = streams.insert(0);
            assert_ne!(next, first);
            streams.remove(next, "a call").unwrap();
        }
        assert_eq!(diagnosis(&streams, first), "the stream was destroyed earlier");
    }

    #[test]
    fn tables_with_the_same_name_share_no_handle() {
        let [one, other] = [(); 2].map(|()| HandleTable::new("stream"));
        assert_ne!(one.insert(0), other.insert(0));
    }
}
