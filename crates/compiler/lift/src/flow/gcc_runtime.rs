//! What is left out when a kernel from GCC is joined into one function.
//!
//! GCC links each OpenMP kernel with libgomp and newlib, whose error paths reach all of `printf`. That is most of the
//! code, and the passes take too long over it. A call to a function that is left out traps and names it, so no result
//! can be wrong. Fragments are made as they are reached, so the CPU's unchecked code has every function.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::code::CodeReader;
use super::routine::{Entry, Routine};
use crate::MAX_JOINED_INSTRUCTIONS;

/// The register in which GCC passes the return address.
const LINK: u8 = 18;
/// Every object with an OpenMP kernel from GCC has this function.
const MARK: &str = "gomp_gcn_enter_kernel";
/// These only print the runtime's own errors, or flush streams at `exit`.
const REPORTERS: [&str; 9] = [
    "gomp_fatal",
    "gomp_vfatal",
    "gomp_error",
    "gomp_verror",
    "gomp_vdebug",
    "__assert_func",
    "cleanup_stdio",
    "stdio_exit_handler",
    "_cleanup_r",
];
const LDS_SETUP: &str = "__gcn_lowlat_init";
const LDS_ALLOCATOR: &str = "__gcn_lowlat_alloc";
/// Its libraries are large and seldom hot, so few copies are made of their routines.
pub(super) const INLINING_BUDGET: usize = 200;
/// It runs only if a task is waiting.
const TASK_SCHEDULER: &str = "gomp_barrier_handle_tasks";
/// The start of the name of each call that makes a task.
const TASK_MAKERS: &str = "GOMP_task";

pub(super) fn is_linked_in(code: CodeReader<'_>) -> bool {
    code.object.functions().iter().any(|function| function.name == MARK)
}

/// The functions that a pointer from another kernel may lead to: those in the object's data, and those whose address
/// some routine takes without calling them. LLVM's calling convention, on which `escape` rests, would admit nearly all.
pub(super) fn pointer_targets(code: CodeReader<'_>) -> Vec<u32> {
    let kernels = code.object.kernels().iter().map(|kernel| kernel.entry as u32);
    let mut targets: BTreeSet<u32> = code.stored_addresses().collect();
    for address in code.function_starts().chain(kernels) {
        let entry = Entry { address, link: Some(LINK) };
        let Some(routine) = Routine::discover(&code, entry, MAX_JOINED_INSTRUCTIONS) else { continue };
        targets.extend(routine.taken_functions().filter(|&function| !is_private(code, function)));
    }
    targets.into_iter().collect()
}

/// The addresses of the functions to leave out.
pub(super) fn left_out(code: CodeReader<'_>, makes_tasks: bool) -> FxHashSet<u32> {
    let functions = code.object.functions();
    if !is_linked_in(code) {
        return FxHashSet::default();
    }
    let is_left_out = |name: &str| REPORTERS.contains(&name) || name == TASK_SCHEDULER && !makes_tasks;
    functions.iter().filter(|function| is_left_out(&function.name)).map(|it| it.address as u32).collect()
}

/// The functions, of those that a kernel reaches, that may have a flat pointer into LDS. `None` if any may. Such
/// pointers come from libgomp's allocator of low-latency memory, which each kernel sets up and few use. Any other would
/// fault.
pub(super) fn flat_lds_users(
    code: CodeReader<'_>,
    reached: impl Iterator<Item = u32>,
) -> Option<Vec<Range<u64>>> {
    let functions: Vec<_> = reached.filter_map(|address| code.function_at(address)).collect();
    let reaches = |name: &str| functions.iter().any(|function| function.name == name);
    let users = functions.iter().filter(|function| [MARK, LDS_SETUP].contains(&&*function.name));
    (reaches(MARK) && !reaches(LDS_ALLOCATOR))
        .then(|| users.map(|it| it.address..it.address + it.size).collect())
}

pub(super) fn makes_tasks(code: CodeReader<'_>, function: u32) -> bool {
    code.function_at(function).is_some_and(|function| function.name.starts_with(TASK_MAKERS))
}

/// Whether a kernel can call it through a pointer only if its own code takes the address. That is so of the regions and
/// tasks that GCC has made functions of, and of the libraries' callbacks, whose names are reserved.
fn is_private(code: CodeReader<'_>, function: u32) -> bool {
    let name = code.function_at(function).map_or("", |function| &function.name);
    // The others are the names of C++, and of what is in a Fortran module.
    let is_reserved = name.starts_with('_') && !name.starts_with("_Z") && !name.contains("_MOD_");
    is_reserved || name.starts_with("gomp_") || name.contains("._omp_fn.")
}
