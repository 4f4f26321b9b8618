//! The passes and the code generator agree with the interpreter on unoptimised IR.
//!
//! `COXA_TEST_SEEDS=100..200` tries other seeds, and `COXA_TEST_TARGETS="gfx803 gfx1201"` other targets.

use coxa_host::settings::Engine;
use coxa_testkit::Random;
use coxa_testkit::{test_seeds, test_targets};

use crate::harness::{FORMS, Kernel, TARGETS, compile, executor};
use crate::random_source::{HELPERS, WORDS_PER_ITEM, kernel};

const KERNELS_PER_SEED: usize = 6;
const GROUPS: u32 = 3;

/// A line for each kernel and form that gives other words.
fn disagreements(seed: u64, target: &str, optimization: &str) -> Vec<String> {
    let mut random = Random(seed);
    let sizes: [u32; KERNELS_PER_SEED] = std::array::from_fn(|_| random.pick(&[7, 32, 64, 100, 128, 256]));
    let sources =
        sizes.iter().enumerate().map(|(index, &items)| kernel(&format!("k{index}"), items, &mut random));
    let object = compile(&(HELPERS.to_owned() + &sources.collect::<String>()), target, optimization);
    let executor = executor(Engine::Compile, 2);
    let mut found = Vec::new();
    for (index, items) in sizes.into_iter().enumerate() {
        let name = format!("k{index}");
        let number = random.next();
        let words: Vec<u32> = (0..8 + GROUPS * items * WORDS_PER_ITEM)
            .map(|_| random.next() >> random.pick(&[0, 0, 24]))
            .collect();
        let run = |kernel: &Kernel<'_>| kernel.map([GROUPS, items], &words, number);
        let case = format!("seed {seed}, {target} {optimization}, {name}");
        let expected = run(&Kernel::reference(&executor, &object, &name))
            .unwrap_or_else(|failure| panic!("{case} {failure}"));
        Kernel::in_forms(&executor, &object, &name, FORMS, |kernel, form| {
            let difference = match run(kernel) {
                Ok(actual) => (0..actual.len())
                    .rfind(|&at| actual[at] != expected[at])
                    .map(|at| format!("word {at} is {:#x}, not {:#x}", actual[at], expected[at])),
                Err(failure) => Some(failure.to_string()),
            };
            found.extend(difference.map(|difference| format!("{case}, {form:?}: {difference}")));
        });
    }
    found
}

#[test]
fn random_kernels_agree_with_the_reference() {
    let mut found = Vec::new();
    for seed in test_seeds(0..2) {
        let optimization = ["-O3", "-O1", "-O3", "-O2", "-O3", "-O0"][seed as usize % 6];
        for target in &test_targets(&TARGETS) {
            found.extend(
                disagreements(seed, target, optimization).into_iter().inspect(|line| println!("{line}")),
            );
        }
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}
