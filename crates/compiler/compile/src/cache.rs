//! Compiled code on disk. Any entry may be deleted or damaged at any time, and a cache that cannot be
//! written is only slower. Entries are run, so none is used that another user could have written.

use std::env;
use std::fs::{self, File};
use std::hash::Hash;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use coxa_host::private;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::compiler::{STACK_SIZES, contents};
use crate::orphan::Part;
use crate::search::INSTALLED;
use crate::{CompileError, Compiler, Output};

const LIMIT_BYTES: u64 = 1 << 30;
/// The size is checked at about one store in this many.
const STORES_PER_TRIM: u128 = 16;
/// An entry's time of last use is kept to within this.
const TOUCH_INTERVAL: Duration = Duration::from_secs(3600);

/// A checksum of the rest, the key, the [`INSTALLED`] LLVM, a line with the label, and the code.
const ENTRY: &str = "code";
/// What is still being written, or what a compiler wrote after its program had gone.
const PART: &str = "part";

const FOLDER_MODE: u32 = 0o700;
pub(crate) const FILE_MODE: u32 = 0o644;

/// Stands for everything that decides the code, this build of Coxa included, but for the LLVM. The cache keeps that
/// in each entry, so that a machine with no LLVM can use what was compiled ahead of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(u128);

impl Key {
    pub fn of(inputs: impl Hash) -> Self {
        let mut hasher = Xxh3::new();
        (env!("COXA_BUILD"), env::consts::ARCH, inputs).hash(&mut hasher);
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

    /// Says why the folder is not used, and what to do, if another user could put code in it.
    pub fn objection(&self) -> Option<String> {
        objection(self.folder()?, private::check_folder(self.folder()?).err()?)
    }

    /// The folder, if it passes `check`. It is checked at each use, since it can be deleted and made again.
    fn checked_folder(&self, check: impl Fn(&Path) -> Result<(), private::Error>) -> Option<&Path> {
        static HAS_WARNED: AtomicBool = AtomicBool::new(false);
        let folder = self.folder()?;
        let Err(error) = check(folder) else { return Some(folder) };
        let objection = objection(folder, error)?;
        if !HAS_WARNED.swap(true, Ordering::Relaxed) {
            _ = io::stderr().write_all(format!("coxa: warning: {objection}\n").as_bytes());
        }
        None
    }

    fn made_folder(&self) -> Option<&Path> {
        self.checked_folder(|folder| private::create_folder(folder, FOLDER_MODE))
    }

    /// `label` names the entry if it is adopted from a compiler that outlived its program.
    pub fn get(&self, key: Key, label: &str) -> Option<Vec<u8>> {
        let folder = self.checked_folder(private::check_folder)?;
        read(folder, key).or_else(|| {
            let code = Part::abandoned(part_path(folder, key))?.checked_object()?;
            self.put(key, label, &code);
            Some(code)
        })
    }

    /// Compiles an object file and keeps it, even if this process ends before the compiler does.
    pub fn compile_object(
        &self,
        (key, label): (Key, &str),
        compiler: &Compiler,
        text: &str,
    ) -> Result<Vec<u8>, CompileError> {
        let part = self.made_folder().and_then(|folder| Part::create(part_path(folder, key)));
        let mut code = compiler.compile_into(text, Output::Object, &[STACK_SIZES], part.as_ref());
        if part.map(drop).is_some() && code.as_ref().is_err_and(|error| error.0.contains("IO failure")) {
            code = compiler.compile(text, Output::Object, &[STACK_SIZES]);
        }
        code.inspect(|code| self.put(key, label, code))
    }

    pub fn put(&self, key: Key, label: &str, code: &[u8]) {
        static STORES: AtomicU32 = AtomicU32::new(0);
        let Some(folder) = self.made_folder() else { return };
        let unique = format!("{}-{}.{PART}", std::process::id(), STORES.fetch_add(1, Ordering::Relaxed));
        let temporary = path(folder, key, &unique);
        let (keys, label) = ([key, *INSTALLED].map(|key| key.0.to_le_bytes()), label.replace('\n', " "));
        let body = [keys.as_flattened(), label.as_bytes(), b"\n", code].concat();
        let written = File::options().write(true).create_new(true).mode(FILE_MODE).open(&temporary);
        let written = written
            .and_then(|mut file| file.write_all(&[&xxh3_128(&body).to_le_bytes()[..], &body].concat()));
        if written.and_then(|()| fs::rename(&temporary, path(folder, key, ENTRY))).is_err() {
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
            let label = String::from_utf8_lossy(Stored::parse(&fs::read(path).ok()?)?.label).into();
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

fn objection(folder: &Path, error: private::Error) -> Option<String> {
    let advice = "set COXA_CACHE to a folder that only you can write";
    (!matches!(error, private::Error::Io(_)))
        .then(|| format!("the cache in {} is not used, because {error}; {advice}", folder.display()))
}

fn path(folder: &Path, key: Key, extension: &str) -> PathBuf {
    folder.join(format!("{:032x}.{extension}", key.0))
}

/// The compiler's output has no room to say which LLVM wrote it, so its name does.
fn part_path(folder: &Path, key: Key) -> PathBuf {
    path(folder, Key::of((key, *INSTALLED)), PART)
}

pub(crate) fn open_private(path: &Path) -> Option<File> {
    let file = File::open(path).ok()?;
    private::check_file(path, &file.metadata().ok()?).ok().map(|()| file)
}

fn read(folder: &Path, key: Key) -> Option<Vec<u8>> {
    let file = open_private(&path(folder, key, ENTRY))?;
    let bytes = contents(&file).ok()?;
    let stored = Stored::parse(&bytes).filter(|stored| stored.key == key)?;
    // Another LLVM's code is compiled again, if there is one here to do it.
    if stored.llvm != *INSTALLED && Compiler::find().is_ok() {
        return None;
    }
    if file.metadata().ok()?.modified().ok()?.elapsed().is_ok_and(|age| age > TOUCH_INTERVAL) {
        _ = file.set_modified(SystemTime::now());
    }
    Some(stored.code.to_vec())
}

struct Stored<'b> {
    key: Key,
    llvm: Key,
    label: &'b [u8],
    code: &'b [u8],
}

impl<'b> Stored<'b> {
    /// `None` if the checksum is wrong.
    fn parse(mut rest: &'b [u8]) -> Option<Self> {
        let number = |rest: &mut &[u8]| Some(u128::from_le_bytes(rest.split_off(..16)?.try_into().ok()?));
        if number(&mut rest)? != xxh3_128(rest) {
            return None;
        }
        let (key, llvm) = (Key(number(&mut rest)?), Key(number(&mut rest)?));
        let line_end = rest.iter().position(|&byte| byte == b'\n')?;
        Some(Self { key, llvm, label: &rest[..line_end], code: &rest[line_end + 1..] })
    }
}
