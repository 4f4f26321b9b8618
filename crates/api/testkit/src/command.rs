//! Runs the `coxa` command. Cargo builds it only for the tests of `coxa-cli`, so those that use this go there.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;
use std::{env, fmt, fs};

/// The values of `--engine` that each use one engine alone.
pub const ENGINES: [&str; 2] = ["interpret", "compile"];

/// Ends a program that hangs. No test comes near it.
const TIME_LIMIT_SECONDS: &str = "300";

/// The user's variables that would change a test's result.
const CLEARED_PREFIXES: [&str; 6] = ["COXA_", "HIP_PATH", "HIPRTC_", "HSA_", "ROCM_", "AMD_"];

/// A run of `coxa` that sees none of the user's settings and writes only under Cargo's target folder.
pub struct Coxa(Command);

pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    command: String,
}

impl Coxa {
    pub fn subcommand(name: &str) -> Self {
        let mut command = Command::new("timeout");
        command.args(["--kill-after=5", TIME_LIMIT_SECONDS]).arg(Self::path()).arg(name);
        for (variable, _) in env::vars_os() {
            if CLEARED_PREFIXES.iter().any(|prefix| variable.to_string_lossy().starts_with(prefix)) {
                command.env_remove(variable);
            }
        }
        command.env("XDG_DATA_HOME", &*SCRATCH).env("COXA_CACHE", SCRATCH.join("cache"));
        Self(command)
    }

    /// `coxa run PROGRAM`. Later arguments go to the program, so set options as variables.
    pub fn run(program: impl AsRef<OsStr>) -> Self {
        Self::subcommand("run").arg(program)
    }

    /// `coxa run sh -c SCRIPT`.
    pub fn shell(script: &str) -> Self {
        Self::run("sh").args(["-c", script])
    }

    pub fn path() -> PathBuf {
        profile_folder().join("coxa")
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.0.arg(argument);
        self
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.0.args(arguments);
        self
    }

    pub fn env(mut self, variable: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(variable, value);
        self
    }

    pub fn engine(self, engine: &str) -> Self {
        self.env("COXA_ENGINE", engine)
    }

    /// The target that the device reports, which also picks among those of a fat binary.
    pub fn gfx(self, target: &str) -> Self {
        self.env("COXA_GFX", target)
    }

    pub fn stderr(mut self, file: std::fs::File) -> Self {
        self.0.stderr(file);
        self
    }

    pub fn finish(mut self) -> Outcome {
        let output = self.0.output().unwrap_or_else(|error| panic!("cannot start {:?}: {error}", self.0));
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let command = format!("{:?}", self.0);
        Outcome { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr), command }
    }
}

impl Outcome {
    #[track_caller]
    pub fn assert_succeeded(&self) -> &Self {
        assert!(self.status.success(), "{self}");
        self
    }

    #[track_caller]
    pub fn assert_exited_with(&self, code: i32) -> &Self {
        assert!(self.status.code() == Some(code), "wanted exit status {code} from {self}");
        self
    }

    /// The program succeeded, and its last line came from `pass()` in `check.h`.
    #[track_caller]
    pub fn assert_passed(&self) -> &Self {
        assert!(self.stdout.lines().last().is_some_and(|line| line.starts_with("PASS")), "{self}");
        self.assert_succeeded()
    }

    #[track_caller]
    pub fn assert_stdout_has(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text), "wanted {text:?} on the standard output of {self}");
        self
    }

    #[track_caller]
    pub fn assert_stderr_has(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "wanted {text:?} on the standard error of {self}");
        self
    }

    /// For `coxa check`, which always ends with a line that counts what it checked.
    #[track_caller]
    pub fn assert_no_finding(&self) -> &Self {
        let is_only_count =
            ["coxa: checked ", "coxa: warning: checked 0 "].iter().any(|it| self.stderr.starts_with(it))
                && self.stderr.lines().count() == 1;
        assert!(is_only_count, "wanted only a count of kernels on the standard error of {self}");
        self
    }

    #[track_caller]
    pub fn assert_no_diagnosis(&self) -> &Self {
        assert!(self.stderr.is_empty(), "wanted nothing on the standard error of {self}");
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { status, stdout, stderr, command } = self;
        write!(formatter, "{command}\n{status}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}

fn profile_folder() -> PathBuf {
    let test_program = env::current_exe().expect("the test program has a path");
    let found = test_program.ancestors().skip(1).find(|folder| folder.join("coxa").is_file());
    found.expect("`coxa` is built, as it is for the tests of coxa-cli").to_owned()
}

/// Where this build of `coxa` unpacks and caches. What earlier builds left is removed.
static SCRATCH: LazyLock<PathBuf> = LazyLock::new(|| {
    let built = fs::metadata(Coxa::path()).expect("`coxa` is readable");
    let parent = profile_folder().join("test-scratch");
    let current = parent.join(format!("{}.{}", built.mtime(), built.mtime_nsec()));
    remove_all_but(&parent, &current);
    current
});

fn remove_all_but(parent: &Path, kept: &Path) {
    for stale in fs::read_dir(parent).into_iter().flatten().flatten().filter(|entry| entry.path() != kept) {
        // Another test program may be removing it too.
        let _ = fs::remove_dir_all(stale.path());
    }
}
