//! Origins: the instructions at which uninitialised values were first read, and at which NaNs were made.
//!
//! Kernels carry an origin as a number. Zero means none, and the low bit is left for the flag `COMPUTED`.

use rustc_hash::FxHashMap;

use crate::findings::Folder;
use crate::kernel::ThreadLocation;
use crate::record::Note;

pub struct Origin {
    pub location: ThreadLocation,
    /// What comes before the thread's name.
    pub role: String,
    pub allocation: Vec<Note>,
}

#[derive(Default)]
pub struct Origins {
    list: Vec<Origin>,
    numbers: FxHashMap<u64, u32>,
}

impl Origins {
    /// The number of the origin that `identity` stands for.
    pub fn number(&mut self, identity: u64, describe: impl FnOnce() -> Origin) -> u32 {
        *self.numbers.entry(identity).or_insert_with(|| {
            self.list.push(describe());
            2 * self.list.len() as u32
        })
    }

    pub fn notes(&self, number: u32, folder: &Folder) -> Vec<Note> {
        let Some(origin) = (number as usize / 2).checked_sub(1).and_then(|index| self.list.get(index)) else {
            return Vec::new();
        };
        [origin.location.note(&origin.role, folder)]
            .into_iter()
            .chain(origin.allocation.iter().cloned())
            .collect()
    }
}
