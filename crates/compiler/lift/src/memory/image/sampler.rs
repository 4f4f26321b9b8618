//! From float coordinates to texels: address modes, the choice of a level, and filters.

use coxa_ir::texture::{self, address_mode};
use coxa_ir::{Expr, Math, Unary};
use coxa_isa::Image;

use super::texels::Level;
use super::{Address, CUBE_FACES, Texture};
use crate::control::Values;

/// A filter's weights are multiples of one over this.
const WEIGHT_STEPS: f64 = 256.0;
/// The coordinate of a cube's face is its number, plus this for each earlier layer.
const CUBE_LAYER_STEP: u32 = 8;

pub(super) struct Sampler<'t, 'a, 'b> {
    texture: &'t Texture<'a, 'b>,
    address: Address<'b>,
    /// The most axes that the instruction can give, and how many of them the texture has.
    max_axes: usize,
    axes: Expr<'b>,
    is_normalized: Expr<'b>,
    /// Of the layer or the face.
    slice: Expr<'b>,
}

/// The two neighbours along one axis that a filter blends.
#[derive(Clone, Copy)]
struct Pair<'b> {
    indices: [Expr<'b>; 2],
    /// False for one that is the border.
    exist: [Expr<'b>; 2],
    second_weight: Expr<'b>,
}

impl<'t, 'a, 'b> Sampler<'t, 'a, 'b> {
    pub fn new(texture: &'t Texture<'a, 'b>, image: &Image, mut address: Address<'b>) -> Self {
        let max_axes = image.dimension.map_or(3, |dimension| dimension.axes());
        let layer = address.layer.unary(Unary::RoundEven).unary(Unary::FloatToUnsigned);
        let is_cube = texture.is_set(texture::IS_CUBE) & u32::from(image.is_layered);
        let face = layer & (CUBE_LAYER_STEP - 1);
        // The device library divides by the major axis with its sign, which turns the negative faces round.
        for coordinate in &mut address.position[..2] {
            *coordinate = coordinate.unless(is_cube & face.has(1), coordinate.fneg().fadd(1.0));
        }
        let last = texture.get(texture::LAST_SLICE);
        let cube = layer.div_unsigned(CUBE_LAYER_STEP).min_unsigned(last.div_unsigned(CUBE_FACES));
        Self {
            texture,
            address,
            max_axes: max_axes.into(),
            axes: texture.get(texture::AXES).min_unsigned(u32::from(max_axes)),
            is_normalized: !texture.is_set(texture::COUNTS_TEXELS) & u32::from(!image.counts_texels),
            slice: is_cube.select(cube * CUBE_FACES + face, layer).min_unsigned(last),
        }
    }

    /// The level at which the longer gradient spans one texel.
    pub fn level_from_gradients(&self) -> Expr<'b> {
        let sizes = self.texture.sizes();
        let [across, down] = self.address.gradients.map(|gradient| {
            let steps = (0..self.max_axes).map(|axis| self.in_texels(gradient[axis], sizes[axis]));
            steps.fold(self.slice.builder.u32(0), |sum, step| step.fma(step, sum))
        });
        across.fmax(down).float_math(Math::Log2).fmul(0.5)
    }

    /// `level` is a float.
    pub fn sample(&self, level: Expr<'b>, channels: &[u32]) -> Values<'b> {
        let texture = self.texture;
        let level = self.clamped(level);
        let blends = texture.is_set(texture::BLENDS_LEVELS);
        let (lower, upper_weight) = split(level);
        let first = blends.select(lower, nearest(level)).unary(Unary::FloatToUnsigned);
        let zeros = Values::from_elem(level.builder.u32(0), channels.len());
        texture.wave.repeat(blends.low() + 1, &zeros, |step, sums| {
            let weight = weight_of(step.differs(0), upper_weight);
            let mask = texture.mask & (!blends | weight.fgt(0.0));
            let values = self.sample_level(&texture.level(first + step, mask), mask, channels);
            sums.iter()
                .zip(values)
                .map(|(&sum, value)| blends.select(weight.fma(value, sum), value))
                .collect()
        })
    }

    /// One component of the four texels that a linear filter would blend, anticlockwise from the lower left.
    pub fn gather(&self, channel: u32) -> Values<'b> {
        let texture = self.texture;
        let index = nearest(self.clamped(self.slice.builder.u32(0))).unary(Unary::FloatToUnsigned);
        let level = texture.level(index, texture.mask);
        let pairs = self.pairs(&level, true);
        let corner =
            |number| self.load(&level, &pairs, index.builder.u32(number), texture.mask, &[channel])[0];
        [0b10, 0b11, 0b01, 0b00].map(corner).into()
    }

    fn clamped(&self, level: Expr<'b>) -> Expr<'b> {
        level.fmax(self.texture.get(texture::MIN_LEVEL)).fmin(self.texture.get(texture::MAX_LEVEL))
    }

    fn sample_level(&self, level: &Level<'b>, mask: Expr<'b>, channels: &[u32]) -> Values<'b> {
        let wave = self.texture.wave;
        let zero = wave.builder.u32(0);
        let blend = || {
            let pairs = self.pairs(level, true);
            let zeros = Values::from_elem(zero, channels.len());
            wave.repeat(wave.builder.u32(1) << self.axes, &zeros, |corner, sums| {
                let weights = (0u32..)
                    .zip(&pairs)
                    .map(|(axis, pair)| weight_of(corner.has(1 << axis), pair.second_weight));
                let weight = weights.reduce(Expr::fmul).unwrap_or(zero);
                // A texel that has no weight is not read, so it may be a NaN or uninitialised.
                let values = self.load(level, &pairs, corner, mask & weight.fgt(0.0), channels);
                sums.iter().zip(values).map(|(&sum, value)| weight.fma(value, sum)).collect()
            })
        };
        let point = || self.load(level, &self.pairs(level, false), zero, mask, channels);
        wave.choose(self.texture.is_set(texture::BLENDS_TEXELS), blend, point)
    }

    /// Each bit of `corner` picks one of the pair along an axis.
    fn load(
        &self,
        level: &Level<'b>,
        pairs: &[Pair<'b>],
        corner: Expr<'b>,
        mut mask: Expr<'b>,
        channels: &[u32],
    ) -> Values<'b> {
        let mut indices = [corner.builder.u32(0); 3];
        for (axis, pair) in pairs.iter().enumerate() {
            let pick = |[first, second]: [Expr<'b>; 2]| corner.has(1 << axis).select(second, first);
            indices[axis] = pick(pair.indices);
            mask = mask & pick(pair.exist);
        }
        indices[2] = (indices[2] + self.slice).min_unsigned(level.sizes[2] - 1);
        self.texture.load(mask, level.address_of(indices), channels)
    }

    fn in_texels(&self, coordinate: Expr<'b>, size: Expr<'b>) -> Expr<'b> {
        self.is_normalized.select(coordinate.fmul(size.unary(Unary::SignedToFloat)), coordinate)
    }

    /// Unless it `blends`, the first of each pair is the texel that holds the position.
    fn pairs(&self, level: &Level<'b>, blends: bool) -> Vec<Pair<'b>> {
        let wave = self.texture.wave;
        let pair = |axis: usize| {
            let size = level.sizes[axis];
            let is_used = self.axes.gt_unsigned(axis as u32);
            let position = is_used.select(self.in_texels(self.address.position[axis], size), 0.5);
            let (first, second_weight) = if blends {
                split(position.fsub(0.5))
            } else {
                (position.unary(Unary::Floor), wave.builder.u32(0))
            };
            let mode = self.texture.get(texture::ADDRESS_MODES[axis]);
            let is_mirrored = mode.equals(address_mode::MIRROR);
            let unchanged = || {
                let first = first.unary(Unary::FloatToSigned).min_signed(size);
                Values::from_slice(&[first, first + 1])
            };
            let repeats = mode.equals(address_mode::WRAP) | is_mirrored;
            let indices = wave.choose(repeats, || repeated(first, size, is_mirrored), unchanged);
            let has_border = mode.equals(address_mode::BORDER);
            Pair {
                indices: [0, 1].map(|which| indices[which].clamp_signed(0, size - 1)),
                exist: [0, 1].map(|which| !has_border | indices[which].lt_unsigned(size)),
                second_weight,
            }
        };
        (0..self.max_axes).map(pair).collect()
    }
}

/// A whole number and the one after it, as indices into a row of texels that repeats for ever.
fn repeated<'b>(first: Expr<'b>, size: Expr<'b>, is_mirrored: Expr<'b>) -> Values<'b> {
    let period = size << is_mirrored.low();
    let length = period.unary(Unary::SignedToFloat);
    let first = first.fdiv(length).unary(Unary::Floor).fma(length.fneg(), first).unary(Unary::FloatToSigned);
    let second = (first + 1).unless((first + 1).equals(period), 0);
    [first, second].into_iter().map(|index| index.unless(size.le_signed(index), period - 1 - index)).collect()
}

/// Rounds to a multiple of the weights' step, and gives the whole part and the fraction. What is not finite has none.
fn split(value: Expr<'_>) -> (Expr<'_>, Expr<'_>) {
    let rounded = value.fmul(WEIGHT_STEPS).unary(Unary::RoundEven).fmul(1.0 / WEIGHT_STEPS);
    let whole = rounded.unary(Unary::Floor);
    (whole, rounded.is_finite().select(rounded.fsub(whole), 0))
}

fn nearest(level: Expr<'_>) -> Expr<'_> {
    level.fadd(0.5).unary(Unary::Floor)
}

fn weight_of<'b>(is_second: Expr<'b>, second_weight: Expr<'b>) -> Expr<'b> {
    is_second.select(second_weight, second_weight.fneg().fadd(1.0))
}
