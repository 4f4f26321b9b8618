//! One instruction, with random states to run it from.

use std::collections::BTreeSet;

use coxa_isa::{Decoder, Instruction, KnownInstruction, Operand, Operands, Target, Vector, WaveSize, sgpr};
use coxa_testkit::Random;

use super::model::{
    ACCUMULATORS, Chip, Generation, LANE_BYTES, Mode, Number, SCALARS, Wave, is_matrix, plain_formats,
    register,
};
use super::variants::{self, Variant};

pub const WINDOW_BYTES: usize = 64 * LANE_BYTES;
/// Ends inside a lane's access, so that some of its dwords are in range.
const BUFFER_BYTES: u32 = 27 * LANE_BYTES as u32 + 24;
/// For 1 to 4 components: 8_SNORM, 16_16_FLOAT, 32_32_32_UINT and 8_8_8_8_UNORM, before gfx10, on it and after.
const FORMATS: [[u32; 3]; 4] = [[0x11, 2, 2], [0x75, 29, 29], [0x4d, 72, 58], [0x0a, 56, 42]];

#[derive(Clone)]
pub struct Case {
    pub target: Target,
    pub lanes: usize,
    pub bytes: Vec<u8>,
    pub instruction: Instruction,
    pub text: String,
    pub mode: Mode,
    /// What it can read or write, numbered as in the model.
    pub registers: BTreeSet<usize>,
}

impl Case {
    /// Each encoding of the instruction in each of its variants, where the model has it.
    pub fn all_of(
        known: &KnownInstruction,
        target: Target,
        wave: WaveSize,
        random: &mut Random,
    ) -> Vec<Self> {
        let decoder = Decoder::new(target, wave);
        let case = |Variant { word, mode }| {
            let instruction = decoder.decode(&word.to_le_bytes()).ok()?;
            // Whole programs test these, each against a model of its own.
            if matches!(instruction.operands, Operands::Image(_) | Operands::Tensor(_)) {
                return None;
            }
            let text = decoder.print(&instruction);
            let bytes = word.to_le_bytes()[..instruction.size.into()].to_vec();
            let registers = registers_in(&text, if known.operation.name().contains("rel") { 12 } else { 0 });
            Some(Self { target, lanes: wave.lanes() as usize, bytes, instruction, text, mode, registers })
        };
        let is_modelled = |case: &Self| {
            let mut state = case.state(0, &mut Random(0));
            // With no lane active, the model accepts anything. One active lane is quickest, unless lanes exchange data.
            let exec = if case.text.contains("_load_tr")
                || case.text.contains("_tr_")
                || case.text.contains("dpp")
            {
                [u32::MAX; 2]
            } else {
                [1, 0]
            };
            for (register, half) in (SCALARS + usize::from(sgpr::EXEC)..).zip(exec) {
                state.registers.insert(register, [half; 64]);
            }
            state.after(&case.instruction).is_some()
        };
        variants::of(known, decoder, target, random)
            .into_iter()
            .filter_map(case)
            .filter(is_modelled)
            .collect()
    }

    pub fn uses_lds(&self) -> bool {
        matches!(self.instruction.operands, Operands::Lds(_)) || self.text.contains("_lds_")
    }

    pub fn uses_memory(&self) -> bool {
        !matches!(self.instruction.operands, Operands::Scalar(_) | Operands::Vector(_) | Operands::Dual(_))
    }

