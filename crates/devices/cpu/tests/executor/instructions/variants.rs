//! The forms in which the test runs an instruction: with modifiers, with constants, and in other float modes.

use coxa_isa::{Decoder, Extension, Flat, Instruction, KnownInstruction, Operand, Operands, Target, Vector};
use coxa_testkit::Random;

use super::case::format_code;
use super::model::{Chip, Generation, Mode, Number, is_matrix};

// Codes of the first source that mean that one more word follows.
const DPP8: u128 = 0xe9;
const SDWA: u128 = 0xf9;
const DPP16: u128 = 0xfa;
/// The top byte of a VOPD3 word.
const LONG_PAIR: u128 = 0xcf;

#[derive(Clone, Copy)]
pub struct Variant {
    pub word: u128,
    pub mode: Mode,
}

pub fn of(known: &KnownInstruction, decoder: Decoder, target: Target, random: &mut Random) -> Vec<Variant> {
    let mut variants = Vec::new();
    let has_floats = Number::split(known.operation.name(), false).1.iter().any(|number| number.is_float());
    for word in known.examples.iter().map(|&bytes| u128::from_le_bytes(bytes)) {
        let Ok(plain) = decoder.decode(&word.to_le_bytes()) else { continue };
        variants.push(Variant { word: word | useful_immediate(&plain, target, random), mode: Mode::USUAL });
        let example = Example { decoder, word, plain, is_long: word >> 31 & 1 != 0 };
        match example.plain.operands {
            Operands::Vector(_) => {
                variants.extend(example.with_modifiers(random));
                // The compares are many, and all read their sources alike.
                if !known.operation.name().starts_with("v_cmp") || random.below(4) == 0 {
                    variants.extend(example.with_high_halves(random));
                    variants.extend(example.with_sdwa(random));
                    variants.extend(example.with_dpp(random));
                }
                if !example.is_long || known.examples.len() == 1 {
                    variants.extend(example.with_constant(random));
                }
            }
            Operands::Dual(_) if word >> 24 & 0xff == LONG_PAIR => {
                // These are the bits of `neg`, and of `v_dual_bitop2_b32`'s table.
                let table = if known.mnemonic.contains("bitop") { 80..88 } else { 0..0 };
                let bits = (41..47).chain(table).filter(|_| random.below(2) == 0);
                let flip = |word: u128, bit: u32| {
                    Some(word ^ 1 << bit)
                        .filter(|word| decoder.decode(&word.to_le_bytes()).is_ok())
                        .unwrap_or(word)
                };
                variants.push(Variant { word: bits.fold(word, flip), mode: any_mode(random) })
            }
            Operands::Scalar(_) | Operands::Dual(_) if has_floats => {
                variants.push(Variant { word, mode: any_mode(random) })
            }
            // The rest is `scale_offset`, for those whose names give a size that divides a lane's memory.
            _ if Chip::of(target).cdna != 5
                || ["96", "_pk_", "scratch_load_b", "scratch_store_b"]
                    .iter()
                    .any(|part| known.mnemonic.contains(part)) => {}
            Operands::Flat(Flat { scalar_address: Some(_), address: Some(_), .. }) => {
                variants.push(Variant { word: word | 1 << 48, mode: Mode::USUAL })
            }
            Operands::ScalarMemory(_) if known.mnemonic.starts_with("s_load") => {
                variants.push(Variant { word: word | 1 << 56, mode: Mode::USUAL })
            }
            _ => {}
        }
    }
    variants
}

fn any_mode(random: &mut Random) -> Mode {
    Mode(random.below(64) as u8)
}

struct Example {
    decoder: Decoder,
    word: u128,
    plain: Instruction,
    is_long: bool,
}

impl Example {
    /// Its operands and modifiers, if the word is the same instruction and has the same mask destination.
    fn vector(&self, word: u128) -> Option<Vector> {
        let other = self.decoder.decode(&word.to_le_bytes()).ok()?;
        match (other.operands, &self.plain.operands) {
            (Operands::Vector(vector), Operands::Vector(plain)) if other.mnemonic == self.plain.mnemonic => {
                (vector.mask_dst == plain.mask_dst).then_some(vector)
            }
            _ => None,
        }
    }

