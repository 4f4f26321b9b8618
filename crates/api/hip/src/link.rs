//! Writes the stub libraries: `coxa-hip-link CORE_LIBRARY HSA_ARCHIVE FOLDER`.
//!
//! Each of their symbols is one jump through a table, to the function for the library's ABI version. Rust itself
//! cannot give a shared library's symbols the versions that clients ask for.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use coxa_hip::{AbiVersion, DESCRIBER, exports};

type Result = std::result::Result<(), Box<dyn Error>>;

/// A name, its ABI version, and what the names of its symbols start with.
const HIP_LIBRARIES: [(&str, Option<AbiVersion>, &str); 7] = [
    ("libamdhip64.so", None, ""),
    ("libamdhip64.so.5", Some(AbiVersion::Hip5), ""),
    ("libamdhip64.so.6", Some(AbiVersion::Hip6), ""),
    ("libamdhip64.so.7", Some(AbiVersion::Hip7), ""),
    ("libhiprtc.so", None, "hiprtc"),
    ("libhiprtc.so.6", Some(AbiVersion::Hip6), "hiprtc"),
    ("libhiprtc.so.7", Some(AbiVersion::Hip7), "hiprtc"),
];

const HSA_SONAME: &str = "libhsa-runtime64.so.1";
/// The file name under which the audit library expects the HSA library that shares HIP's devices.
const HSA_BESIDE_HIP: &str = "libcoxa_hsa.so";

/// What 32-bit processes load in place of the audit library and the preloaded one.
const I386_LIBRARY: &str = "libcoxa_i386.so";

const STUB_OPTIONS: [&str; 3] = ["-nostdlib", "-s", "-Wl,-rpath,$ORIGIN"];
/// Neither thread-locals nor lazy binding may need the dynamic loader's lock: see `coxa_host`'s threads.
const ARCHIVE_OPTIONS: [&str; 5] = [
    "-Wl,-S,--gc-sections,-z,nodelete,--wrap=__cxa_thread_atexit_impl,-z,now",
    "-lgcc_s",
    "-lpthread",
    "-lm",
    "-ldl",
];

struct Stub {
    name: String,
    version: String,
    jump: String,
}

fn main() -> ExitCode {
    let arguments: Vec<PathBuf> = env::args_os().skip(1).map(PathBuf::from).collect();
    let [core, hsa_archive, folder] = &arguments[..] else {
        eprintln!("usage: coxa-hip-link CORE_LIBRARY HSA_ARCHIVE FOLDER");
        return ExitCode::from(2);
    };
    match link_all(core, hsa_archive, folder) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("coxa-hip-link: {error}");
            ExitCode::FAILURE
        }
    }
}

fn link_all(core: &Path, hsa_archive: &Path, folder: &Path) -> Result {
    fs::create_dir_all(folder)?;
    for (name, abi, prefix) in HIP_LIBRARIES {
        let stubs = exports().filter(|export| export.name.starts_with(prefix)).map(|export| Stub {
            version: format!("hip_{}", export.version),
            jump: jump_through("coxa_hip_entries", export.table_offset(abi)),
            name: export.name,
        });
        link_library(&folder.join(name), name, stubs.collect(), core, &STUB_OPTIONS)?;
    }

    link_library(&folder.join(HSA_SONAME), HSA_SONAME, hsa_stubs(), hsa_archive, &ARCHIVE_OPTIONS)?;
    let mut beside = hsa_stubs();
    for stub in beside.iter_mut().filter(|stub| stub.name == "hsa_init") {
        stub.jump = jump_to("coxa_hsa_init_beside_hip");
    }
    link_library(&folder.join(HSA_BESIDE_HIP), HSA_SONAME, beside, core, &STUB_OPTIONS)?;

    // An audit library that has only this function is never asked. `coxa-kfd` says why the storage is there.
    let nothing = function("la_version", "movl $1, %eax\nret") + ".section .tbss\n.zero 1\n";
    link(&folder.join(I386_LIBRARY), &nothing, None, ["-m32", "-shared", "-nostdlib", "-s"])?;

    let main = function("main", &jump_to("coxa_describe_main"));
    link(&folder.join(DESCRIBER), &main, Some(core), ["-s", "-Wl,-rpath,$ORIGIN"])
}

fn hsa_stubs() -> Vec<Stub> {
    let stub = |(index, &name): (usize, &&str)| Stub {
        name: name.into(),
        version: "ROCR_1".into(),
        jump: jump_through("coxa_hsa_entries", index * size_of::<coxa_hsa::Function>()),
    };
    coxa_hsa::calls().flat_map(|call| call.names).enumerate().map(stub).collect()
}

fn link_library(output: &Path, soname: &str, stubs: Vec<Stub>, code: &Path, options: &[&str]) -> Result {
    let script = output.with_file_name("versions.map");
    fs::write(&script, version_script(&stubs))?;
    let assembly: String = stubs.iter().map(|stub| function(&stub.name, &stub.jump)).collect();
    let own =
        ["-shared", "-Xlinker", "-soname", "-Xlinker", soname, "-Xlinker", "--version-script", "-Xlinker"];
    let own = own.map(OsStr::new).into_iter().chain([script.as_os_str()]);
    link(output, &assembly, Some(code), own.chain(options.iter().map(OsStr::new)))?;
    Ok(fs::remove_file(script)?)
}

fn link(
    output: &Path,
    assembly: &str,
    code: Option<&Path>,
    options: impl IntoIterator<Item: AsRef<OsStr>>,
) -> Result {
    let source = output.with_file_name("stubs.s");
    fs::write(&source, assembly)?;
    let compiler = env::var_os("CC").unwrap_or("cc".into());
    let mut command = Command::new(&compiler);
    command.arg("-o").args([output, &source]).args(code).arg("-Wl,-z,noexecstack").args(options);
    let status =
        command.status().map_err(|cause| format!("could not run {}: {cause}", compiler.display()))?;
    fs::remove_file(source)?;
    if status.success() {
        Ok(())
    } else {
        Err(format!("linking {} ended with {status}", output.display()).into())
    }
}

fn function(name: &str, body: &str) -> String {
    format!(".globl {name}\n.type {name}, %function\n.p2align 4\n{name}:\n{body}\n.size {name}, . - {name}\n")
}

/// Uses `r11`, which carries no argument.
fn jump_through(table: &str, offset: usize) -> String {
    format!("movq {table}@GOTPCREL(%rip), %r11\njmp *{offset}(%r11)")
}

fn jump_to(function: &str) -> String {
    format!("jmp *{function}@GOTPCREL(%rip)")
}

fn version_script(stubs: &[Stub]) -> String {
    let mut nodes: BTreeMap<&str, String> = BTreeMap::new();
    for stub in stubs {
        *nodes.entry(&stub.version).or_default() += &format!("  {};\n", stub.name);
    }
    nodes.iter().map(|(version, names)| format!("{version} {{\nglobal:\n{names}local: *;\n}};\n")).collect()
}
