//! Runs every instruction that the model has on random states, and compares the engine's result with the model's.
//!
//! By default it interprets each instruction on the targets where it may behave differently, and compiles a seeded
//! sample. With `COXA_EVERY_INSTRUCTION` set, it interprets and compiles all of them on every target and wave size.

mod case;
mod coverage;
mod kernel;
mod model;
mod recorded;
mod variants;

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicU32, Ordering};

use coxa_host::settings::Engine;
use coxa_isa::{Decoder, Target, WaveSize};
use coxa_testkit::Random;

use crate::harness::{FORMS, Form, Kernel, executor};
use case::Case;
use model::{Chip, Generation, Number, is_matrix};

const CASES_PER_KERNEL: usize = 48;
/// For each target and wave size.
const COMPILED_SAMPLE: usize = 6;

/// One processor for each instruction set.
fn representatives() -> Vec<Target> {
    Target::processors().filter(|&target| target == target.representative()).collect()
}

/// The digits of the target's name, so that a new target changes no other's cases.
fn seed(target: Target) -> u64 {
    u64::from_str_radix(target.processor().name().trim_start_matches("gfx"), 16).unwrap()
}

fn cases_of(target: Target, wave: WaveSize) -> Vec<Case> {
    let mut random = Random(seed(target));
    let known = Decoder::new(target, wave).known_instructions().filter(|known| !known.is_graphics);
    let cases = known.flat_map(|known| Case::all_of(&known, target, wave, &mut random));
    cases.filter(|case| coxa_lift::can_lift(&case.instruction, target, wave)).collect()
}

#[test]
fn every_instruction_does_what_the_model_says() {
    let is_long = std::env::var_os("COXA_EVERY_INSTRUCTION").is_some();
    let mut seen = HashSet::new();
    let mut failures = BTreeMap::new();
    let targets = match std::env::var("COXA_TEST_TARGETS") {
        Ok(names) => names.split(' ').map(|name| Target::from_name(name).unwrap()).collect(),
        Err(_) => representatives(),
    };
    for target in targets {
        for &wave in target.wave_sizes() {
            let mut cases = cases_of(target, wave);
            if is_long {
                for batch in cases.chunks(CASES_PER_KERNEL) {
                    run(batch, FORMS, 6, &mut failures);
                }
                continue;
            }
            run(
                &sample(&cases, seed(target) + u64::from(wave.lanes())),
                &[Form::Baseline, Form::Region, Form::Compiled],
                2,
                &mut failures,
            );
            let keys: Vec<_> =
                cases.iter().map(|case| (case.instruction.mnemonic, behaviour(case))).collect();
            let repeats: HashSet<_> =
                keys.iter().filter(|&key| seen.contains(key)).map(|key| key.0).collect();
            seen.extend(keys);
            cases.retain(|case| !repeats.contains(case.instruction.mnemonic));
            for batch in cases.chunks(CASES_PER_KERNEL) {
                run(batch, &[Form::Baseline, Form::Optimized], 2, &mut failures);
            }
        }
    }
    assert!(
        failures.is_empty(),
        "{} instructions differ:\n{}",
        failures.len(),
        failures.into_values().collect::<String>()
    );
}

/// It leaves out matrix products, which take LLVM long.
fn sample(cases: &[Case], seed: u64) -> Vec<Case> {
    let mut random = Random(seed);
    let quick: Vec<_> = cases.iter().filter(|case| !is_matrix(case.instruction.operation.name())).collect();
    (0..COMPILED_SAMPLE).map(|_| quick[random.below(quick.len())].clone()).collect()
}

/// Where this is equal, an instruction is lifted to the same code, so one target and wave size is enough.
fn behaviour(case: &Case) -> (Generation, [bool; 6], Option<usize>) {
    let chip = Chip::of(case.target);
    let has = |word| case.instruction.operation.name().contains(word);
    let differences = [
        chip.cdna == 3 && case.text.contains('8'),
        chip.has_sram_ecc && has("d16"),
        chip.cdna == 2 && has("dot2"),
        chip.cdna >= 3 && has("s_max"),
        chip.cdna == 5 && ["buffer", "_b32", "v_pk_", "64", "fp8"].into_iter().any(has),
        chip.unpacks_halves && has("d16_format"),
    ];
    let depends_on_wave_size = ["exec", "lane", "permute", "wmma", "_tr"].into_iter().any(has);
    (chip.generation, differences, depends_on_wave_size.then_some(case.lanes))
}

