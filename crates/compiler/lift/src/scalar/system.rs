//! Scalar instructions that wait, signal, or reach the hardware's own registers.

use coxa_ir::{Expr, Op, PRIVATE_APERTURE, SHARED_APERTURE, Type};
use coxa_isa::{Feature, HardwareField, HardwareRegister, Message, Operand, sgpr};

use super::alu::Alu;
use crate::bits;
use crate::cluster::Cluster;
use crate::wave::Wave;

const M0: Operand = Operand::Sgpr(sgpr::M0);

/// Where stores have no counter of their own, `vmcnt` counts them.
pub(super) fn wait_for_counters(wave: &Wave<'_>, counters: u16) {
    const VMCNT_BITS: u16 = 0xc00f;
    if !wave.has(Feature::Vscnt) {
        wait_for_stores(wave, counters & VMCNT_BITS);
    }
}

pub(super) fn wait_for_stores(wave: &Wave<'_>, allowed_outstanding: u16) {
    if allowed_outstanding == 0 {
        wave.builder.effect(Op::AwaitStores);
    }
}

/// The time, which is the same in every lane.
pub(crate) fn clock<'b>(wave: &Wave<'b>) -> Expr<'b> {
    in_first_lane(wave.builder.emit(Op::Clock, Type::I64, &[]))
}

/// As [`clock`], for the counter of the shader's cycles.
pub(crate) fn cycles<'b>(wave: &Wave<'b>) -> Expr<'b> {
    in_first_lane(wave.builder.emit(Op::Clock, Type::I64, &[]).math(coxa_ir::Math::Cycles, &[]))
}

fn in_first_lane(time: Expr<'_>) -> Expr<'_> {
    let first = time.builder.u32(0);
    time.low().read_lane(first).pack(time.high().read_lane(first))
}

pub(super) fn send_message(wave: &Wave<'_>, immediate: u16) -> Option<()> {
    match Message::decode(wave.facts.target, immediate)? {
        Message::Interrupt => wave.builder.effect(Op::Interrupt),
        Message::DeallocVgprs => {}
        Message::GetRealtime => return None,
    }
    Some(())
}

pub(super) fn answer_to_message<'b>(wave: &Wave<'b>, immediate: u16) -> Option<Expr<'b>> {
    (Message::decode(wave.facts.target, immediate)? == Message::GetRealtime).then(|| clock(wave))
}

// Register indexing keeps two fields in M0: the index, and a bit for each operand that it applies to.
fn with_index<'b>(m0: Expr<'b>, index: Expr<'b>) -> Expr<'b> {
    bits::insert(m0, index, 0, 8)
}

fn with_indexed_operands(m0: Expr<'_>, operands: u16) -> Expr<'_> {
    bits::insert(m0, m0.builder.u32(operands.into()), 12, 4)
}

pub(super) fn start_indexing(alu: &Alu<'_, '_>) {
    let operands = alu.scalar.immediate;
    alu.wave.write(M0, with_indexed_operands(with_index(alu.wave.m0(), alu.dword(0)), operands));
    alu.wave.indexed_operands.set(operands as u8 & 15);
}

pub(super) fn set_indexing_mode(alu: &Alu<'_, '_>) {
    let operands = alu.scalar.immediate;
    alu.wave.write(M0, with_indexed_operands(alu.wave.m0(), operands));
    alu.wave.indexed_operands.update(|old| if old == 0 { 0 } else { operands as u8 & 15 });
}

pub(super) fn set_index(alu: &Alu<'_, '_>) {
    alu.wave.write(M0, with_index(alu.wave.m0(), alu.dword(0)));
}

pub(super) fn read_hardware<'b>(wave: &Wave<'b>, immediate: u16) -> Option<Expr<'b>> {
    use HardwareRegister::*;
    const EXECZ_BIT: u32 = 9;
    const VCCZ_BIT: u32 = 10;
    const LDS_BASE_BITS: u32 = 8;
    const SHADER_CYCLES_BITS: u32 = 20;
    let builder = wave.builder;
    let field = HardwareField::decode(wave.facts.target, immediate)?;
    let status = |scc: Expr<'b>| {
        scc | (!wave.is_any_lane_active()).low() << EXECZ_BIT | (!wave.is_vcc_nonzero()).low() << VCCZ_BIT
    };
    let whole = match field.register {
        Mode => return Some(wave.mode_field(field.first_bit, field.width)),
        Status => status(wave.scc().low()),
        WaveStatus => status(builder.u32(0)),
        // Each workgroup's LDS starts at zero. The register's other fields are not modelled.
        LdsAlloc if field.first_bit + field.width <= LDS_BASE_BITS => builder.u32(0),
        LdsAlloc => return None,
        ShMemBases => builder.u32(SHARED_APERTURE | PRIVATE_APERTURE >> 16),
        ShaderCycles => cycles(wave).low().field(0, SHADER_CYCLES_BITS),
        ShaderCyclesLow => cycles(wave).low(),
        ShaderCyclesHigh => cycles(wave).high(),
        ClusterStatus => Cluster::of(wave).status(),
        // Every wave reports the first compute unit.
        HardwareId => builder.u32(0),
        // Scratch starts at zero, no exception is recorded, and no access is ever outstanding.
        FlatScratch | TrapStatus | InstructionBufferStatus | SchedulingMode => builder.u32(0),
    };
    Some(whole.field(field.first_bit, field.width))
}

pub(super) fn write_hardware<'b>(wave: &Wave<'b>, immediate: u16, value: Expr<'b>) -> Option<()> {
    use HardwareRegister::*;
    let field = HardwareField::decode(wave.facts.target, immediate)?;
    match field.register {
        Mode => wave.write_mode_register(field.first_bit, field.width, value),
        // These read as zero whatever is written.
        FlatScratch | TrapStatus | InstructionBufferStatus | SchedulingMode => {}
        _ => return None,
    }
    Some(())
}
