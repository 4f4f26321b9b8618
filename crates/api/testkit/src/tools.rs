//! The compilers and LLVM tools that `scripts/hip-toolchain` installs.

use std::env;
use std::path::PathBuf;
use std::process::Command;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hipcc {
    /// The distribution's `hipcc`. On Debian 12 that is HIP 5.2 and clang 15, which default to C++11.
    Hip5,
    /// HIP 6.4, or else 6.2, and clang 22.
    Hip6,
}

impl Hipcc {
    pub fn command(self) -> Command {
        Command::new(self.path())
    }

    pub(crate) fn version_header(self) -> PathBuf {
        let root = if self == Self::Hip5 { "/usr".into() } else { toolchain_folder().join("rocm6") };
        root.join("include/hip/hip_version.h")
    }

    pub(crate) fn path(self) -> PathBuf {
        installed(toolchain_folder().join(if self == Self::Hip5 { "bin/hipcc5" } else { "bin/hipcc6" }))
    }
}

/// A program of LLVM 22, such as `llvm-mc`, `llvm-objdump` or `clang`.
pub fn llvm_tool(name: &str) -> Command {
    let private = toolchain_folder().join("llvm/bin").join(name);
    Command::new(if private.exists() {
        private
    } else {
        installed(format!("/usr/lib/llvm-22/bin/{name}").into())
    })
}

/// Holds the compilers in `bin`, and HIP 6's headers and device libraries in `rocm6`.
pub fn toolchain_folder() -> PathBuf {
    env::var_os("HIP_TOOLCHAIN").map_or_else(|| user_cache().join("hip-toolchain"), PathBuf::from)
}

/// Runs a command that must succeed, and returns its standard output.
pub fn output_of(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed ({}):\n{errors}", output.status);
    output.stdout
}

/// Builds a C source for the host. Paths in the flags are relative to the output's folder.
pub fn build_c(compiler: &str, output: PathBuf, source: &str, flags: &[&str]) -> PathBuf {
    let input = output.with_extension("c");
    std::fs::write(&input, source).expect("the output's folder is writable");
    let folder = output.parent().expect("the output has a folder");
    output_of(Command::new(compiler).current_dir(folder).arg(input).args(flags).arg("-o").arg(&output));
    output
}

pub(crate) fn user_cache() -> PathBuf {
    env::home_dir().expect("the user has a home folder").join(".cache")
}

fn installed(path: PathBuf) -> PathBuf {
    assert!(path.exists(), "{} is missing; scripts/hip-toolchain installs it", path.display());
    path
}