type Failures = BTreeMap<(&'static str, Generation), String>;

fn run(cases: &[Case], forms: &[Form], rounds: u64, failures: &mut Failures) {
    Kernel::in_forms(
        &executor(Engine::Compile, 1),
        &kernel::assemble(cases),
        "cases",
        forms,
        |kernel, form| compare_with_model(cases, kernel, form, rounds, failures),
    );
}

fn compare_with_model(cases: &[Case], kernel: &Kernel<'_>, form: Form, rounds: u64, failures: &mut Failures) {
    let lanes = cases[0].lanes as u32;
    let words: Vec<_> = (0..cases.len() * kernel::SLOT).map(|_| AtomicU32::new(0)).collect();
    for round in 0..rounds {
        let mut random = Random(round);
        let slots = || cases.iter().zip(words.chunks(kernel::SLOT));
        let states = slots().map(|(case, slot)| {
            let before = case.state(slot.as_ptr() as u64 + kernel::global_offset(), &mut random);
            let places = kernel::layout(case, &before);
            for &(place, dword) in &places {
                slot[place].store(dword, Ordering::Relaxed);
            }
            (places, before.after(&case.instruction))
        });
        let states: Vec<_> = states.collect();
        kernel
            .run([lanes, 1, 1], [lanes, 1, 1], &words, 0)
            .unwrap_or_else(|failure| panic!("{}: {failure:?}", cases[0].target));
        for ((case, slot), (before, after)) in slots().zip(states) {
            // The model gives no result where the manuals leave it undefined.
            let Some(after) = after else { continue };
            // Compiled code treats a branch on EXEC as a shortcut that only skips work for inactive lanes.
            if form == Form::Compiled && case.instruction.operation.name().starts_with("s_cbranch_exec") {
                continue;
            }
            let wanted = kernel::layout(case, &after);
            let got = |place: usize| slot[place].load(Ordering::Relaxed);
            let is_right = |index: usize| {
                let (place, dword) = wanted[index];
                got(place) == dword
                    || after.tolerance.is_some_and(|(number, ulps)| {
                        let pair = |low: usize| {
                            wanted
                                .get(low..low + 2)
                                .map(|pair| [[got(pair[0].0), got(pair[1].0)], [pair[0].1, pair[1].1]])
                        };
                        let is_near =
                            |[got, wanted]: [[u32; 2]; 2]| are_near(number, ulps, join(got), join(wanted));
                        match number.bits {
                            64 => [index, index.saturating_sub(1)].into_iter().filter_map(pair).any(is_near),
                            _ => is_near([[got(place), 0], [dword, 0]]),
                        }
                    })
            };
            if let Some(&(place, dword)) =
                (0..wanted.len()).find(|&index| !is_right(index)).map(|index| &wanted[index])
            {
                let record = kernel::record_at(case, place);
                let inputs: Vec<_> = before
                    .iter()
                    .filter(|(place, _)| record.contains(place))
                    .map(|(_, dword)| dword)
                    .collect();
                let what = kernel::describe(case, place);
                let got = got(place);
                let report = format!(
                    "{} wave{lanes} {form:?}: {} in {:02x?}: {what} is {got:#x}, not {dword:#x}, from {inputs:x?}\n",
                    case.target, case.text, case.mode
                );
                print!("{report}");
                failures
                    .insert((case.instruction.operation.name(), Chip::of(case.target).generation), report);
            }
        }
    }
}

fn join([low, high]: [u32; 2]) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// Any NaN matches any other, and an approximate result may have either sign of zero.
fn are_near(number: Number, ulps: u64, got: u64, wanted: u64) -> bool {
    (0..64).step_by(number.bits as usize).all(|first| {
        let [got, wanted] = [got, wanted].map(|codes| codes >> first & number.mask());
        let [got_value, wanted_value] = [got, wanted].map(|code| number.decode(code));
        got.abs_diff(wanted) <= ulps
            || got_value.is_nan() && wanted_value.is_nan()
            || ulps > 1 && got_value == wanted_value
    })
}
