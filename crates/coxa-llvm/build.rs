//! Names this build of the translator by its sources, so that no other build's cached code is used.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

const TRANSLATOR: [&str; 10] =
    ["object", "isa", "ir", "lift", "workgroup", "codegen", "llvm", "engine", "nvidia", "check"];

fn hash_tree(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if !path.is_dir() {
        return fs::read(path).map(|bytes| bytes.hash(hasher));
    }
    let mut children = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    children.sort();
    children.iter().try_for_each(|child| hash_tree(child, hasher))
}

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for sources in TRANSLATOR.map(|name| format!("../coxa-{name}/src")) {
        if Path::new(&sources).exists() {
            println!("cargo::rerun-if-changed={sources}");
            hash_tree(Path::new(&sources), &mut hasher)?;
        }
    }
    println!("cargo::rustc-env=COXA_TRANSLATOR_HASH={:016x}", hasher.finish());
    Ok(())
}
