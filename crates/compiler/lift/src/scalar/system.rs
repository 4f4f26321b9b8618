//! Scalar instructions that wait, signal, or reach the hardware's own registers.

use coxa_ir::{Expr, Input, Op, PRIVATE_APERTURE, SHARED_APERTURE, Type};
use coxa_isa::{Generation, Operand, Scalar, sgpr};

use crate::number::Number;
use crate::registers::Register;
use crate::wave::Wave;
use crate::{bits, mode};

pub(crate) const MODE: u16 = 1;
const STATUS: u16 = 2;
const LDS_ALLOCATION: u16 = 6;
pub(crate) const APERTURES: u16 = 15;
const SHADER_CYCLES: u16 = 29;
const SHADER_CYCLES_HIGH: u16 = 30;

const MESSAGE_INTERRUPT: u16 = 1;
const MESSAGE_FREE_REGISTERS: u16 = 3;
const MESSAGE_REAL_TIME: u16 = 0x83;

/// The number of the barrier that a whole workgroup shares.
const WORKGROUP_BARRIER: i8 = -1;

/// The immediate of `s_getreg_b32` and `s_setreg_b32`.
pub(crate) struct HardwareField {
    pub register: u16,
    pub first: u32,
    pub width: u32,
}

impl HardwareField {
    pub fn new(immediate: u16) -> Self {
        let first = u32::from(immediate >> 6 & 31);
        Self { register: immediate & 63, first, width: (u32::from(immediate >> 11) + 1).min(32 - first) }
    }
}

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
        "waitcnt" => wave.generation() < Generation::Gfx10 && immediate & 0xc00f == 0,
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
        "sendmsg" if immediate & 0xff == MESSAGE_INTERRUPT => builder.effect(Op::Interrupt),
        "sendmsg" if immediate == MESSAGE_FREE_REGISTERS && wave.generation() >= Generation::Gfx11 => {}
        "sendmsg_rtn_b32" if immediate == MESSAGE_REAL_TIME => wave.write(scalar.dst?, clock(wave).low()),
        "sendmsg_rtn_b64" if immediate == MESSAGE_REAL_TIME => wave.write(scalar.dst?, clock(wave)),
        "round_mode" => wave.set_mode_field(mode::ROUNDING, 4, builder.u32(immediate.into())),
        "denorm_mode" => wave.set_mode_field(mode::DENORMALS, 4, builder.u32(immediate.into())),
        "getreg_b32" => wave.write(scalar.dst?, read_hardware(wave, &HardwareField::new(immediate))?),
        "setreg_b32" | "setreg_imm32_b32" => write_hardware(wave, &HardwareField::new(immediate), source()?)?,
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

/// Whether the register holds the base of flat scratch, which is zero here whatever is written.
fn is_scratch_base(wave: &Wave<'_>, register: u16) -> bool {
    wave.generation() >= Generation::Gfx10 && matches!(register, 20 | 21)
}

/// Whether the register holds exception flags or counts of outstanding accesses, of which there are none.
fn is_always_clear(wave: &Wave<'_>, register: u16) -> bool {
    if wave.generation() == Generation::Gfx12 {
        matches!(register, 7 | 17..=19)
    } else {
        matches!(register, 3 | 7)
    }
}

/// Whether the register says where the wave runs. Every wave reports the first compute unit.
fn is_location(wave: &Wave<'_>, register: u16) -> bool {
    match wave.generation() {
        Generation::Gfx8 | Generation::Gfx9 => matches!(register, 4 | 20),
        Generation::Gfx10 => matches!(register, 4 | 23 | 24),
        _ => matches!(register, 23 | 24),
    }
}

fn read_hardware<'b>(wave: &Wave<'b>, field: &HardwareField) -> Option<Expr<'b>> {
    let builder = wave.builder;
    let is_gfx12 = wave.generation() == Generation::Gfx12;
    let whole = match field.register {
        MODE => return Some(wave.mode_field(field.first, field.width)),
        STATUS => {
            let scc = if is_gfx12 { builder.u32(0) } else { wave.scc().low() };
            scc | (!wave.is_any_lane_active()).low() << 9 | (!wave.is_vcc_nonzero()).low() << 10
        }
        // The base of the workgroup's LDS.
        LDS_ALLOCATION if field.first + field.width <= 8 => builder.u32(0),
        APERTURES if !is_gfx12 => builder.u32(SHARED_APERTURE | PRIVATE_APERTURE >> 16),
        SHADER_CYCLES if is_gfx12 => clock(wave).low(),
        SHADER_CYCLES => clock(wave).low().field(0, 20),
        SHADER_CYCLES_HIGH if is_gfx12 => clock(wave).high(),
        other if is_scratch_base(wave, other) || is_always_clear(wave, other) || is_location(wave, other) => {
            builder.u32(0)
        }
        _ => return None,
    };
    Some(whole.field(field.first, field.width))
}

fn write_hardware<'b>(wave: &Wave<'b>, field: &HardwareField, value: Expr<'b>) -> Option<()> {
    if field.register == MODE {
        wave.set_mode_field(field.first, field.width, value);
        return Some(());
    }
    (is_scratch_base(wave, field.register) || is_always_clear(wave, field.register)).then_some(())
}
