//! Compiled code on disk. Any entry may be deleted or damaged at any time, and a cache that cannot be
//! written is only slower. Entries are run, so none is used that another user could have written.

mod entry;
mod pending;

use std::env;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use coxa_host::{private, settings};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Key;
use crate::llvm::{FINGERPRINT, Llc};
use entry::Encoded;
pub use entry::Entry;
pub(crate) use pending::{Pending, Unclaimed};

const MAX_BYTES: u64 = 1 << 30;
/// The size is checked about once for this many bytes stored, since that takes a look at every file.
const BYTES_PER_TRIM: u128 = 16 << 20;
/// An entry's time of last use is kept to within this.
const TOUCH_INTERVAL: Duration = Duration::from_secs(3600);

/// The extension of a finished [`Entry`].
const ENTRY: &str = "code";
/// The extension of what is still being written, and of a [`Pending`] entry's files.
const PART: &str = "part";

const FOLDER_MODE: u32 = 0o700;
const FILE_MODE: u32 = 0o644;

/// What `coxa cache list` shows of an entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    pub label: String,
    pub bytes: u64,
}

#[derive(Clone, Debug)]
pub struct Cache {
    folder: Option<PathBuf>,
}

impl Cache {
    /// `COXA_CACHE`, else `coxa/kernels` in the user's cache folder.
    pub fn from_environment() -> Self {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let user = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
        Self::at(settings::CACHE.value().or_else(|| Some(user()?.join("coxa/kernels"))))
    }

    /// With no folder, nothing is kept.
    pub fn at(folder: Option<PathBuf>) -> Self {
        Self { folder: folder.and_then(|folder| std::path::absolute(folder).ok()) }
    }

    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// Says why the folder is not used, and what to do, if another user could put code in it.
    pub fn distrust_reason(&self) -> Option<String> {
        distrust_reason(self.folder()?, private::check_folder(self.folder()?).err()?)
    }

    /// The folder, if it passes `check`. It is checked at each use, since it can be deleted and made again.
    fn checked_folder(&self, check: impl Fn(&Path) -> Result<(), private::Error>) -> Option<&Path> {
        static HAS_WARNED: AtomicBool = AtomicBool::new(false);
        let folder = self.folder()?;
        let Err(error) = check(folder) else { return Some(folder) };
        let reason = distrust_reason(folder, error)?;
        if !HAS_WARNED.swap(true, Ordering::Relaxed) {
            _ = io::stderr().write_all(format!("coxa: warning: {reason}\n").as_bytes());
        }
        None
    }

    /// A first run mostly misses, and that needs no check of each folder on the way.
    fn existing(&self, path_in: impl Fn(&Path) -> PathBuf) -> Option<PathBuf> {
        let path = Some(path_in(self.folder()?)).filter(|path| path.exists())?;
        self.checked_folder(private::check_folder).and(Some(path))
    }

    fn made_folder(&self) -> Option<&Path> {
        self.checked_folder(|folder| private::create_folder(folder, FOLDER_MODE))
    }

    /// Whether [`put`](Self::put) can be expected to keep an entry.
    pub fn is_writable(&self) -> bool {
        self.made_folder().is_some_and(|folder| tempfile::tempfile_in(folder).is_ok())
    }

    pub fn get<Metadata: DeserializeOwned>(&self, key: Key) -> Option<Entry<Metadata>> {
        let mut file = open_private(&self.existing(|folder| path(folder, key, ENTRY))?)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let encoded = Encoded::parse(&bytes).filter(|encoded| encoded.key == key)?;
        // Another LLVM's code is compiled again, if there is an LLVM here to do it.
        if encoded.llvm != *FINGERPRINT && Llc::find().is_ok() {
            return None;
        }
        if file.metadata().ok()?.modified().ok()?.elapsed().is_ok_and(|age| age > TOUCH_INTERVAL) {
            _ = file.set_modified(SystemTime::now());
        }
        encoded.decode()
    }

