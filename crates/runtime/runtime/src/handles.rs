//! Handle tables whose failures are the runtime's errors.

use coxa_host::handles::{HandleTable, Reason};

use crate::diagnostics::current_call;
use crate::{Error, ErrorCode, Result};

/// The live objects of one kind. See [`HandleTable`] for the methods.
pub struct Handles<T> {
    table: HandleTable<T>,
    null: ErrorCode,
    invalid: ErrorCode,
}

impl<T: Clone> Handles<T> {
    /// `null` is the code for a null handle, and `invalid` for any other bad one.
    pub const fn new(kind: &'static str, null: ErrorCode, invalid: ErrorCode) -> Self {
        Self { table: HandleTable::new(kind), null, invalid }
    }

    pub fn insert(&self, object: T) -> u64 {
        self.table.insert(object)
    }

    pub fn insert_at(&self, handle: u64, object: T) {
        self.table.insert_at(handle, object);
    }

    pub fn find(&self, handle: u64) -> Option<T> {
        self.table.find(handle)
    }

    pub fn get(&self, handle: u64) -> Result<T> {
        self.find(handle).ok_or_else(|| self.explain(handle))
    }

    pub fn remove(&self, handle: u64) -> Result<T> {
        self.table.remove(handle, current_call()).ok_or_else(|| self.explain(handle))
    }

    pub fn remove_where(&self, matches: impl Fn(&T) -> bool) -> Vec<T> {
        self.table.remove_where(matches, current_call())
    }

    pub fn has_issued(&self, handle: u64) -> bool {
        self.table.has_issued(handle)
    }

    pub fn all(&self) -> Vec<T> {
        self.table.all()
    }

    #[cold]
    fn explain(&self, handle: u64) -> Error {
        let bad = self.table.explain(handle);
        let code = if bad.reason == Reason::Null { self.null } else { self.invalid };
        Error::new(code, format_args!("{bad}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostics::enter_call;

    #[test]
    fn a_bad_handle_has_its_code_and_names_the_call_that_destroyed_it() {
        let streams = Handles::new("stream", ErrorCode::InvalidValue, ErrorCode::InvalidHandle);
        let stream = streams.insert(1);
        enter_call("hipStreamDestroy");
        streams.remove(stream).unwrap();

        assert_eq!(streams.get(0).unwrap_err().code(), ErrorCode::InvalidValue);
        let error = streams.get(stream).unwrap_err();
        assert_eq!(error.code(), ErrorCode::InvalidHandle);
        assert_eq!(error.to_string(), format!("the stream {stream:#x} was destroyed by hipStreamDestroy"));
    }
}
