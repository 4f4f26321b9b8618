//! A quick estimate of how many registers a lane needs.

use rustc_hash::FxHashSet;

use super::Uniformity;
use crate::{BlockData, Function, Type, Value};

/// The most varying dwords that any one block has live at once. It misses a value that only passes through the block.
pub fn register_pressure(function: &Function) -> u32 {
    let uniformity = Uniformity::new(function);
    let dwords = |value: Value| match function[value].ty {
        Type::Words(_) => 0,
        ty => u32::from(!uniformity.is_uniform(value)) * ty.bytes().div_ceil(4),
    };
    let of_block = |block: &BlockData| {
        let mut live = FxHashSet::default();
        let (mut count, mut most) = (0, block.phis.iter().map(|&phi| dwords(phi)).sum());
        for &value in block.body.iter().rev() {
            count -= if live.remove(&value) { dwords(value) } else { 0 };
            count += function[value]
                .args
                .iter()
                .filter(|&&arg| live.insert(arg))
                .map(|&arg| dwords(arg))
                .sum::<u32>();
            most = count.max(most);
        }
        most
    };
    function.blocks.iter().map(of_block).max().unwrap_or(0)
}
