//! A private temporary folder, and the compilers that work in it.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use coxa_compile::llvm::child;
use tempfile::TempDir;

use crate::RtcError;

/// A compiler gets ROCm's paths as options.
const WITHHELD_VARIABLES: [&str; 3] = ["ROCM_PATH", "HIP_PATH", "HIP_DEVICE_LIB_PATH"];
/// LLVM follows an error with a plea for a bug report and its own stack, which help no caller.
const CRASH_REPORT: &str = "PLEASE submit a bug report";

/// The folder is removed when this is dropped.
pub(crate) struct Workspace(TempDir);

impl Workspace {
    pub fn new() -> io::Result<Self> {
        tempfile::Builder::new()
            .prefix("coxa-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .map(Self)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    /// Runs `tool ARGUMENTS -o output` in the caller's folder, and returns what it printed.
    ///
    /// This works in a process that ignores SIGCHLD or reaps every child itself. The exit status is lost
    /// there, so the run counts as a success if it left its output.
    pub fn run(
        &self,
        tool: &Path,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
        output: &Path,
    ) -> Result<String, RtcError> {
        // An earlier run may have left one.
        _ = fs::remove_file(output);
        let log_path = self.file("log");
        let log = File::create(&log_path)?;
        let mut command = child::command(tool);
        command.args(arguments).arg("-o").arg(output).env("TMPDIR", self.path());
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        for variable in WITHHELD_VARIABLES {
            command.env_remove(variable);
        }
        child::restore_sigchld(&mut command);
        let in_context =
            |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", tool.display()));
        let failure = child::run(&mut command).map_err(in_context)?.filter(|status| !status.success());

        let log =
            String::from_utf8_lossy(&fs::read(log_path)?).replace(&format!("{}/", self.path().display()), "");
        let log = log.split(CRASH_REPORT).next().unwrap_or_default().to_owned();
        match failure {
            None if output.exists() => Ok(log),
            None => Err(RtcError::Rejected(format!("{log}{} wrote no output\n", tool.display()))),
            Some(status) if status.code() == Some(1) && !log.is_empty() => Err(RtcError::Rejected(log)),
            Some(status) => Err(RtcError::Rejected(format!("{log}{} ended with {status}\n", tool.display()))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The script gets `-o` as `$0` and the output as `$1`.
    fn run_script(script: &str) -> Result<String, String> {
        let workspace = Workspace::new().unwrap();
        workspace.run("/bin/sh".as_ref(), ["-c", script], &workspace.file("out")).map_err(|it| it.to_string())
    }

    #[test]
    fn the_log_does_not_name_the_temporary_folder() {
        assert_eq!(run_script(r#"echo "wrote $1" >&2; touch "$1""#).unwrap(), "wrote out\n");
    }

    #[test]
    fn each_kind_of_failure_is_told_apart() {
        assert_eq!(run_script("echo refused; exit 1").unwrap_err(), "refused\n");
        assert_eq!(run_script("true").unwrap_err(), "/bin/sh wrote no output\n");
        assert!(run_script(r#"touch "$1"; kill -KILL $$"#).unwrap_err().contains("SIGKILL"));
    }
}
