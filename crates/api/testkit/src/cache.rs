//! Built files, cached by the hash of their inputs and shared by every checkout.

use std::fs::{self, File};
use std::hash::Hash;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::Xxh3;

use crate::tools::user_cache;

/// Returns the file called `name` for these inputs, which `build` writes unless an earlier test did.
pub(crate) fn cached(inputs: impl Hash, name: &str, build: impl FnOnce(&Path)) -> PathBuf {
    let mut hasher = Xxh3::new();
    inputs.hash(&mut hasher);
    let folder = user_cache().join("coxa-tests").join(format!("{:032x}", hasher.digest128()));
    fs::create_dir_all(&folder).expect("the test cache is writable");
    let lock = File::open(&folder).expect("the test cache is readable");
    lock.lock().expect("the test cache can be locked");
    let finished = folder.join(name);
    if !finished.exists() {
        let unfinished = folder.join(format!("unfinished-{name}"));
        build(&unfinished);
        fs::rename(unfinished, &finished).expect("the compiler wrote its output");
    }
    finished
}
