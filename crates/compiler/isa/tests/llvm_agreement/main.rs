//! The decoder and printer give LLVM 22's size and text.
//!
//! The sweep walks at random from an instance of every opcode, keeping each change that LLVM accepts.
//! `COXA_SWEEP_STEPS` sets the length of each walk, and adds the targets that repeat another's table.
//! `COXA_TEST_TARGETS` names the only targets to sweep.

mod gfx7;
mod llvm;
mod targets;

use std::collections::BTreeMap;

use coxa_isa::{DecodeError, Decoder, Family, Operands, Target, WaveSize};
use llvm::Disassembler;

const QUICK_STEPS: u32 = 8;

/// SplitMix64.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    fn word(&mut self) -> u128 {
        u128::from(self.next()) << 64 | u128::from(self.next())
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.next() as usize % choices.len()]
    }

    /// Changes a run of bits, or puts in a value that random bits would seldom hit.
    fn mutate(&mut self, word: u128, size: usize) -> u128 {
        let (lowest, width, value) = match self.next() % 8 {
            0 => (self.pick(&[0, 32]), 9, self.pick(&[0xe9, 0xea, 0xf9, 0xfa, 0xff])),
            1 => (
                self.pick(&[0, 8, 32, 41, 48, 50, 57]),
                8,
                self.pick(&[106, 124, 125, 126, 127, 240, 248, 255]),
            ),
            2 => (
                self.pick(&[32, 64]),
                32,
                self.pick(&[0, 1, 0x3800, 0x3f00, 0xffff, 0x3f80_0000, 0xffff_ffff]),
            ),
            _ => (self.next() % (8 * size.min(16) as u64), 1 + self.next() % 9, self.next()),
        };
        let mask = ((1u128 << width) - 1) << lowest;
        word & !mask | u128::from(value) << lowest & mask
    }
}

struct Comparison {
    target: Target,
    decoder: Decoder,
    llvm: Disassembler,
    agreed: usize,
    /// One disagreement for each mnemonic.
    failures: BTreeMap<String, String>,
}

impl Comparison {
    fn new(target: Target, wave: WaveSize) -> Self {
        let decoder = Decoder::new(target, wave);
        let llvm = Disassembler::new(target, wave);
        Self { target, decoder, llvm, agreed: 0, failures: BTreeMap::new() }
    }

    fn theirs(&self, word: u128) -> Option<(String, usize)> {
        // LLVM crashes on a literal in a place that cannot hold one, on reserved SDWA values, and on
        // an f8f6f4 product whose sources are not vector registers. It reads 64-bit literals that it would not
        // assemble, and cuts short an image's operand that runs past the last register.
        let code = padded(word);
        let crashes = match self.decoder.decode(&code) {
            Err(DecodeError::Invalid { mnemonic, problem }) => {
                problem.contains("SDWA")
                    || problem.contains("64-bit")
                    || mnemonic.starts_with("image")
                    || mnemonic.ends_with("f8f6f4")
                    || self.has_literal_field(word)
            }
            Ok(ours) if ours.mnemonic.ends_with("f8f6f4") => {
                [40, 49].iter().any(|bit| word >> (8 * (ours.size - 8) + bit) & 1 == 0)
            }
            Ok(ours) => {
                let is_fragile = ["barrier", "mk_f16", "ak_f16", "wmma_ld_scale"]
                    .iter()
                    .any(|part| ours.mnemonic.contains(part))
                    && ours.mnemonic != "s_barrier_wait";
                (ours.operands == Operands::Graphics || is_fragile) && self.has_literal_field(word)
            }
            Err(_) => false,
        };
        let theirs = if crashes { None } else { self.llvm.decode(&code) };
        theirs.filter(|(text, size)| !is_llvm_mistake(self.target, word, text, *size))
    }

    fn has_literal_field(&self, word: u128) -> bool {
        [0, 32, 41, 50, 56].iter().any(|lowest| word >> lowest & 0xff == 0xff)
    }

    fn difference(&self, code: &[u8], (text, size): &(String, usize)) -> Option<String> {
        let ours = self.decoder.decode(code).map(|instruction| {
            let printed = self.decoder.print(&instruction);
            let is_same = if instruction.operands == Operands::Graphics {
                text.starts_with(&printed)
            } else {
                printed == *text
            };
            (is_same && usize::from(instruction.size) == *size, printed, instruction.size)
        });
        let bytes = &code[..*size];
        (!matches!(ours, Ok((true, ..))))
            .then(|| format!("{} {bytes:02x?}\n  LLVM: {text}\n  Coxa: {ours:?}", self.target))
    }

