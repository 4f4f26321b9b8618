//! Keeps the tables in `docs/instructions.md` true. `UPDATE_DOCS=1` rewrites them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use coxa_isa::{Decoder, KnownInstruction, Operands, Target, WaveSize};

use super::{cases_of, representatives};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/instructions.md");
const MARKER: &str = "<!-- A test generates the rest of this page. -->\n";

/// Mnemonics, each with the targets on which something holds of it.
type Listing = BTreeMap<&'static str, Vec<Target>>;

fn is_lifted(known: &KnownInstruction, target: Target, wave: WaveSize) -> bool {
    known.examples.iter().all(|example| {
        Decoder::new(target, wave)
            .decode(example)
            .is_ok_and(|instruction| coxa_lift::can_lift(&instruction, target, wave))
    })
}

fn tables() -> String {
    let mut counts = "| Target | Known | Graphics | Compute | Lifted | Executed by the test |\n|---|---|---|---|---|---|\n".to_owned();
    let mut unlifted = Listing::new();
    let mut unexecuted = Listing::new();
    for target in representatives() {
        let known: Vec<_> = Decoder::new(target, target.native_wave_size()).known_instructions().collect();
        let waves = target.wave_sizes();
        let executed: BTreeSet<_> = waves
            .iter()
            .flat_map(|&wave| cases_of(target, wave))
            .map(|case| match &case.instruction.operands {
                Operands::Dual(halves) => halves[1].mnemonic,
                _ if case.instruction.size == 16 => "v_mfma_ld_scale_b32",
                _ => case.instruction.mnemonic,
            })
            .collect();
        let compute: Vec<_> = known.iter().filter(|known| !known.is_graphics).collect();
        let (lifted, rest): (Vec<&KnownInstruction>, Vec<_>) =
            compute.iter().partition(|known| is_lifted(known, target, waves[0]));
        rest.iter().for_each(|known| unlifted.entry(known.mnemonic).or_default().push(target));
        let untested: Vec<_> = lifted.iter().filter(|known| !executed.contains(known.mnemonic)).collect();
        untested.iter().for_each(|known| unexecuted.entry(known.mnemonic).or_default().push(target));
        let share = 100.0 * lifted.len() as f64 / compute.len() as f64;
        assert!(share >= 95.0, "only {share}% of {target}'s compute instructions are lifted");
        let graphics = known.len() - compute.len();
        let tested = lifted.len() - untested.len();
        counts += &format!(
            "| {target} | {} | {graphics} | {} | {} ({share:.1}%) | {tested} |\n",
            known.len(),
            compute.len(),
            lifted.len()
        );
    }
    format!(
        "\n{counts}\n### Not lifted\n\n{}\n### Lifted, and not in the per-instruction test\n\n{}",
        list(unlifted),
        list(unexecuted)
    )
}

fn list(listing: Listing) -> String {
    let all = representatives();
    let mut by_targets: BTreeMap<Vec<usize>, Vec<String>> = BTreeMap::new();
    for (mnemonic, targets) in listing {
        let indices = targets.iter().filter_map(|target| all.iter().position(|other| other == target));
        by_targets.entry(indices.collect()).or_default().push(format!("`{mnemonic}`"));
    }
    let row = |(indices, mnemonics): (Vec<usize>, Vec<String>)| {
        let runs = indices.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{} to {}", all[*first], all[*last]),
            _ => all[run[0]].to_string(),
        });
        format!("| {} | {} |\n", runs.collect::<Vec<_>>().join(", "), mnemonics.join(" "))
    };
    "| Targets | Instructions |\n|---|---|\n".to_owned()
        + &by_targets.into_iter().map(row).collect::<String>()
}

#[test]
fn the_manual_has_the_current_counts() {
    let page = fs::read_to_string(PAGE).unwrap();
    let current = format!("{}{MARKER}{}", page.split_once(MARKER).unwrap().0, tables());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, &current).unwrap();
    } else {
        assert!(page == current, "docs/instructions.md is out of date; run this test with UPDATE_DOCS=1");
    }
}
