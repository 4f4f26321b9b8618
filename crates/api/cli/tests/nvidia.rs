//! What can be shown of the NVIDIA device with no GPU. `scripts/test-nvidia` has the rest.

use std::fs;
use std::process::Command;

use coxa_testkit::{Build, Coxa, output_of, tempdir, toolchain_folder};

#[test]
fn ptxas_accepts_the_test_kernels() {
    let folder = tempdir().unwrap();
    let ptx = folder.path().join("kernels.ptx");
    for (name, target) in [
        ("atomics", "gfx90a"),
        ("control", "gfx803"),
        ("lanes", "gfx942"),
        ("lanes", "gfx1100"),
        ("lockstep", "gfx90a"),
        ("matrix", "gfx1100"),
        ("memory", "gfx1201"),
    ] {
        let program = Build::file(format!("tests/programs/instructions/{name}.hip"))
            .target(target)
            .flag("-O3")
            .executable();
        let outcome = Coxa::subcommand("inspect").args(["--emit", "ptx"]).arg(program).finish();
        fs::write(&ptx, &outcome.assert_succeeded().assert_stdout_has(".entry _Z").stdout).unwrap();
        output_of(
            Command::new(toolchain_folder().join("bin/ptxas"))
                .args(["-arch=sm_80", "-O0", "-o", "/dev/null"])
                .arg(&ptx),
        );
    }
}

#[test]
fn matrix_products_use_tensor_cores_where_the_gpu_has_them() {
    let folder = tempdir().unwrap();
    let ptx = folder.path().join("kernels.ptx");
    for target in ["gfx90a", "gfx1100"] {
        let program =
            Build::file("tests/programs/instructions/matrix.hip").target(target).flag("-O3").executable();
        let emit = |capability: &str| {
            Coxa::subcommand("inspect")
                .args(["--emit", "ptx", "--capability", capability])
                .arg(&program)
                .finish()
        };
        assert!(!emit("7.5").assert_succeeded().stdout.contains("mma.sync"));
        fs::write(&ptx, &emit("sm_80").assert_succeeded().assert_stdout_has("mma.sync").stdout).unwrap();
        let mut ptxas = Command::new(toolchain_folder().join("bin/ptxas"));
        output_of(ptxas.args(["-arch=sm_80", "-O0", "-o", "/dev/null"]).arg(&ptx));
        emit("6.1").assert_stderr_has("at least 7.0");
    }
}

#[test]
fn no_store_takes_its_bits_from_a_wider_register() {
    let program =
        Build::file("tests/programs/instructions/bit_fields.hip").target("gfx90a").flag("-O3").executable();
    let arguments = ["--emit", "ptx", "--kernel", "store_low_bits"];
    let outcome = Coxa::subcommand("inspect").args(arguments).arg(program).finish();
    for (store, register) in [("st.global.b32", "%r"), ("st.global.b16", "%rs"), ("st.global.b8", "%rs")] {
        let lines = outcome.assert_stdout_has(store).stdout.lines().filter(|line| line.contains(store));
        for stored in lines.filter_map(|line| line.rsplit(' ').next()) {
            assert_eq!(stored.trim_end_matches(|end: char| !end.is_alphabetic()), register, "{outcome}");
        }
    }
}

#[test]
fn a_wait_for_stores_before_a_flag_becomes_a_fence_and_a_wait_for_loads_does_not() {
    let fences = |body: &str, target: &str| {
        let source = format!("__attribute__((global)) void kernel(int* data, int* flag) {{ {body} }}");
        let object = Build::source(source).target(target).flag("-nogpuinc").code_object_file();
        let outcome = Coxa::subcommand("inspect").args(["--emit", "ptx"]).arg(object).finish();
        outcome.assert_succeeded().stdout.matches("fence.acq_rel.gpu").count()
    };
    for target in ["gfx90a", "gfx1100", "gfx1201"] {
        assert_eq!(
            fences(
                "*data = 1; __hip_atomic_store(flag, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);",
                target
            ),
            1,
            "{target}"
        );
        assert_eq!(
            fences(
                "for (int i = __builtin_amdgcn_workitem_id_x(); i < 9999; i += 64) data[i] = flag[i] + 1;",
                target
            ),
            0,
            "{target}"
        );
    }
}

#[test]
fn without_a_usable_gpu_there_is_no_device_and_no_move_to_the_cpu() {
    let program = Build::file("tests/programs/launch/sgemm.hip").executable();
    let outcome = Coxa::run(program).env("COXA_DEVICE", "nvidia").env("CUDA_VISIBLE_DEVICES", "").finish();
    outcome.assert_exited_with(1).assert_stdout_has("hipErrorNoDevice").assert_stderr_has("NVIDIA");
}
