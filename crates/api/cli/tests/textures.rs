//! Textures and surfaces. `COXA_EVERY_TARGET=1` samples on a target of each family.

use coxa_testkit::{Build, Coxa, ENGINES, Hipcc};

fn source(name: &str, target: &str) -> Build {
    Build::file(format!("tests/programs/textures/{name}.hip")).target(target).flag("-w")
}

fn objects(part: &str) -> Coxa {
    let module = source("objects", "gfx90a").flag("-DMODULE").bundle_file();
    Coxa::run(source("objects", "gfx90a").executable()).arg(part).arg(module)
}

#[test]
fn samples_agree_with_a_model_within_the_precision_of_the_weights() {
    let every = ["gfx803", "gfx906", "gfx90a", "gfx1010", "gfx1030", "gfx1100", "gfx1201"];
    let mut runs = vec![("gfx906", "interpret"), ("gfx1100", "interpret"), ("gfx90a", "compile")];
    if std::env::var_os("COXA_EVERY_TARGET").is_some() {
        runs = every.into_iter().flat_map(|target| ENGINES.map(|engine| (target, engine))).collect();
    }
    for (target, engine) in runs {
        Coxa::run(source("sampling", target).executable()).engine(engine).finish().assert_passed();
    }
}

#[test]
fn surfaces_are_read_and_written_within_their_bounds() {
    objects("surfaces").engine("compile").finish().assert_passed().assert_no_diagnosis();
    let program = source("objects", "gfx1201").executable();
    Coxa::run(program).arg("surfaces").finish().assert_passed().assert_no_diagnosis();
}

#[test]
fn references_of_a_program_and_of_a_module_are_bound() {
    objects("references").finish().assert_passed().assert_stderr_has("needs an offset");
    let module = source("objects", "gfx90a").flag("-DMODULE").hipcc(Hipcc::Hip5).bundle_file();
    let program = source("objects", "gfx90a").hipcc(Hipcc::Hip5).executable();
    Coxa::run(program).arg("references").arg(module).finish().assert_passed();
}

#[test]
fn descriptions_read_back_and_bad_ones_are_explained() {
    objects("descriptions")
        .finish()
        .assert_passed()
        .assert_stderr_has("was destroyed by hipDestroyTextureObject")
        .assert_stderr_has("past the end of a 1024-byte hipMalloc allocation")
        .assert_stderr_has("the pitch, 40, must be a multiple of 256");
}

#[test]
fn a_target_whose_cards_have_no_images_says_so() {
    objects("no-images").gfx("gfx942").finish().assert_passed().assert_stderr_has("gfx942 has no textures");
}

#[test]
fn a_kernel_that_is_given_a_bad_object_fails_and_names_it() {
    for engine in ENGINES {
        for (part, words) in [
            ("destroyed", "hipCreateTextureObject allocation that hipDestroyTextureObject has freed"),
            ("freed", "hipMallocArray allocation that hipFreeArray has freed"),
            ("garbage", "a texture or surface object that was destroyed, or never created"),
            ("not-linear", "not of linear memory, as tex1Dfetch needs"),
        ] {
            objects(part).engine(engine).finish().assert_passed().assert_stderr_has(words);
        }
    }
}

#[test]
fn the_checker_sees_texels() {
    let check =
        |part| Coxa::subcommand("check").arg(source("objects", "gfx90a").executable()).arg(part).finish();
    check("surfaces").assert_passed().assert_no_finding();
    check("uninitialised").assert_stderr_has("uninitialised").assert_stderr_has("hipCreateTextureObject");
}

#[test]
fn an_amd_gpu_runs_its_own_texture_kernels_retargeted() {
    let on_card = |part| objects(part).env("COXA_HSA", "1").env("COXA_DEVICE", "amd").finish();
    on_card("surfaces").assert_passed();
    on_card("destroyed").assert_passed();
}

#[test]
fn library_functions_that_are_not_inlined_sample_alike() {
    let program =
        source("sampling", "gfx90a").flag("-mllvm=-inline-threshold=-1000").flag("-fgpu-rdc").executable();
    Coxa::run(program).finish().assert_passed();
}
