//! The processors that a process has OpenMP code for. OpenMP's runtimes load only code that suits the agent, and ask
//! for the agent before they show any.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use coxa_isa::TargetId;
use coxa_object::{Bytes, CodeObject, Fit, find_openmp_code};
use coxa_runtime::diagnostics::print_warning;

/// Warns if OpenMP's runtime will find no code for the agents, since it then runs on the host and says nothing.
pub fn warn_unless_carried(agent: TargetId) {
    let carried = carried();
    let suits = |id: &TargetId| {
        Fit::of(id.target, agent.target).is_native() && !id.features.conflict_with(agent.features)
    };
    if let Some(first) = carried.first().filter(|_| !carried.iter().any(suits)) {
        print_warning(format_args!(
            "the program's OpenMP code is for {first} and the device is {agent}, so its target regions may run on the \
             host; pass --gfx {first}"
        ));
    }
}

/// From the files that the process has mapped.
pub fn carried() -> Vec<TargetId> {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let code = maps.lines().filter(|line| line.contains(" r-xp "));
    let paths: BTreeSet<&str> = code.filter_map(|line| Some(&line[line.find('/')?..])).collect();
    let objects = paths.into_iter().filter_map(|path| code_in(Path::new(path))).flatten();
    objects.filter_map(|bytes| CodeObject::target_id_of(&bytes).ok()).collect()
}

fn code_in(path: &Path) -> Option<Vec<Bytes>> {
    // SAFETY: the process runs code from the file, so it relies already on the file not shrinking.
    let file = unsafe { memmap2::Mmap::map(&File::open(path).ok()?) }.ok()?;
    find_openmp_code(Bytes::from_owner(file)).ok()
}
