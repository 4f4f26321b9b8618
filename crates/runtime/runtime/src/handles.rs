//! The numbers that stand for objects in the C API. They are looked up, never dereferenced, and never reused.

use std::collections::VecDeque;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::diagnostics::current_call;
use crate::{Error, ErrorCode, Result, SharedLock};

/// How many destroyed handles of each kind keep the name of the call that destroyed them.
const HISTORY_LENGTH: usize = 1024;

// A handle looks like an aligned user-space pointer, since some bindings store it as one:
// bit 45 set, five bits for the kind, 36 for a serial number, and four zeros.
const MARK: u64 = 1 << 45;
const KIND_SHIFT: u32 = 40;
const SERIAL_STEP: u64 = 16;

/// Every kind of handle. One of the wrong kind is named in the diagnosis.
const KINDS: &[&str] = &[
    "stream",
    "event",
    "module",
    "function",
    "context",
    "array",
    "mipmapped array",
    "fat binary",
    "library",
    "graph",
    "graph node",
    "executable graph",
    "user object",
    "memory pool",
    "memory handle",
    "hiprtc program",
    "link state",
];

/// The live objects of one kind.
pub struct Handles<T> {
    kind: &'static str,
    null: ErrorCode,
    invalid: ErrorCode,
    table: SharedLock<Table<T>>,
}

struct Table<T> {
    live: FxHashMap<u64, T>,
    issued: u64,
    destroyed: VecDeque<(u64, &'static str)>,
}

impl<T: Clone> Handles<T> {
    /// `kind` is one of `KINDS`. `null` is the code for a null handle, and `invalid` for any other bad one.
    pub const fn new(kind: &'static str, null: ErrorCode, invalid: ErrorCode) -> Self {
        let table =
            Table { live: FxHashMap::with_hasher(FxBuildHasher), issued: 0, destroyed: VecDeque::new() };
        Self { kind, null, invalid, table: SharedLock::new(table) }
    }

    pub fn insert(&self, object: T) -> u64 {
        let mut table = self.table.write();
        table.issued += SERIAL_STEP;
        let handle = self.first_handle() + table.issued;
        table.live.insert(handle, object);
        handle
    }

    /// For an object whose handle must be a real address, because old programs read through it.
    pub fn insert_at(&self, handle: u64, object: T) {
        self.table.write().live.insert(handle, object);
    }

    pub fn find(&self, handle: u64) -> Option<T> {
        self.table.read().live.get(&handle).cloned()
    }

    pub fn get(&self, handle: u64) -> Result<T> {
        self.find(handle).ok_or_else(|| self.explain(handle))
    }

    pub fn remove(&self, handle: u64) -> Result<T> {
        let removed = self.table.write().remove(handle);
        removed.ok_or_else(|| self.explain(handle))
    }

    /// Returns what it removed, so that the objects are dropped with the table unlocked.
    pub fn remove_where(&self, doomed: impl Fn(&T) -> bool) -> Vec<T> {
        let mut table = self.table.write();
        let handles: Vec<u64> =
            table.live.iter().filter(|(_, object)| doomed(object)).map(|(&handle, _)| handle).collect();
        handles.into_iter().filter_map(|handle| table.remove(handle)).collect()
    }

    /// Whether the handle is, or once was, good.
    pub fn has_issued(&self, handle: u64) -> bool {
        let serial = handle.wrapping_sub(self.first_handle());
        (1..=self.table.read().issued).contains(&serial) && serial.is_multiple_of(SERIAL_STEP)
    }

    pub fn all(&self) -> Vec<T> {
        self.table.read().live.values().cloned().collect()
    }

    fn first_handle(&self) -> u64 {
        let number = KINDS.iter().position(|&kind| kind == self.kind).unwrap_or(KINDS.len());
        MARK | (number as u64) << KIND_SHIFT
    }

    #[cold]
    fn explain(&self, handle: u64) -> Error {
        let kind = self.kind;
        if handle == 0 {
            return Error::new(self.null, format_args!("the {kind} is null"));
        }
        let has_issued = self.has_issued(handle);
        let table = self.table.read();
        let other_kind = KINDS.get(((handle ^ MARK) >> KIND_SHIFT) as usize).filter(|&&other| other != kind);
        let story = if let Some((_, call)) = table.destroyed.iter().rfind(|&&(gone, _)| gone == handle) {
            format!("was destroyed by {call}")
        } else if has_issued {
            "was destroyed earlier".into()
        } else if let Some(other) = other_kind {
            format!("is a handle of another kind ({other}); check the order of the arguments")
        } else {
            "was never created; is the variable uninitialised?".into()
        };
        Error::new(self.invalid, format_args!("the {kind} {handle:#x} {story}"))
    }
}

impl<T> Table<T> {
    fn remove(&mut self, handle: u64) -> Option<T> {
        let object = self.live.remove(&handle)?;
        if self.destroyed.len() == HISTORY_LENGTH {
            self.destroyed.pop_front();
        }
        self.destroyed.push_back((handle, current_call()));
        Some(object)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostics::enter_call;

    fn table(kind: &'static str) -> Handles<u8> {
        Handles::new(kind, ErrorCode::InvalidValue, ErrorCode::InvalidHandle)
    }

    fn story(table: &Handles<u8>, handle: u64) -> String {
        table.get(handle).unwrap_err().to_string().replace(&format!("{handle:#x} "), "")
    }

    #[test]
    fn each_kind_of_bad_handle_has_its_own_story() {
        let (streams, events) = (table("stream"), table("event"));
        let stream = streams.insert(1);
        assert_eq!(streams.get(stream).unwrap(), 1);
        enter_call("hipStreamDestroy");
        streams.remove(stream).unwrap();

        assert_eq!(story(&streams, 0), "the stream is null");
        assert_eq!(story(&streams, stream), "the stream was destroyed by hipStreamDestroy");
        assert!(story(&streams, events.insert(2)).contains("another kind (event)"));
        assert!(story(&streams, 0xdead_beef).contains("never created"));
    }

    #[test]
    fn a_handle_is_not_reused_and_is_known_as_destroyed_beyond_the_history() {
        let streams = table("stream");
        let first = streams.insert(0);
        streams.remove(first).unwrap();
        for _ in 0..HISTORY_LENGTH {
            let next = streams.insert(0);
            assert_ne!(next, first);
            streams.remove(next).unwrap();
        }
        assert_eq!(story(&streams, first), "the stream was destroyed earlier");
    }
}
