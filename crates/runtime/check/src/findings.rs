//! Writes each finding when it is first made, so that a crash loses none, and counts its repeats.

use std::cell::RefCell;
use std::fs::File;
use std::hash::{BuildHasher, Hash};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use coxa_host::settings::CHECK_GROUP;
use coxa_object::CodeObject;
use coxa_runtime::diagnostics::print_error;
use coxa_runtime::records;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::options;
use crate::record::{Finding, Kind, Note, Record, SourceTest, Status, file_suffix};

/// Where the records go.
pub struct Folder {
    path: PathBuf,
    /// By their addresses, which no other object can have while they are here.
    saved: RefCell<FxHashMap<usize, (Weak<CodeObject>, PathBuf)>>,
}

impl Folder {
    /// Saves a code object, which may exist only in memory, for its line tables.
    pub fn save_object(&self, object: &Arc<CodeObject>) -> PathBuf {
        let save = || {
            let path = records::object_path(&self.path, object.bytes());
            // Without it, the report has addresses in place of lines.
            _ = records::save(&path, object.bytes());
            (Arc::downgrade(object), path)
        };
        self.saved.borrow_mut().entry(Arc::as_ptr(object) as usize).or_insert_with(save).1.clone()
    }
}

pub struct Findings {
    folder: Folder,
    /// It is locked while the process lives.
    file: Option<File>,
    pub status: Status,
    /// Each finding's index in `counts`, by its kind and the hash of its identity.
    indexes: FxHashMap<(Kind, u64), usize>,
    counts: Vec<u64>,
    /// The findings whose counts have changed since they were last written.
    recounted: FxHashSet<usize>,
    /// Whether something was lost, and `coxa check` could not be told.
    pub has_untold_loss: bool,
}

impl Findings {
    pub fn new(path: PathBuf) -> Self {
        let file = create_file(&path);
        let mut this = Self {
            folder: Folder { path, saved: RefCell::default() },
            file: None,
            status: Status::default(),
            indexes: FxHashMap::default(),
            counts: Vec::new(),
            recounted: FxHashSet::default(),
            has_untold_loss: false,
        };
        match file {
            Ok(file) => this.file = Some(file),
            Err(error) => this.give_up(&error),
        }
        this
    }

    /// Findings with the same `identity` are repeats. `describe` gives the summary and the notes of the first.
    #[cold]
    pub fn add(
        &mut self,
        kind: Kind,
        identity: impl Hash,
        describe: impl FnOnce(&Folder) -> (String, Vec<Note>),
    ) {
        self.add_if(kind, identity, None, describe);
    }

    /// For a finding that holds only if the source passes a test.
    pub fn add_if(
        &mut self,
        kind: Kind,
        identity: impl Hash,
        test: Option<SourceTest>,
        describe: impl FnOnce(&Folder) -> (String, Vec<Note>),
    ) {
        if !options::wants(kind) {
            return;
        }
        let index =
            *self.indexes.entry((kind, FxBuildHasher.hash_one(identity))).or_insert(self.counts.len());
        if let Some(count) = self.counts.get_mut(index) {
            *count += 1;
            self.recounted.insert(index);
            // Otherwise the end of the queued work does this.
            if !self.status.is_busy {
                self.flush();
            }
            return;
        }
        self.counts.push(1);
        let (summary, notes) = describe(&self.folder);
        let is_certain = test.is_none();
        self.write(&Record::Found(Finding { kind, summary: summary.clone(), notes, test }));
        if self.file.is_none() && is_certain {
            print_error(format_args!("this finding could not be kept: {}: {summary}", kind.name()));
        }
    }

    pub fn count_launch(&mut self, is_checked: bool) {
        let count =
            if is_checked { &mut self.status.checked_launches } else { &mut self.status.other_launches };
        *count += 1;
        // A process that is killed during its first launch must not seem to have made none.
        if *count == 1 {
            self.flush();
        }
    }

    /// Writes the status, and the counts that have changed.
    pub fn flush(&mut self) {
        for index in std::mem::take(&mut self.recounted) {
            self.write(&Record::Counted(index, self.counts[index]));
        }
        let line = self.status.line();
        self.attempt(|file| file.write_all_at(line.as_bytes(), 0));
    }

    pub fn write(&mut self, record: &Record) {
        self.attempt(|mut file| file.write_all((serde_json::to_string(record)? + "\n").as_bytes()));
    }

    fn attempt(&mut self, write: impl FnOnce(&File) -> io::Result<()>) {
        if let Some(Err(error)) = self.file.as_ref().map(write) {
            self.give_up(&error);
        }
    }

    fn give_up(&mut self, error: &io::Error) {
        self.file = None;
        print_error(format_args!("findings cannot be kept in {}: {error}", self.folder.path.display()));
        self.has_untold_loss = !records::tell_of_loss(&self.folder.path);
    }
}

/// A process keeps its ID across `exec`, so the first name may be taken.
fn create_file(folder: &Path) -> io::Result<File> {
    let suffix = file_suffix(CHECK_GROUP.value());
    let mut names = (0..).map(|turn| folder.join(format!("{}-{turn}{suffix}", std::process::id())));
    let mut file = File::create_new(names.find(|name| !name.exists()).expect("the names have no end"))?;
    // Where files cannot be locked, a process that is still running looks like one that has ended.
    _ = file.try_lock();
    file.write_all(Status::default().line().as_bytes())?;
    Ok(file)
}
