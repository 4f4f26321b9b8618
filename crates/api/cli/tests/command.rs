//! The command itself: what `run` and `env` set up, and what the other subcommands report.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use coxa_testkit::{Build, Coxa, Hipcc, assemble, output_of, tempdir};

fn kernels() -> PathBuf {
    Build::file("tests/programs/launch/module-kernels.hip").target("gfx90a").target("gfx1100").bundle_file()
}

#[test]
fn options_end_at_the_program_whose_status_and_signals_are_its_own() {
    let options =
        ["--gfx", "gfx1100", "--devices=2", "sh", "-c", r#"echo "$COXA_GFX $COXA_DEVICES" "$@"; exit 7"#];
    let outcome = Coxa::subcommand("run").args(options).args(["sh", "--gfx", "--help", "--"]).finish();
    assert_eq!(outcome.assert_exited_with(7).assert_no_diagnosis().stdout, "gfx1100 2 --gfx --help --\n");
    assert_eq!(Coxa::shell("kill -USR1 $$").finish().status.signal(), Some(libc::SIGUSR1));
}

#[test]
fn what_cannot_be_run_gets_the_status_that_a_shell_gives() {
    Coxa::run("Cargo.toml").finish().assert_exited_with(127).assert_stderr_has("did you mean ./Cargo.toml?");
    Coxa::run("./Cargo.toml").finish().assert_exited_with(126).assert_stderr_has("Permission denied");
    let outcome = Coxa::subcommand("run").args(["--gfx", "gfx90", "true"]).finish();
    outcome.assert_exited_with(2).assert_stderr_has("gfx1201");
}

#[test]
fn coxa_wins_over_an_rpath_and_a_full_path() {
    let folder = tempdir().unwrap();
    let cc = |arguments: &[&str]| output_of(Command::new("cc").current_dir(&folder).args(arguments));
    fs::write(folder.path().join("other.c"), "int hipRuntimeGetVersion(int* it) { return *it = 0; }")
        .unwrap();
    fs::copy("tests/programs/loader/version.c", folder.path().join("version.c")).unwrap();
    for (file, major) in [("libamdhip64.so.5", 5), ("libamdhip64-0123abcd.so.7.1.2", 7)] {
        cc(&["-shared", "other.c", "-o", file, &format!("-Wl,-soname,{file}")]);
        cc(&["version.c", "-ldl", "-o", "plain"]);
        cc(&[
            "version.c",
            "-ldl",
            "-o",
            "linked",
            "-Wl,--no-as-needed,--disable-new-dtags,-rpath,$ORIGIN",
            file,
        ]);
        let [plain, linked, other] = ["plain", "linked", file].map(|name| folder.path().join(name));
        assert_eq!(output_of(&mut Command::new(&linked)), b"HIP 0\n");

        for run in [Coxa::run(&linked), Coxa::run(&plain).arg(&other)] {
            let outcome = run.env("LD_LIBRARY_PATH", folder.path()).finish();
            outcome.assert_succeeded().assert_no_diagnosis().assert_stdout_has(&format!("HIP {major}\n"));
        }
    }
}

#[test]
fn rocm_path_shows_coxa_over_the_real_rocm() {
    let real = tempdir().unwrap();
    for file in ["lib/libamd_comgr.so", "lib/libamdhip64.so", "bin/hipconfig", "include/real.h"] {
        fs::create_dir_all(real.path().join(file).parent().unwrap()).unwrap();
        fs::write(real.path().join(file), "real\n").unwrap();
    }
    let script = r#"cd "$(hipconfig -p)" && cat lib/libamd_comgr.so include/real.h && head -c4 lib/libamdhip64.so &&
        bin/hipconfig --version -n && rocm_agent_enumerator"#;
    // A run inside another sees the same.
    let nested = Coxa::run(Coxa::path()).args(["run", "sh", "-c", script]);
    for run in [Coxa::shell(script), nested] {
        let outcome = run.env("ROCM_PATH", real.path()).gfx("gfx942").env("COXA_DEVICES", "2").finish();
        assert_eq!(outcome.assert_succeeded().stdout, "real\nreal\n\x7fELF6.4.43484-0\ngfx942\ngfx942\n");
    }
}

#[test]
fn the_system_hipcc_still_compiles_under_coxa() {
    let folder = tempdir().unwrap();
    let hipcc = Hipcc::Hip5.command();
    let run =
        Coxa::run(hipcc.get_program()).args(["--genco", "tests/programs/launch/module-kernels.hip", "-o"]);
    run.arg(folder.path().join("out.co")).finish().assert_succeeded();
}

#[test]
fn env_can_be_evaluated_twice_from_an_odd_folder_and_repairs_its_files() {
    let folder = tempdir().unwrap();
    let script = r#"eval "$("$0" env)"; first=$(env); eval "$("$0" env)"; [ "$first" = "$(env)" ] && echo "$LD_AUDIT""#;
    let audit_library = || {
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).arg(Coxa::path()).env("XDG_DATA_HOME", folder.path().join("it's é"));
        PathBuf::from(String::from_utf8(output_of(&mut shell)).unwrap().trim_end())
    };
    let path = audit_library();
    assert!(path.starts_with(folder.path()));
    let whole = fs::read(&path).unwrap();
    fs::write(&path, &whole[..100]).unwrap();
    assert!(fs::read(audit_library()).unwrap() == whole);
}