    /// Compares one word, and returns its size if LLVM accepts it.
    fn compare(&mut self, mut word: u128) -> Option<usize> {
        let mut theirs = self.theirs(word)?;
        if self.difference(&padded(word), &theirs).is_some() {
            // LLVM says nothing about bits that it ignores, so compare the word with those bits cleared.
            for bit in (0..128).chain(0..128) {
                let cleared = word & !(1 << bit);
                // A stray bit can also make it leave out the `.l` of every 16-bit operand.
                let is_same = |other: &(String, usize)| {
                    other.0.replace(".l", "") == theirs.0.replace(".l", "") && other.1 == theirs.1
                };
                if let Some(same) = (cleared != word).then(|| self.theirs(cleared)).flatten().filter(is_same)
                {
                    (word, theirs) = (cleared, same);
                }
            }
        }
        self.record(&padded(word), &theirs);
        Some(theirs.1)
    }

    fn record(&mut self, code: &[u8], theirs: &(String, usize)) {
        match self.difference(code, theirs) {
            Some(report) => {
                drop(self.failures.insert(theirs.0.split(' ').next().unwrap().to_owned(), report))
            }
            None => self.agreed += 1,
        }
    }

    fn sweep(&mut self, steps: u32) {
        let mut random = Random(u64::from_str_radix(&self.target.name()[3..], 16).unwrap_or_default());
        let known_instructions: Vec<_> = self.decoder.known_instructions().collect();
        for (known, example) in known_instructions
            .iter()
            .flat_map(|known| known.examples.iter().map(move |example| (known, example)))
        {
            let mut word = u128::from_le_bytes(*example);
            let size = self.compare(word);
            let needs_more = known.is_graphics
                || known.mnemonic.starts_with("v_dual")
                || ["_gws_", "_gs_reg", "ordered_count", "store_lds"]
                    .iter()
                    .any(|part| known.mnemonic.contains(part));
            if size.is_none() && !needs_more {
                self.failures.insert(
                    known.mnemonic.into(),
                    format!("{}: LLVM rejects {word:x} as {}", self.target, known.mnemonic),
                );
            }
            let mut size = size.unwrap_or(8);
            for _ in 0..steps {
                let changed = random.mutate(word, size);
                if let Some(new_size) = self.compare(changed) {
                    (word, size) = (changed, new_size);
                }
            }
            // Words that do not come from the tables, and so can find instructions that the tables lack.
            for _ in 0..steps / 4 {
                let leading_bits = random.word() & 0xffff_0000;
                self.compare(leading_bits | random.word() & random.word() & random.word());
            }
        }
    }
}

/// Image instructions can be longer than a word.
fn padded(word: u128) -> Vec<u8> {
    [word.to_le_bytes(), [0; 16]].concat()
}

