//! Compilers and build systems under `coxa run`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use coxa_testkit::{Coxa, Hipcc, output_of, tempdir};

const KERNELS: &str = "tests/programs/launch/module-kernels.hip";

/// A ROCm with only a version, whose `hipcc` is a shell.
fn make_rocm(root: &Path, major: u32) {
    for folder in ["bin", "include/hip"] {
        fs::create_dir_all(root.join(folder)).unwrap();
    }
    let parts = format!("MAJOR {major},MINOR 1,PATCH 23,GITHASH \"abc\"");
    let header: String = parts.split(',').map(|part| format!("#define HIP_VERSION_{part}\n")).collect();
    fs::write(root.join("include/hip/hip_version.h"), header).unwrap();
    output_of(Command::new("cp").arg("/bin/sh").arg(root.join("bin/hipcc")));
}

#[test]
fn the_native_target_is_the_devices() {
    let folder = tempdir().unwrap();
    let output = folder.path().join("native.co");
    let build =
        Coxa::run(Hipcc::Hip6.command().get_program()).args(["--offload-arch=native", "--genco", KERNELS]);
    build.arg("-o").arg(&output).gfx("gfx1030").finish().assert_succeeded();
    Coxa::subcommand("inspect").arg(output).finish().assert_stdout_has("gfx1030: 2 of 2");
}

#[test]
fn hipconfig_gives_the_version_of_the_headers_unless_another_is_chosen() {
    let rocm = tempdir().unwrap();
    make_rocm(rocm.path(), 7);
    for (chosen, wanted) in [("", "7.1.23-abc"), ("7", "7.1.23-abc"), ("6", "6.4.43484-0")] {
        let run = Coxa::shell("hipconfig --version").env("ROCM_PATH", rocm.path());
        assert_eq!(run.env("COXA_HIP_VERSION", chosen).finish().assert_succeeded().stdout, wanted);
    }
}

#[test]
fn a_program_that_is_linked_under_coxa_needs_the_hip_of_its_headers() {
    for major in [5, 6, 7] {
        let rocm = tempdir().unwrap();
        make_rocm(rocm.path(), major);
        let script = r#"objdump -p "$ROCM_PATH/lib/libamdhip64.so" | grep SONAME"#;
        let outcome = Coxa::shell(script).env("ROCM_PATH", rocm.path()).finish();
        outcome.assert_stdout_has(&format!("libamdhip64.so.{major}\n"));
    }
}

#[test]
fn each_hipcc_gets_its_own_rocm() {
    let [rocm, links] = [(); 2].map(|()| tempdir().unwrap());
    make_rocm(rocm.path(), 7);
    let hipcc = rocm.path().join("bin/hipcc");
    symlink(&hipcc, links.path().join("hipcc")).unwrap();
    let on_path =
        Coxa::shell("hipconfig -v").env("PATH", format!("{}:/usr/bin:/bin", links.path().display()));
    for run in [Coxa::run(hipcc).args(["-c", "hipconfig -v"]), on_path] {
        assert_eq!(run.finish().assert_succeeded().stdout, "7.1.23-abc");
    }
}

#[test]
fn the_cmake_example_builds_and_passes_as_the_docs_say() {
    let page = fs::read_to_string("../../../docs/ci.md").unwrap();
    let commands = page.split("## CMake").nth(1).unwrap().split("```").nth(1).unwrap();
    let folder = tempdir().unwrap();
    symlink(Path::new("../../../examples").canonicalize().unwrap(), folder.path().join("examples")).unwrap();
    let script = format!("cd \"$0\"; PATH=$1:$PATH; {}", commands.strip_prefix("sh\n").unwrap());
    let run = Coxa::run("sh").args(["-ec", &script]).arg(folder.path()).arg(Coxa::path().parent().unwrap());
    let outcome =
        run.env("XDG_DATA_HOME", folder.path().join("my data")).env("TMPDIR", folder.path()).finish();
    outcome.assert_succeeded().assert_stdout_has("100% tests passed");

    // Without the command, the program gets the machine's own HIP.
    let needs =
        String::from_utf8(output_of(Command::new("ldd").arg(folder.path().join("build/saxpy")))).unwrap();
    assert!(needs.contains("libamdhip64") && !needs.contains("libcoxa"), "{needs}");
}
