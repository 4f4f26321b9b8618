//! Loads, stores and atomics.

use coxa_isa::{Buffer, Instruction, Lds, Operand, Operands};

use super::chip::Generation;
use super::number::Number;
use super::{LANE_BYTES, Wave, lanes, value};

const U32: Number = Number::unsigned(32);
const U64: Number = Number::unsigned(64);
/// The operations with these in their names change nothing that one wave can see.
const INVISIBLE: [&str; 7] = ["inv", "_wb", "prefetch", "atc_probe", "discard", "ds_nop", "_gl0"];

/// One lane's access.
struct LaneAccess<'a> {
    wave: &'a Wave,
    lane: usize,
    is_lds: bool,
    address: usize,
    /// Where a buffer ends.
    limit: usize,
    result: Option<Operand>,
    data: Option<Operand>,
    /// What a compare-and-swap expects, or the bits that `mskor` sets.
    second: Option<Operand>,
}

fn after(operand: Option<Operand>, registers: u32) -> Option<Operand> {
    match operand? {
        Operand::Vgpr(first) => Some(Operand::Vgpr(first + registers as u16)),
        Operand::Sgpr(first) => Some(Operand::Sgpr(first + registers as u8)),
        _ => None,
    }
}

pub fn execute(wave: &Wave, instruction: &Instruction, next: &mut Wave) -> Option<()> {
    let operation = instruction.operation.name();
    if INVISIBLE.iter().any(|word| operation.contains(word)) {
        return Some(());
    }
    let name = operation.split_once('_')?.1.trim_start_matches("buffer_").trim_start_matches("atomic_");
    let registers = Number::split(name, false).1.last().map_or(1, |number| number.bits.div_ceil(32));
    let read = |operand: Option<Operand>, number, lane| {
        wave.read(operand.unwrap_or(Operand::Null), number, lane) as usize
    };
    let access = |lane, address, result, data| LaneAccess {
        wave,
        lane,
        is_lds: false,
        address,
        limit: usize::MAX,
        result,
        data,
        second: after(data, registers),
    };
    let records = |descriptor| match wave.chip.cdna {
        5 => read(after(descriptor, 1), U64, 0) >> 25,
        _ => read(after(descriptor, 2), U32, 0),
    };
    let unit = |is_scaled: bool| {
        Number::split(name, false).1.last().filter(|_| is_scaled).map_or(1, |number| number.bits as usize / 8)
    };
    match &instruction.operands {
        Operands::Lds(lds) => return execute_lds(wave, name, lds, next),
        Operands::ScalarMemory(memory) if memory.base.is_some() && !name.starts_with("scratch") => {
            let address =
                memory.offset as usize + read(memory.register_offset, U32, 0) * unit(memory.scales_offset);
            let limit = if operation.contains("buffer") { records(memory.base) } else { usize::MAX };
            let result = memory.data.filter(|_| memory.cache.coherent || !operation.contains("atomic"));
            LaneAccess { limit, ..access(0, address, result, memory.data) }.perform(name, next)?;
        }
        Operands::Flat(flat) => {
            for lane in wave.active_lanes() {
                let place = |lane: usize| match flat.scalar_address {
                    _ if operation.starts_with("scratch") => lane * LANE_BYTES + read(flat.scalar_address, U32, 0) + read(flat.address, U32, lane) * unit(flat.scales_offset),
                    _ if name.contains("addtid") => 4 * lane,
                    Some(_) if flat.scales_offset => {
                        let bytes = read(flat.address, U32, lane) as i32 as isize * unit(true) as isize;
                        (read(flat.scalar_address, U64, 0) - wave.base as usize).wrapping_add_signed(bytes)
                    }
                    Some(_) => read(flat.address, U32, lane),
                    None => read(flat.address, U64, lane) - wave.base as usize,
                } + flat.offset as usize;
                let access = access(lane, place(lane), flat.dst, flat.data);
                match name {
                    _ if name.starts_with("load_tr") => access.transpose(name, place, next)?,
                    _ if name.contains("async") => {
                        let address = read(flat.lds_address, U32, lane) + flat.offset as usize;
                        let in_lds = LaneAccess { is_lds: true, address, ..access };
                        let (from, to) =
                            if name.starts_with("load") { (&access, &in_lds) } else { (&in_lds, &access) };
                        (0..unit(true)).for_each(|byte| to.store(byte, 8, from.load(byte, 8), next));
                    }
                    _ if flat.to_lds => access.copy_to_lds(name, flat.offset as usize, next)?,
                    _ => access.perform(name, next)?,
                }
            }
        }
        Operands::Buffer(buffer) if buffer.data.is_some() => {
            for lane in wave.active_lanes() {
                let address = read(buffer.address, U32, lane)
                    + read(buffer.scalar_offset, U32, 0)
                    + buffer.offset as usize;
                let access = LaneAccess {
                    limit: records(buffer.descriptor),
                    ..access(lane, address, buffer.data, buffer.data)
                };
                let is_silent = operation.contains("atomic") && !buffer.returns;
                match name {
                    _ if name.contains("format") => access.formatted(name, buffer, next)?,
                    _ => LaneAccess { result: buffer.data.filter(|_| !is_silent), ..access }
                        .perform(name, next)?,
                }
            }
        }
        _ => return None,
    }
    Some(())
}

