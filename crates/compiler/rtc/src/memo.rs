//! Remembers a compilation for as long as the files that it read stay the same.

use std::ffi::{OsStr, OsString};
use std::hash::Hash;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{env, fs};

use coxa_compile::{Cache, Key};

use crate::Compiled;

/// The variables through which clang takes search paths and options.
const CLANG_VARIABLES: [&str; 4] = ["CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH", "CCC_OVERRIDE_OPTIONS"];

/// An entry is a list of fields, each after its length: the included files, their state, the output, the log
/// and the lowered names.
pub(crate) struct Memo {
    cache: Cache,
    key: Key,
    label: String,
}

impl Memo {
    /// `files` are the tools, and any options, since one may name a file that clang reads but does not include.
    pub fn new<'a>(name: &str, inputs: impl Hash, files: impl Iterator<Item = &'a OsStr>) -> Self {
        let files = files.map(|file| file.as_bytes().strip_prefix(b"@").unwrap_or(file.as_bytes()));
        let variables: [Option<OsString>; 4] = CLANG_VARIABLES.map(env::var_os);
        let key = Key::of((inputs, state_of(files), variables));
        Self { cache: Cache::from_environment(), key, label: format!("hiprtc {name}") }
    }

    pub fn recall(&self) -> Option<Compiled> {
        let entry = self.cache.get(self.key, &self.label)?;
        let mut rest = &entry[..];
        let mut fields = std::iter::from_fn(|| {
            let length = u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?);
            rest.split_off(..length as usize)
        });
        let (included, state) = (fields.next()?, fields.next()?);
        if state_of(included.split(|&byte| byte == 0)) != state {
            return None;
        }
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Some(Compiled {
            output: fields.next()?.to_vec(),
            log: text(fields.next()?),
            lowered_names: fields.map(text).collect(),
        })
    }

    /// `rule` is the Makefile rule that clang wrote. What lies in `workspace` is part of the key already.
    pub fn store(&self, compiled: &Compiled, rule: &Path, workspace: &Path) {
        let Ok(rule) = fs::read(rule) else { return };
        let mut included = prerequisites(&rule);
        included.retain(|file| !file.starts_with(workspace.as_os_str().as_bytes()));
        let (names, state) = (included.join(&0), state_of(included.iter().map(Vec::as_slice)));
        let fields = [&names, &state, &compiled.output, compiled.log.as_bytes()].into_iter();
        let mut entry = Vec::new();
        for field in fields.chain(compiled.lowered_names.iter().map(String::as_bytes)) {
            entry.extend((field.len() as u64).to_le_bytes());
            entry.extend(field);
        }
        self.cache.put(self.key, &self.label, &entry);
    }
}

fn state_of<'a>(files: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let state = |file| match fs::metadata(OsStr::from_bytes(file)) {
        Ok(it) if it.is_file() => [it.ino(), it.len(), it.ctime() as u64, it.ctime_nsec() as u64],
        _ => [0; 4],
    };
    files.flat_map(state).flat_map(u64::to_le_bytes).collect()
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
