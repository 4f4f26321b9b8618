//! Writes the stub libraries: `coxa-hip-link CORE_LIBRARY FOLDER`.
//!
//! Each of their symbols is one jump through the core's table, to the function for the library's ABI version.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use coxa_hip::{AbiVersion, Export, exports};

const TABLE: &str = "coxa_hip_entries";

struct Library {
    name: &'static str,
    abi: Option<AbiVersion>,
    /// It exports the symbols that start with this.
    prefix: &'static str,
}

const LIBRARIES: [Library; 7] = [
    Library { name: "libamdhip64.so", abi: None, prefix: "" },
    Library { name: "libamdhip64.so.5", abi: Some(AbiVersion::Hip5), prefix: "" },
    Library { name: "libamdhip64.so.6", abi: Some(AbiVersion::Hip6), prefix: "" },
    Library { name: "libamdhip64.so.7", abi: Some(AbiVersion::Hip7), prefix: "" },
    Library { name: "libhiprtc.so", abi: None, prefix: "hiprtc" },
    Library { name: "libhiprtc.so.6", abi: Some(AbiVersion::Hip6), prefix: "hiprtc" },
    Library { name: "libhiprtc.so.7", abi: Some(AbiVersion::Hip7), prefix: "hiprtc" },
];

fn main() -> ExitCode {
    let arguments: Vec<PathBuf> = env::args_os().skip(1).map(PathBuf::from).collect();
    let [core, folder] = &arguments[..] else {
        eprintln!("usage: coxa-hip-link CORE_LIBRARY FOLDER");
        return ExitCode::from(2);
    };
    match LIBRARIES.into_iter().try_for_each(|library| link(core, folder, library)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("coxa-hip-link: {error}");
            ExitCode::FAILURE
        }
    }
}

fn link(core: &Path, folder: &Path, library: Library) -> Result<(), Box<dyn Error>> {
    let Library { name, abi, prefix } = library;
    let exports: Vec<Export> = exports().filter(|export| export.name.starts_with(prefix)).collect();
    let source = folder.join("stubs.s");
    let script = folder.join("versions.map");
    fs::create_dir_all(folder)?;
    fs::write(&source, assembly(&exports, abi))?;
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

fn assembly(exports: &[Export], abi: Option<AbiVersion>) -> String {
    let stub = |export: &Export| {
        let name = &export.name;
        let jump = jump(export.table_offset(abi));
        format!(
            ".globl {name}\n.type {name}, %function\n.p2align 4\n{name}:\n{jump}\n.size {name}, . - {name}\n"
        )
    };
    exports.iter().map(stub).collect()
}

/// Uses `r11`, which carries no argument.
fn jump(offset: usize) -> String {
    format!("movq {TABLE}@GOTPCREL(%rip), %r11\njmp *{offset}(%r11)")
}

fn version_script(exports: &[Export]) -> String {
    let mut nodes: BTreeMap<&str, String> = BTreeMap::new();
    for export in exports {
        *nodes.entry(export.version).or_default() += &format!("  {};\n", export.name);
    }
    nodes.iter().map(|(version, names)| format!("hip_{version} {{\nglobal:\n{names}}};\n")).collect()
}
