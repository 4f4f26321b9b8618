//! Scalar instructions that wait, signal, or reach the hardware's own registers.

use coxa_ir::{Expr, Input, Op, PRIVATE_APERTURE, SHARED_APERTURE, Type};
use coxa_isa::{Feature, HardwareField, HardwareRegister, Message, Operand, Scalar, sgpr};

use crate::number::Number;
use crate::registers::Register;
use crate::wave::Wave;
use crate::{bits, mode};

/// The number of the barrier that a whole workgroup shares.
const WORKGROUP_BARRIER: i8 = -1;

/// Every access completes at once, and there is no debugger, profiler or scheduler to tell anything.
fn does_nothing(name: &str) -> bool {
    const PREFIXES: [&str; 4] = ["wait", "ttracedata", "cbranch_cdbg", "singleuse"];
    const NAMES: [&str; 12] = [
        "nop",
        "clause",
        "delay_alu",
        "setprio",
        "set_inst_prefetch_distance",
        "icache_inv",
        "incperflevel",
        "decperflevel",
        "version",
        "wakeup",
        // A breakpoint, and the end of a halt. The other traps and halts end their block.
        "trap",
        "sethalt",
    ];
    NAMES.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

fn awaits_stores(wave: &Wave<'_>, name: &str, immediate: u16) -> bool {
    match name {
        "waitcnt" => !wave.has(Feature::Vscnt) && immediate & 0xc00f == 0,
        "waitcnt_vscnt" | "wait_storecnt" => immediate == 0,
        "wait_storecnt_dscnt" => immediate >> 8 == 0,
        _ => false,
    }
}

fn barrier(wave: &Wave<'_>) {
    wave.mark(coxa_ir::landmark::BARRIER, wave.exec());
    wave.builder.effect(Op::Barrier);
}

pub(crate) fn clock<'b>(wave: &Wave<'b>) -> Expr<'b> {
    let (time, first) = (wave.builder.emit(Op::Clock, Type::I64, &[]), wave.builder.u32(0));
    time.low().read_lane(first).pack(time.high().read_lane(first))
}

pub(super) fn lift(wave: &Wave<'_>, name: &str, scalar: &Scalar) -> Option<()> {
    let (builder, immediate) = (wave.builder, scalar.immediate);
    let source = || Some(wave.read(scalar.src[0].or(scalar.dst)?, Number::U32));
    let set_m0 = |value| wave.write(Operand::Sgpr(sgpr::M0), value);
    let signals_workgroup = scalar.src[0] == Some(Operand::Integer(WORKGROUP_BARRIER));
    let message = || Message::decode(wave.setting.target, immediate);
    let hardware_field = || HardwareField::decode(wave.setting.target, immediate);
    match name {
        _ if awaits_stores(wave, name, immediate) => builder.effect(Op::AwaitStores),
        _ if does_nothing(name) => {}
        "barrier" => barrier(wave),
        // A wave is counted when it waits, which can only be later than its signal.
        "barrier_signal" if signals_workgroup => {}
        "barrier_signal_isfirst" if signals_workgroup => {
            wave.set(Register::Scc, builder.input(Input::WaveId).equals(0))
        }
        "barrier_wait" if immediate as i16 == WORKGROUP_BARRIER.into() => barrier(wave),
        "sleep" | "sleep_var" => builder.effect(Op::Yield),
        "sendmsg" if message()? == Message::Interrupt => builder.effect(Op::Interrupt),
        "sendmsg" if message()? == Message::DeallocVgprs => {}
        "sendmsg_rtn_b32" if message()? == Message::GetRealtime => wave.write(scalar.dst?, clock(wave).low()),
        "sendmsg_rtn_b64" if message()? == Message::GetRealtime => wave.write(scalar.dst?, clock(wave)),
        "round_mode" => wave.set_mode_field(mode::ROUNDING, 4, builder.u32(immediate.into())),
        "denorm_mode" => wave.set_mode_field(mode::DENORMALS, 4, builder.u32(immediate.into())),
        "getreg_b32" => wave.write(scalar.dst?, read_hardware(wave, hardware_field()?)?),
        "setreg_b32" | "setreg_imm32_b32" => write_hardware(wave, hardware_field()?, source()?)?,
        "set_gpr_idx_on" => {
            set_m0(bits::insert(
                bits::insert(wave.m0(), source()?, 0, 8),
                builder.u32(immediate.into()),
                12,
                4,
            ));
            wave.indexed_operands.set(immediate as u8 & 15);
        }
        "set_gpr_idx_mode" => {
            set_m0(bits::insert(wave.m0(), builder.u32(immediate.into()), 12, 4));
            wave.indexed_operands.update(|old| if old == 0 { 0 } else { immediate as u8 & 15 });
        }
        "set_gpr_idx_idx" => set_m0(bits::insert(wave.m0(), source()?, 0, 8)),
        "set_gpr_idx_off" => wave.indexed_operands.set(0),
        _ => return None,
    }
    Some(())
}

fn read_hardware<'b>(wave: &Wave<'b>, field: HardwareField) -> Option<Expr<'b>> {
    use HardwareRegister::*;
    const EXECZ_BIT: u32 = 9;
    const VCCZ_BIT: u32 = 10;
    const LDS_BASE_BITS: u32 = 8;
    const SHADER_CYCLES_BITS: u32 = 20;
    let builder = wave.builder;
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
        ShaderCycles => clock(wave).low().field(0, SHADER_CYCLES_BITS),
        ShaderCyclesLow => clock(wave).low(),
        ShaderCyclesHigh => clock(wave).high(),
        // Every wave reports the first compute unit.
        HardwareId => builder.u32(0),
        // Scratch starts at zero, no exception is recorded, and no access is ever outstanding.
        FlatScratch | TrapStatus | InstructionBufferStatus => builder.u32(0),
    };
    Some(whole.field(field.first_bit, field.width))
}

fn write_hardware<'b>(wave: &Wave<'b>, field: HardwareField, value: Expr<'b>) -> Option<()> {
    use HardwareRegister::*;
    match field.register {
        Mode => wave.set_mode_field(field.first_bit, field.width, value),
        // These read as zero whatever is written.
        FlatScratch | TrapStatus | InstructionBufferStatus => {}
        _ => return None,
    }
    Some(())
}