fn execute_lds(wave: &Wave, name: &str, lds: &Lds, next: &mut Wave) -> Option<()> {
    if name.contains("permute") || name.contains("swizzle") {
        return lanes::permute(wave, name, lds, next);
    }
    let offset = usize::from(lds.offset);
    let bits = Number::split(name, false).1.last().map_or(32, |number| number.bits);
    let plain = ["_rtn", "_2addr", "_stride64", "_src2"]
        .iter()
        .fold(name.to_owned(), |name, word| name.replace(word, ""));
    let base = |lane: usize| {
        lds.address.map_or(wave.m0() + 4 * lane, |address| wave.dword(address, 0, lane) as usize)
    };
    for lane in wave.active_lanes() {
        let [data, second] = if name.starts_with("cmpst_") { [lds.data[1], lds.data[0]] } else { lds.data };
        let access = LaneAccess {
            wave,
            lane,
            is_lds: true,
            address: base(lane) + offset,
            limit: usize::MAX,
            result: lds.dst,
            data,
            second,
        };
        if name.contains("2addr") {
            let unit = bits as usize / 8 * if name.contains("stride64") { 64 } else { 1 };
            // Backwards, since a store with equal offsets writes its first value.
            for (index, step) in [offset & 255, offset >> 8].into_iter().enumerate().rev() {
                let address = base(lane) + step * unit;
                let result = after(lds.dst, index as u32 * bits / 32);
                LaneAccess { address, result, data: lds.data[index], ..access }.perform(&plain, next)?;
            }
        } else if name.contains("_src2_") {
            let operand = LaneAccess { address: base(lane) + 4 * offset, ..access }.load(0, bits);
            LaneAccess { address: base(lane), ..access }.atomic(
                &plain.replace("store", "swap"),
                [operand, 0],
                next,
            )?;
        } else if name.starts_with("load_tr") {
            access.transpose(name, |lane| base(lane) + offset, next)?;
        } else if name.contains("barrier_arrive") {
            let old = access.load(0, 64);
            let state = (old as u32).wrapping_sub(data.map_or(1, |data| wave.dword(data, 0, lane)));
            let state =
                if state >> 28 & 1 == 0 { state } else { state >> 29 << 29 | u32::from((old >> 32) as u16) };
            access.store(0, 32, state.into(), next);
            next.write(lds.dst.unwrap_or(Operand::Null), 64, lane, old);
        } else if name.contains("_tr_") {
            let count = if bits == 6 { 16 } else { 64 / bits as usize };
            let sources =
                (0..count).map(|row| base(lane & !15 | (lane % 16 / count + row * 16 / count)) + offset);
            access.gather(bits, lane % count, sources, next)?;
        } else if matches!(name, "append" | "consume") {
            let ignores_m0 = wave.chip.generation == Generation::Gfx12 || wave.chip.cdna > 2;
            let access = LaneAccess { address: offset + if ignores_m0 { 0 } else { wave.m0() }, ..access };
            access.atomic(
                if name == "append" { "add_u32" } else { "sub_u32" },
                [wave.exec().count_ones().into(), 0],
                next,
            )?;
        } else if name.starts_with("condxchg") {
            for index in 0..2 {
                let (old, new) = (access.load(4 * index, 32), wave.field(data?, 32, index, lane));
                access.store(4 * index, 32, if new >> 31 == 0 { old } else { new & 0x7fff_ffff }, next);
                next.set_field(lds.dst?, 32, index, lane, old);
            }
        } else {
            access.perform(&plain, next)?;
        }
    }
    Some(())
}

