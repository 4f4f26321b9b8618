//! The services that compiled code calls the runtime for: rare operations, and accesses that no fast path fits.

use coxa_ir::{Atomic, Space};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    /// Fills `data`, with zeros above a value narrower than a dword.
    Load {
        space: Space,
        bytes: u8,
    },
    Store {
        space: Space,
        bytes: u8,
    },
    /// Takes the operand from `data[0..2]` and any second one from `data[2..4]`. Leaves the old value in
    /// `data[0..2]`. The upper dwords are unused when `bytes` is 4.
    Atomic {
        space: Space,
        bytes: u8,
        op: Atomic,
    },
    Interrupt,
    /// Leaves the time in `addresses[0]`.
    Clock,
    /// Takes its dwords from the start of `data`, and leaves the answer at its end.
    Probe(u16),
}

#[repr(C, align(64))]
pub struct Request {
    /// The address for each lane of the strip. A 32-bit address is extended with zeros.
    pub addresses: [u64; 64],
    /// A row for each dword of the value, with a column for each lane.
    pub data: [[u32; 64]; Self::ROWS],
    /// The lanes that take part.
    pub mask: u64,
    /// The last two arguments of a screen.
    pub pointers: [u64; 2],
}

impl Request {
    pub const ROWS: usize = 16;
}

/// The first byte of an encoded service.
const LOAD: u8 = 0;
const STORE: u8 = 1;
const ATOMIC: u8 = 2;
const INTERRUPT: u8 = 3;
const CLOCK: u8 = 4;
const PROBE: u8 = 5;

impl Service {
    /// Packs it into one argument: a byte for its kind, then its parameters.
    pub fn encode(self) -> u32 {
        u32::from_le_bytes(match self {
            Self::Load { space, bytes } => [LOAD, space as u8, bytes, 0],
            Self::Store { space, bytes } => [STORE, space as u8, bytes, 0],
            Self::Atomic { space, bytes, op } => [ATOMIC, space as u8, bytes, op as u8],
            Self::Interrupt => [INTERRUPT, 0, 0, 0],
            Self::Clock => [CLOCK, 0, 0, 0],
            Self::Probe(number) => [PROBE, 0, number as u8, (number >> 8) as u8],
        })
    }

    pub fn decode(code: u32) -> Option<Self> {
        let [kind, space, bytes, op] = code.to_le_bytes();
        let space = *Space::ALL.get(usize::from(space))?;
        Some(match kind {
            LOAD => Self::Load { space, bytes },
            STORE => Self::Store { space, bytes },
            ATOMIC => Self::Atomic { space, bytes, op: *Atomic::ALL.get(usize::from(op))? },
            INTERRUPT => Self::Interrupt,
            CLOCK => Self::Clock,
            PROBE => Self::Probe(u16::from_le_bytes([bytes, op])),
            _ => return None,
        })
    }
}
