//! What instructions do, written from AMD's manuals as plain Rust that shares no code with the lifter.
//!
//! Every function gives `None` for what the model leaves out or the manuals leave undefined.

mod chip;
mod convert;
mod extension;
mod lanes;
mod matrix;
mod memory;
mod mode;
mod number;
mod scalar;
mod value;
mod vector;

use std::collections::{BTreeMap, BTreeSet};

use coxa_isa::{Instruction, Operand, Operands, sgpr};

pub use chip::{Chip, Generation};
pub use mode::Mode;
pub use number::Number;

/// The bytes of global memory, LDS or scratch that belong to each lane.
pub const LANE_BYTES: usize = 64;
/// Registers are numbered in one sequence: the vector ones, then the accumulators, then the scalar ones.
pub const ACCUMULATORS: usize = 256;
pub const SCALARS: usize = 512;

#[derive(Clone)]
pub struct Wave {
    pub chip: Chip,
    pub lanes: usize,
    /// A scalar register has the same value in each lane.
    pub registers: BTreeMap<usize, [u32; 64]>,
    pub mode: Mode,
    pub scc: bool,
    pub branches: bool,
    /// Global memory from `base` on. It also stands for scratch.
    pub global: Vec<u8>,
    pub base: u64,
    pub lds: Vec<u8>,
    /// The format of the results if they are floats, and by how many ULPs they may differ.
    pub tolerance: Option<(Number, u64)>,
    /// The lanes in which the manuals allow more than one result.
    pub undefined_lanes: BTreeSet<usize>,
}

pub fn register(operand: Operand) -> Option<usize> {
    match operand {
        Operand::Vgpr(number) => Some(number.into()),
        Operand::Agpr(number) => Some(ACCUMULATORS + usize::from(number)),
        Operand::Sgpr(number) => Some(SCALARS + usize::from(number)),
        _ => None,
    }
}

pub fn is_matrix(operation: &str) -> bool {
    ["v_mfma", "v_smfmac", "v_wmma", "v_swmmac"].iter().any(|start| operation.starts_with(start))
}

/// The name, with its formats spelt as [`Number::parse`] knows them.
pub fn plain_formats(operation: &str) -> String {
    operation.replace("xf32", "f32").replace("bf16f32", "bf16").replace("_f4", "_fp4")
}

impl Wave {
    /// The state after the instruction.
    pub fn after(&self, instruction: &Instruction) -> Option<Self> {
        let mut next = self.clone();
        self.execute(instruction, &mut next)?;
        Some(next)
    }

    fn execute(&self, instruction: &Instruction, next: &mut Self) -> Option<()> {
        let name = instruction.operation.name().split_once('_')?.1;
        match &instruction.operands {
            Operands::Scalar(operands) => scalar::execute(self, name, operands, next),
            Operands::Vector(operands) if is_matrix(instruction.operation.name()) => {
                matrix::execute(self, name, operands, next)
            }
            Operands::Vector(operands) => {
                extension::execute(self, name.trim_start_matches("s_"), operands, next)
            }
            Operands::Dual(halves) => halves.iter().try_for_each(|half| self.execute(half, next)),
            Operands::Graphics => None,
            _ => memory::execute(self, instruction, next),
        }
    }

    fn dword(&self, operand: Operand, index: usize, lane: usize) -> u32 {
        self.registers.get(&(register(operand).unwrap() + index)).map_or(0, |lanes| lanes[lane])
    }

    /// A register, a pair of them, or a constant in this format.
    fn read(&self, operand: Operand, number: Number, lane: usize) -> u64 {
        match operand {
            Operand::Integer(value) => i64::from(value) as u64 & Number::unsigned(number.bits.max(32)).mask(),
            Operand::Float(value) => {
                let format = if number.is_float() { number } else { Number::float(number.bits.max(32)) };
                format.encode([0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0][value as usize])
            }
            Operand::Literal(bits) => bits.into(),
            Operand::Literal64(bits) => bits,
            Operand::Null => 0,
            _ if number.bits == 64 => {
                u64::from(self.dword(operand, 1, lane)) << 32 | u64::from(self.dword(operand, 0, lane))
            }
            _ => self.dword(operand, 0, lane).into(),
        }
    }

    /// The field of `bits` at this index, of those that lie end to end from a register on.
    fn field(&self, operand: Operand, bits: u32, index: usize, lane: usize) -> u64 {
        let first = index * bits as usize;
        let pair = u64::from(self.dword(operand, first / 32 + 1, lane)) << 32
            | u64::from(self.dword(operand, first / 32, lane));
        pair >> (first % 32) & Number::unsigned(bits).mask()
    }

    fn set_field(&mut self, operand: Operand, bits: u32, index: usize, lane: usize, value: u64) {
        let Some(first_register) = register(operand) else { return };
        let lanes = if first_register >= SCALARS { 0..64 } else { lane..lane + 1 };
        let first = index * bits as usize;
        let (mask, value) =
            (u128::from(Number::unsigned(bits).mask()) << (first % 32), u128::from(value) << (first % 32));
        for dword in (0..3).filter(|dword| (mask >> (32 * dword)) as u32 != 0) {
            let (mask, value) = ((mask >> (32 * dword)) as u32, (value >> (32 * dword)) as u32);
            let held = self.registers.entry(first_register + first / 32 + dword).or_insert([0; 64]);
            held[lanes.clone()].iter_mut().for_each(|held| *held = *held & !mask | value & mask);
        }
    }

    fn write(&mut self, operand: Operand, bits: u32, lane: usize, value: u64) {
        self.set_field(operand, bits, 0, lane, value);
    }

    fn mask(&self, operand: Operand) -> u64 {
        self.read(operand, Number::unsigned(self.lanes as u32), 0)
    }

    fn exec(&self) -> u64 {
        self.mask(Operand::Sgpr(sgpr::EXEC))
    }

    fn m0(&self) -> usize {
        self.dword(Operand::Sgpr(sgpr::M0), 0, 0) as usize
    }

    fn active_lanes(&self) -> impl Iterator<Item = usize> + use<> {
        let exec = self.exec();
        (0..self.lanes).filter(move |lane| exec >> lane & 1 != 0)
    }
}
