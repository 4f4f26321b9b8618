//! The vector operations in which each lane works alone.

use coxa_isa::{Operand, Vector, sgpr};

use super::chip::Generation;
use super::number::{Class, Number};
use super::{Wave, convert, lanes, value};

const U32: Number = Number::unsigned(32);

/// One lane's view of an instruction.
pub struct Lane<'a> {
    pub wave: &'a Wave,
    pub vector: &'a Vector,
    pub lane: usize,
}

pub fn execute(wave: &Wave, name: &str, vector: &Vector, next: &mut Wave) -> Option<()> {
    if matches!(name, "nop" | "clrexcp" | "pipeflush") {
        return Some(());
    }
    let plain = name.replace("min_legacy", "lesser").replace("max_legacy", "greater").replace("_legacy", "");
    let (stem, numbers) = Number::split(&plain, wave.chip.cdna == 3);
    (!numbers.is_empty()).then_some(())?;
    if stem.contains("lane") || stem.starts_with("swap") || stem.starts_with("movrel") {
        return lanes::execute(wave, &stem, numbers[0], vector, next);
    }
    let is_scalar = matches!(vector.dst, Some(Operand::Sgpr(_)));
    let mut mask = 0;
    for lane in if is_scalar { vec![0] } else { wave.active_lanes().collect() } {
        let keeps_half = !is_scalar && keeps_other_half(wave, name);
        mask |= u64::from(Lane { wave, vector, lane }.execute(&stem, &numbers, keeps_half, next)?) << lane;
    }
    if is_scalar && !next.undefined_lanes.is_empty() {
        next.undefined_lanes.extend(0..wave.lanes);
    }
    let exec = stem.starts_with("cmpx").then_some(Operand::Sgpr(sgpr::EXEC));
    [vector.mask_dst, exec]
        .into_iter()
        .flatten()
        .for_each(|operand| next.write(operand, wave.lanes as u32, 0, mask));
    Some(())
}

/// On gfx9, only the instructions that gained `op_sel` leave the rest of the register alone.
fn keeps_other_half(wave: &Wave, name: &str) -> bool {
    let has_op_sel =
        ["mad", "mac", "fma", "min3", "max3", "med3", "bitop3", "add_nc_i", "sub_nc_i", "ashr_pk"];
    match wave.chip.generation {
        Generation::Gfx8 => false,
        Generation::Gfx9 => {
            !name.contains("legacy") && has_op_sel.iter().any(|start| name.starts_with(start))
        }
        _ => true,
    }
}

pub fn relative_indices(wave: &Wave, stem: &str) -> [u8; 2] {
    let m0 = wave.m0();
    match stem {
        "movrels" => [m0, 0],
        "movreld" => [0, m0],
        "movrelsd" => [m0, m0],
        _ => [m0 & 1023, m0 >> 16 & 1023],
    }
    .map(|index| index as u8)
}