#[test]
fn a_home_that_cannot_hold_the_libraries_falls_back_to_a_temporary_folder() {
    let folder = tempdir().unwrap();
    for data_home in [Path::new("/dev/null"), &folder.path().join("with:colon")] {
        let outcome = Coxa::shell("echo $LD_AUDIT")
            .env("XDG_DATA_HOME", data_home)
            .env("TMPDIR", folder.path())
            .finish();
        outcome.assert_succeeded().assert_stdout_has(&format!("{}/coxa-", folder.path().display()));
    }
}

#[test]
fn info_says_what_is_there_and_what_is_missing() {
    Coxa::subcommand("info")
        .finish()
        .assert_succeeded()
        .assert_stdout_has("GiB, as gfx90a")
        .assert_stdout_has("LLVM 2")
        .assert_stdout_has("\nNothing is missing.\n");
    let bare = Coxa::subcommand("info").env("COXA_LLC", "/nowhere").env("COXA_CLANG", "/nowhere").finish();
    assert_eq!(bare.assert_succeeded().stdout.matches("missing: ").count(), 2, "{bare}");
    assert!(bare.stdout.ends_with("To fix it\n  unset COXA_LLC && unset COXA_CLANG\n"), "{bare}");
}

#[test]
fn info_ends_with_the_command_that_installs_what_is_missing() {
    let path = tempdir().unwrap();
    for tool in ["timeout", "apt-get"] {
        std::os::unix::fs::symlink(Path::new("/usr/bin").join(tool), path.path().join(tool)).unwrap();
    }
    let outcome = Coxa::subcommand("info").env("PATH", path.path()).finish();
    outcome.assert_succeeded().assert_stdout_has("\nMissing\n").assert_stdout_has("  gdb with Python");
    let last = outcome.stdout.lines().last().unwrap();
    assert!(last.contains("apt-get install ") && last.ends_with(" gdb"), "{outcome}");
}

#[test]
fn failures_with_one_cause_are_shown_three_times_and_counted_at_exit() {
    let source = r#"#include "check.h"
        void query_destroyed() {
          hipStream_t stream;
          OK(hipStreamCreate(&stream)), OK(hipStreamDestroy(stream)), forget(hipStreamQuery(stream));
        }
        struct Late { ~Late() { query_destroyed(); } } late;
        int main() {
          for (int i = 0; i < 50; i++) query_destroyed(), forget(hipSetDevice(100 + i));
          forget(hipStreamQuery((hipStream_t)0x1234));
          return pass("");
        }"#;
    let program = Build::source(source).executable();
    let outcome = Coxa::run(&program).finish();
    outcome.assert_passed().assert_stderr_has("was never created");
    outcome.assert_stderr_has("coxa: 51 times in all, error: hipStreamQuery(stream=");
    outcome.assert_stderr_has("coxa: 50 times in all, error: hipSetDevice(");
    assert_eq!(outcome.stderr.lines().count(), 3 + 3 + 1 + 2, "{outcome}");
    assert_eq!(Coxa::run(&program).env("AMD_LOG_LEVEL", "1").finish().stderr.lines().count(), 102);
}

#[test]
fn inspect_lists_kernels_and_prints_each_form() {
    let inspect = |arguments: &[&str]| Coxa::subcommand("inspect").args(arguments).arg(kernels()).finish();
    inspect(&[])
        .assert_succeeded()
        .assert_stdout_has("can run     mirror")
        .assert_stdout_has("gfx1100: 2 of 2");
    assert_eq!(inspect(&["--quiet", "--gfx", "gfx942"]).stdout, "gfx90a: 2 of 2 kernels can run\n");
    for (form, text) in [("asm", "s_endpgm"), ("lifted", "; mirror"), ("ir", "; mirror"), ("llvm", "define ")]
    {
        let outcome = inspect(&["--emit", form, "--kernel", "mirr"]);
        assert!(!outcome.assert_succeeded().assert_stdout_has(text).stdout.contains("affine"));
    }
    inspect(&["--kernel", "absent"])
        .assert_exited_with(1)
        .assert_stderr_has("no kernel's name contains `absent`");
}