    /// `base` is where its global memory will be.
    pub fn state(&self, base: u64, random: &mut Random) -> Wave {
        let operation = self.instruction.operation.name();
        let values = Values::for_operation(operation, self.target);
        let mut window = |is_used: bool| -> Vec<u8> {
            (0..usize::from(is_used) * WINDOW_BYTES / 8)
                .flat_map(|_| values.pair(random).to_le_bytes())
                .collect()
        };
        let global = window(self.uses_memory());
        let lds = window(self.uses_lds());
        let mut wave = Wave {
            chip: Chip::of(self.target),
            lanes: self.lanes,
            registers: self.registers.iter().map(|&number| (number, [0; 64])).collect(),
            mode: self.mode,
            scc: random.below(2) == 0,
            branches: false,
            global,
            base,
            lds,
            tolerance: None,
            undefined_lanes: BTreeSet::new(),
        };
        let mut pairs = [0; 64];
        for (&number, lanes) in &mut wave.registers {
            if number % 2 == 0 || !self.registers.contains(&(number - 1)) {
                pairs = if number >= SCALARS {
                    [values.pair(random); 64]
                } else if values.are_whole && self.holds_sums(number) {
                    [(); 64].map(|()| whole_numbers(values.formats[0], random))
                } else {
                    [(); 64].map(|()| values.pair(random))
                };
            }
            *lanes = pairs.map(|pair| (pair >> (number % 2 * 32)) as u32);
        }
        let dense = random.wide() | random.wide();
        let exec = if operation.contains("_load_tr") || operation.contains("_tr_") {
            u64::MAX
        } else {
            [dense, dense, dense, dense, u64::MAX, 0][random.below(6)]
        };
        let m0_limits_lds = Chip::of(self.target).generation == Generation::Gfx8
            && matches!(&self.instruction.operands, Operands::Lds(lds) if lds.address.is_some());
        let mut set = |operand: Option<Operand>, dwords: usize, value: &dyn Fn(usize) -> u128| {
            for (index, first) in (0..dwords).filter_map(|index| Some((index, register(operand?)?))) {
                wave.registers
                    .insert(first + index, std::array::from_fn(|lane| (value(lane) >> (32 * index)) as u32));
            }
        };
        let m0 = if m0_limits_lds { u32::MAX as usize } else { 4 * random.below(4) };
        set(Some(Operand::Sgpr(sgpr::EXEC)), self.lanes / 32, &|_| exec.into());
        set(Some(Operand::Sgpr(sgpr::M0)), 1, &|_| m0 as u128);
        self.set_addresses(base.into(), &mut set);
        // The width of a group of lanes must be a power of two, and a small distance is the useful one.
        if let Operands::Vector(Vector { src, .. }) = self.instruction.operands
            && operation.starts_with("v_permlane_")
        {
            let (distance, width) = (random.below(40) as u128, 1 << random.below(6));
            set(src[1], 1, &|_| distance);
            set(src[2].or(src[1]), 1, &|_| width);
        }
        wave
    }

    /// Whether a register of a matrix instruction is in C or D.
    fn holds_sums(&self, number: usize) -> bool {
        let Operands::Vector(vector) = &self.instruction.operands else { return false };
        let addend = vector.src[2].filter(|_| !self.instruction.operation.name().starts_with("v_s"));
        let mut firsts = [vector.dst, addend].into_iter().flatten().filter_map(register);
        firsts.any(|first| (first..first + 32).contains(&number))
    }

    /// Points each lane's address at memory of its own.
    fn set_addresses(
        &self,
        base: u128,
        set: &mut impl FnMut(Option<Operand>, usize, &dyn Fn(usize) -> u128),
    ) {
        let operation = self.instruction.operation.name();
        let own = |lane: usize| (lane * LANE_BYTES) as u128;
        let descriptor = |bytes: u32| {
            if Chip::of(self.target).cdna == 5 && operation.contains("buffer") {
                return u128::from(bytes) << 57 | base;
            }
            let format = format_code(operation, self.target);
            let format = if Chip::of(self.target).generation < Generation::Gfx10 {
                (format & 15) << 15 | format >> 4 << 12
            } else {
                format << 12 | 3 << 28
            };
            const SELECT_XYZW: u32 = 0xfac;
            u128::from(format | SELECT_XYZW) << 96 | u128::from(bytes) << 64 | base
        };
        if let Operands::Flat(flat) = &self.instruction.operands {
            set(flat.lds_address, 1, &|lane| own(31 - lane % 32));
        }
        // With `scale_offset`, a register counts elements.
        let unit = Number::split(operation, false).1.last().map_or(1, |number| u128::from(number.bits / 8));
        match &self.instruction.operands {
            Operands::Flat(flat) if flat.scales_offset && !operation.starts_with("scratch") => {
                // The register is signed.
                set(flat.scalar_address, 2, &|_| base + 5 * unit);
                set(flat.address, 1, &|lane| own(lane).div_ceil(unit).wrapping_sub(5));
            }
            Operands::ScalarMemory(memory) if memory.scales_offset => {
                set(memory.base, 2, &|_| base);
                set(memory.register_offset, 1, &|_| 3);
            }
            Operands::Lds(_) if operation.contains("permute") || operation.contains("swizzle") => {}
            Operands::Lds(lds) if operation.contains("stride64") || operation.contains("src2") => {
                set(lds.address, 1, &|lane| lane as u128 * if operation.ends_with("64") { 8 } else { 4 });
            }
            Operands::Lds(lds) => set(lds.address, 1, &own),
            Operands::ScalarMemory(memory) => {
                set(memory.base, if operation.contains("buffer") { 4 } else { 2 }, &|_| descriptor(40));
                set(memory.register_offset, 1, &|_| 8);
            }
            Operands::Flat(flat) if operation.starts_with("scratch") => {
                set(flat.scalar_address, 1, &|_| 8);
                set(flat.address, 1, &|lane| 4 * (lane as u128 % 3));
            }
            Operands::Flat(flat) if flat.scalar_address.is_some() => {
                set(flat.scalar_address, 2, &|_| base);
                set(flat.address, 1, &own);
            }
            Operands::Flat(flat) => set(flat.address, 2, &|lane| base + own(lane)),
            Operands::Buffer(buffer) => {
                set(buffer.descriptor, 4, &|_| descriptor(BUFFER_BYTES));
                set(buffer.scalar_offset, 1, &|_| 16);
                set(buffer.address, 1, &own);
            }
            _ => {}
        }
    }
}

