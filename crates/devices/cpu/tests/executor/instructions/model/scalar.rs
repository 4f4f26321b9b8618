//! The scalar ALU.

use coxa_isa::{Operand, Scalar, Vector, sgpr};

use super::chip::Generation;
use super::number::{Class, Number};
use super::{Wave, value, vector};

const EXEC: Operand = Operand::Sgpr(sgpr::EXEC);

/// The operations whose names start with these change nothing that a program can see.
const HINTS: [&str; 15] = [
    "monitor_sleep",
    "nop",
    "wait",
    "delay_alu",
    "clause",
    "sleep",
    "wakeup",
    "setprio",
    "set_inst_prefetch",
    "icache_inv",
    "version",
    "incperflevel",
    "decperflevel",
    "ttracedata",
    "barrier_wait",
];

pub fn execute(wave: &Wave, name: &str, scalar: &Scalar, next: &mut Wave) -> Option<()> {
    // Other tests have those that reach beyond one wave's registers.
    if ["add_pc", "get_shader_cycles", "set_vgpr_msb"].iter().any(|start| name.starts_with(start)) {
        return None;
    }
    if HINTS.iter().any(|hint| name.starts_with(hint)) || name == "barrier" {
        return Some(());
    }
    if name.contains("branch") {
        let no_vcc = wave.mask(Operand::Sgpr(sgpr::VCC)) == 0;
        let no_exec = wave.exec() == 0;
        let conditions = [
            ("scc0", !wave.scc),
            ("scc1", wave.scc),
            ("vccz", no_vcc),
            ("vccnz", !no_vcc),
            ("execz", no_exec),
            ("execnz", !no_exec),
        ];
        let taken = conditions.iter().find(|(suffix, _)| name.ends_with(suffix)).map(|&(_, holds)| holds);
        next.branches = name == "branch" || !name.contains("cdbg") && taken?;
        return Some(());
    }
    let (stem, numbers) = Number::split(name, false);
    let &result = numbers.first()?;
    let &source = numbers.last()?;
    let read = |operand: Option<Operand>, number| wave.read(operand.unwrap_or(Operand::Null), number, 0);
    if let Some(relation) = stem.strip_prefix("cmp_") {
        let [a, b, _] = scalar.src.map(|operand| wave.input(source, read(operand, source)));
        next.scc = value::compare(relation, value::order(source, a, b))?;
    } else if let Some(relation) = stem.strip_prefix("cmpk_") {
        let constant = Number { bits: 16, ..source }.integer(scalar.immediate.into());
        next.scc = value::compare(relation, Some(source.integer(read(scalar.dst, source)).cmp(&constant)))?;
    } else if result.is_float() || source.is_float() {
        let op_sel = u8::from(stem == "cvt_hi");
        let vector = Vector { dst: scalar.dst, src: scalar.src, op_sel, ..Vector::default() };
        vector::execute(wave, &name.replace("_hi", ""), &vector, next)?;
    } else if let Some((logic, which)) = stem.rsplit_once('_').filter(|(_, last)| last.ends_with("exec")) {
        // A mask of the other wave size is undefined.
        (source.bits as usize == wave.lanes).then_some(())?;
        let exec = value::logic(logic, read(scalar.src[0], source).into(), wave.exec().into())? as u64
            & source.mask();
        next.write(scalar.dst?, source.bits, 0, if which == "saveexec" { wave.exec() } else { exec });
        next.write(EXEC, source.bits, 0, exec);
        next.scc = exec != 0;
    } else if stem.starts_with("movrel") {
        let [from, to] = vector::relative_indices(wave, &stem);
        let [Some(Operand::Sgpr(first)), Some(Operand::Sgpr(second))] = [scalar.src[0], scalar.dst] else {
            return None;
        };
        next.write(
            Operand::Sgpr(second + to),
            source.bits,
            0,
            read(Some(Operand::Sgpr(first + from)), source),
        );
    } else {
        integer(wave, &stem, [result, source], scalar, next)?;
    }
    Some(())
}

fn integer(
    wave: &Wave,
    stem: &str,
    [result, source]: [Number; 2],
    scalar: &Scalar,
    next: &mut Wave,
) -> Option<()> {
    let read =
        |operand: Option<Operand>| source.integer(wave.read(operand.unwrap_or(Operand::Null), source, 0));
    let [a, b, _] = scalar.src.map(read);
    let old = read(scalar.dst);
    let constant = i128::from(scalar.immediate as i16);
    let raw = |index: usize| wave.read(scalar.src[index].unwrap_or(Operand::Null), Number::unsigned(32), 0);
    let bit = |index: i128| 1 << (index as u32 % source.bits);
    let value = match stem {
        "bitcmp0" | "bitcmp1" => {
            next.scc = (a & bit(b) != 0) == (stem == "bitcmp1");
            return Some(());
        }
        "bitset0" => old & !bit(a),
        "bitset1" => old | bit(a),
        "movk" => constant,
        "addk" => old + constant,
        "mulk" => old * constant,
        "cmovk" => [old, constant][usize::from(wave.scc)],
        "cmov" => [old, a][usize::from(wave.scc)],
        "cselect" => [b, a][usize::from(wave.scc)],
        "absdiff" => result.integer((a - b) as u64).abs(),
        "bfe" => {
            let (first, width) = (b as u32 % source.bits, (b >> 16 & 127) as u32);
            value::bit_field(a, first, width.min(source.bits), source.class == Class::Signed)
        }
        "lshl1_add" | "lshl2_add" | "lshl3_add" | "lshl4_add" => (a << stem[4..5].parse::<u32>().ok()?) + b,
        "pack_ll" | "pack_lh" | "pack_hl" | "pack_hh" => {
            let half =
                |index: usize| raw(index) >> if stem.as_bytes()[5 + index] == b'h' { 16 } else { 0 } & 0xffff;
            (half(1) << 16 | half(0)).into()
        }
        _ => value::integer(
            stem,
            source.bits,
            [a, b, i128::from(wave.scc && matches!(stem, "addc" | "subb"))],
        )?,
    };
    let wrapped = result.integer(value as u64);
    next.write(scalar.dst?, result.bits, 0, value as u64);
    next.scc = match stem {
        "add" | "sub" | "addc" | "subb" | "addk" => wrapped != value,
        _ if stem.ends_with("_add") => wrapped != value,
        "min" => a < b,
        "max" if wave.chip.cdna >= 3 || wave.chip.generation >= Generation::Gfx11 => a >= b,
        "max" => a > b,
        "lshl" | "lshr" | "ashr" | "bfe" | "abs" | "absdiff" | "not" | "wqm" | "quadmask" | "bcnt0"
        | "bcnt1" => wrapped != 0,
        _ if value::logic(stem, 0, 0).is_some() => wrapped != 0,
        _ => wave.scc,
    };
    Some(())
}
