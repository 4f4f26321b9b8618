//! The ways of asking for a GPU, under plain `coxa run`. `scripts/clients discovery` adds AMD's SMI tools.

use std::path::PathBuf;
use std::process::Command;

use coxa_testkit::{Build, Coxa, build_c, output_of, tempdir};

const NODES: &str = "/sys/class/kfd/kfd/topology/nodes";

fn program() -> PathBuf {
    Build::file("tests/programs/discovery/agree.hip").target("gfx1100").executable()
}

#[test]
fn the_topology_hsa_and_hip_agree() {
    for (variables, wanted) in [
        (&[][..], "3 in the topology; HSA: 1 2 3; HIP: 1 2 3; gfx1100, chip 0x744c"),
        (&[("HIP_VISIBLE_DEVICES", "2,0")], "3 in the topology; HSA: 1 2 3; HIP: 3 1;"),
        (
            &[("ROCR_VISIBLE_DEVICES", "1,2"), ("HIP_VISIBLE_DEVICES", "1")],
            "3 in the topology; HSA: 2 3; HIP: 3;",
        ),
        (&[("COXA_GFX", "gfx90a")], "; gfx90a:sramecc+:xnack-, chip 0x740f"),
        (&[("COXA_GFX", "gfx942:xnack+")], "; gfx942:sramecc+:xnack+, chip 0x74a1"),
        (&[("HSA_OVERRIDE_GFX_VERSION", "10.3.0")], "; gfx1030, chip"),
        (&[("HSA_OVERRIDE_GFX_VERSION", "10.3.0"), ("COXA_GFX", "gfx1201")], "; gfx1201, chip"),
    ] {
        let run = Coxa::run(program()).env("COXA_DEVICES", "3");
        let run = variables.iter().fold(run, |run, (name, value)| run.env(name, value));
        run.finish().assert_passed().assert_stdout_has(wanted);
    }
}

#[test]
fn the_checker_lets_a_kernel_set_an_hsa_signal() {
    Coxa::subcommand("check").arg(program()).finish().assert_passed();
}

#[test]
fn a_machine_with_no_rocm_seems_to_have_hsa_and_a_compilers_folder() {
    let empty = tempdir().unwrap();
    let script = r#"cd "$ROCM_PATH" && head -c4 lib/libhsa-runtime64.so.1 && hipconfig --hipclangpath"#;
    let outcome = Coxa::shell(script).env("ROCM_PATH", empty.path()).finish();
    outcome.assert_succeeded().assert_stdout_has("ELF/").assert_stdout_has("/llvm/bin");
}

#[test]
fn a_version_that_names_no_processor_is_ignored_with_a_warning() {
    let outcome = Coxa::run(program()).env("HSA_OVERRIDE_GFX_VERSION", "gfx1030").finish();
    outcome.assert_passed().assert_stdout_has("; gfx1100,").assert_stderr_has("such as 10.3.0 for gfx1030");
}

#[test]
fn a_programs_children_see_the_devices() {
    let script =
        format!("ls {NODES}; offload-arch; rocm_agent_enumerator; rocminfo | grep -c 'Name: *gfx942'");
    let outcome = Coxa::shell(&script).gfx("gfx942").env("COXA_DEVICES", "2").finish();
    assert_eq!(outcome.assert_no_diagnosis().stdout, format!("0\n1\n2\n{}2\n", "gfx942\n".repeat(4)));
}

#[test]
fn the_tools_that_a_program_starts_report_its_target() {
    let source = "#include \"check.h\"\nint main() { runtime_works(\"\"); return system(\"offload-arch\"); }";
    let outcome = Coxa::run(Build::source(source).target("gfx1030").executable()).finish();
    assert_eq!(outcome.assert_succeeded().stdout, "gfx1030\n");
}

#[test]
fn the_amd_device_sees_the_machines_own_driver() {
    let script = format!("ls {NODES} /dev/kfd 2>&1; true");
    let own = output_of(Command::new("sh").args(["-c", &script]));
    assert_eq!(Coxa::shell(&script).env("COXA_DEVICE", "amd").finish().stdout.as_bytes(), own);
    // A script may choose the device for a program that it starts.
    let inner = Coxa::shell(&format!("COXA_DEVICE=amd sh -c '{script}'")).finish();
    assert_eq!(inner.stdout.as_bytes(), own);
}

#[test]
fn the_libraries_folder_may_have_a_space() {
    let folder = tempdir().unwrap();
    let run = Coxa::run(program()).env("XDG_DATA_HOME", folder.path().join("my data"));
    run.finish().assert_passed().assert_no_diagnosis();
}

#[test]
fn a_program_with_address_sanitizer_starts_and_keeps_its_checks() {
    let folder = tempdir().unwrap();
    let source = r#"
        #include <stdio.h>
        #include <stdlib.h>
        int main(void) {
            if (fopen("/sys/class/kfd/kfd/topology/nodes/1/gpu_id", "r")) fputs("found the device\n", stderr);
            volatile char* bytes = malloc(4);
            return bytes[4];
        }"#;
    let outcome =
        Coxa::run(build_c("cc", folder.path().join("built"), source, &["-fsanitize=address"])).finish();
    outcome.assert_stderr_has("found the device").assert_stderr_has("heap-buffer-overflow");
}

#[test]
fn the_drivers_files_cannot_be_changed() {
    let script = "echo x >/sys/module/amdgpu/initstate; echo x >/sys/class/kfd/new
        cat /sys/module/amdgpu/initstate; ls /sys/class/kfd";
    let outcome = Coxa::shell(script).finish();
    assert_eq!(outcome.stdout, "live\nkfd\n");
    assert_eq!(outcome.stderr.matches("Permission denied").count(), 2, "{outcome}");
}

#[test]
fn the_preloaded_library_asks_little_of_a_process() {
    let folder = tempdir().unwrap();
    let source = std::fs::read_to_string("tests/programs/discovery/unchanged.c").unwrap();
    Coxa::run(build_c("cc", folder.path().join("built"), &source, &["-pthread"]))
        .finish()
        .assert_passed()
        .assert_no_diagnosis();

    let outcome =
        Coxa::shell(r#"objdump -p "$LD_PRELOAD" | grep -o 'lib[a-z_]*\.so\.[0-9]\|GLIBC_.*'"#).finish();
    let allowed = ["libc.so.6", "libdl.so.2", "GLIBC_2.2.5", "GLIBC_2.14"];
    assert!(outcome.assert_succeeded().stdout.lines().all(|need| allowed.contains(&need)), "{outcome}");
}

#[test]
fn a_copy_of_hip_7_with_no_version_in_its_name_stands_for_hip_7() {
    let ask = "import ctypes, sys; version = ctypes.c_int()\n\
               ctypes.CDLL(sys.argv[1]).hipRuntimeGetVersion(ctypes.byref(version)); print(version.value // 10**7)";
    for major in ["6", "7"] {
        let folder = tempdir().unwrap();
        let built = build_c(
            "cc",
            folder.path().join("built"),
            "",
            &["-shared", &format!("-Wl,-soname,libamdhip64.so.{major}")],
        );
        let copy = folder.path().join("libamdhip64.so");
        std::fs::rename(built, &copy).unwrap();
        let outcome = Coxa::run("python3").args(["-c", ask]).arg(copy).finish();
        assert_eq!(outcome.assert_succeeded().stdout.trim(), major);
    }
}