/// Every buffer has a valid format, whether or not the instruction uses it.
pub fn format_code(operation: &str, target: Target) -> u32 {
    let components = operation.rsplit_once("format_").map_or(1, |(_, letters)| letters.len());
    FORMATS[components - 1][(Chip::of(target).generation as usize).saturating_sub(1).min(2)]
}

/// The registers in an instruction's text, each with `reach` more after it, and those that any may use.
fn registers_in(text: &str, reach: usize) -> BTreeSet<usize> {
    let range = |word: &str| {
        let file = [("v", 0), ("a", ACCUMULATORS), ("s", SCALARS)]
            .into_iter()
            .find(|(letter, _)| word.starts_with(letter))?
            .1;
        let (first, last) = word[1..].split_once(':').unwrap_or((&word[1..], &word[1..]));
        Some(file + first.parse::<usize>().ok()?..=file + last.parse::<usize>().ok()? + reach)
    };
    let text = text.replace(['[', ']'], "");
    let implicit = [sgpr::VCC, sgpr::VCC + 1, sgpr::M0, sgpr::EXEC, sgpr::EXEC + 1]
        .map(|number| SCALARS + usize::from(number));
    text.split([' ', ',', '|', '-', '.', '(', ')']).filter_map(range).flatten().chain(implicit).collect()
}

/// Draws register contents that are interesting in the formats of an operation.
struct Values {
    formats: Vec<Number>,
    /// Whether to draw small whole numbers, whose sums do not depend on their order.
    are_whole: bool,
}

impl Values {
    fn for_operation(operation: &str, target: Target) -> Self {
        let mut formats = Number::split(&plain_formats(operation), Chip::of(target).cdna == 3).1;
        formats.retain(|format| format.bits <= 64 && 64 % format.bits == 0);
        Self { are_whole: is_matrix(operation) && formats[0].is_float(), formats }
    }

    fn pair(&self, random: &mut Random) -> u64 {
        let format = *self.formats.get(random.below(self.formats.len() + 1)).unwrap_or(&Number::unsigned(32));
        if self.are_whole {
            return whole_numbers(self.formats[self.formats.len() - 1], random);
        }
        let element = |random: &mut Random| match random.below(9) {
            // Denormals and the least normal numbers, or the largest numbers and NaNs of both kinds.
            8 if format.is_float() => {
                let digits =
                    random.wide() & (format.sign_bit() | (4 * format.encode(format.min_normal()) - 1));
                if random.below(3) == 0 { digits ^ (format.sign_bit() - 1) } else { digits }
            }
            0 => [0, 1, format.sign_bit(), format.sign_bit() - 1, format.mask()][random.below(5)],
            1 if format.is_float() => {
                format.encode([f64::INFINITY, -f64::INFINITY, 1.0, -1.0, 0.5][random.below(5)])
            }
            1 | 2 => format.encode(random.below(80) as f64 / 2.0 - 8.0),
            3..6 if format.is_float() => {
                format.encode(random.wide() as i64 as f64 / 2f64.powi(55 + random.below(12) as i32))
            }
            3 => random.wide() >> random.below(64),
            _ => random.wide(),
        };
        (0..64 / format.bits)
            .fold(0, |pair, index| pair | (element(random) & format.mask()) << (index * format.bits))
    }
}

fn whole_numbers(format: Number, random: &mut Random) -> u64 {
    (0..64 / format.bits)
        .fold(0, |pair, index| pair | format.encode(random.below(7) as f64 - 3.0) << (index * format.bits))
}
