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

/// The variables through which clang takes search paths and options.
const CLANG_VARIABLES: [&str; 4] = ["CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH", "CCC_OVERRIDE_OPTIONS"];

#[derive(Serialize, Deserialize)]
struct Metadata {
    included: Vec<OsString>,
    /// Of the included files, when they were read.
    stamps: Vec<Stamp>,
    log: String,
    lowered_names: Vec<String>,
}

/// A file's inode, size and time of change, or zeros if there is no such file.
type Stamp = [u64; 4];

/// The place in the cache for one compilation.
pub(crate) struct CacheSlot {
    cache: Cache,
    key: Key,
    label: String,
}

impl CacheSlot {
    /// `files` are the tools, and any options, since one may name a file that clang reads but does not include.
    pub fn new<'a>(name: &str, inputs: impl Hash, files: impl Iterator<Item = &'a OsStr>) -> Self {
        let files = files
            .map(|file| OsStr::from_bytes(file.as_bytes().strip_prefix(b"@").unwrap_or(file.as_bytes())));
        let variables: [Option<OsString>; 4] = CLANG_VARIABLES.map(env::var_os);
        let key = Key::of((inputs, stamps(files), variables));
        Self { cache: Cache::from_environment(), key, label: format!("hiprtc {name}") }
    }

    pub fn load(&self) -> Option<Compiled> {
        let Entry { metadata, code, .. } = self.cache.get::<Metadata>(self.key)?;
        let is_fresh = stamps(&metadata.included) == metadata.stamps;
        is_fresh.then_some(Compiled {
            output: code,
            log: metadata.log,
            lowered_names: metadata.lowered_names,
        })
    }

    /// `rule` is the Makefile rule that clang wrote. What lies in `workspace` is part of the key already.
    pub fn store(&self, compiled: &Compiled, rule: &Path, workspace: &Path) {
        let Ok(rule) = fs::read(rule) else { return };
        let mut included = prerequisites(&rule);
        included.retain(|file| !file.starts_with(workspace.as_os_str().as_bytes()));
        let included: Vec<OsString> = included.into_iter().map(OsString::from_vec).collect();
        let Compiled { output, log, lowered_names } = compiled.clone();
        let metadata = Metadata { stamps: stamps(&included), included, log, lowered_names };
        self.cache.put(self.key, &Entry { label: self.label.clone(), metadata, code: output });
    }
}

fn stamps(files: impl IntoIterator<Item: AsRef<Path>>) -> Vec<Stamp> {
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