#[test]
fn inspect_prints_the_ir_after_each_pass() {
    let inspect = |arguments: &[&str]| Coxa::subcommand("inspect").args(arguments).arg(kernels()).finish();
    for (form, stage) in [("passes", "stage = strips"), ("ptx-passes", "stage = threads")] {
        let generic = inspect(&["--emit", form]);
        generic.assert_succeeded().assert_stdout_has("; after lift\n").assert_stdout_has("; after masks\n");
        assert!(!generic.assert_stdout_has(stage).stdout.contains("; after specialize"));
        for block in ["64", "16x4", "16, 4, 1"] {
            let outcome = inspect(&["--emit", form, "--block", block]);
            outcome.assert_succeeded().assert_stdout_has("; after specialize").assert_stdout_has(stage);
        }
    }
    for (block, cause) in [("0", "from 1 to 1024"), ("65536x65536", "from 1 to 1024"), ("1x1x1x1", "such as")]
    {
        inspect(&["--emit", "llvm", "--block", block]).assert_exited_with(2).assert_stderr_has(cause);
    }
    inspect(&["--emit", "asm", "--block", "64"]).assert_exited_with(1).assert_stderr_has("--block needs");
}

#[test]
fn inspect_names_what_cannot_run() {
    let source = r#"
        .globl odd
        .p2align 8
        .type odd,@function
        odd: s_nop 0
        .long 0xffffffff
        .rodata
        .p2align 6
        .amdhsa_kernel odd
          .amdhsa_next_free_vgpr 1
          .amdhsa_next_free_sgpr 1
        .end_amdhsa_kernel
        .amdgpu_metadata
        { amdhsa.version: [1, 2], amdhsa.kernels: [{ .name: odd, .symbol: odd.kd, .kernarg_segment_size: 0,
          .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .kernarg_segment_align: 8,
          .wavefront_size: 64, .sgpr_count: 1, .vgpr_count: 1, .max_flat_workgroup_size: 64 }] }
        .end_amdgpu_metadata"#;
    let folder = tempdir().unwrap();
    let inspect = |bytes: &[u8]| {
        fs::write(folder.path().join("file"), bytes).unwrap();
        Coxa::subcommand("inspect").arg(folder.path().join("file")).finish()
    };
    let object = assemble("gfx906", source, &[]);
    inspect(&object)
        .assert_exited_with(1)
        .assert_stdout_has("CANNOT RUN  odd")
        .assert_stdout_has("0xffffffff");
    inspect(&object[..500]).assert_exited_with(1).assert_stderr_has("damaged code object");
    inspect(b"").assert_exited_with(1).assert_stderr_has("it is empty");
    inspect(&fs::read("/bin/sh").unwrap())
        .assert_exited_with(1)
        .assert_stderr_has("holds no HIP device code");
}

#[test]
fn precompile_fills_the_cache_that_launches_use_and_clear_empties_it() {
    let cache = tempdir().unwrap();
    let finish = |command: Coxa| command.env("COXA_CACHE", cache.path()).finish();
    finish(Coxa::subcommand("precompile").arg(kernels()))
        .assert_succeeded()
        .assert_stdout_has("2 of 2 kernels");
    finish(Coxa::subcommand("cache").arg("list")).assert_stdout_has("affine").assert_stdout_has("2 entries");

    let program =
        Build::file("tests/programs/launch/module.hip").target("gfx90a").target("gfx1100").executable();
    finish(Coxa::run(program).arg(kernels()).engine("compile").env("COXA_LLC", "/nowhere")).assert_passed();

    finish(Coxa::subcommand("cache").arg("clear")).assert_succeeded();
    assert_eq!(fs::read_dir(cache.path()).unwrap().count(), 0);
    let unwritable =
        Coxa::subcommand("precompile").arg(kernels()).env("COXA_CACHE", "/dev/null/cache").finish();
    unwritable.assert_exited_with(1).assert_stderr_has("cannot write to the cache");
}

#[test]
fn completions_know_the_subcommands_and_targets() {
    let outcome = Coxa::subcommand("completions").arg("bash").finish();
    outcome.assert_succeeded().assert_stdout_has("precompile").assert_stdout_has("gfx1201");
}
