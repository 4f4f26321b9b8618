//! Runs a program under a tool, with a folder for its processes' records, and outlives it to report.

use std::ffi::c_void;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{self, Path, PathBuf};
use std::process::{Child, ExitCode, ExitStatus};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, ensure};
use coxa_host::settings::{self, DeviceKind};
use coxa_runtime::records::ALL_KEPT;
use tempfile::TempDir;

use crate::options::RuntimeOptions;

/// As in a shell, a program that a signal ends has this status plus the signal's number.
const SIGNAL_STATUS_BASE: i32 = 128;

/// The variables that turn tools on. A process has one tool, so an outer command's must not reach it.
pub fn tool_variables() -> [&'static str; 4] {
    [&settings::CHECK_FOLDER, &settings::COVER_FOLDER, &settings::PROFILE_FOLDER, &settings::DEBUG_FOLDER]
        .map(|setting| setting.variable())
}

pub struct RecordFolder {
    _removed_on_drop: TempDir,
    pub path: PathBuf,
}

impl RecordFolder {
    /// For this subcommand. It refuses the options with which no tool works.
    pub fn new(command: &str, options: &RuntimeOptions) -> anyhow::Result<Self> {
        let device = options.device();
        ensure!(device == DeviceKind::Cpu, "`coxa {command}` runs on the CPU, not on `{device}`");
        ensure!(!options.serves_hsa(), "`coxa {command}` does not work with --hsa");
        let folder = tempfile::Builder::new().prefix(&format!("coxa-{command}")).tempdir();
        let folder = folder.context("cannot make a temporary folder")?;
        let path = path::absolute(folder.path())?;
        File::create(path.join(ALL_KEPT)).with_context(|| format!("cannot write in {}", path.display()))?;
        Ok(Self { _removed_on_drop: folder, path })
    }

    /// Why records may be missing, if a process has said that they are.
    pub fn loss(&self) -> Option<String> {
        let text =
            || format!("a process could not write to {}; TMPDIR can name another place", self.path.display());
        (!self.path.join(ALL_KEPT).exists()).then(text)
    }
}

/// The files in such a folder whose names end in this way, in order.
pub fn record_files(folder: &Path, suffix: &str) -> io::Result<Vec<PathBuf>> {
    let mut files: Vec<_> = fs::read_dir(folder)?.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.as_os_str().as_encoded_bytes().ends_with(suffix.as_bytes()));
    files.sort();
    Ok(files)
}

/// It is opened before the program starts, so that a bad path does not waste the run. What it has stays until then.
pub struct OutputFile {
    path: PathBuf,
    file: File,
}

impl OutputFile {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let file = File::options().write(true).create(true).truncate(false).open(path);
        Ok(Self {
            path: path.into(),
            file: file.with_context(|| format!("cannot write {}", path.display()))?,
        })
    }

    pub fn write(mut self, bytes: &[u8]) -> anyhow::Result<()> {
        let mut write = || {
            if self.file.metadata()?.is_file() {
                self.file.set_len(0)?;
            }
            self.file.write_all(bytes)
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// The program's own status, unless that is 0 and the tool has something to fail it for.
pub fn exit_code(status: ExitStatus, has_failed: bool) -> ExitCode {
    match status.code().unwrap_or_else(|| SIGNAL_STATUS_BASE + status.signal().unwrap_or(0)) {
        0 => u8::from(has_failed).into(),
        code => (code as u8).into(),
    }
}

/// Forwards a request to stop to the child, so that this process lives to report what was found until then.
pub fn wait(mut child: Child) -> io::Result<ExitStatus> {
    static CHILD: AtomicI32 = AtomicI32::new(0);
    extern "C" fn forward(signal: i32, information: &libc::siginfo_t, _context: *mut c_void) {
        // The child has the terminal's interrupt already, and a second would mean more to it.
        if signal != libc::SIGINT || information.si_code != libc::SI_KERNEL {
            // SAFETY: it only sends a signal, to this command's own child.
            unsafe { libc::kill(CHILD.load(Relaxed), signal) };
        }
    }
    // SAFETY: the structure may be all zeros.
    let unset: libc::sigaction = unsafe { std::mem::zeroed() };
    let replace = |signal, action: libc::sigaction| {
        let mut previous = unset;
        // SAFETY: the handler is async-signal-safe, or is the one that was there.
        unsafe { libc::sigaction(signal, &action, &mut previous) };
        (signal, previous)
    };
    let flags = libc::SA_SIGINFO | libc::SA_RESTART;
    let action = libc::sigaction { sa_sigaction: forward as *const () as usize, sa_flags: flags, ..unset };
    CHILD.store(child.id() as i32, Relaxed);
    let previous = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP].map(|signal| replace(signal, action));
    let status = child.wait();
    previous.into_iter().for_each(|(signal, action)| _ = replace(signal, action));
    status
}
