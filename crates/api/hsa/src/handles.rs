//! Handle tables whose failures are HSA's statuses.

use coxa_host::handles::HandleTable;
use coxa_runtime::diagnostics::current_call;

use crate::caller::{clear_result, write};
use crate::error::{Error, Result};

/// The live objects of one kind. See [`HandleTable`] for the methods.
pub struct Handles<T> {
    table: HandleTable<T>,
    invalid: fn(u64) -> Error,
}

impl<T: Clone> Handles<T> {
    /// `invalid` makes the error for a handle that is not in the table.
    pub const fn new(kind: &'static str, invalid: fn(u64) -> Error) -> Self {
        Self { table: HandleTable::new(kind), invalid }
    }

    pub fn insert(&self, object: T) -> u64 {
        self.table.insert(object)
    }

    /// Gives the new handle to the caller. With a bad `result`, nothing is inserted.
    pub fn insert_for_caller(&self, object: T, result: u64) -> Result {
        clear_result(result)?;
        write(result, self.insert(object))
    }

    pub fn insert_at(&self, handle: u64, object: T) {
        self.table.insert_at(handle, object);
    }

    pub fn get(&self, handle: u64) -> Result<T> {
        self.table.find(handle).ok_or_else(|| (self.invalid)(handle))
    }

    pub fn remove(&self, handle: u64) -> Result<T> {
        self.table.remove(handle, current_call()).ok_or_else(|| (self.invalid)(handle))
    }

    pub fn remove_all(&self) -> Vec<T> {
        self.table.remove_where(|_| true, current_call())
    }

    pub fn all(&self) -> Vec<T> {
        self.table.all()
    }

    pub fn count(&self) -> usize {
        self.table.count()
    }
}
