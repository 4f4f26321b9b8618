//! Names this build of Coxa by all that it is made from, so that no other build's cached code is used.
//!
//! It takes every crate, since a list of those that shape a kernel's code would go stale.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// What a crate's folder holds that is no part of the build.
const LEFT_OUT: [&str; 4] = ["tests", "benches", "examples", "target"];

/// The files and folders of the workspace that the crate in `own` belongs to.
pub fn inputs(own: &Path) -> io::Result<Vec<PathBuf>> {
    let root = own.ancestors().skip(1).find(|folder| folder.join("Cargo.lock").exists());
    let root = root.ok_or_else(|| io::Error::other("there is no Cargo.lock above this crate"))?;
    let crates = own.ancestors().find(|folder| folder.parent() == Some(root)).unwrap_or(own);
    let mut inputs = vec![root.join("Cargo.lock"), root.join("Cargo.toml")];
    add_crates(crates, &mut inputs)?;
    Ok(inputs)
}

fn add_crates(folder: &Path, inputs: &mut Vec<PathBuf>) -> io::Result<()> {
    let is_crate = folder.join("Cargo.toml").exists();
    for child in children(folder)? {
        if !is_crate && child.is_dir() {
            add_crates(&child, inputs)?;
        } else if !LEFT_OUT.iter().any(|name| child.ends_with(name)) {
            inputs.push(child);
        }
    }
    Ok(())
}

/// In order, and without the hidden files that editors leave.
fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(fs::DirEntry::file_name);
    Ok(entries.iter().map(fs::DirEntry::path).collect())
}

pub fn digest(paths: &[PathBuf]) -> io::Result<u64> {
    let mut hasher = DefaultHasher::new();
    for path in paths {
        path.file_name().hash(&mut hasher);
        if path.is_dir() {
            digest(&children(path)?)?.hash(&mut hasher);
        } else {
            fs::read(path)?.hash(&mut hasher);
        }
    }
    Ok(hasher.finish())
}

fn main() -> io::Result<()> {
    let inputs = inputs(&env::current_dir()?)?;
    for input in &inputs {
        println!("cargo::rerun-if-changed={}", input.display());
    }
    let rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into())).arg("--version").output()?;
    let rustc = String::from_utf8_lossy(&rustc.stdout);
    println!("cargo::rustc-env=COXA_BUILD={:016x} {}", digest(&inputs)?, rustc.trim());
    Ok(())
}
