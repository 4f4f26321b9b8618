//! Reads what the checked processes left, and finds out whether that is all of it.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context;
use coxa_check::record::{EXTENSION, Finding, Record, Status};

use crate::supervise::{RecordFolder, record_files};

/// How long a process that outlives the program is given to end.
const PATIENCE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct Records {
    pub findings: Vec<Found>,
    pub checked: Tally,
    /// Those that `--kernel` left out.
    pub others: Tally,
    /// Why findings may be missing.
    pub losses: Vec<String>,
}

#[derive(Default)]
pub struct Tally {
    pub kernels: BTreeSet<String>,
    pub launches: u64,
}

/// A process's file, and a finding's place among those in it.
pub type FindingId = (Arc<Path>, usize);

pub struct Found {
    pub id: FindingId,
    pub finding: Finding,
    /// How often it happened.
    pub count: u64,
}

/// What one process has written.
#[derive(Default)]
pub struct Process {
    pub findings: Vec<Found>,
    pub status: Status,
    /// Each with whether it was checked.
    kernels: Vec<(String, bool)>,
    is_running: bool,
    is_cut_short: bool,
}

impl Records {
    pub fn read(record_folder: &RecordFolder) -> anyhow::Result<Self> {
        let folder = &record_folder.path;
        let unreadable = || format!("findings were lost, since {} cannot be read", folder.display());
        let mut records = Self::default();
        let deadline = Instant::now() + PATIENCE;
        for file in record_files(folder, &format!(".{EXTENSION}")).with_context(unreadable)? {
            records.add(&file, Process::read(&file, deadline, |_| false).with_context(unreadable)?);
        }
        if let Some(loss) = record_folder.loss() {
            records.losses = vec![loss];
        }
        Ok(records)
    }

    fn add(&mut self, path: &Path, process: Process) {
        let Process { findings, status, kernels, is_running, is_cut_short } = process;
        self.findings.extend(findings);
        for (kernel, is_checked) in kernels {
            if is_checked { &mut self.checked } else { &mut self.others }.kernels.insert(kernel);
        }
        self.checked.launches += status.checked_launches;
        self.others.launches += status.other_launches;
        let loss = match () {
            _ if is_running => "is still running, and what it finds from now on cannot be reported",
            _ if is_cut_short => "ended while it was writing a finding",
            _ if status.is_busy && !status.has_exited => "ended while it had work to check",
            _ => return,
        };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        self.losses.push(format!("process {} {loss}", name.split('-').next().unwrap_or_default()));
    }
}

impl Process {
    /// Until the deadline, it waits for the process to end or to have a status that `will_do`.
    pub fn read(path: &Path, deadline: Instant, will_do: impl Fn(&Status) -> bool) -> io::Result<Self> {
        let mut process = Self::default();
        let text = loop {
            let is_locked = matches!(File::open(path)?.try_lock_shared(), Err(TryLockError::WouldBlock));
            let text = String::from_utf8_lossy(&fs::read(path)?).into_owned();
            let status = text.lines().next().and_then(|line| serde_json::from_str(line).ok());
            process.status = status.unwrap_or_default();
            // A forked child may hold the lock of a process that has ended.
            process.is_running = is_locked && !process.status.has_exited;
            if !process.is_running || will_do(&process.status) || Instant::now() > deadline {
                break text;
            }
            thread::sleep(POLL);
        };
        let path = Arc::<Path>::from(path);
        for line in text.lines().skip(1) {
            match serde_json::from_str(line) {
                Ok(Record::Found(finding)) => {
                    let id = (path.clone(), process.findings.len());
                    process.findings.push(Found { id, finding, count: 1 });
                }
                Ok(Record::Counted(index, latest)) => {
                    process.findings.get_mut(index).into_iter().for_each(|found| found.count = latest);
                }
                Ok(Record::Launched { kernel, is_checked }) => process.kernels.push((kernel, is_checked)),
                Err(_) => process.is_cut_short = true,
            }
        }
        Ok(process)
    }
}
