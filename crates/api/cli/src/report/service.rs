//! Hands findings to a test runner while the program runs, so that it can fail the test that had them.
//!
//! The runner connects to a socket in the record folder, and sends a verb and its `COXA_CHECK_GROUP` on a line. `take`
//! gets the reports of what that group's processes have found since the last request, and `skip` passes over them.
//! `shown` says that all which was taken has been printed. Until then it is still the command's to print, since the
//! runner may crash.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context;
use coxa_check::record::{self, Finding};

use super::records::{FindingId, Found, Process};
use super::{Suppressions, gather, text};
use crate::supervise::record_files;

const SOCKET: &str = "findings.socket";

/// How long the work that a test has left queued is given to finish.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Service {
    folder: PathBuf,
    suppressions: Arc<Suppressions>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// Each finding's count at the last request.
    seen: HashMap<FindingId, u64>,
    /// For each group, how much of those counts it has taken and not yet shown.
    taken: HashMap<u32, Vec<(FindingId, u64)>>,
    shown: HashMap<FindingId, u64>,
    /// The files that will not change again.
    finished: HashSet<PathBuf>,
}

impl Service {
    pub fn start(folder: &Path, suppressions: Arc<Suppressions>) -> Arc<Self> {
        let service = Arc::new(Self { folder: folder.into(), suppressions, progress: Mutex::default() });
        // The folder's own path may be too long for a socket.
        let bind =
            |folder: File| UnixListener::bind(format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()));
        // Few programs need it, and a runner that cannot connect says so.
        if let Ok(listener) = File::open(folder).and_then(bind) {
            let service = service.clone();
            _ = thread::Builder::new().spawn(move || {
                for stream in listener.incoming().flatten() {
                    let service = service.clone();
                    _ = thread::Builder::new().spawn(move || service.serve(stream));
                }
            });
        }
        service
    }

    /// The findings, with the counts that no runner has shown.
    pub fn left_of(&self, findings: &[Found]) -> Vec<(Finding, u64)> {
        let shown = &self.progress().shown;
        let left = |found: &Found| found.count.saturating_sub(shown.get(&found.id).copied().unwrap_or(0));
        findings
            .iter()
            .filter(|&found| left(found) > 0)
            .map(|found| (found.finding.clone(), left(found)))
            .collect()
    }

    pub fn has_shown_any(&self) -> bool {
        !self.progress().shown.is_empty()
    }

    fn serve(&self, mut stream: UnixStream) {
        let answer = self.answer(&stream).unwrap_or_else(|error| format!("coxa: error: {error:#}\n"));
        _ = stream.write_all(answer.as_bytes());
    }

    fn answer(&self, stream: &UnixStream) -> anyhow::Result<String> {
        let mut request = String::new();
        BufReader::new(stream).read_line(&mut request)?;
        let (verb, group) = request.trim().split_once(' ').context("the request names no group")?;
        let group = group.parse()?;
        if verb == "shown" {
            let Progress { taken, shown, .. } = &mut *self.progress();
            taken
                .remove(&group)
                .into_iter()
                .flatten()
                .for_each(|(id, more)| *shown.entry(id).or_default() += more);
            return Ok(String::new());
        }
        let mut files = record_files(&self.folder, &record::file_suffix(group))?;
        files.retain(|file| !self.progress().finished.contains(file));

        let deadline = Instant::now() + PATIENCE;
        let mut fresh = Vec::new();
        for file in files {
            let process = Process::read(&file, deadline, |status| !status.is_busy)?;
            let progress = &mut *self.progress();
            for Found { id, finding, count } in process.findings {
                let more = count.saturating_sub(progress.seen.insert(id.clone(), count).unwrap_or(0));
                if more > 0 && verb == "take" {
                    progress.taken.entry(group).or_default().push((id, more));
                    fresh.push((finding, more));
                }
            }
            if process.status.has_exited {
                progress.finished.insert(file);
            }
        }
        let (reports, suppressed) = gather(fresh, &self.suppressions);
        Ok(text(&reports, suppressed))
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
