//! A kernel that, for each of many cases, loads a state, runs the instruction and stores the state again.

use std::fmt::Write;
use std::sync::Arc;

use coxa_isa::{Feature, Target, sgpr};
use coxa_object::CodeObject;

use super::case::{Case, WINDOW_BYTES};
use super::model::{ACCUMULATORS, Chip, Generation, LANE_BYTES, SCALARS, Wave};

// A case's memory, in dwords: a record of registers for each lane, then global memory, then the copy of LDS.
const RECORD: usize = 128;
const GLOBAL: usize = 64 * RECORD;
const LDS: usize = GLOBAL + WINDOW_BYTES / 4;
pub const SLOT: usize = LDS + WINDOW_BYTES / 4;
/// A record starts with SCC, and whether the next instruction ran.
const FIRST_REGISTER: usize = 2;

pub fn global_offset() -> u64 {
    4 * GLOBAL as u64
}

/// The kernel's text. `s[4:5]` points at the case's memory, and `v2` and `v3` are the lane's offsets in it. `s8` to
/// `s11`, `v4`, `v5` and `v8` to `v11` are temporaries.
struct Assembly {
    target: Target,
    mask_suffix: usize,
    text: String,
}

macro_rules! emit {
    ($assembly:expr, $($format:tt)*) => { writeln!($assembly.text, $($format)*).unwrap() };
}

pub fn assemble(cases: &[Case]) -> Arc<CodeObject> {
    let target = cases[0].target;
    let lanes = cases[0].lanes;
    let mut assembly = Assembly { target, mask_suffix: lanes, text: String::new() };
    emit!(assembly, ".text\n.globl cases\n.p2align 8\n.type cases,@function\ncases:");
    emit!(
        assembly,
        "s_load_dwordx2 s[4:5], s[{}], 0",
        if target.has(Feature::ArchitectedFlatScratch) { "0:1" } else { "4:5" }
    );
    emit!(
        assembly,
        "v_lshlrev_b32 v2, {}, v0\nv_lshlrev_b32 v3, {}, v0",
        (4 * RECORD).ilog2(),
        LANE_BYTES.ilog2()
    );
    for case in cases {
        assembly.case(case);
    }
    let has_accumulators = (2..5).contains(&Chip::of(target).cdna);
    let settings = [
        (has_accumulators, ".amdhsa_accum_offset 256"),
        (target.has(Feature::ArchitectedFlatScratch), ".amdhsa_enable_private_segment 1"),
        (!target.has(Feature::ArchitectedFlatScratch), ".amdhsa_user_sgpr_private_segment_buffer 1"),
        (lanes == 32 && Chip::of(target).cdna < 5, ".amdhsa_wavefront_size32 1"),
    ];
    let settings: Vec<_> = settings.iter().filter(|(applies, _)| *applies).map(|(_, line)| *line).collect();
    let vector_registers = if has_accumulators { 512 } else { 256 };
    emit!(
        assembly,
        "s_endpgm
        .size cases, .-cases
        .rodata
        .p2align 6
        .amdhsa_kernel cases
        .amdhsa_user_sgpr_kernarg_segment_ptr 1
        .amdhsa_group_segment_fixed_size {WINDOW_BYTES}
        .amdhsa_private_segment_fixed_size 256
        .amdhsa_float_denorm_mode_32 3
        .amdhsa_next_free_vgpr {vector_registers}
        .amdhsa_next_free_sgpr 96
        {}
        .end_amdhsa_kernel
        .amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels: [{{ .name: cases, .symbol: cases.kd, .kernarg_segment_size: 8, .kernarg_segment_align: 8,
  .group_segment_fixed_size: {WINDOW_BYTES}, .private_segment_fixed_size: 256, .wavefront_size: {lanes},
  .sgpr_count: 96, .vgpr_count: 256, .max_flat_workgroup_size: {lanes} }}]
        .end_amdgpu_metadata",
        settings.join("\n")
    );
    let flags: &[&str] = if lanes == 64 { &["-mwavefrontsize64"] } else { &[] };
    Arc::new(CodeObject::parse(coxa_testkit::assemble(target.name(), &assembly.text, flags)).unwrap())
}

fn scalar_name(register: usize) -> String {
    match (register - SCALARS) as u8 {
        sgpr::M0 => "m0".to_owned(),
        number @ sgpr::EXEC.. => format!("s{}", 10 + number - sgpr::EXEC),
        number @ sgpr::VCC.. => ["vcc_lo", "vcc_hi"][usize::from(number - sgpr::VCC)].to_owned(),
        number => format!("s{number}"),
    }
}

