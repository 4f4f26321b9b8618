//! Matrix products, with the layouts of AMD's manuals and matrix instruction calculator.

use coxa_isa::{Extension, Operand, Vector};

use super::chip::Generation;
use super::number::{Class, Number, Specials};
use super::{Wave, plain_formats};

struct Shape {
    rows: usize,
    size: usize,
    depth: usize,
    blocks: usize,
    is_sparse: bool,
    is_microscaled: bool,
}

pub fn execute(wave: &Wave, name: &str, vector: &Vector, next: &mut Wave) -> Option<()> {
    let (stem, mut numbers) = Number::split(&plain_formats(name).replace("iu", "u"), wave.chip.cdna == 3);
    let dimensions: Vec<usize> =
        stem.split(['_', 'x']).filter_map(|word| word.trim_end_matches('b').parse().ok()).collect();
    let shape = Shape {
        rows: *dimensions.first()?,
        size: *dimensions.get(1)?,
        is_microscaled: name.ends_with("f8f6f4"),
        depth: *dimensions.get(2)?,
        blocks: *dimensions.get(3).unwrap_or(&1),
        is_sparse: name.starts_with('s'),
    };
    let (mut cbsz, abid, mut blgp, scales) = match vector.extension {
        Extension::Matrix { cbsz, abid, blgp } => {
            (usize::from(cbsz), usize::from(abid), usize::from(blgp), None)
        }
        Extension::ScaledMatrix { cbsz, blgp, scales, scale_formats } => {
            (cbsz.into(), 0, blgp.into(), Some((scales, scale_formats)))
        }
        _ => (0, 0, 0, None),
    };
    let sum = numbers.remove(0);
    let addend_format = if name.contains("bf16f32") { Number::F32 } else { sum };
    let block_size = if name.contains("scale16") { 16 } else { 32 };
    let destination = vector.dst?;
    let mut signs = [vector.neg, vector.abs];
    let is_wmma = name.contains("wmma");
    let index_set = if is_wmma {
        vector.op_sel.into()
    } else if cbsz & 3 == 0 {
        abid
    } else {
        0
    };
    if name.ends_with("f8f6f4") {
        let format = |index: usize| Number::parse(["fp8", "bf8", "fp6", "bf6", "fp4"].get(index)?, false);
        numbers = vec![format(cbsz)?, format(blgp)?];
    } else if sum.bits == 64 && wave.chip.cdna >= 3 {
        signs = [blgp as u8, blgp as u8 & 3];
    }
    if name.ends_with("f8f6f4") || sum.bits == 64 || shape.is_sparse {
        (cbsz, blgp) = (0, 0);
    }
    (1 << cbsz <= shape.blocks && matches!(vector.src[0]?, Operand::Vgpr(_) | Operand::Agpr(_)))
        .then_some(())?;
    let mut formats = [numbers[0], numbers[numbers.len() - 1]];
    if name.contains("iu") {
        (0..2)
            .filter(|index| vector.neg >> index & 1 != 0)
            .for_each(|index| formats[index].class = Class::Signed);
        signs = [0; 2];
    }
    let stored = |source: usize, lane: usize, item: usize| {
        let code = wave.field(vector.src[source].unwrap(), formats[source].bits, item, lane);
        let value = formats[source].decode(if name.ends_with("xf32") { code & !0x1fff } else { code });
        if signs[item % 2] >> source & 1 == 0 { value } else { -value }
    };
    for (block, row, column) in (0..shape.blocks * shape.rows * shape.size)
        .map(|at| (at / (shape.rows * shape.size), at / shape.size % shape.rows, at % shape.size))
    {
        let (lane, item) = result_place(wave, &shape, sum, vector.op_sel, [block, row, column]);
        let term = |k: usize| {
            let block_of_a = (block >> cbsz << cbsz) | (abid % (1 << cbsz));
            let (a_lane, a_item) = factor_place(wave, &shape, formats[0], true, [block_of_a, row, k], lane);
            let (b_lane, b_item) = factor_place(wave, &shape, formats[1], false, [block, column, k], lane);
            let b_lane = [b_lane, b_lane % 32, b_lane % 32 + 32, (b_lane + 16) % 64]
                .get(blgp)
                .copied()
                .unwrap_or(b_lane % 16 + blgp % 4 * 16);
            let a = if shape.is_sparse {
                let per_set = if is_wmma {
                    // A lane holds at least eight 4-bit elements, with two bits of index for each.
                    (16 * shape.depth / wave.lanes).max(if formats[0].bits == 4 { 16 } else { 0 })
                } else {
                    shape.size * shape.depth / 64
                };
                let indices = wave.field(vector.src[2].unwrap(), 64, 0, a_lane) as usize
                    >> (index_set * per_set % 32 + a_item / 4 * 4);
                let slots = (0..2).filter(|slot| indices >> (2 * slot) & 3 == k % 4);
                slots.map(|slot| stored(0, a_lane, a_item / 4 * 2 + slot)).sum()
            } else {
                stored(0, a_lane, a_item)
            };
            a * stored(1, b_lane, b_item)
        };
        let scale = |source: usize, line: usize, k: usize| {
            let Some((scales, formats)) = scales else { return 1.0 };
            let (byte, lane) = if is_wmma {
                let half = if source == 0 && shape.rows == 32 {
                    0
                } else {
                    [vector.op_sel, vector.op_sel_hi][source]
                };
                (k / block_size, line + 16 * usize::from(half))
            } else {
                let byte = vector.op_sel >> source & 1 | (vector.op_sel_hi >> source & 1) << 1;
                (byte.into(), line + k / 32 * shape.size)
            };
            let code = wave.field(scales[source], 8, byte, lane);
            let small = |bias, bits| Number {
                class: Class::Float { fraction: 3, bias, specials: Specials::OneNan },
                bits,
            };
            match formats[source] {
                0 => 2f64.powi(code as i32 - 127),
                1 => small(15, 9).decode(code),
                _ => small(7, 8).decode(code & 127),
            }
        };
        let addend = addend_format.decode(wave.field(
            if shape.is_sparse { destination } else { vector.src[2]? },
            addend_format.bits,
            item,
            lane,
        ));
        let addend = if signs[1] & 4 == 0 { addend } else { addend.abs() };
        let addend = if signs[0] & 4 == 0 { addend } else { -addend };
        let add_block = |total: f64, first: usize| {
            let terms = (first..first + block_size).fold(0.0, |terms, k| sum.round(terms + term(k)));
            sum.round(total + sum.round(terms * scale(0, row, first) * scale(1, column, first)))
        };
        let total = match scales {
            Some(_) => (0..shape.depth).step_by(block_size).fold(addend, add_block),
            None => (0..shape.depth).fold(addend, |total, k| total + term(k)),
        };
        let code = if sum.is_float() || vector.clamp { sum.encode(total) } else { total as i64 as u64 };
        next.set_field(destination, sum.bits, item, lane, code);
    }
    next.tolerance = sum.is_float().then_some((sum, 2));
    (!sum.is_float() || !vector.clamp).then_some(())
}

