//! From bytes to an [`Instruction`].

mod image;
mod matrix;
mod memory;
mod operand;
mod scalar;
mod vector;

use std::fmt;

use crate::encoding::{Encoding, EncodingKind, Role};
use crate::row::Row;
use crate::table::Table;
use crate::{Feature, Instruction, Operands, Target, WaveSize};

pub(crate) use image::{address_count, data_registers, separate_addresses};
#[cfg(feature = "examples")]
pub(crate) use matrix::scaled_operation;
pub(crate) use matrix::{is_scale_prefix, matrix_source_registers};
pub(crate) use operand::NAMED_PAIRS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the code ends inside an instruction")]
    Truncated,
    #[error("the word {word:#010x} is not an instruction of {target}")]
    Unknown { word: u32, target: Target },
    #[error("{mnemonic} has {problem}")]
    Invalid { mnemonic: &'static str, problem: &'static str },
}

/// Decodes and prints the instructions of one target. Making one is cheap.
#[derive(Clone, Copy)]
pub struct Decoder {
    pub(crate) target: Target,
    pub(crate) wave: WaveSize,
    pub(crate) table: &'static Table,
}

/// What the printer needs beyond an instruction's meaning.
#[derive(Clone, Copy)]
pub struct Syntax {
    pub(crate) row: &'static Row,
    pub(crate) encoding: &'static Encoding,
    pub(crate) word: u128,
}

impl Syntax {
    pub(crate) fn get(&self, role: Role) -> u32 {
        self.encoding.field(role).get(self.word)
    }

    pub(crate) fn is_set(&self, role: Role) -> bool {
        self.get(role) != 0
    }

    pub(crate) fn has_field(&self, role: Role) -> bool {
        self.encoding.field(role).width() != 0
    }
}

impl PartialEq for Syntax {
    fn eq(&self, other: &Self) -> bool {
        self.encoding.kind == other.encoding.kind
    }
}

impl fmt::Debug for Syntax {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.encoding.kind.fmt(formatter)
    }
}

impl Decoder {
    /// A target that has only one wave size ignores `wave`.
    pub fn new(target: Target, wave: WaveSize) -> Self {
        let wave = if target.wave_sizes().contains(&wave) { wave } else { target.native_wave_size() };
        Self { target, wave, table: Table::of(target) }
    }

    pub fn wave_size(&self) -> WaveSize {
        self.wave
    }

    /// Decodes the instruction at the start of `code`.
    pub fn decode(&self, code: &[u8]) -> Result<Instruction, DecodeError> {
        let mut bytes = [0; 16];
        let available = code.len().min(bytes.len());
        bytes[..available].copy_from_slice(&code[..available]);
        let word = u128::from_le_bytes(bytes);
        let needed = self.table.encoding_of(word as u32).map_or(4, |encoding| encoding.size);
        if available < usize::from(needed) {
            return Err(DecodeError::Truncated);
        }
        let instruction = self.decode_word(word)?;
        if code.len() < usize::from(instruction.size) { Err(DecodeError::Truncated) } else { Ok(instruction) }
    }

    fn decode_word(&self, word: u128) -> Result<Instruction, DecodeError> {
        let encoding = self.table.encoding_of(word as u32).ok_or(self.unknown(word))?;
        let mut reader = self.reader(encoding, word)?;
        let operands = match encoding.kind {
            _ if reader.syntax.row.flags.is_graphics => {
                reader.size += 4 * reader.syntax.get(Role::ExtraWords) as u8;
                Operands::Graphics
            }
            EncodingKind::Image | EncodingKind::Sample => reader.image()?,
            EncodingKind::Sop1
            | EncodingKind::Sop2
            | EncodingKind::Sopc
            | EncodingKind::Sopk
            | EncodingKind::Sopp => Operands::Scalar(reader.scalar()?),
            EncodingKind::Smem => Operands::ScalarMemory(reader.scalar_memory()?),
            EncodingKind::Ds => Operands::Lds(reader.lds()?),
            EncodingKind::Flat => Operands::Flat(reader.flat()?),
            EncodingKind::Mubuf | EncodingKind::Mtbuf => Operands::Buffer(reader.buffer()?),
            EncodingKind::Tensor => Operands::Tensor(reader.tensor()?),
            EncodingKind::Vopd => return reader.dual(EncodingKind::VopdX),
            EncodingKind::Vopd3 => return reader.dual(EncodingKind::Vopd3X),
            _ if is_scale_prefix(reader.syntax.row.operation) => return reader.scaled_matrix(),
            _ => Operands::Vector(reader.vector()?),
        };
        Ok(reader.finish(operands))
    }

    fn reader(&self, encoding: &'static Encoding, word: u128) -> Result<Reader, DecodeError> {
        let kind = match encoding.kind {
            EncodingKind::VopdX => EncodingKind::Vopd,
            EncodingKind::Vopd3X => EncodingKind::Vopd3,
            kind => kind,
        };
        let row = self.table.row(kind, encoding.field(Role::Op).get(word)).ok_or(self.unknown(word))?;
        Ok(Reader { decoder: *self, syntax: Syntax { row, encoding, word }, size: encoding.size })
    }

    fn unknown(&self, word: u128) -> DecodeError {
        DecodeError::Unknown { word: word as u32, target: self.target }
    }
}

/// An instruction whose opcode is known and whose operands are being read.
struct Reader {
    decoder: Decoder,
    syntax: Syntax,
    size: u8,
}

impl Reader {
    fn has(&self, feature: Feature) -> bool {
        self.decoder.target.has(feature)
    }

    fn invalid(&self, problem: &'static str) -> DecodeError {
        DecodeError::Invalid { mnemonic: self.syntax.row.mnemonic, problem }
    }

    /// Takes the word that follows the encoding's own. All operands that are literals share it.
    fn trailing_word(&mut self) -> u32 {
        self.size = self.size.max(self.syntax.encoding.size + 4);
        (self.syntax.word >> (8 * self.syntax.encoding.size)) as u32
    }

    fn trailing_pair(&mut self) -> u64 {
        self.size = self.syntax.encoding.size + 8;
        (self.syntax.word >> (8 * self.syntax.encoding.size)) as u64
    }

    fn finish(&self, operands: Operands) -> Instruction {
        let Row { mnemonic, operation, .. } = *self.syntax.row;
        Instruction { mnemonic, operation, size: self.size, operands, syntax: self.syntax }
    }
}