    pub fn put(&self, key: Key, entry: &Entry<impl Serialize>) {
        static STORES: AtomicU32 = AtomicU32::new(0);
        let Some(folder) = self.made_folder() else { return };
        let unique = format!("{}-{}.{PART}", std::process::id(), STORES.fetch_add(1, Ordering::Relaxed));
        let temporary = path(folder, key, &unique);
        let (encoded, place) = (entry.encode(key), path(folder, key, ENTRY));
        let written = create_file(&temporary).and_then(|mut file| file.write_all(&encoded));
        // Renaming over a file would make ext4 write the new one to disk at once.
        _ = fs::remove_file(&place);
        if written.and_then(|()| fs::rename(&temporary, place)).is_err() {
            _ = fs::remove_file(temporary);
        }
        if key.0 % BYTES_PER_TRIM < encoded.len() as u128 {
            self.trim(MAX_BYTES);
        }
    }

    pub fn remove(&self, key: Key) {
        if let Some(folder) = self.checked_folder(private::check_folder) {
            _ = fs::remove_file(path(folder, key, ENTRY));
        }
    }

    /// Takes the right to compile this key, with a place for the output that a later process can [`adopt`](Self::adopt).
    pub(crate) fn claim(&self, key: Key) -> Result<Pending, Unclaimed> {
        Pending::claim(pending_path(self.made_folder().ok_or(Unclaimed::Impossible)?, key), true)
    }

    /// The entry that a compiler finished after its program had ended or was stopped. The code is that compiler's output.
    /// Dropping the claim that comes with it, if that was free, deletes the compiler's files.
    pub(crate) fn adopt<Metadata: DeserializeOwned>(
        &self,
        key: Key,
    ) -> Option<(Entry<Metadata>, Option<Pending>)> {
        let path = self.existing(|folder| pending_path(folder, key))?;
        Some((pending::finished_entry(&path, key)?, Pending::claim(path, false).ok()))
    }

    /// Deletes the least recently used entries until the rest fit in `limit_bytes`.
    pub fn trim(&self, limit_bytes: u64) {
        let mut files = self.files();
        files.sort_by_key(|(_, metadata)| std::cmp::Reverse(metadata.modified().ok()));
        let mut total = 0;
        for (path, metadata) in files {
            total += metadata.len();
            if total > limit_bytes {
                _ = fs::remove_file(path);
            }
        }
    }

    /// The undamaged entries, by label.
    pub fn entries(&self) -> Vec<Listing> {
        let list = |(path, metadata): (PathBuf, fs::Metadata)| {
            let bytes = fs::read(&path).ok().filter(|_| path.extension() == Some(ENTRY.as_ref()))?;
            Some(Listing { label: Encoded::parse(&bytes)?.label(), bytes: metadata.len() })
        };
        let mut entries: Vec<Listing> = self.files().into_iter().filter_map(list).collect();
        entries.sort_by(|a, b| a.label.cmp(&b.label));
        entries
    }

    /// Returns how many files it deleted.
    pub fn clear(&self) -> io::Result<usize> {
        let files = self.files();
        for (path, _) in &files {
            match fs::remove_file(path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(files.len())
    }

    /// The folder may be one that holds the user's own files too. Those are left out.
    fn files(&self) -> Vec<(PathBuf, fs::Metadata)> {
        let is_ours = |name: &str| {
            let key = name.split('.').next().unwrap_or_default();
            let extension = name.rsplit('.').next().unwrap_or_default();
            key.len() == 32 && u128::from_str_radix(key, 16).is_ok() && [ENTRY, PART].contains(&extension)
        };
        let listing =
            self.folder().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
        let ours = listing.filter(|file| file.file_name().to_str().is_some_and(is_ours));
        ours.filter_map(|file| Some((file.path(), file.metadata().ok()?))).collect()
    }
}

fn distrust_reason(folder: &Path, error: private::Error) -> Option<String> {
    let advice = "set COXA_CACHE to a folder that only you can write";
    (!matches!(error, private::Error::Io(_)))
        .then(|| format!("the cache in {} is not used, because {error}; {advice}", folder.display()))
}

fn path(folder: &Path, key: Key, extension: &str) -> PathBuf {
    folder.join(format!("{:032x}.{extension}", key.0))
}

/// Each LLVM has its own, so that none adopts another's output.
fn pending_path(folder: &Path, key: Key) -> PathBuf {
    path(folder, Key::of((key, *FINGERPRINT)), PART)
}

fn create_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(FILE_MODE).open(path)
}

/// `None` if another user could have written it.
fn open_private(path: &Path) -> Option<File> {
    let file = File::open(path).ok()?;
    private::check_file(path, &file.metadata().ok()?).ok().map(|()| file)
}

fn read_private(path: &Path) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    open_private(path)?.read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
