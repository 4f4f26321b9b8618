//! Programs whose device code is SPIR-V, and object files whose code is not linked yet.

use std::fs;
use std::path::PathBuf;

use coxa_testkit::{Build, Coxa, tempdir, toolchain_folder};

fn source(name: &str) -> Build {
    Build::file(format!("tests/programs/{name}.hip")).target("amdgcnspirv").flag("-w")
}

fn has_translator() -> bool {
    let is_there = toolchain_folder().join("spirv").exists();
    if !is_there {
        eprintln!("skipped: scripts/hip-toolchain could not get Khronos's translator");
    }
    is_there
}

fn from_back_end() -> PathBuf {
    source("spirv/simple").flag("-use-spirv-backend").flag("-nogpuinc").bundle_file()
}

fn load(file: impl Into<PathBuf>) -> Coxa {
    Coxa::run(Build::file("tests/programs/spirv/load.hip").executable()).arg(file.into())
}

#[test]
fn a_program_runs_on_devices_of_either_wave_size() {
    if !has_translator() {
        return;
    }
    let program = source("spirv/language").flag("-g").executable();
    for target in ["gfx90a", "gfx1100"] {
        Coxa::run(&program).gfx(target).finish().assert_passed().assert_stdout_has("thread 7 says hello");
    }
    Coxa::run(&program).arg("assert").finish().assert_passed().assert_stderr_has("value == 0");
    let text = fs::read_to_string("tests/programs/spirv/language.hip").unwrap();
    let line = text.lines().position(|line| line.ends_with("// the overrun")).unwrap() + 1;
    let outcome = Coxa::subcommand("check").arg(&program).arg("overrun").finish();
    outcome.assert_stderr_has(&format!("language.hip:{line}"));
}

#[test]
fn the_instruction_suite_agrees_with_the_host() {
    for name in ["bit_fields", "lanes", "rounding"].into_iter().filter(|_| has_translator()) {
        Coxa::run(source(&format!("instructions/{name}")).executable()).finish().assert_passed();
    }
}

#[test]
fn a_module_is_compiled_once_and_can_be_linked_and_inspected() {
    let (bundle, cache) = (from_back_end(), tempdir().unwrap());
    load(&bundle).env("COXA_CACHE", cache.path()).finish().assert_passed();
    let listing = Coxa::subcommand("cache").arg("list").env("COXA_CACHE", cache.path()).finish();
    listing.assert_stdout_has("amdgcnspirv built for gfx90a");
    Coxa::subcommand("inspect").arg(&bundle).finish().assert_stdout_has("1 of 1 kernels can run");
}

#[test]
fn without_a_compiler_the_error_says_what_to_install() {
    let outcome = load(from_back_end()).env("COXA_CLANG", "/nowhere/clang").finish();
    outcome.assert_stderr_has("amdgcnspirv code cannot be built").assert_stderr_has("apt install hipcc");
}

#[test]
fn damaged_and_unknown_instructions_are_named() {
    let bundle = fs::read(from_back_end()).unwrap();
    let module = &bundle[bundle.windows(4).position(|it| it == b"\x03\x02\x23\x07").unwrap()..];
    let folder = tempdir().unwrap();
    let file = folder.path().join("module.spv");
    let with_first = |word: u32| [&module[..20], &word.to_le_bytes(), &module[20..]].concat();
    for (bytes, wanted) in [
        (module[..module.len() / 8 * 4 + 1].to_vec(), "it is cut short"),
        (with_first(0), "an instruction has a wrong length"),
        (with_first(0x1_fffe), "the opcode 65534"),
    ] {
        fs::write(&file, bytes).unwrap();
        load(&file).finish().assert_stderr_has(wanted);
    }
}

#[test]
fn inspect_links_the_object_files_of_both_offload_drivers() {
    for driver in ["--offload-new-driver", "--no-offload-new-driver"] {
        let build = Build::source("#include <hip/hip_runtime.h>\n__global__ void zero(int* it) { *it = 0; }");
        let object =
            build.target("gfx90a").target("gfx1100").flag("-fgpu-rdc").flag(driver).flag("-c").executable();
        let outcome = Coxa::subcommand("inspect").arg(object).finish();
        outcome.assert_stdout_has("gfx90a: 1 of 1 kernels can run").assert_stdout_has("gfx1100: 1 of 1");
    }
}
