//! An entry whose code is still being compiled. The compiler may outlive a short program, whose next run then adopts
//! the output.
//!
//! By then nothing of Coxa's is left to vouch for the file. So a shell waits for the compiler and, if that succeeds,
//! writes the output's `cksum` beside it.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{FILE_MODE, create_file, open_private, read_private};
use crate::llvm::child;

const SHELL: &str = "/bin/sh";
const SCRIPT: &str = r#"output=$1 sum=$2; shift 2; "$@" || exit
umask 022; command -p cksum 2>/dev/null <"$output" >"$sum"; exit 0"#;

/// Three files, which go when it is dropped: the compiler's output, its sum, and the rest of the entry.
pub(crate) struct Pending {
    /// Locked while anything may write to it.
    pub output: File,
    path: PathBuf,
}

impl Pending {
    /// `head` is the encoded entry, with no code. `None` if another compiler is at work there, or on any failure.
    pub(super) fn create(path: PathBuf, head: &[u8]) -> Option<Self> {
        drop(Self::abandoned(path.clone()));
        if !Path::new(SHELL).exists() {
            return None;
        }
        let output =
            File::options().read(true).write(true).create_new(true).mode(FILE_MODE).open(&path).ok()?;
        output.try_lock().ok()?;
        let pending = Self { output, path };
        // Trimming can leave one behind without its output.
        _ = fs::remove_file(pending.head_path());
        create_file(&pending.head_path()).ok()?.write_all(head).ok()?;
        Some(pending)
    }

    /// One whose compiler and program have both ended.
    pub(super) fn abandoned(path: PathBuf) -> Option<Self> {
        let output = open_private(&path)?;
        output.try_lock().is_ok().then(|| Self { output, path })
    }

    /// Runs `compiler`, whose standard output must be [`Self::output`], and then sums that file.
    pub fn wrap(&self, compiler: &Command) -> Command {
        let mut shell = child::detached_command(Path::new(SHELL));
        shell.args(["-c", SCRIPT, "sh"]).arg(&self.path).arg(self.sum_path());
        shell.arg(compiler.get_program()).args(compiler.get_args());
        shell
    }

    pub(super) fn head(&self) -> Option<Vec<u8>> {
        read_private(&self.head_path())
    }

    /// The output, if it is just as a compiler that succeeded left it.
    pub(super) fn verified_output(&self) -> Option<Vec<u8>> {
        let sum = String::from_utf8(read_private(&self.sum_path())?).ok()?;
        let code = read_private(&self.path)?;
        let is_same = sum.split_whitespace().eq([cksum(&code).to_string(), code.len().to_string()]);
        (is_same && !code.is_empty()).then_some(code)
    }

    // Both end as the output's path does, so that the cache trims and clears them.
    fn sum_path(&self) -> PathBuf {
        self.path.with_extension("sum.part")
    }

    fn head_path(&self) -> PathBuf {
        self.path.with_extension("head.part")
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        // The output goes last, since it holds the name for the other two.
        for path in [&self.head_path(), &self.sum_path(), &self.path] {
            _ = fs::remove_file(path);
        }
    }
}

/// POSIX's sum is of the bytes and then of their count, in as few bytes as hold it.
fn cksum(bytes: &[u8]) -> u32 {
    static CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_CKSUM);
    let count_bytes = (usize::BITS - bytes.len().leading_zeros()).div_ceil(8) as usize;
    let mut digest = CRC.digest();
    digest.update(bytes);
    digest.update(&bytes.len().to_le_bytes()[..count_bytes]);
    digest.finalize()
}
