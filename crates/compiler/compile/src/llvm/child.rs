//! Child processes that work whatever the program has done with its environment and with SIGCHLD.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::{io, mem, ptr};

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