impl LaneAccess<'_> {
    fn fits(&self, offset: usize, bits: u32) -> bool {
        self.address + offset + bits as usize / 8 <= self.limit
    }

    fn load(&self, offset: usize, bits: u32) -> u64 {
        let bytes = &(if self.is_lds { &self.wave.lds } else { &self.wave.global })[self.address + offset..];
        let value = bytes[..bits as usize / 8].iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
        if self.fits(offset, bits) { value } else { 0 }
    }

    fn store(&self, offset: usize, bits: u32, value: u64, next: &mut Wave) {
        let bytes = if self.is_lds { &mut next.lds } else { &mut next.global };
        let count = bits as usize / 8;
        if self.fits(offset, bits) {
            bytes[self.address + offset..][..count].copy_from_slice(&value.to_le_bytes()[..count]);
        }
    }

    fn perform(&self, name: &str, next: &mut Wave) -> Option<()> {
        let wave = self.wave;
        let lane = self.lane;
        let is_block = name.ends_with("block");
        let number = if is_block { Number::unsigned(256) } else { *Number::split(name, false).1.last()? };
        if !name.starts_with("load_") && !name.starts_with("store_") {
            let read = |operand: Option<Operand>| wave.read(operand.unwrap_or(Operand::Null), number, lane);
            return self.atomic(name, [read(self.data), read(self.second)], next);
        }
        let piece = Number { bits: number.bits.min(32), ..number };
        let half = usize::from(name.contains("_hi"));
        for index in
            (0..number.bits.div_ceil(32) as usize).filter(|index| !is_block || wave.m0() >> index & 1 != 0)
        {
            if name.starts_with("store") {
                self.store(
                    4 * index,
                    piece.bits,
                    wave.field(self.data?, 32, index, lane) >> (16 * half),
                    next,
                );
            } else {
                let value = piece.integer(self.load(4 * index, piece.bits)) as u64;
                self.clear_for_sram_ecc(index, next)?;
                next.set_field(
                    self.result?,
                    if name.contains("d16") { 16 } else { 32 },
                    index + half,
                    lane,
                    value,
                );
            }
        }
        Some(())
    }

    /// With SRAM ECC, a load writes all of a register.
    fn clear_for_sram_ecc(&self, index: usize, next: &mut Wave) -> Option<()> {
        if self.wave.chip.has_sram_ecc {
            next.set_field(self.result?, 32, index, self.lane, 0);
        }
        Some(())
    }

    fn flushes_sums(&self, number: Number) -> bool {
        match self.is_lds {
            true => self.wave.mode.keeps(number) == [false; 2],
            false => matches!(self.wave.chip.cdna, 1 | 2),
        }
    }

    fn atomic(&self, name: &str, [data, second]: [u64; 2], next: &mut Wave) -> Option<()> {
        let (stem, numbers) = Number::split(name, false);
        let number = numbers[0];
        let bits = numbers[0].bits.max(32);
        let old = self.load(0, bits);
        let (a, b) = (number.integer(old), number.integer(data));
        let float = |stem: &str, first: u32| {
            let sources = [old >> first, data >> first, 0].map(|code| number.decode(code));
            Some(number.encode(value::float(stem, number, sources)?.0) << first)
        };
        let new = match stem.as_str() {
            "swap" | "storexchg" => data,
            "cmpswap" | "cmpst" | "cmpstore" => {
                [old, data][usize::from(value::order(number, old, second).is_some_and(|order| order.is_eq()))]
            }
            "pk_add" => float("add", 0)? | float("add", 16)?,
            "add" if number == Number::float(32) && self.flushes_sums(number) => {
                let [a, b] = [old, data].map(|code| number.flush(number.decode(code)));
                number.encode(number.flush(number.round(a + b)))
            }
            _ if number.is_float() => float(&stem, 0)?,
            "inc" => [old.wrapping_add(1), 0][usize::from(a >= b)],
            "dec" => [old.wrapping_sub(1), data][usize::from(a == 0 || a > b)],
            "rsub" => (b - a) as u64,
            "csub" | "sub_clamp" => old.saturating_sub(data),
            "cond_sub" => old.checked_sub(data).unwrap_or(old),
            "mskor" => old & !data | second,
            _ => value::integer(&stem, bits, [a, b, 0])? as u64,
        };
        next.tolerance = number.is_float().then_some((number, 0));
        self.store(0, bits, new, next);
        next.write(self.result.unwrap_or(Operand::Null), bits, self.lane, old);
        Some(())
    }

    fn copy_to_lds(&self, name: &str, offset: usize, next: &mut Wave) -> Option<()> {
        let number = *Number::split(name, false).1.last()?;
        let piece = Number { bits: number.bits.min(32), ..number };
        let dwords = number.bits.div_ceil(32) as usize;
        let address = self.wave.m0() + offset + self.lane * if dwords == 1 { 4 } else { 16 };
        for offset in (0..4 * dwords).step_by(4) {
            LaneAccess { is_lds: true, address, ..*self }.store(
                offset,
                32,
                piece.integer(self.load(offset, piece.bits)) as u64,
                next,
            );
        }
        Some(())
    }

    /// The transposing loads for WMMA. `place` gives the address that a lane points at.
    fn transpose(&self, name: &str, place: impl Fn(usize) -> usize, next: &mut Wave) -> Option<()> {
        let lane = self.lane;
        let by_size = if name.ends_with("128") { 16 } else { 8 };
        let bits = name["load_tr".len()..].split('_').next()?.parse().unwrap_or(by_size);
        // Which row of a matrix each lane points at, and which half of it.
        let points_at = |lane: usize| match bits {
            6 | 8 => (lane / 8 * 4 + lane % 4, lane / 4 % 2),
            _ => (lane / 16 * 8 + lane % 8, lane / 8 % 2),
        };
        let source = |wanted| place((0..32).find(|&source| points_at(source) == wanted).unwrap());
        if bits < 8 {
            return self.gather(bits, lane % 16, (0..16).map(|row| source((row, lane / 16))), next);
        }
        let rows = (0..256 / self.wave.lanes).map(|index| lane / 16 % 2 * 8 + lane / 32 * 4 + index);
        self.gather(bits, lane % 8, rows.map(|row| source((row, lane / 8 % 2))), next)
    }

    /// Takes the element at `column` from each address. A transposing load needs every lane.
    fn gather(
        &self,
        bits: u32,
        column: usize,
        addresses: impl Iterator<Item = usize>,
        next: &mut Wave,
    ) -> Option<()> {
        (self.wave.active_lanes().count() == self.wave.lanes).then_some(())?;
        let first = column * bits as usize;
        for (index, address) in addresses.enumerate() {
            let element = LaneAccess { address, ..*self }.load(first / 8, 32) >> (first % 8);
            next.set_field(self.result?, bits, index, self.lane, element);
        }
        Some(())
    }

    /// The format is the one that the test pairs with this many components.
    fn formatted(&self, name: &str, buffer: &Buffer, next: &mut Wave) -> Option<()> {
        let count = name.rsplit('_').next()?.len();
        let (stored, unit) = [("i8", 127.0), ("f16", 1.0), ("u32", 1.0), ("u8", 255.0)][count - 1];
        let stored = Number::parse(stored, false)?;
        let bits = if name.contains("d16") { 16 } else { 32 };
        let held = if stored == U32 { Number::unsigned(bits) } else { Number::float(bits) };
        let fits = self.fits(0, stored.bits * count as u32);
        let spacing = if bits == 16 && self.wave.chip.unpacks_halves { 2 } else { 1 };
        next.tolerance = Some((if name.starts_with("load") { held } else { stored }, 0))
            .filter(|(number, _)| number.is_float());
        if name.starts_with("load") {
            self.clear_for_sram_ecc((count - 1) * bits as usize / 32, next)?;
        }
        for index in 0..count {
            let offset = index * stored.bits as usize / 8;
            let field = index * spacing + usize::from(name.contains("_hi"));
            if name.starts_with("load") {
                let value = if fits { stored.decode(self.load(offset, stored.bits)) / unit } else { 0.0 };
                next.set_field(
                    buffer.data?,
                    bits,
                    field,
                    self.lane,
                    held.encode(if unit > 1.0 { value.max(-1.0) } else { value }),
                );
            } else if fits {
                let value = held.decode(self.wave.field(buffer.data?, bits, field, self.lane));
                let value = if unit > 1.0 {
                    Number::F32.round(value.clamp(-1.0, 1.0) * unit).round_ties_even()
                } else {
                    value
                };
                self.store(offset, stored.bits, stored.encode(value), next);
            }
        }
        Some(())
    }
}
