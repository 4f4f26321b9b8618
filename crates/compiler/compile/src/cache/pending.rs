//! An entry whose code is still being compiled. Its lock lets one compiler at a time work on a key. That compiler may
//! outlive a short program, whose next run then adopts the output.
//!
//! By then nothing of Coxa's is left to vouch for the file. So a shell waits for the compiler and, if that succeeds,
//! writes the output's `cksum` beside it.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use coxa_host::private;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::entry::Encoded;
use super::{Entry, FILE_MODE, create_file, read_private};
use crate::Key;
use crate::llvm::child::{self, SHELL};

const SCRIPT: &str = r#"output=$1 sum=$2; shift 2; "$@" || exit
umask 022; command -p cksum 2>/dev/null <"$output" >"$sum"; exit 0"#;

/// Three files, which go when it is dropped: the compiler's output, its sum, and the rest of the entry.
pub(crate) struct Pending {
    /// Locked while anything may write to it.
    pub output: File,
    path: PathBuf,
}

pub(crate) enum Unclaimed {
    /// Another program, or a compiler that one left behind, has it.
    Busy,
    Impossible,
}

impl Pending {
    /// It may hold what an earlier owner left.
    pub(super) fn claim(path: PathBuf, may_create: bool) -> Result<Self, Unclaimed> {
        let mut options = File::options();
        options.read(true).write(true).create(may_create).mode(FILE_MODE).custom_flags(libc::O_NOFOLLOW);
        let output = options.open(&path).map_err(|_| Unclaimed::Impossible)?;
        let opened = output.metadata().map_err(|_| Unclaimed::Impossible)?;
        private::check_file(&path, &opened).map_err(|_| Unclaimed::Impossible)?;
        match output.try_lock() {
            // The last owner may have deleted it since it was opened.
            Ok(()) if fs::metadata(&path).is_ok_and(|named| named.ino() == opened.ino()) => {
                Ok(Self { output, path })
            }
            Ok(()) | Err(TryLockError::WouldBlock) => Err(Unclaimed::Busy),
            Err(TryLockError::Error(_)) => Err(Unclaimed::Impossible),
        }
    }

    /// Makes it ready for the code that `entry` still lacks.
    pub fn start(&self, key: Key, entry: &Entry<impl Serialize>) -> io::Result<()> {
        fs::metadata(SHELL)?;
        _ = fs::remove_file(sum_path(&self.path));
        _ = fs::remove_file(head_path(&self.path));
        self.output.set_len(0)?;
        create_file(&head_path(&self.path))?.write_all(&entry.encode(key))
    }

    /// Runs `compiler`, whose standard output must be [`Self::output`], and then sums that file.
    pub fn wrap(&self, compiler: &Command) -> Command {
        let mut shell = child::detached_command(Path::new(SHELL));
        shell.args(["-c", SCRIPT, "sh"]).arg(&self.path).arg(sum_path(&self.path));
        shell.arg(compiler.get_program()).args(compiler.get_args());
        shell
    }
}

/// What a compiler has finished at `path`, whoever holds the lock. The code is that compiler's output.
pub(super) fn finished_entry<Metadata: DeserializeOwned>(path: &Path, key: Key) -> Option<Entry<Metadata>> {
    let sum = String::from_utf8(read_private(&sum_path(path))?).ok()?;
    let (head, code) = (read_private(&head_path(path))?, read_private(path)?);
    let head = Encoded::parse(&head).filter(|head| head.key == key)?.decode()?;
    let is_same = sum.split_whitespace().eq([cksum(&code).to_string(), code.len().to_string()]);
    (is_same && !code.is_empty()).then_some(Entry { code, ..head })
}

// Both end as the output's path does, so that the cache trims and clears them.
fn sum_path(output: &Path) -> PathBuf {
    output.with_extension("sum.part")
}

fn head_path(output: &Path) -> PathBuf {
    output.with_extension("head.part")
}

impl Drop for Pending {
    fn drop(&mut self) {
        // The output goes last, since it holds the name for the other two.
        for path in [&head_path(&self.path), &sum_path(&self.path), &self.path] {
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
