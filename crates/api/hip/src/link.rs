//! Writes the thin libraries: `coxa-hip-link CORE_LIBRARY FOLDER`.
//!
//! Each of their functions is one jump through the core's table, to the column of the library's HIP version.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use coxa_hip::{Export, Major, exports};

const TABLE: &str = "coxa_hip_entries";

const LIBRARIES: [(&str, Option<Major>); 7] = [
    ("libamdhip64.so", None),
    ("libamdhip64.so.5", Some(Major::Hip5)),
    ("libamdhip64.so.6", Some(Major::Hip6)),
    ("libamdhip64.so.7", Some(Major::Hip7)),
    ("libhiprtc.so", None),
    ("libhiprtc.so.6", Some(Major::Hip6)),
    ("libhiprtc.so.7", Some(Major::Hip7)),
];

fn main() -> ExitCode {
    let arguments: Vec<PathBuf> = env::args_os().skip(1).map(PathBuf::from).collect();
    let [core, folder] = &arguments[..] else {
        eprintln!("usage: coxa-hip-link CORE_LIBRARY FOLDER");
        return ExitCode::from(2);
    };
    match LIBRARIES.into_iter().try_for_each(|(name, major)| link(core, folder, name, major)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("coxa-hip-link: {error}");
            ExitCode::FAILURE
        }
    }
}

fn link(core: &Path, folder: &Path, name: &str, major: Option<Major>) -> Result<(), Box<dyn Error>> {
    let is_compiler = name.starts_with("libhiprtc");
    let exports: Vec<Export> =
        exports().filter(|export| !is_compiler || export.name.starts_with("hiprtc")).collect();
    let (source, script) = (folder.join("stubs.s"), folder.join("versions.map"));
    fs::create_dir_all(folder)?;
    fs::write(&source, assembly(&exports, major))?;
    fs::write(&script, version_script(&exports))?;

    let compiler = env::var_os("CC").unwrap_or("cc".into());
    let mut script_option = OsString::from("--version-script=");
    script_option.push(&script);
    let mut command = Command::new(&compiler);
    command.args(["-shared", "-nostdlib", "-s", "-o"]).arg(folder.join(name)).arg(&source).arg(core);
    command
        .arg(format!("-Wl,-soname,{name},-rpath,$ORIGIN,-z,noexecstack"))
        .arg("-Xlinker")
        .arg(script_option);
    let status =
        command.status().map_err(|cause| format!("could not run {}: {cause}", compiler.display()))?;
    fs::remove_file(source)?;
    fs::remove_file(script)?;
    if status.success() { Ok(()) } else { Err(format!("linking {name} ended with {status}").into()) }
}

fn assembly(exports: &[Export], major: Option<Major>) -> String {
    let stub = |export: &Export| {
        let (name, jump) = (&export.name, jump(export.table_offset(major)));
        format!(
            ".globl {name}\n.type {name}, %function\n.p2align 4\n{name}:\n{jump}\n.size {name}, . - {name}\n"
        )
    };
    exports.iter().map(stub).collect()
}

/// Uses only a register that carries no argument.
fn jump(offset: usize) -> String {
    if cfg!(target_arch = "aarch64") {
        let (high, low) = (offset >> 12, offset & 0xfff);
        format!(
            "adrp x16, :got:{TABLE}\nldr x16, [x16, :got_lo12:{TABLE}]\nadd x16, x16, {high}, lsl 12\n\
             ldr x16, [x16, {low}]\nbr x16"
        )
    } else {
        format!("movq {TABLE}@GOTPCREL(%rip), %r11\njmp *{offset}(%r11)")
    }
}

fn version_script(exports: &[Export]) -> String {
    let mut nodes: BTreeMap<&str, String> = BTreeMap::new();
    for export in exports {
        *nodes.entry(export.version).or_default() += &format!("  {};\n", export.name);
    }
    nodes.iter().map(|(version, names)| format!("hip_{version} {{\nglobal:\n{names}}};\n")).collect()
}
