//! Calls that pass through the device linker or the loader.

use coxa_testkit::{Build, Coxa, ENGINES};

const TARGETS: [&str; 2] = ["gfx90a", "gfx1100"];

fn passes_everywhere(build: Build) {
    let program = TARGETS.iter().fold(build, Build::target).executable();
    for (target, engine) in TARGETS.into_iter().flat_map(|target| ENGINES.map(|engine| (target, engine))) {
        Coxa::run(&program).gfx(target).engine(engine).finish().assert_passed();
    }
}

#[test]
fn relocatable_device_code_calls_across_translation_units() {
    for optimization in ["-O0", "-O3"] {
        let build = Build::file("tests/programs/calls/linked.hip").flag("tests/programs/calls/shapes.hip");
        passes_everywhere(build.flag("-fgpu-rdc").flag(optimization));
    }
}

#[test]
fn device_constructors_run_first() {
    passes_everywhere(Build::file("tests/programs/calls/constructors.hip").flag("-fgpu-allow-device-init"));
}