    fn flipped(&self, bits: impl IntoIterator<Item = u8>) -> u128 {
        let flip = |word: u128, bit: u8| {
            Some(word ^ 1 << bit).filter(|&word| self.vector(word).is_some()).unwrap_or(word)
        };
        bits.into_iter().fold(self.word, flip)
    }

    /// Splits the modifier bits between two variants in opposite modes, so that each modifier bit and each mode bit is
    /// seen both set and clear. The clamp hides most results, so it and the output modifier are also tried alone.
    fn with_modifiers(&self, random: &mut Random) -> Vec<Variant> {
        const CLAMP: u8 = 15;
        const OUTPUT_MODIFIER: [u8; 2] = [59, 60];
        let bits = (8..CLAMP).chain(59..64).flat_map(|bit| [bit, bit + 64]);
        let bits = bits.filter(|&bit| self.is_long && bit < 8 * self.plain.size);
        let (first, second): (Vec<u8>, Vec<u8>) = bits.partition(|_| random.below(2) == 0);
        let mode = any_mode(random);
        let mut variants = vec![
            Variant { word: self.flipped(first), mode },
            Variant { word: self.flipped(second), mode: Mode(mode.0 ^ Mode::USUAL.0) },
        ];
        if self.plain.operation.name().starts_with("v_cvt_scale_") {
            return (1..16).map(|select| Variant { word: self.word | select << 11, mode }).collect();
        }
        if self.plain.operation.name().starts_with("v_wmma_scale") {
            // The formats of the factors, and the lanes and formats of their scales.
            let mut pick = |count: usize, bit: u32| (random.below(count) as u128) << bit;
            return (0..6)
                .map(|_| {
                    let b = pick(5, 0);
                    let formats = if self.plain.mnemonic.ends_with("f8f6f4") {
                        pick(5, 75) | (b & 3) << 123 | (b >> 2) << 78
                    } else {
                        0
                    };
                    Variant {
                        word: self.word | formats | pick(2, 11) | pick(2, 59) | pick(3, 61) | pick(3, 8),
                        mode,
                    }
                })
                .collect();
        }
        // A matrix product is slow, and a compare's clamp only enables an exception.
        if is_matrix(self.plain.operation.name()) || self.plain.operation.name().starts_with("v_cmp") {
            variants.truncate(1);
        }
        if self.is_long && !self.plain.operation.name().starts_with("v_cmp") {
            let bits =
                OUTPUT_MODIFIER.into_iter().zip([[true, false], [false, true], [true; 2]][random.below(3)]);
            let scaled = self.flipped(bits.filter_map(|(bit, is_set)| is_set.then_some(bit)));
            if self.vector(scaled).is_some_and(|vector| vector.output_modifier != 0) {
                variants.push(Variant { word: scaled, mode: any_mode(random).for_output_modifier() });
                variants.push(Variant {
                    word: self.flipped([OUTPUT_MODIFIER[0], CLAMP]),
                    mode: any_mode(random),
                });
            } else {
                variants.push(Variant { word: self.flipped([CLAMP]), mode: any_mode(random) });
            }
        }
        variants.retain(|variant| variant.word != self.word);
        variants
    }

    /// In a short encoding, the top bit of a register's number can name its high half.
    fn with_high_halves(&self, random: &mut Random) -> Option<Variant> {
        let word = self.flipped([7, 16, 24].into_iter().filter(|_| random.below(3) != 0));
        (!self.is_long && self.vector(word)?.op_sel != 0).then(|| Variant { word, mode: any_mode(random) })
    }

    /// Moves the first source to a dword that follows, and puts the code for that dword in its place.
    fn extended(&self, code: u128, dword: u32, random: &mut Random) -> Option<Variant> {
        let Some(Operand::Vgpr(source)) = self.vector(self.word)?.src[0] else { return None };
        let (field, end) = if self.is_long { (32, 64) } else { (0, 32) };
        let word =
            self.word & !(511 << field) | code << field | u128::from(dword & !255 | u32::from(source)) << end;
        let is_extended = matches!(
            self.vector(word)?.extension,
            Extension::Sdwa(_) | Extension::Dpp(_) | Extension::Dpp8 { .. }
        );
        is_extended.then(|| Variant { word, mode: any_mode(random) })
    }

