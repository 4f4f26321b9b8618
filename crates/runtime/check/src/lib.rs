//! The checks behind `coxa check`. Part of Coxa's implementation, with no stable API.
//!
//! - `instrument` adds a *probe*, a call to the host, before each of a kernel's memory accesses.
//! - `kernel` answers the probes: it checks each access against the `shadow` of the memory, and records it there.
//! - `observer` follows the runtime's allocations and commands, from which `order` works out what is ordered.
//!
//! Findings go to files as [`record`]s, which the command turns into reports.

mod cells;
mod findings;
mod guards;
mod host;
mod instrument;
mod kernel;
mod observer;
mod order;
mod origins;
pub mod record;
mod regions;
mod shadow;
mod transfers;
mod variables;

use std::sync::LazyLock;

use coxa_host::fork::Owner;
use coxa_host::settings::{CHECK_FOLDER, CHECK_KINDS};
use coxa_host::sync::{RankedGuard, RankedLock, rank};

use findings::Findings;
pub use instrument::instrument;
pub use kernel::run_launch;
use record::Kind;

/// All that the checker knows. One lock guards it.
struct State {
    findings: Findings,
    regions: regions::Regions,
    order: order::StreamOrder,
    origins: origins::Origins,
    running_operations: usize,
    /// The host's threads that are waiting for queued work.
    waiting_threads: usize,
    /// Counts the events that could end a kernel's wait.
    progress: u64,
    /// The stream and sequence number of each running host function. Work queued behind one could end a wait too.
    host_functions: Vec<(u64, u64)>,
}

/// The process that is being checked. A forked child has a copy of its state, and must leave that alone.
static OWNER: Owner = Owner::new();

static STATE: LazyLock<Option<RankedLock<rank::Checker, State>>> = LazyLock::new(|| {
    let folder = CHECK_FOLDER.value()?;
    let names = CHECK_KINDS.value();
    let is_wanted =
        |kind: &Kind| names.as_ref().is_none_or(|names| names.split(',').any(|name| name == kind.name()));
    let findings = Findings::new(folder, Kind::ALL.iter().copied().filter(is_wanted).collect());
    OWNER.claim();
    observer::install();
    Some(RankedLock::new(State {
        findings,
        regions: Default::default(),
        order: Default::default(),
        origins: Default::default(),
        running_operations: 0,
        waiting_threads: 0,
        progress: 0,
        host_functions: Vec::new(),
    }))
});

/// Whether this process is being checked. The first call starts the checker.
pub fn is_on() -> bool {
    STATE.is_some()
}

fn is_checked_process() -> bool {
    OWNER.is_this_process()
}

/// Locks the state, and first reports any host accesses that the fault handler has recorded.
fn state() -> RankedGuard<'static, State> {
    let mut state = STATE.as_ref().expect("only a checked process has hooks").lock();
    guards::take_accesses(|access| state.host_accessed(access));
    state
}

impl State {
    fn report_exhaustion(&mut self) {
        let summary = "there was no more memory for the checker's shadow, so some accesses went unchecked";
        self.findings.add(Kind::Incomplete, "shadow", |_| (summary.into(), Vec::new()));
    }
}
