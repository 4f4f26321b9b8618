//! Moves between lanes and between registers.

use coxa_isa::{Lds, Operand, Vector};

use super::chip::Generation;
use super::number::Number;
use super::{Wave, vector};

pub fn execute(wave: &Wave, stem: &str, number: Number, vector: &Vector, next: &mut Wave) -> Option<()> {
    let destination = vector.dst?;
    let source = vector.src[0]?;
    let read = |index: usize, lane: usize| {
        wave.read(vector.src[index].unwrap_or(Operand::Null), Number::unsigned(32), lane)
    };
    let chosen_lane = read(1, 0) as usize % wave.lanes;
    if stem == "writelane" {
        next.write(destination, 32, chosen_lane, read(0, 0));
        return Some(());
    }
    let (Operand::Vgpr(source_number), 0) = (source, vector.neg | vector.abs) else { return None };
    match stem {
        "readlane" => next.write(destination, 32, 0, read(0, chosen_lane)),
        "readfirstlane" => next.write(destination, 32, 0, read(0, wave.active_lanes().next().unwrap_or(0))),
        _ => {}
    }
    let Operand::Vgpr(destination_number) = destination else { return Some(()) };
    for lane in wave.active_lanes() {
        let mut copy = |to: Operand, from: Operand, from_lane: usize| {
            next.write(to, number.bits, lane, wave.field(from, number.bits, 0, from_lane));
        };
        match stem {
            "permlane64" => {
                copy(if wave.lanes == 64 { destination } else { Operand::Null }, source, lane ^ 32)
            }
            "permlane16_swap" | "permlane32_swap" if vector.op_sel == 0 => {
                let distance = stem[8..10].parse::<usize>().ok()?;
                let (to, from) =
                    if lane & distance == 0 { (source, destination) } else { (destination, source) };
                copy(to, from, lane ^ distance);
            }
            "permlane16" | "permlanex16" | "permlane16_var" | "permlanex16_var" => {
                let column = if stem.ends_with("var") {
                    read(1, lane)
                } else {
                    (read(2, 0) << 32 | read(1, 0)) >> (lane % 16 * 4)
                };
                let from = (lane & !15 ^ if stem.contains('x') { 16 } else { 0 }) + column as usize % 16;
                match (wave.exec() >> from & 1 != 0, vector.op_sel) {
                    (true, _) | (_, 1 | 3) => copy(destination, source, from),
                    (_, 2) => next.write(destination, 32, lane, 0),
                    _ => {}
                }
            }
            "permlane_idx_gen" => {
                let width = read(1, 0);
                next.write(destination, 32, lane, 4 * (read(0, lane) % width + lane as u64 / width * width))
            }
            "permlane_bcast" | "permlane_up" | "permlane_down" | "permlane_xor" => {
                let [amount, width] = [1, 2].map(|index| read(index, 0) as usize);
                let group = lane / width * width..lane / width * width + width;
                let from = match stem {
                    "permlane_bcast" => Some(group.start + amount % width),
                    "permlane_up" => lane.checked_sub(amount).filter(|from| group.contains(from)),
                    "permlane_down" => Some(lane + amount).filter(|from| group.contains(from)),
                    _ => Some(lane ^ amount).filter(|&from| amount < 32 && from < group.end),
                };
                copy(destination, source, from.unwrap_or(lane));
            }
            "swap" if number.bits == 16 => {
                let halves = [
                    (source, usize::from(vector.op_sel & 1)),
                    (destination, usize::from(vector.op_sel >> 3)),
                ];
                for ((to, to_half), (from, from_half)) in halves.into_iter().zip(halves.into_iter().rev()) {
                    next.set_field(to, 16, to_half, lane, wave.field(from, 16, from_half, lane));
                }
            }
            _ if stem.starts_with("swap") || stem.starts_with("movrel") => {
                let [from, to] = if stem == "swap" { [0, 0] } else { vector::relative_indices(wave, stem) };
                let (from, to) = (
                    Operand::Vgpr(source_number + u16::from(from)),
                    Operand::Vgpr(destination_number + u16::from(to)),
                );
                copy(to, from, lane);
                copy(if stem.starts_with("swap") { from } else { Operand::Null }, to, lane);
            }
            _ => return None,
        }
    }
    Some(())
}

/// The `ds_*` instructions that use the crossbar and no memory.
pub fn permute(wave: &Wave, name: &str, lds: &Lds, next: &mut Wave) -> Option<()> {
    let destination = lds.dst?;
    let address = lds.address?;
    let offset = usize::from(lds.offset);
    let named_lane = |lane: usize| (wave.dword(address, 0, lane) as usize + offset) / 4 % wave.lanes;
    // On gfx10 and gfx11, a wave64 permutes as two halves.
    let span = if matches!(wave.chip.generation, Generation::Gfx10 | Generation::Gfx11) { 32 } else { 64 };
    let within_half = |lane: usize| lane / span * span + named_lane(lane) % span;
    for lane in wave.active_lanes() {
        let from = match name {
            "swizzle_b32" if offset < 0x8000 => {
                Some(lane & 32 | (lane & offset | offset >> 5) & 31 ^ offset >> 10)
            }
            "swizzle_b32" => return None,
            "permute_b32" => wave.active_lanes().filter(|&sender| within_half(sender) == lane).last(),
            _ => Some(within_half(lane)),
        };
        let from = from.filter(|from| name.contains("_fi_") || wave.exec() >> from & 1 != 0);
        next.write(
            destination,
            32,
            lane,
            from.map_or(0, |from| wave.dword(lds.data[0].unwrap_or(address), 0, from).into()),
        );
    }
    Some(())
}