    /// Whether the result and the first two sources are floats that take modifiers.
    fn floats(&self) -> [bool; 3] {
        let (stem, numbers) = Number::split(self.plain.operation.name(), false);
        let is_float =
            |number: Option<&Number>| number.is_some_and(|number| number.is_float() && number.bits >= 16);
        let (result, source) =
            (is_float(numbers.first()), is_float(numbers.last()) && !stem.contains("byte"));
        let source = source || stem == "v_cndmask" && numbers[0].bits == 32;
        [
            result && !stem.contains("cmp"),
            source,
            source && !stem.contains("class") && !stem.contains("ldexp"),
        ]
    }

    fn with_sdwa(&self, random: &mut Random) -> Option<Variant> {
        let [has_float_result, floats @ ..] = self.floats();
        let mut below = |limit: usize| random.below(limit) as u32;
        // A selector, then the sign extension of an integer or the `neg` and `abs` of a float.
        let [first, second] =
            floats.map(|is_float| below(7) | if is_float { below(4) << 4 } else { below(2) << 3 });
        let modifiers = if has_float_result { below(8) << 5 } else { 0 };
        let result = match self.plain.operation.name() {
            operation if operation.starts_with("v_cmp") => 0,
            operation if operation.contains("mac") || operation.ends_with('8') => 6,
            _ => below(7) | below(3) << 3 | modifiers,
        };
        self.extended(SDWA, result << 8 | first << 16 | second << 24, random)
    }

    fn with_dpp(&self, random: &mut Random) -> Option<Variant> {
        const ROW_CONTROLS: [u32; 6] = [0, 0x100, 0x110, 0x120, 0x150, 0x160];
        const OTHER_CONTROLS: [u32; 8] = [0x130, 0x134, 0x138, 0x13c, 0x140, 0x141, 0x142, 0x143];
        let [_, first, second] = self.floats().map(u32::from);
        // Each target has only some of the controls.
        (0..4).find_map(|_| {
            let control = match random.below(4) {
                0 => return self.extended(DPP8 + random.below(2) as u128, random.next(), random),
                1 => OTHER_CONTROLS[random.below(8)],
                _ => ROW_CONTROLS[random.below(6)] | random.next() & 15,
            };
            let signs = random.next() & (3 * first + 12 * second);
            let flags = random.next() & 3;
            let masks = random.next() | random.next();
            self.extended(DPP16, control << 8 | flags << 18 | signs << 20 | masks << 24, random)
        })
    }

    fn with_constant(&self, random: &mut Random) -> Option<Variant> {
        /// The codes of 5, -3, 0.5, 1.0 and -2.0.
        const CONSTANTS: [u128; 5] = [133, 195, 240, 242, 245];
        let field = if self.is_long { 32 } else { 0 };
        let constant = CONSTANTS[random.below(5)];
        let operation = self.plain.operation.name();
        let takes_constant =
            !operation.contains("accvgpr_") && !operation.contains("qsad") && self.plain.size < 16;
        takes_constant.then(|| Variant {
            word: self.word & !(511 << field) | constant << field,
            mode: any_mode(random),
        })
    }
}

/// The bits that give an instruction something to do, where zero would not.
fn useful_immediate(instruction: &Instruction, target: Target, random: &mut Random) -> u128 {
    let operation = instruction.operation.name();
    match &instruction.operands {
        Operands::Scalar(_)
            if operation.contains("branch") && !operation.contains("join") && !operation.contains("fork") =>
        {
            1
        }
        Operands::Scalar(scalar)
            if scalar.src[0].is_none() && (operation.contains("cmpk") || operation.ends_with("k_i32")) =>
        {
            [1, 0xffff, random.below(1 << 16) as u128][random.below(3)]
        }
        Operands::Lds(_) if operation.contains("src2") => 256,
        Operands::Lds(_) if operation.contains("swizzle") => random.below(1 << 15) as u128,
        Operands::Buffer(buffer) if buffer.format.is_some() => {
            u128::from(format_code(operation, target))
                << if Chip::of(target).generation == Generation::Gfx12 { 55 } else { 19 }
        }
        _ => 0,
    }
}
