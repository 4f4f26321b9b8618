//! The layout of a wave's [register file](coxa_ir::register), which is its frame while it runs in fragments.
//!
//! Each register is as the interpreter holds a value: a scalar one is [`SCALAR_COPIES`] equal dwords, and a vector one
//! has a dword for each lane.

use coxa_ir::register::{FIRST_VECTOR, count};

pub const SCALAR_COPIES: u32 = 16;
/// The exchange memory of each wave, which is as much as any fragment needs.
pub const EXCHANGE_BYTES: u32 = 8 << 10;

#[inline(always)]
pub const fn offset(number: u16, lanes: u32) -> u32 {
    let vectors = number.saturating_sub(FIRST_VECTOR);
    4 * ((number - vectors) as u32 * SCALAR_COPIES + vectors as u32 * lanes)
}

pub const fn bytes(lanes: u32) -> u32 {
    offset(count(lanes), lanes)
}