impl Lane<'_> {
    pub fn whole(&self, index: usize, number: Number) -> u64 {
        self.wave.read(self.vector.src[index].unwrap_or(Operand::Null), number, self.lane)
    }

    pub fn signed(&self, index: usize, number: Number, code: u64) -> u64 {
        let bit_if = |modifier: u8| if modifier >> index & 1 != 0 { number.sign_bit() } else { 0 };
        code & number.mask() & !bit_if(self.vector.abs) ^ bit_if(self.vector.neg)
    }

    pub fn source(&self, index: usize, number: Number) -> u64 {
        let is_high = number.bits == 16 && self.vector.op_sel >> index & 1 != 0;
        self.signed(index, number, self.whole(index, number) >> if is_high { 16 } else { 0 })
    }

    pub fn float(&self, index: usize, number: Number) -> f64 {
        number.decode(self.wave.input(number, self.source(index, number)))
    }

    pub fn clamped(&self, value: f64) -> f64 {
        match value {
            _ if !self.vector.clamp || value.is_nan() && !self.wave.clamps_nan() => value,
            _ if value > 0.0 => value.min(1.0),
            _ => 0.0,
        }
    }

    /// Rounds a result, and then applies the output modifier.
    fn scaled(&self, number: Number, value: f64, always_flushes: bool) -> f64 {
        let value = number.round(value);
        let modifier = usize::from(self.vector.output_modifier);
        match number.flush(value) {
            _ if modifier == 0 || !self.wave.applies_output_modifier(number, always_flushes) => value,
            0.0 => 0.0,
            _ if modifier == 3 && value.abs() < 2.0 * number.min_normal() => 0f64.copysign(value),
            _ => value * [2.0, 4.0, 0.5][modifier - 1],
        }
    }

    /// The code of a float result, after the modifiers and the denormal mode.
    pub fn finished(&self, number: Number, value: f64) -> u64 {
        number.encode(self.wave.output(number, self.clamped(self.scaled(number, value, false))))
    }

    fn accumulator(&self, number: Number) -> Option<u64> {
        let half = if number.bits == 16 { usize::from(self.vector.op_sel >> 3) } else { 0 };
        Some(self.wave.field(self.vector.dst?, number.bits, half, self.lane))
    }

    /// Writes the lane's result, and gives its bit of the mask.
    fn execute(&self, stem: &str, numbers: &[Number], keeps_half: bool, next: &mut Wave) -> Option<bool> {
        let (mut result, source) = (numbers[0], numbers[numbers.len() - 1]);
        if let Some(relation) = stem.strip_prefix("cmp_").or(stem.strip_prefix("cmpx_")) {
            return self.compare(relation, source);
        }
        let mut carry = false;
        let code = if let Some(stem) = stem.strip_prefix("pk_") {
            return self.packed(stem, source, next).map(|()| false);
        } else if ["cvt", "pack", "sat_pk", "ashr_pk", "frexp_exp"]
            .iter()
            .any(|start| stem.starts_with(start))
        {
            let Some((number, code)) = convert::execute(self, stem, numbers, next)? else {
                return Some(false);
            };
            result = number;
            code
        } else if stem == "perm_pk16" {
            return self.look_up(result.bits, next).map(|()| false);
        } else if stem.contains("qsad") {
            return self.quad_distance(stem, result, next).map(|()| false);
        } else if stem.starts_with("dot") {
            self.dot(stem, numbers, next)?
        } else if stem.contains("_mix") {
            let half = if source.bits == 16 { source } else { Number::float(16) };
            let number =
                |index: usize| if self.vector.op_sel_hi >> index & 1 != 0 { half } else { Number::F32 };
            let (sum, _) = value::float(
                &stem[..3],
                Number::F32,
                [0, 1, 2].map(|index| self.float(index, number(index))),
            )?;
            next.tolerance = Some((result, 0));
            next.set_field(
                self.vector.dst?,
                result.bits,
                stem.ends_with("hi").into(),
                self.lane,
                self.finished(result, sum),
            );
            return Some(false);
        } else if source.is_float() {
            let mut codes = [0, 1, 2].map(|index| self.source(index, source));
            if stem.contains("mac") {
                codes[2] = self.accumulator(source)?;
            }
            self.float_result(stem, source, codes, next)?
        } else {
            let value = self.integer(stem, result, source)?;
            result.bits = if source.bits == 8 || stem == "sad" { 32 } else { result.bits };
            carry = if stem == "mad" { value >> 64 & 1 != 0 } else { result.integer(value as u64) != value };
            self.saturated(stem, result, value)?
        };
        let destination = self.vector.dst?;
        let is_high = self.vector.op_sel & 8 != 0;
        match result.bits {
            16 if keeps_half || is_high => next.set_field(destination, 16, is_high.into(), self.lane, code),
            bits => next.write(destination, bits.max(32), self.lane, code & result.mask()),
        }
        Some(carry)
    }

    fn saturated(&self, stem: &str, result: Number, value: i128) -> Option<u64> {
        let saturates = ["_nc", "_co", "sad", "min", "max", "med3"].iter().any(|word| stem.contains(word))
            || matches!(stem, "mad" | "mul");
        if self.vector.clamp && !stem.starts_with("align") {
            saturates.then(|| result.saturate(value))
        } else {
            Some(value as u64 & result.mask())
        }
    }

    fn float_result(&self, stem: &str, number: Number, codes: [u64; 3], next: &mut Wave) -> Option<u64> {
        let wave = self.wave;
        let generation = self.wave.chip.generation;
        let mut sources = codes.map(|code| number.decode(wave.input(number, code)));
        next.tolerance = Some((number, 0));
        if let "lesser" | "greater" = stem {
            let [a, b, _] = codes.map(|code| number.decode(code));
            let is_first = if stem == "lesser" { a < b } else { a >= b };
            return Some(number.encode(self.clamped(self.scaled(
                number,
                if is_first { a } else { b },
                false,
            ))));
        }
        if stem.starts_with("min") || stem.starts_with("max") || stem == "med3" {
            // gfx8 never flushes these, and no chip flushes their results.
            let sources =
                if generation == Generation::Gfx8 { codes.map(|code| number.decode(code)) } else { sources };
            let signals = codes.map(|code| wave.is_ieee() && number.is_signalling(code));
            let value = value::min_max(stem, [0, 1, 2].map(|index| (sources[index], signals[index])))?;
            return Some(number.encode(self.clamped(self.scaled(number, value, false))));
        }
        if stem == "ldexp" {
            sources[1] = self.float(1, Number { class: Class::Signed, bits: number.bits.min(32) });
        }
        let is_flushed = stem == "fma_dx9_zero" && generation == Generation::Gfx12;
        let flush = |value: f64| if is_flushed { number.flush(value) } else { value };
        let (value, ulps) = value::float(stem, number, sources.map(flush))?;
        if matches!(stem, "sin" | "cos") && sources[0].abs() > 256.0 {
            next.undefined_lanes.insert(self.lane);
        }
        next.tolerance = Some((number, ulps));
        let always_flushes = number.bits == 32
            && ["mad", "mac", "rcp", "rsq", "sqrt", "exp", "log", "cube"]
                .iter()
                .any(|start| stem.starts_with(start));
        Some(
            number
                .encode(wave.output(number, self.clamped(self.scaled(number, flush(value), always_flushes)))),
        )
    }

    fn integer(&self, stem: &str, result: Number, source: Number) -> Option<i128> {
        let is_bytewise = source.bits == 8 || stem == "sad";
        let factor = if is_bytewise { U32 } else { source };
        let addend = if is_bytewise {
            U32
        } else if stem == "mad" || stem == "mad_nc" {
            result
        } else {
            source
        };
        let [a, b] = [0, 1].map(|index| factor.integer(self.source(index, factor)));
        let mask_bit =
            || i128::from(self.wave.mask(self.vector.src[2].unwrap_or(Operand::Null)) >> self.lane & 1);
        let c = match stem {
            _ if stem.ends_with("_ci") || stem == "cndmask" => mask_bit(),
            "alignbit" | "alignbyte" => self.source(2, Number::unsigned(16)).into(),
            _ => addend.integer(self.source(2, addend)),
        };
        let lower_lanes = (1 << self.lane) - 1;
        Some(match stem {
            "cndmask" => [a, b][c as usize],
            "bfe" => value::bit_field(a, b as u32 % 32, c as u32 % 32, source.class == Class::Signed),
            "mbcnt_lo" => i128::from((a & lower_lanes).count_ones()) + b,
            "mbcnt_hi" => i128::from((a << 32 & lower_lanes).count_ones()) + b,
            "lshl_add" if self.wave.chip.cdna == 5 && source.bits == 64 && b & 7 > 4 => a + c,
            "add_min" | "add_max" => self.limited_sum(stem, source, [a, b, c]),
            "bitop3" => {
                let table = self.vector.truth_table;
                let row = |bit: u32| (a >> bit & 1) << 2 | (b >> bit & 1) << 1 | c >> bit & 1;
                (0..source.bits).map(|bit| i128::from(table >> row(bit) & 1) << bit).sum()
            }
            _ => value::integer(stem, if source.bits == 24 { 32 } else { source.bits }, [a, b, c])?,
        })
    }

    fn limited_sum(&self, stem: &str, number: Number, [a, b, c]: [i128; 3]) -> i128 {
        let sum = number.integer(number.saturate(a + b));
        let result = if stem.ends_with("min") { sum.min(c) } else { sum.max(c) };
        if self.vector.clamp { result.max(0) } else { result }
    }

    fn compare(&self, relation: &str, number: Number) -> Option<bool> {
        let a = self.source(0, number);
        if relation != "class" {
            let [a, b] = [a, self.source(1, number)].map(|code| self.wave.input(number, code));
            return value::compare(relation, value::order(number, a, b));
        }
        let value = number.decode(a);
        let from_zero = [value != 0.0, number.flush(value) != 0.0, value.is_infinite()]
            .into_iter()
            .filter(|&is| is)
            .count();
        let class = match value {
            _ if value.is_nan() => usize::from(!number.is_signalling(a)),
            _ if value.is_sign_negative() => 5 - from_zero,
            _ => 6 + from_zero,
        };
        Some(self.source(1, Number::unsigned(number.bits.min(32))) >> class & 1 != 0)
    }

    /// One half of a source of a VOP3P instruction.
    fn half(&self, index: usize, number: Number, half: usize) -> u64 {
        let (selectors, signs) =
            [(self.vector.op_sel, self.vector.neg), (self.vector.op_sel_hi, self.vector.abs)][half];
        let is_picked_twice = (self.vector.op_sel & self.vector.op_sel_hi) >> index & 1 != 0;
        let whole = match self.vector.src[index] {
            Some(Operand::Float(_) | Operand::Integer(_))
                if number.bits == 32 && self.wave.chip.cdna == 5 =>
            {
                self.whole(index, number) * 0x1_0000_0001
            }
            Some(Operand::Float(_)) if is_picked_twice && Number::parse("bf16", false) == Some(number) => {
                self.whole(index, number) << 16
            }
            Some(Operand::Float(_)) => self.whole(index, number),
            _ => self.whole(index, Number::unsigned(2 * number.bits)),
        };
        whole >> (u32::from(selectors >> index & 1) * number.bits) & number.mask()
            ^ (u64::from(signs >> index & 1) * number.sign_bit())
    }

    fn packed(&self, stem: &str, number: Number, next: &mut Wave) -> Option<()> {
        let vector = self.vector;
        let destination = self.vector.dst?;
        (number.is_float() || vector.neg | vector.abs == 0).then_some(())?;
        for half in 0..2 {
            let codes = [0, 1, 2].map(|index| self.half(index, number, half));
            let code = match stem {
                "mov" if !vector.clamp => self.half(half, number, 0),
                "fmac" if matches!(vector.src[0], Some(Operand::Vgpr(_))) && vector.neg | vector.abs == 0 => {
                    let codes = [vector.src[0]?, vector.src[1]?, destination]
                        .map(|from| self.wave.field(from, 16, half, self.lane));
                    self.float_result(stem, number, codes, next)?
                }
                "mov" | "fmac" => return None,
                "add_min" | "add_max" => {
                    self.limited_sum(stem, number, codes.map(|code| number.integer(code))) as u64
                }
                _ if number.is_float() => self.float_result(stem, number, codes, next)?,
                _ => {
                    let stem = stem.replace("add", "add_nc").replace("sub", "sub_nc");
                    self.saturated(
                        &stem,
                        number,
                        value::integer(&stem, 16, codes.map(|code| number.integer(code)))?,
                    )?
                }
            };
            next.set_field(destination, number.bits, half, self.lane, code);
        }
        Some(())
    }

    fn dot(&self, stem: &str, numbers: &[Number], next: &mut Wave) -> Option<u64> {
        let vector = self.vector;
        let sum = numbers[0];
        let count = stem[3..4].parse::<u32>().ok()?;
        // The formats `iu8` and `iu4` take their signs from `neg`.
        let has_chosen_signs = stem.contains("iu");
        let format = |index: usize| match vector.neg >> index & 1 {
            _ if !has_chosen_signs => numbers[(1 + index).min(numbers.len() - 1)],
            is_signed => {
                Number { class: [Class::Unsigned, Class::Signed][usize::from(is_signed)], bits: 32 / count }
            }
        };
        let generation = self.wave.chip.generation;
        let has_selectors = count == 2 && sum.bits == 32 && !stem.ends_with("acc");
        let takes_signs = sum.is_float() || has_chosen_signs && vector.neg < 4 && vector.abs == 0;
        (takes_signs || vector.neg | vector.abs == 0).then_some(())?;
        matches!(vector.src[0], Some(Operand::Vgpr(_))).then_some(())?;
        let factor = |index: usize, field: u32| {
            let number = format(index);
            let code = self.whole(index, U32) >> (field * 32 / count);
            number.decode(match count {
                _ if has_selectors => self.half(index, number, field as usize),
                2 => self.signed(index, number, code),
                _ => code,
            })
        };
        let addend = match stem {
            _ if stem.ends_with("acc") => self.accumulator(sum)?,
            _ if has_selectors && sum.is_float() && generation >= Generation::Gfx11 => self.source(2, sum),
            _ if has_selectors => self.whole(2, sum) ^ u64::from(vector.neg >> 2) << 31,
            _ if has_chosen_signs => self.whole(2, sum),
            _ => self.source(2, sum),
        };
        let terms = (0..count).map(|field| [factor(0, field), factor(1, field)]);
        if sum.is_float() {
            next.tolerance = Some((sum, 0));
            let is_bfloat = |number: Number| number.bits == 16 && number != Number::float(16);
            let flushes = generation < Generation::Gfx12 || is_bfloat(sum);
            let flushes_factors = self.wave.chip.cdna == 2 || flushes && is_bfloat(format(0));
            let factor = |value: f64| (if flushes_factors { format(0).flush(value) } else { value }) as f32;
            let flush = |value: f64| if flushes { Number::F32.flush(value) + 0.0 } else { value };
            let add = |total: f32, [a, b]: [f64; 2]| factor(a).mul_add(factor(b), total);
            let total = flush(terms.fold(flush(sum.decode(addend)) as f32, add).into());
            let takes_modifiers = generation < Generation::Gfx11;
            return Some(sum.encode(if takes_modifiers { self.scaled(sum, total, false) } else { total }));
        }
        self.saturated("mad", sum, sum.integer(addend) + terms.map(|[a, b]| (a * b) as i128).sum::<i128>())
    }

    fn look_up(&self, bits: u32, next: &mut Wave) -> Option<()> {
        let [high_bits, low_bits] = [[32, 32], [32, 64], [64, 64]][bits as usize / 2 - 2];
        let part = |index: usize, bits: u32| u128::from(self.whole(index, Number::unsigned(bits)));
        let table = part(0, high_bits) << low_bits | part(1, low_bits);
        for at in 0..16 {
            let index = part(2, 64) >> (4 * at) & 15;
            next.set_field(self.vector.dst?, bits, at, self.lane, (table >> (index as u32 * bits)) as u64);
        }
        Some(())
    }

    fn quad_distance(&self, stem: &str, result: Number, next: &mut Wave) -> Option<()> {
        for index in 0..4 {
            let window = self.whole(0, Number::unsigned(64)) >> (8 * index) & U32.mask();
            let sources = [
                window,
                self.whole(1, U32),
                self.wave.field(self.vector.src[2]?, result.bits, index, self.lane),
            ];
            let sum = value::integer(
                if stem.starts_with('m') { "msad" } else { "sad" },
                8,
                sources.map(i128::from),
            )?;
            next.set_field(
                self.vector.dst?,
                result.bits,
                index,
                self.lane,
                self.saturated("sad", result, sum)?,
            );
        }
        Some(())
    }
}
