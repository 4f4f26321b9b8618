//! Programs that compare what each family of instructions computes with the host's answers.
//!
//! `COXA_EVERY_TARGET=1` runs each on all targets, at both levels, on both engines. Otherwise each program
//! takes a share of those, so that together they cover them all.

use coxa_testkit::{Build, Coxa, ENGINES, test_targets};

/// LLVM 22 cannot build every program for gfx7.
const TARGETS: [&str; 9] =
    ["gfx803", "gfx906", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201", "gfx1250"];

fn run_program(name: &str, usual: &[(&str, &str)]) {
    let targets = test_targets(&TARGETS);
    let every = targets.iter().map(String::as_str).flat_map(|target| [(target, "-O0"), (target, "-O3")]);
    let is_long = std::env::var_os("COXA_EVERY_TARGET").is_some();
    let mut failed = Vec::new();
    for (target, level) in if is_long { every.collect() } else { usual.to_vec() } {
        let source = Build::file(format!("tests/programs/instructions/{name}.hip"));
        let program = source.target(target).flag(level).executable();
        // Compiling unoptimised code is slow.
        for engine in ENGINES.into_iter().filter(|&engine| is_long || level != "-O0" || engine == "interpret")
        {
            let run =
                || _ = Coxa::run(&program).engine(engine).finish().assert_passed().assert_no_diagnosis();
            if std::panic::catch_unwind(run).is_err() {
                failed.push((target, level, engine));
            }
        }
    }
    assert_eq!(failed, []);
}

macro_rules! programs {
    ($($name:ident: $($target:literal $level:literal),+;)*) => {$(
        #[test]
        fn $name() {
            run_program(stringify!($name), &[$(($target, $level)),+]);
        }
    )*};
}

programs! {
    atomics: "gfx90a" "-O3", "gfx1201" "-O3";
    bit_fields: "gfx90a" "-O3";
    control: "gfx803" "-O3", "gfx90a" "-O3", "gfx1100" "-O0";
    floats: "gfx1100" "-O3", "gfx700" "-O3";
    integers: "gfx906" "-O3", "gfx700" "-O3";
    lanes: "gfx942" "-O3", "gfx1100" "-O3";
    lockstep: "gfx90a" "-O3", "gfx1100" "-O3", "gfx803" "-O0";
    math: "gfx90a" "-O3";
    matrix: "gfx950" "-O3", "gfx1100" "-O3", "gfx1250" "-O3";
    memory: "gfx90a" "-O0", "gfx1201" "-O3", "gfx1250" "-O0";
    rounding: "gfx1030" "-O3";
}
