//! Compiled code on disk. Any entry may be deleted or damaged at any time, and a cache that cannot be
//! written is only slower.

use std::fs::{self, File};
use std::hash::Hash;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};
use std::{env, io};

use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::compiler::contents;
use crate::{CompileError, Compiler, Output};

const LIMIT_BYTES: u64 = 1 << 30;
/// The size is checked at about one store in this many.
const STORES_PER_TRIM: u128 = 16;
/// An entry's time of last use is kept to within this.
const TOUCH_INTERVAL: Duration = Duration::from_secs(3600);

/// A checksum of the rest, a line with the label, and the code.
const ENTRY: &str = "code";
/// What the compiler is writing, or wrote after the program had gone. It is locked while the compiler runs.
const PART: &str = "part";

/// Stands for everything that decides the code, this build of Coxa included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(u128);

impl Key {
    pub fn of(inputs: impl Hash) -> Self {
        let mut hasher = Xxh3::new();
        (env!("COXA_TRANSLATOR_HASH"), env::consts::ARCH, inputs).hash(&mut hasher);
        Self(hasher.digest128())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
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
        Self::at(variable("COXA_CACHE").or_else(|| Some(user()?.join("coxa/kernels"))))
    }

    /// With no folder, nothing is kept.
    pub fn at(folder: Option<PathBuf>) -> Self {
        Self { folder: folder.and_then(|folder| std::path::absolute(folder).ok()) }
    }

    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    fn path(&self, key: Key, extension: &str) -> Option<PathBuf> {
        Some(self.folder()?.join(format!("{:032x}.{extension}", key.0)))
    }

    /// `label` names the entry if it is adopted from a compiler that outlived its program.
    pub fn get(&self, key: Key, label: &str) -> Option<Vec<u8>> {
        self.read(key).or_else(|| self.adopt(key, label))
    }

    fn read(&self, key: Key) -> Option<Vec<u8>> {
        let file = File::open(self.path(key, ENTRY)?).ok()?;
        let bytes = contents(&file).ok()?;
        let (_, code) = split_entry(&bytes)?;
        if file.metadata().ok()?.modified().ok()?.elapsed().is_ok_and(|age| age > TOUCH_INTERVAL) {
            _ = file.set_modified(SystemTime::now());
        }
        Some(code.to_vec())
    }

    fn adopt(&self, key: Key, label: &str) -> Option<Vec<u8>> {
        let path = self.path(key, PART)?;
        let file = File::open(&path).ok().filter(|file| file.try_lock().is_ok())?;
        let code = contents(&file).ok().filter(|code| Output::Object.is_whole(code))?;
        self.put(key, label, &code);
        _ = fs::remove_file(path);
        Some(code)
    }

    /// Compiles an object file and keeps it, even if this process ends before the compiler does.
    pub fn compile_object(
        &self,
        (key, label): (Key, &str),
        compiler: &Compiler,
        text: &str,
    ) -> Result<Vec<u8>, CompileError> {
        let part = self.start_part(key);
        let mut code = compiler.compile_into(text, Output::Object, &[], part.as_ref().map(|(file, _)| file));
        if let Some((_, path)) = &part {
            _ = fs::remove_file(path);
            if code.as_ref().is_err_and(|error| error.0.contains("IO failure")) {
                code = compiler.compile(text, Output::Object, &[]);
            }
        }
        code.inspect(|code| self.put(key, label, code))
    }

    fn start_part(&self, key: Key) -> Option<(File, PathBuf)> {
        self.make_folder()?;
        let path = self.path(key, PART)?;
        if File::open(&path).is_ok_and(|abandoned| abandoned.try_lock().is_ok()) {
            _ = fs::remove_file(&path);
        }
        let file = File::create_new(&path).ok()?;
        file.try_lock().is_ok().then_some((file, path))
    }

    fn make_folder(&self) -> Option<()> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(self.folder()?).ok()
    }

    pub fn put(&self, key: Key, label: &str, code: &[u8]) {
        static STORES: AtomicU32 = AtomicU32::new(0);
        let unique = format!("{}-{}.{PART}", std::process::id(), STORES.fetch_add(1, Ordering::Relaxed));
        let (Some(temporary), Some(path)) = (self.path(key, &unique), self.path(key, ENTRY)) else { return };
        let body = [label.replace('\n', " ").as_bytes(), b"\n", code].concat();
        self.make_folder();
        let written = fs::write(&temporary, [&xxh3_128(&body).to_le_bytes()[..], &body].concat());
        if written.and_then(|()| fs::rename(&temporary, path)).is_err() {
            _ = fs::remove_file(temporary);
        }
        if key.0.is_multiple_of(STORES_PER_TRIM) {
            self.trim(LIMIT_BYTES);
        }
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

    /// The sound entries, by label.
    pub fn entries(&self) -> Vec<Entry> {
        let read = |(path, metadata): (PathBuf, fs::Metadata)| {
            let label = String::from_utf8_lossy(split_entry(&fs::read(path).ok()?)?.0).into();
            Some(Entry { label, bytes: metadata.len() })
        };
        let mut entries: Vec<Entry> = self.files().into_iter().filter_map(read).collect();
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

/// The label and the code, if the checksum is right.
fn split_entry(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (checksum, body) = bytes.split_first_chunk()?;
    let line_end = body.iter().position(|&byte| byte == b'\n')?;
    (u128::from_le_bytes(*checksum) == xxh3_128(body)).then(|| (&body[..line_end], &body[line_end + 1..]))
}
