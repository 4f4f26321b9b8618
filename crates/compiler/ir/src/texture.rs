//! The descriptors of textures and surfaces, which the runtime writes and lifted image instructions read.
//!
//! Nothing else reads their tiling or formats, so the layout is Coxa's own and the same for every target. AMD's device
//! library does read a few fields, and those are where the hardware has them.

use crate::Expr;

/// Where the sampler's four dwords start in a texture object. An image instruction takes the first eight, and a fetch
/// from linear memory the first four.
pub const SAMPLER: usize = 12;
pub const DWORDS: usize = SAMPLER + 4;

/// Some bits of a texture object.
#[derive(Clone, Copy)]
pub struct Field {
    dword: usize,
    first: u32,
    width: u32,
}

const fn field(dword: usize, first: u32, width: u32) -> Field {
    Field { dword, first, width }
}

impl Field {
    pub fn set(self, object: &mut [u32; DWORDS], value: u32) {
        debug_assert!(u64::from(value) >> self.width == 0, "{value} does not fit its field");
        object[self.dword] |= value << self.first;
    }

    /// `dword` gives the object's dwords by number.
    pub fn get<'b>(self, dword: impl FnOnce(usize) -> Expr<'b>) -> Expr<'b> {
        dword(self.dword).field(self.first, self.width)
    }
}

/// The address of the first texel. With several levels, that of a table which has one for each.
pub const ADDRESS: [Field; 2] = [field(0, 0, 32), field(1, 0, 32)];
/// For linear memory, in place of the height.
pub const TEXELS: Field = field(2, 0, 32);
pub const LAST_ROW: Field = field(2, 14, 14);
/// The base-2 logarithms of a component's bytes, and of a texel's components.
pub const COMPONENT_SIZE: Field = field(3, 0, 2);
pub const COMPONENTS: Field = field(3, 2, 2);
/// One of [`number`].
pub const NUMBER: Field = field(3, 4, 3);
/// Whether all components but the fourth are on the sRGB curve.
pub const IS_SRGB: Field = field(3, 7, 1);
/// How many axes it is filtered along: 1 to 3, or 0 for linear memory.
pub const AXES: Field = field(3, 8, 2);
/// Whether each six slices are the faces of a cube.
pub const IS_CUBE: Field = field(3, 10, 1);
pub const IS_SURFACE: Field = field(3, 11, 1);
pub const LAST_LEVEL: Field = field(3, 16, 4);
/// [`LIVE`], until the object is destroyed.
pub const MARK: Field = field(3, 20, 12);
/// The last of a volume's planes, or of the layers or faces.
pub const LAST_SLICE: Field = field(4, 0, 14);
pub const WIDTH: Field = field(5, 0, 32);
/// The bytes from one row to the next, or 0 if rows have no padding.
pub const PITCH: Field = field(6, 0, 32);
/// For the device library: HSA's numbers for the channels' type and order, and the width again.
pub const HSA_CHANNEL_TYPE: Field = field(8, 0, 32);
pub const HSA_CHANNEL_ORDER: Field = field(9, 0, 32);
pub const HSA_WIDTH: Field = field(10, 0, 32);

/// One of [`address_mode`] for each axis.
pub const ADDRESS_MODES: [Field; 3] = [field(SAMPLER, 0, 2), field(SAMPLER, 3, 2), field(SAMPLER, 6, 2)];
pub const COUNTS_TEXELS: Field = field(SAMPLER, 15, 1);
/// Binary32 numbers.
pub const MIN_LEVEL: Field = field(SAMPLER + 1, 0, 32);
pub const MAX_LEVEL: Field = field(SAMPLER + 3, 0, 32);
/// The hardware's bit for a linear filter, which is always set. Without it the device library rounds coordinates in
/// advance, with an approximate division that only the hardware's fixed point would undo.
pub const KEEPS_COORDINATES: Field = field(SAMPLER + 2, 20, 1);
pub const BLENDS_TEXELS: Field = field(SAMPLER + 2, 22, 1);
pub const BLENDS_LEVELS: Field = field(SAMPLER + 2, 26, 1);

/// Its top two bits are the hardware's type field, which is zero in every buffer descriptor.
pub const LIVE: u32 = 0xc0a;

/// The kinds of number, in the order in which buffer formats list them. The odd ones are signed.
pub mod number {
    pub const UNORM: u32 = 0;
    pub const SNORM: u32 = 1;
    pub const UINT: u32 = 4;
    pub const SINT: u32 = 5;
    pub const FLOAT: u32 = 6;
}

/// They have HIP's numbers.
pub mod address_mode {
    pub const WRAP: u32 = 0;
    pub const CLAMP: u32 = 1;
    pub const MIRROR: u32 = 2;
    pub const BORDER: u32 = 3;
}
