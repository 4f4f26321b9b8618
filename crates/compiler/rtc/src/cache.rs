//! Caches a compilation for as long as the files that it read stay the same.

use std::ffi::{OsStr, OsString};
use std::hash::Hash;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{env, fs};

use coxa_compile::{Cache, Entry, Key};
use serde::{Deserialize, Serialize};

use crate::Compiled;

/// The variables through which clang takes search paths.
pub(crate) const SEARCH_VARIABLES: [&str; 3] = ["CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH"];
/// The variable that edits clang's options.
pub(crate) const OPTIONS_VARIABLE: &str = "CCC_OVERRIDE_OPTIONS";

#[derive(Serialize, Deserialize)]
struct Metadata {
    reads: Reads,
    log: String,
    lowered_names: Vec<String>,
}

/// The files that clang included, with the stamps that they had then.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Reads {
    pub files: Vec<OsString>,
    stamps: Vec<Stamp>,
}

impl Reads {
    /// `rule` is the Makefile rule that clang wrote. What lies in `workspace` is part of the key already.
    pub fn from_rule(rule: &Path, workspace: &Path) -> Option<Self> {
        let mut files = prerequisites(&fs::read(rule).ok()?);
        files.retain(|file| !file.starts_with(workspace.as_os_str().as_bytes()) && file != b"/dev/null");
        let files: Vec<OsString> = files.into_iter().map(OsString::from_vec).collect();
        Some(Self { stamps: stamps(&files), files })
    }

    pub fn extend(&mut self, more: &Self) {
        self.files.extend_from_slice(&more.files);
        self.stamps.extend_from_slice(&more.stamps);
    }

    pub fn are_unchanged(&self) -> bool {
        stamps(&self.files) == self.stamps
    }
}

/// A file's inode, size and time of change, or zeros if there is no such file.
type Stamp = [u64; 4];

/// The place in the cache for one compilation.
pub(crate) struct CacheSlot<'c> {
    cache: &'c Cache,
    key: Key,
    label: String,
}

impl<'c> CacheSlot<'c> {
    /// `files` are the tools, and any options, since one may name a file that clang reads but does not include.
    pub fn new<'a>(
        cache: &'c Cache,
        label: String,
        inputs: impl Hash,
        files: impl Iterator<Item = &'a OsStr>,
    ) -> Self {
        let files = files
            .map(|file| OsStr::from_bytes(file.as_bytes().strip_prefix(b"@").unwrap_or(file.as_bytes())));
        let variables = (SEARCH_VARIABLES.map(env::var_os), env::var_os(OPTIONS_VARIABLE));
        let key = Key::of((inputs, stamps(files), variables));
        Self { cache, key, label }
    }

    pub fn load(&self) -> Option<Compiled> {
        let Entry { metadata, code, .. } = self.cache.get::<Metadata>(self.key)?;
        let Metadata { reads, log, lowered_names } = metadata;
        reads.are_unchanged().then_some(Compiled { output: code, log, lowered_names })
    }

    pub fn store(&self, compiled: &Compiled, reads: Reads) {
        let Compiled { output, log, lowered_names } = compiled.clone();
        let metadata = Metadata { reads, log, lowered_names };
        self.cache.put(self.key, &Entry { label: self.label.clone(), metadata, code: output });
    }
}

pub(crate) fn stamps(files: impl IntoIterator<Item: AsRef<Path>>) -> Vec<Stamp> {
    let stamp = |file| match fs::metadata(file) {
        Ok(file) if file.is_file() => [file.ino(), file.len(), file.ctime() as u64, file.ctime_nsec() as u64],
        _ => Stamp::default(),
    };
    files.into_iter().map(stamp).collect()
}

/// The words of a rule after its target, with Make's escapes undone.
fn prerequisites(mut rule: &[u8]) -> Vec<Vec<u8>> {
    let mut words = vec![Vec::new()];
    while !rule.is_empty() {
        let (letter, length) = match *rule {
            [b'\\', b'\n', ..] => (None, 2),
            [b'\\', escaped @ (b' ' | b'#'), ..] | [b'$', escaped @ b'$', ..] => (Some(escaped), 2),
            _ => (Some(rule[0]).filter(|letter| !b" \n".contains(letter)), 1),
        };
        match (letter, words.last_mut()) {
            (Some(letter), Some(word)) => word.push(letter),
            _ => words.push(Vec::new()),
        }
        rule = &rule[length..];
    }
    words.into_iter().filter(|word| !word.is_empty()).skip(1).collect()
}
