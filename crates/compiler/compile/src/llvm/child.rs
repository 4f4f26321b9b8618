//! Child processes that work whatever the program has done with its environment and with SIGCHLD.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::{io, mem, ptr};

pub(crate) const SHELL: &str = "/bin/sh";

/// A command that loads none of the libraries that the program was given.
pub fn command(path: &Path) -> Command {
    let mut command = Command::new(path);
    command.env_remove("LD_AUDIT").env_remove("LD_PRELOAD");
    command
}

/// As [`command`], in a process group of its own, so that Ctrl-C on the terminal does not reach it.
pub(crate) fn detached_command(path: &Path) -> Command {
    let mut command = command(path);
    command.process_group(0);
    command
}

/// Has the system end a command with SIGXCPU after this much CPU time, and kill it if it goes on.
pub(crate) fn with_time_limit(limited: Command, seconds: usize) -> Command {
    const SCRIPT: &str =
        r#"{ ulimit -c 0; ulimit -t $(($1 + 5)); ulimit -S -t "$1"; } 2>/dev/null; shift; exec "$@""#;
    if !Path::new(SHELL).exists() {
        return limited;
    }
    let mut shell = detached_command(Path::new(SHELL));
    shell
        .args(["-c", SCRIPT, "sh", &seconds.to_string()])
        .arg(limited.get_program())
        .args(limited.get_args());
    shell
}

/// Whether that ended a command, or the last one of a shell.
pub(crate) fn hit_time_limit(status: ExitStatus) -> bool {
    status.signal() == Some(libc::SIGXCPU) || status.code() == Some(128 + libc::SIGXCPU)
}

/// Runs a command to its end. The status is `None` if the program ignores SIGCHLD or reaped the child itself, and
/// the caller must then judge by the child's output.
///
/// Output should go to files. The reader of a pipe would also wait for any process that the program forks meanwhile.
pub fn run(command: &mut Command) -> io::Result<Option<ExitStatus>> {
    Ok(command.spawn()?.wait().ok())
}

/// For a child that waits for children of its own, as clang does for its linker. It would inherit an ignored SIGCHLD.
pub fn restore_sigchld(command: &mut Command) {
    // SAFETY: the first call only reads the disposition, and `signal` is safe between fork and exec.
    unsafe {
        let mut current: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGCHLD, ptr::null(), &mut current);
        // The hook makes the start a full fork, which is slow in a large process.
        if current.sa_sigaction == libc::SIG_IGN {
            command.pre_exec(|| {
                libc::signal(libc::SIGCHLD, libc::SIG_DFL);
                Ok(())
            });
        }
    }
}
