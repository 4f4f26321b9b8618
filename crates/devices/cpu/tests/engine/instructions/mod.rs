//! Runs every instruction that the model has on random states, and compares the engine's result with the model's.
//!
//! With `COXA_EVERY_INSTRUCTION` set, it runs them on every table's targets, in both wave sizes, and compiled too.

mod case;
mod coverage;
mod kernel;
mod model;
mod recorded;
mod variants;

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicU32, Ordering};

use coxa_cpu::executor::Mode;
use coxa_isa::{Decoder, Target, WaveSize};
use coxa_testkit::Random;

use crate::harness::{Kernel, engine};
use case::Case;
use model::{Chip, Generation, Number};

const CASES_PER_KERNEL: usize = 48;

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
    let (mut seen, mut failures) = (HashSet::new(), BTreeMap::new());
    let targets = match std::env::var("COXA_TEST_TARGETS") {
        Ok(names) => names.split(' ').map(|name| Target::from_name(name).unwrap()).collect(),
        Err(_) => representatives(),
    };
    for target in targets {
        for &wave in target.wave_sizes() {
            let mut cases = cases_of(target, wave);
            let has_wave_in_name = |case: &Case| {
                ["exec", "lane", "permute", "wmma", "_tr_"]
                    .iter()
                    .any(|word| case.instruction.operation.name().contains(word))
            };
            let repeats: HashSet<_> =
                (cases.iter().map(|case| (case.instruction.mnemonic, key(case), has_wave_in_name(case))))
                    .filter(|&(mnemonic, key, is_per_wave)| {
                        !is_long && seen.contains(&(mnemonic, key, is_per_wave.then_some(wave)))
                    })
                    .map(|(mnemonic, ..)| mnemonic)
                    .collect();
            seen.extend(
                cases.iter().map(|case| {
                    (case.instruction.mnemonic, key(case), has_wave_in_name(case).then_some(wave))
                }),
            );
            cases.retain(|case| !repeats.contains(case.instruction.mnemonic));
            let (modes, rounds) = if is_long {
                (&[Mode::Interpret, Mode::Compile][..], 6)
            } else {
                (&[Mode::Interpret][..], 2)
            };
            for batch in cases.chunks(CASES_PER_KERNEL) {
                modes.iter().for_each(|&mode| run(batch, mode, rounds, &mut failures));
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

/// Targets with the same key run the same code for an instruction that they share.
fn key(case: &Case) -> (Generation, [bool; 4]) {
    let chip = Chip::of(case.target);
    let has = |word| case.instruction.operation.name().contains(word);
    let differences = [
        chip.cdna == 3 && case.text.contains('8'),
        chip.has_sram_ecc && has("d16"),
        chip.cdna == 2 && has("dot2"),
        chip.cdna >= 3 && has("s_max"),
    ];
    (chip.generation, differences)
}

fn run(cases: &[Case], mode: Mode, rounds: u64, failures: &mut BTreeMap<(&'static str, Generation), String>) {
    let (engine, lanes) = (engine(mode, 1), cases[0].lanes as u32);
    let kernel = Kernel::new(&engine, &kernel::assemble(cases), "cases");
    let words: Vec<_> = (0..cases.len() * kernel::SLOT).map(|_| AtomicU32::new(0)).collect();
    for round in 0..rounds {
        let mut random = Random(round);
        let slots = || cases.iter().zip(words.chunks(kernel::SLOT));
        let states = slots().map(|(case, slot)| {
            let before = case.state(slot.as_ptr() as u64 + kernel::global_offset(), &mut random);
            let places = kernel::layout(case, &before);
            places.iter().for_each(|&(place, dword)| slot[place].store(dword, Ordering::Relaxed));
            (places, before.after(&case.instruction))
        });
        let states: Vec<_> = states.collect();
        kernel
            .run([lanes, 1, 1], [lanes, 1, 1], &words, 0)
            .unwrap_or_else(|failure| panic!("{}: {failure:?}", cases[0].target));
        for ((case, slot), (before, after)) in slots().zip(states) {
            // The model declines a state for which the manuals leave the result open.
            let Some(after) = after else { continue };
            // Compiled code takes such a branch to skip only work for lanes.
            if mode == Mode::Compile && case.instruction.operation.name().starts_with("s_cbranch_exec") {
                continue;
            }
            let wanted = kernel::layout(case, &after);
            let got = |place: usize| slot[place].load(Ordering::Relaxed);
            let is_right = |index: usize| {
                let (place, dword) = wanted[index];
                got(place) == dword
                    || after.tolerance.is_some_and(|(number, last_places)| {
                        let pair = |low: usize| {
                            wanted
                                .get(low..low + 2)
                                .map(|pair| [[got(pair[0].0), got(pair[1].0)], [pair[0].1, pair[1].1]])
                        };
                        let is_near = |[got, wanted]: [[u32; 2]; 2]| {
                            are_near(number, last_places, join(got), join(wanted))
                        };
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
                let (what, got) = (kernel::describe(case, place), got(place));
                let report = format!(
                    "{} wave{lanes} {mode:?}: {} in {:02x?}: {what} is {got:#x}, not {dword:#x}, from {inputs:x?}\n",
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

/// Any NaN will do for another, and an approximate result may have either sign of zero.
fn are_near(number: Number, last_places: u64, got: u64, wanted: u64) -> bool {
    (0..64).step_by(number.bits as usize).all(|first| {
        let [got, wanted] = [got, wanted].map(|codes| codes >> first & number.mask());
        let [got_value, wanted_value] = [got, wanted].map(|code| number.decode(code));
        got.abs_diff(wanted) <= last_places
            || got_value.is_nan() && wanted_value.is_nan()
            || last_places > 1 && got_value == wanted_value
    })
}
