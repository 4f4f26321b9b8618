//! Compiled code, kept on disk by the hash of what made it.
//!
//! The cache is disposable: an entry that is damaged is a miss, and one that cannot be written is forgotten.

use std::env;
use std::fs::{self, DirBuilder, File};
use std::hash::Hash;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use xxhash_rust::xxh3::{Xxh3, xxh3_128};

const DEFAULT_LIMIT_BYTES: u64 = 2 << 30;
/// Only files that end so are ever removed, in case the folder is shared with something else.
const SUFFIX: &str = ".coxa";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    kind: &'static str,
    hash: u128,
}

impl Key {
    /// `kind` is a word for what the entry is, and starts its file's name.
    pub fn new(kind: &'static str, inputs: impl Hash) -> Self {
        let mut hasher = Xxh3::new();
        inputs.hash(&mut hasher);
        Self { kind, hash: hasher.digest128() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub entries: u64,
    pub bytes: u64,
}

#[derive(Debug)]
pub struct Cache {
    folder: PathBuf,
    limit_bytes: u64,
    /// What may still be written before the folder is measured again.
    allowance: AtomicU64,
}

impl Cache {
    /// The folder that `COXA_CACHE` names, else `coxa` in the user's cache folder. `None` if there is neither.
    pub fn of_user() -> Option<Self> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let usual = || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let folder = variable("COXA_CACHE").or_else(|| Some(usual()?.join("coxa")))?;
        Some(Self::new(std::path::absolute(folder).ok()?, DEFAULT_LIMIT_BYTES))
    }

    pub fn new(folder: PathBuf, limit_bytes: u64) -> Self {
        Self { folder, limit_bytes, allowance: AtomicU64::new(0) }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn limit_bytes(&self) -> u64 {
        self.limit_bytes
    }

    /// The entry's file: its contents and then a checksum, which does not stop a shared library from loading.
    pub fn path(&self, key: Key) -> PathBuf {
        self.folder.join(format!("{}-{:032x}{SUFFIX}", key.kind, key.hash))
    }

    pub fn get(&self, key: Key) -> Option<Vec<u8>> {
        let path = self.path(key);
        let mut bytes = fs::read(&path).ok()?;
        let (contents, &checksum) = bytes.split_last_chunk()?;
        if xxh3_128(contents).to_le_bytes() != checksum {
            return None;
        }
        bytes.truncate(contents.len());
        // The time orders eviction, and a read-only cache can do without.
        File::open(path).and_then(|file| file.set_modified(SystemTime::now())).ok();
        Some(bytes)
    }

    /// The entry appears whole or not at all. Those unused for longest make room for it.
    pub fn put(&self, key: Key, contents: &[u8]) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let spend = |left: u64| left.checked_sub(contents.len() as u64);
        if self.allowance.fetch_update(Relaxed, Relaxed, spend).is_err() {
            let allowance = self.limit_bytes / 8;
            self.allowance.store(allowance, Relaxed);
            self.shrink_to((self.limit_bytes - allowance).saturating_sub(contents.len() as u64))?;
        }
        let mut file =
            tempfile::Builder::new().prefix("unfinished-").suffix(SUFFIX).tempfile_in(&self.folder)?;
        file.write_all(contents)?;
        file.write_all(&xxh3_128(contents).to_le_bytes())?;
        file.persist(self.path(key))?;
        Ok(())
    }

    pub fn usage(&self) -> Usage {
        let entries = self.entries();
        Usage { entries: entries.len() as u64, bytes: entries.iter().map(|&(_, bytes, _)| bytes).sum() }
    }

    pub fn clear(&self) -> io::Result<()> {
        self.shrink_to(0)
    }

    fn shrink_to(&self, limit_bytes: u64) -> io::Result<()> {
        let mut entries = self.entries();
        entries.sort();
        let mut kept_bytes = 0;
        for (_, bytes, path) in entries.into_iter().rev() {
            kept_bytes += bytes.max(1);
            // Another process may be evicting too.
            if kept_bytes > limit_bytes
                && let Err(error) = fs::remove_file(path)
                && error.kind() != io::ErrorKind::NotFound
            {
                return Err(error);
            }
        }
        Ok(())
    }

    fn entries(&self) -> Vec<(SystemTime, u64, PathBuf)> {
        let describe = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
            entry.file_name().to_str()?.ends_with(SUFFIX).then_some((
                metadata.modified().ok()?,
                metadata.len(),
                entry.path(),
            ))
        };
        fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn key(number: u32) -> Key {
        Key::new("test", number)
    }

    #[test]
    fn a_damaged_entry_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().join("é cache"), 1 << 20);
        cache.put(key(1), b"contents").unwrap();
        assert_eq!(cache.get(key(1)).unwrap(), b"contents");
        assert_eq!(cache.get(key(2)), None);

        let whole = fs::read(cache.path(key(1))).unwrap();
        for damaged in [&whole[..3], &whole[1..], &[b"C", &whole[1..]].concat()] {
            fs::write(cache.path(key(1)), damaged).unwrap();
            assert_eq!(cache.get(key(1)), None);
        }
    }

    #[test]
    fn the_entries_unused_for_longest_go_first_and_other_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("notes.txt"), [0; 9000]).unwrap();
        let cache = Cache::new(folder.path().into(), 8000);
        for number in 0..40 {
            cache.put(key(number), &[0; 984]).unwrap();
            let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(number.into());
            File::open(cache.path(key(number))).unwrap().set_modified(long_ago).unwrap();
            assert!(cache.get(key(0)).is_some());
            assert!(cache.usage().bytes <= 8100);
        }
        assert!(cache.get(key(39)).is_some() && cache.get(key(1)).is_none());

        cache.clear().unwrap();
        assert_eq!(cache.usage(), Usage::default());
        assert!(folder.path().join("notes.txt").exists());
    }
}
