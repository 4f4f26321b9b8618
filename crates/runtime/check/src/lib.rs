//! The checks behind `coxa check`. Part of Coxa's implementation, with no stable API.
//!
//! `instrument` makes each kernel ask before every access, `kernel` answers, and `observer` follows the runtime.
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

use std::env;
use std::sync::{LazyLock, MutexGuard};

use coxa_host::fork::Owner;
use coxa_host::sync::Lock;

use findings::Findings;
pub use instrument::instrument;
pub use kernel::run_launch;
use record::Kind;

/// All that the checker knows. One lock guards it.
struct State {
    findings: Findings,
    regions: regions::Regions,
    order: order::Order,
    origins: origins::Origins,
    /// How many operations are running, and how many of the host's threads are waiting for some.
    running: usize,
    waiting: usize,
    /// Counts what could end a kernel's wait.
    progress: u64,
    /// The stream and place of each host function that is running. Work behind one could end a wait too.
    callbacks: Vec<(u64, u64)>,
}

/// The process that is being checked. A forked child has a copy of its state, and must leave that alone.
static OWNER: Owner = Owner::new();

static STATE: LazyLock<Option<Lock<State>>> = LazyLock::new(|| {
    let folder = env::var_os(record::FOLDER_VARIABLE).filter(|folder| !folder.is_empty())?;
    let names = env::var(record::KINDS_VARIABLE).ok();
    let is_wanted =
        |kind: &Kind| names.as_ref().is_none_or(|names| names.split(',').any(|name| name == kind.name()));
    let findings = Findings::new(folder.into(), Kind::ALL.iter().copied().filter(is_wanted).collect());
    OWNER.claim();
    observer::install();
    let (regions, order, origins, callbacks) = Default::default();
    let state = State { findings, regions, order, origins, running: 0, waiting: 0, progress: 0, callbacks };
    Some(Lock::new(state))
});

/// Whether this process is being checked. The first call starts the checker.
pub fn is_on() -> bool {
    STATE.is_some()
}

fn is_checked_process() -> bool {
    OWNER.is_this_process()
}

fn state() -> MutexGuard<'static, State> {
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
