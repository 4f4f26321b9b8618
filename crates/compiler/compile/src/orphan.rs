//! The output of a compiler that may outlive its program, so that a short program's next run still gains from it.
//!
//! Nothing of Coxa's is left then to vouch for the file. So a shell waits for the compiler and, if that succeeds,
//! writes the output's `cksum` beside it.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Output;
use crate::cache::{FILE_MODE, open_private};
use crate::compiler::{child_command, contents};

const SHELL: &str = "/bin/sh";
const SCRIPT: &str = r#"output=$1 sum=$2; shift 2; "$@" || exit
umask 022; command -p cksum 2>/dev/null <"$output" >"$sum"; exit 0"#;

/// Its files go when it is dropped. The output is locked while anything may write to it.
pub(crate) struct Part {
    pub file: File,
    path: PathBuf,
}

impl Part {
    /// `None` if another compiler is at work there, or if it cannot be done.
    pub fn create(path: PathBuf) -> Option<Self> {
        drop(Self::abandoned(path.clone()));
        let mut options = File::options();
        options.read(true).write(true).create_new(true).mode(FILE_MODE);
        let file = Path::new(SHELL).exists().then(|| options.open(&path).ok())??;
        file.try_lock().is_ok().then(|| Self { file, path })
    }

    pub fn abandoned(path: PathBuf) -> Option<Self> {
        let file = open_private(&path)?;
        file.try_lock().is_ok().then(|| Self { file, path })
    }

    /// Ends as the output's path does, so that the cache trims and clears both.
    fn sum_path(&self) -> PathBuf {
        self.path.with_extension("sum.part")
    }

    /// Runs `compiler`, whose standard output must be this file, and then sums the file.
    pub fn summing(&self, compiler: &Command) -> Command {
        let mut shell = child_command(Path::new(SHELL));
        shell.args(["-c", SCRIPT, "sh"]).arg(&self.path).arg(self.sum_path());
        shell.arg(compiler.get_program()).args(compiler.get_args());
        shell
    }

    /// The object file, if it is just as a compiler that succeeded left it.
    pub fn checked_object(&self) -> Option<Vec<u8>> {
        let sum = String::from_utf8(contents(&open_private(&self.sum_path())?).ok()?).ok()?;
        let code = contents(&self.file).ok()?;
        let is_same = sum.split_whitespace().eq([cksum(&code).to_string(), code.len().to_string()]);
        (is_same && Output::Object.is_whole(&code)).then_some(code)
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        _ = fs::remove_file(self.sum_path());
        _ = fs::remove_file(&self.path);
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
