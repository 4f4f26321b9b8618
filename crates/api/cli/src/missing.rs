//! What a machine lacks, and the one command that supplies it.

use std::io::{self, Write};
use std::process::Command;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Package {
    Llvm,
    Lld,
    Hipcc,
    Gdb,
}

pub enum Remedy {
    Install(Package),
    Run(String),
    /// No command will do, and the problem's text says what will.
    None,
}

#[derive(Default)]
pub struct Missing(Vec<(String, Remedy)>);

/// Each package manager, its command, and its names for the packages in the order of [`Package`].
const MANAGERS: [(&str, &str, [&str; 4]); 3] = [
    ("apt-get", "apt-get install", ["llvm-{llvm}", "lld-{llvm}", "hipcc", "gdb"]),
    ("dnf", "dnf install", ["llvm", "lld", "rocm-hip-devel", "gdb"]),
    ("pacman", "pacman -S", ["llvm", "lld", "hip-runtime-amd", "gdb"]),
];

/// The versions of LLVM to suggest, best first. Debian 12 and Ubuntu 24.04 have the last.
const LLVM_VERSIONS: [u32; 4] = [22, 21, 20, 19];

impl Missing {
    pub fn add(&mut self, problem: impl Into<String>, remedy: Remedy) {
        self.0.push((problem.into(), remedy));
    }

    /// `llvm` is the version that is installed, if one is.
    pub fn write(&self, output: &mut impl Write, llvm: Option<u32>) -> io::Result<()> {
        if self.0.is_empty() {
            return writeln!(output, "Nothing is missing.");
        }
        writeln!(output, "Missing")?;
        let (mut packages, mut commands) = (Vec::new(), Vec::new());
        for (problem, remedy) in &self.0 {
            writeln!(output, "  {problem}")?;
            match remedy {
                Remedy::Install(package) => packages.push(*package),
                Remedy::Run(command) => commands.push(command.clone()),
                Remedy::None => {}
            }
        }
        commands.extend(install_command(&packages, llvm));
        if commands.is_empty() {
            return Ok(());
        }
        writeln!(output, "\nTo fix it\n  {}", commands.join(" && "))
    }
}

fn install_command(packages: &[Package], llvm: Option<u32>) -> Option<String> {
    let (manager, install, names) =
        MANAGERS.into_iter().find(|(manager, ..)| !packages.is_empty() && which::which(manager).is_ok())?;
    // SAFETY: the call has no arguments and cannot fail.
    let sudo = if unsafe { libc::geteuid() } == 0 { "" } else { "sudo " };
    // A new container has no lists of packages.
    let update = if manager == "apt-get" { format!("{sudo}apt-get update && ") } else { String::new() };
    let names = packages.iter().map(|&package| names[package as usize]).collect::<Vec<_>>().join(" ");
    let names = names.replace("{llvm}", &llvm.unwrap_or_else(llvm_on_offer).to_string());
    Some(format!("{update}{sudo}{install} {names}"))
}

fn llvm_on_offer() -> u32 {
    let listed = Command::new("apt-cache").args(["pkgnames", "lld-"]).output();
    let listed =
        String::from_utf8_lossy(&listed.map(|output| output.stdout).unwrap_or_default()).into_owned();
    let [newer @ .., oldest] = LLVM_VERSIONS;
    newer
        .into_iter()
        .find(|version| listed.lines().any(|name| name == format!("lld-{version}")))
        .unwrap_or(oldest)
}