impl Assembly {
    fn case(&mut self, case: &Case) {
        let bits = self.mask_suffix;
        let uses_scratch = case.instruction.operation.name().starts_with("scratch");
        let (exec, saved) = if bits == 64 { ("exec", "s[10:11]") } else { ("exec_lo", "s10") };
        for offset in (0..LANE_BYTES).step_by(16) {
            if case.uses_lds() {
                self.global("load_dwordx4", "v[8:11]", "v3", 4 * LDS + offset);
                emit!(self, "s_mov_b32 m0, -1\nds_write_b128 v3, v[8:11] offset:{offset}");
            }
            if uses_scratch {
                self.global("load_dwordx4", "v[8:11]", "v3", 4 * GLOBAL + offset);
                emit!(self, "s_mov_b32 s8, {offset}\nscratch_store_dwordx4 off, v[8:11], s8");
            }
        }
        for (&register, offset) in case.registers.iter().zip((4 * FIRST_REGISTER..).step_by(4)) {
            match register {
                ..ACCUMULATORS => self.global("load_dword", &format!("v{register}"), "v2", offset),
                ACCUMULATORS..SCALARS => {
                    self.global("load_dword", "v8", "v2", offset);
                    emit!(self, "v_accvgpr_write_b32 a{}, v8", register - ACCUMULATORS);
                }
                _ => {
                    let offset = if self.target.name().starts_with("gfx7") { offset / 4 } else { offset };
                    emit!(self, "s_load_dword s8, s[4:5], {offset}\ns_mov_b32 {}, s8", scalar_name(register))
                }
            }
        }
        emit!(
            self,
            "s_load_dword s8, s[4:5], 0\ns_cmp_lg_u32 s8, 0\ns_mov_b32 s9, 0\ns_mov_b{bits} {exec}, {saved}"
        );
        emit!(self, "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 6), {}", case.mode.0);
        emit!(self, ".byte {}", case.bytes.iter().map(u8::to_string).collect::<Vec<_>>().join(","));
        emit!(
            self,
            "s_mov_b32 s9, 1\ns_cselect_b32 s8, 1, 0\ns_mov_b{bits} {saved}, {exec}\ns_mov_b{bits} {exec}, -1"
        );
        let flags = ["s8".to_owned(), "s9".to_owned()].map(|name| format!("v_mov_b32 v8, {name}"));
        let moves = case.registers.iter().map(|&register| match register {
            ..ACCUMULATORS => format!("v_mov_b32 v8, v{register}"),
            ACCUMULATORS..SCALARS => format!("v_accvgpr_read_b32 v8, a{}", register - ACCUMULATORS),
            _ => format!("v_mov_b32 v8, {}", scalar_name(register)),
        });
        for (index, line) in flags.into_iter().chain(moves).enumerate() {
            emit!(self, "{line}");
            self.global("store_dword", "v8", "v2", 4 * index);
        }
        for offset in (0..LANE_BYTES).step_by(16) {
            if case.uses_lds() {
                emit!(self, "s_mov_b32 m0, -1\nds_read_b128 v[8:11], v3 offset:{offset}");
                self.global("store_dwordx4", "v[8:11]", "v3", 4 * LDS + offset);
            }
            if uses_scratch {
                emit!(self, "s_mov_b32 s8, {offset}\nscratch_load_dwordx4 v[8:11], off, s8");
                self.global("store_dwordx4", "v[8:11]", "v3", 4 * GLOBAL + offset);
            }
        }
        emit!(self, "s_add_u32 s4, s4, {}\ns_addc_u32 s5, s5, 0", 4 * SLOT);
    }

    /// A load or store at an offset from a lane's place in the case's memory.
    fn global(&mut self, action: &str, data: &str, lane_offset: &str, offset: usize) {
        let (prefix, address, rest) = if Chip::of(self.target).generation == Generation::Gfx8 {
            // Nothing here may change VCC.
            emit!(self, "v_or_b32 v4, {offset}, {lane_offset}\nv_mov_b32 v5, s5");
            let add = if self.target.name().starts_with("gfx7") { "v_add_i32" } else { "v_add_u32" };
            emit!(self, "{add} v4, s[12:13], s4, v4\nv_addc_u32 v5, s[12:13], 0, v5, s[12:13]");
            ("flat", "v[4:5]", String::new())
        } else if offset < 4 * RECORD {
            ("global", lane_offset, format!(", s[4:5] offset:{offset}"))
        } else {
            emit!(self, "v_or_b32 v4, {offset}, {lane_offset}");
            ("global", "v4", ", s[4:5]".to_owned())
        };
        let operands = if action.starts_with("load") { [data, address] } else { [address, data] };
        emit!(self, "{prefix}_{action} {}{rest}", operands.join(", "));
    }
}

fn dwords(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes)
}

/// Where each part of a state lies in the case's memory, and its dwords there.
pub fn layout(case: &Case, wave: &Wave) -> Vec<(usize, u32)> {
    let mut places = Vec::new();
    for lane in (0..wave.lanes).filter(|lane| !wave.undefined_lanes.contains(lane)) {
        let registers = case.registers.iter().map(|register| wave.registers[register][lane]);
        places.extend(
            (lane * RECORD..).zip([wave.scc.into(), (!wave.branches).into()].into_iter().chain(registers)),
        );
    }
    places.extend((GLOBAL..).zip(dwords(&wave.global)).chain((LDS..).zip(dwords(&wave.lds))));
    places
}

/// What the dword at this place is, for a report.
pub fn describe(case: &Case, place: usize) -> String {
    let lane = place / RECORD;
    let index = place % RECORD;
    match index.checked_sub(FIRST_REGISTER).and_then(|index| case.registers.iter().nth(index)) {
        _ if place >= LDS => format!("LDS at {}", 4 * (place - LDS)),
        _ if place >= GLOBAL => format!("memory at {}", 4 * (place - GLOBAL)),
        None => ["SCC", "falling through"][index].to_owned(),
        Some(register) => format!("{}{} in lane {lane}", ["v", "a", "s"][register / 256], register % 256),
    }
}

/// The registers of the lane that a place belongs to.
pub fn record_at(case: &Case, place: usize) -> std::ops::Range<usize> {
    let first = if place < GLOBAL {
        place / RECORD * RECORD
    } else {
        place % (WINDOW_BYTES / 4) * 4 / LANE_BYTES * RECORD
    };
    first + FIRST_REGISTER..first + FIRST_REGISTER + case.registers.len().min(16)
}