/// The lane that holds an element of C or D, and the element's index there.
fn result_place(
    wave: &Wave,
    shape: &Shape,
    sum: Number,
    op_sel: u8,
    [block, row, column]: [usize; 3],
) -> (usize, usize) {
    let groups = wave.lanes / shape.size;
    match wave.chip.generation {
        Generation::Gfx11 if sum.bits == 16 => {
            (row % groups * 16 + column, row / groups * 2 + usize::from(op_sel >> 2))
        }
        Generation::Gfx11 => (row % groups * 16 + column, row / groups),
        Generation::Gfx12 if wave.lanes == 32 => (row / 8 % 2 * 16 + column, row / 16 * 8 + row % 8),
        Generation::Gfx12 => (row / 4 % 2 * 32 + row / 8 * 16 + column, row % 4),
        _ => {
            let height = if sum.bits == 64 { 1 } else { 4 };
            let blocks_per_item = 64usize.div_ceil(shape.size * shape.size / height);
            let item =
                block * (shape.size * shape.size / 64) + row / (height * groups) * height + row % height;
            ((block % blocks_per_item + row / height % groups * blocks_per_item) * shape.size + column, item)
        }
    }
}

/// The same for a row of A or a column of B, counting a sparse A's zeros. `user` is the lane that wants it.
fn factor_place(
    wave: &Wave,
    shape: &Shape,
    number: Number,
    is_a: bool,
    [block, line, k]: [usize; 3],
    user: usize,
) -> (usize, usize) {
    // How many consecutive elements lie together, and how many groups of lanes take turns.
    let (run, groups) = match (wave.chip.generation, shape.is_sparse, wave.lanes, number.bits) {
        (Generation::Gfx11, ..) => return (user / 16 * 16 + line, k),
        _ if line >= 16 && wave.chip.cdna == 5 => {
            let (lane, item) = factor_place(wave, shape, number, is_a, [block, line - 16, k], user);
            return (lane, item + shape.depth / 2);
        }
        (_, _, _, 32) if wave.chip.cdna == 5 => (2, 2),
        (_, _, _, 4 | 6) if wave.chip.cdna == 5 => (32, 2),
        (_, is_sparse, ..) if wave.chip.cdna == 5 => {
            (if is_sparse || shape.is_microscaled { 16 } else { 8 }, 2)
        }
        (Generation::Gfx12, false, 32, 16) => (4, 2),
        (Generation::Gfx12, true, 32, 16) => (8, 2),
        (Generation::Gfx12, _, 32, _) => (shape.depth / 2, 2),
        (Generation::Gfx12, .., 16) => (shape.depth / 4, 4),
        (Generation::Gfx12, .., 4) if shape.depth == 16 || shape.depth == 32 && shape.is_sparse && is_a => {
            (shape.depth / 2, 2)
        }
        (Generation::Gfx12, ..) => {
            return ([0, 32, 16, 48][4 * k / shape.depth] + line, k % (shape.depth / 4));
        }
        _ => {
            let groups = 64 / (shape.size * shape.blocks);
            let is_halved = shape.depth / groups * number.bits as usize == 256 && !(shape.is_sparse && is_a);
            (shape.depth / groups / if is_halved { 2 } else { 1 }, groups)
        }
    };
    (line + shape.size * (block + shape.blocks * (k / run % groups)), k / (run * groups) * run + k % run)
}
