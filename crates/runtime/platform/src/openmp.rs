//! The processors that a process has OpenMP code for. OpenMP's runtimes load only code that suits the agent, and ask for
//! the agent before they show any.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use coxa_isa::Target;
use coxa_object::{Bytes, FatBinary, find_openmp_code};

/// From the files that the process has mapped.
pub fn carried_targets() -> Vec<Target> {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let code = maps.lines().filter(|line| line.contains(" r-xp "));
    let paths: BTreeSet<&str> = code.filter_map(|line| Some(&line[line.find('/')?..])).collect();
    paths
        .into_iter()
        .filter_map(|path| code_in(Path::new(path)))
        .flatten()
        .flat_map(|it| it.targets())
        .collect()
}

fn code_in(path: &Path) -> Option<Vec<FatBinary>> {
    // SAFETY: the process runs code from the file, so it relies already on the file not shrinking.
    let file = unsafe { memmap2::Mmap::map(&File::open(path).ok()?) }.ok()?;
    find_openmp_code(Bytes::from_owner(file)).ok()
}
