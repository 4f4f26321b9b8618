//! Writes each finding when it is first made, so that a crash loses none, and counts its repeats.

use std::fs::{self, File};
use std::hash::{BuildHasher, Hash};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use coxa_object::CodeObject;
use coxa_runtime::diagnostics::print_warning;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::record::{EXTENSION, Finding, Kind, Note, Record};

pub struct Findings {
    folder: PathBuf,
    kinds: Vec<Kind>,
    file: Option<File>,
    /// Each finding's index in `counts`, by its kind and the hash of its identity.
    indexes: FxHashMap<(Kind, u64), usize>,
    counts: Vec<u64>,
    /// The findings whose counts have changed since they were last written.
    recounted: FxHashSet<usize>,
}

impl Findings {
    pub fn new(folder: PathBuf, kinds: Vec<Kind>) -> Self {
        Self {
            folder,
            kinds,
            file: None,
            indexes: FxHashMap::default(),
            counts: Vec::new(),
            recounted: FxHashSet::default(),
        }
    }

    pub fn wants(&self, kind: Kind) -> bool {
        kind == Kind::Incomplete || self.kinds.contains(&kind)
    }

    /// Findings with the same `identity` are repeats. `describe` gives the summary and the notes of the first.
    #[cold]
    pub fn add(
        &mut self,
        kind: Kind,
        identity: impl Hash,
        describe: impl FnOnce(&Path) -> (String, Vec<Note>),
    ) {
        if !self.wants(kind) {
            return;
        }
        let index =
            *self.indexes.entry((kind, FxBuildHasher.hash_one(identity))).or_insert(self.counts.len());
        if let Some(count) = self.counts.get_mut(index) {
            *count += 1;
            self.recounted.insert(index);
            return;
        }
        self.counts.push(1);
        let (summary, notes) = describe(&self.folder);
        self.write(&Record::Found(Finding { kind, summary, notes }));
    }

    pub fn flush_counts(&mut self) {
        for index in std::mem::take(&mut self.recounted) {
            self.write(&Record::Counted(index, self.counts[index]));
        }
    }

    fn write(&mut self, record: &Record) {
        let mut attempt = || -> io::Result<()> {
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(create_file(&self.folder)?),
            };
            file.write_all((serde_json::to_string(record)? + "\n").as_bytes())
        };
        if let Err(error) = attempt() {
            print_warning(format_args!("a finding could not be saved ({error}): {record:?}"));
        }
    }
}

/// A process keeps its ID across `exec`, so the first name may be taken.
fn create_file(folder: &Path) -> io::Result<File> {
    let mut names = (0..).map(|turn| folder.join(format!("{}-{turn}.{EXTENSION}", std::process::id())));
    File::create_new(names.find(|name| !name.exists()).expect("the names have no end"))
}

/// Saves a code object, which may exist only in memory, for its line tables.
pub fn save_object(folder: &Path, object: &Arc<CodeObject>) -> PathBuf {
    let path = folder.join(format!("{:016x}.co", FxBuildHasher.hash_one(object.bytes())));
    if !path.exists() {
        // Without it, the report has addresses in place of lines.
        _ = fs::write(&path, object.bytes());
    }
    path
}