/// Whether LLVM has read something into the word that the target does not have.
fn is_llvm_mistake(target: Target, word: u128, text: &str, size: usize) -> bool {
    let major = target.isa_version().major;
    let has = |part| text.contains(part);
    let is_cdna5 = target.family() == Family::Cdna5;
    let ends_past_v255 = !is_cdna5
        && text
            .split(']')
            .filter_map(|part| part.rsplit_once(':')?.1.parse::<u32>().ok())
            .any(|last| last > 255);
    let from_gfx1250 = !is_cdna5 && (has("src_flat_scratch_base") || has(" nv") || has("scale_offset"));
    let from_gfx12 = is_cdna5
        && (has("mma") && has("_iu4")
            || has("x16x16_")
            || has("v_swmmac") && has("x32_")
            || ["image_", "export", "v_interp", "ds_param", "ds_direct"]
                .iter()
                .any(|name| text.starts_with(name)));
    // It takes some small immediates for the numbers of inline constants.
    let second_word = (word >> 32) as u32;
    let misread_immediate = (has("mk_f") || has("ak_f"))
        && [second_word, (word >> 64) as u32].iter().any(|word| (128..256).contains(&(word & 0xffff)))
        || has("dpp8") && (128..256).contains(&((word >> (8 * size.min(16) - 32)) as u32 >> 8));
    // It reads a literal before the DPP word, leaves a constant as its number, or closes a bar after `vcc`.
    let misread_dpp = (has("dpp8:") || has("row_mask:"))
        && (size > if has("_e64") { 12 } else { 8 }
            || has("v_fmac") && has("_e64") && (128..255).contains(&(second_word >> 9 & 511))
            || has(", vcc|")
            || has(", vcc_lo|"));
    // After a half with a literal of its own, it writes that literal as an inline constant.
    let lost_literal =
        text.starts_with("v_dual_fma") && !text.starts_with("v_dual_fmac") && second_word & 511 == 255;
    // It gives an image instruction one register where more would be misaligned.
    let narrowed_image = target.family() == Family::Cdna2 && has("image_") && word >> 40 & 1 != 0;
    // It takes a 64-bit literal after an encoding of eight bytes, and prints these sources' constants as integers.
    let misread_literal = is_cdna5 && size == 16 && !has("v_wmma_scale")
        || text.starts_with("v_cvt_pk_") && has("8_f16 ") && (128..256).contains(&(second_word & 511));
    ends_past_v255
        || misread_literal
        || has("tensor_save null")
        || narrowed_image
        || from_gfx1250
        || from_gfx12
        || misread_immediate
        || misread_dpp
        || lost_literal
        || text.starts_with("v_")
            && text.split(' ').nth(1).is_some_and(|destination| destination.starts_with("src_"))
        || major < 10 && has("null")
        || major == 8 && has("flat_") && has("offset:")
        || !matches!(target.family(), Family::Cdna2 | Family::Cdna3)
            && !text.starts_with("v_")
            && (has(" a[") || text.split(' ').any(|part| part.starts_with('a')))
        || major >= 10 && word as u32 >> 26 == 0b110100 && has("v_")
}

#[test]
fn swept_encodings_agree() {
    let long_steps = std::env::var("COXA_SWEEP_STEPS").ok().map(|steps| steps.parse().unwrap());
    let mut agreed = 0;
    let mut failures = Vec::new();
    let chosen = std::env::var("COXA_TEST_TARGETS").ok();
    let is_chosen = |target: &&Target| {
        chosen.as_ref().is_none_or(|names| names.split(' ').any(|name| name == target.name()))
    };
    for &target in Target::ALL.iter().filter(is_chosen).filter(|target| target.family() != Family::Gfx7) {
        for &wave in target.wave_sizes() {
            let mut comparison = Comparison::new(target, wave);
            let quick_steps = if target == target.representative() { QUICK_STEPS } else { 0 };
            comparison.sweep(long_steps.unwrap_or(quick_steps));
            agreed += comparison.agreed;
            failures.extend(comparison.failures.into_values());
        }
    }
    println!("{agreed} instructions agree");
    assert!(failures.is_empty(), "{} disagreements:\n{}", failures.len(), failures.join("\n"));
    assert!(agreed > 100_000);
}

#[test]
fn encodings_that_only_long_walks_reach_agree() {
    let mut comparison = Comparison::new(Target::from_name("gfx1100").unwrap(), WaveSize::Wave64);
    let mut words = vec![0xc00c2c47_000048fa_d43a1062, 0x00010001_782edcff];
    for opcode in 0x40..=0x45 {
        words.extend(
            [0x1be20972_cc000010, 0x3f800000_1bff4150_cc000010].map(|word: u128| word | opcode << 16),
        );
    }
    for &word in &words {
        comparison.compare(word);
    }
    assert_eq!(comparison.failures, BTreeMap::new());
    assert_eq!(comparison.agreed, words.len());
}

#[test]
fn any_bytes_decode_or_fail_without_a_panic() {
    let mut random = Random(1);
    for &target in Target::ALL {
        let decoder = Decoder::new(target, random.pick(target.wave_sizes()));
        for _ in 0..4000 {
            let code = random.word().to_le_bytes();
            if let Ok(instruction) = decoder.decode(&code) {
                assert!(decoder.print(&instruction).starts_with(instruction.mnemonic));
                let shorter = &code[..usize::from(instruction.size.min(16)) - 1];
                assert!(decoder.decode(shorter).map_or(true, |other| other.size < instruction.size));
            }
        }
        assert_eq!(decoder.decode(&[]), Err(DecodeError::Truncated));
    }
}
