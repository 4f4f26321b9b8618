//! The formats of an array's or a texture's elements.

use coxa_runtime::{Result, ensure, error};

c_numbers! {
    u32 {
        hipChannelFormatKindSigned = 0,
        hipChannelFormatKindUnsigned = 1,
        hipChannelFormatKindFloat = 2,
    }
    u32 {
        HIP_AD_FORMAT_UNSIGNED_INT8 = 0x01,
        HIP_AD_FORMAT_UNSIGNED_INT16 = 0x02,
        HIP_AD_FORMAT_UNSIGNED_INT32 = 0x03,
        HIP_AD_FORMAT_SIGNED_INT8 = 0x08,
        HIP_AD_FORMAT_SIGNED_INT16 = 0x09,
        HIP_AD_FORMAT_SIGNED_INT32 = 0x0a,
        HIP_AD_FORMAT_HALF = 0x10,
        HIP_AD_FORMAT_FLOAT = 0x20,
    }
}

c_structs! {
    /// The bits of each channel, and in `f` their `hipChannelFormatKind`.
    struct Channels = "hipChannelFormatDesc" {
        x: i32,
        y: i32,
        z: i32,
        w: i32,
        f: u32,
    }
}

/// Each `hipArray_Format`, with its kind of channel and bits, in the order in which `hipResourceViewFormat` has them.
pub const FORMATS: [(u32, u32, i32); 8] = [
    (HIP_AD_FORMAT_UNSIGNED_INT8, hipChannelFormatKindUnsigned, 8),
    (HIP_AD_FORMAT_SIGNED_INT8, hipChannelFormatKindSigned, 8),
    (HIP_AD_FORMAT_UNSIGNED_INT16, hipChannelFormatKindUnsigned, 16),
    (HIP_AD_FORMAT_SIGNED_INT16, hipChannelFormatKindSigned, 16),
    (HIP_AD_FORMAT_UNSIGNED_INT32, hipChannelFormatKindUnsigned, 32),
    (HIP_AD_FORMAT_SIGNED_INT32, hipChannelFormatKindSigned, 32),
    (HIP_AD_FORMAT_HALF, hipChannelFormatKindFloat, 16),
    (HIP_AD_FORMAT_FLOAT, hipChannelFormatKindFloat, 32),
];

impl Channels {
    pub fn of(format: u32, count: u32) -> Result<Self> {
        let found = FORMATS.iter().find(|row| row.0 == format);
        let &(_, f, bits) = found.ok_or_else(|| error!(InvalidValue, "{format} is not a hipArray_Format"))?;
        check_count(count)?;
        let [x, y, z, w] = [0, 1, 2, 3].map(|channel| if channel < count { bits } else { 0 });
        Ok(Self { x, y, z, w, f })
    }

    /// Its `hipArray_Format` and its number of channels.
    pub fn format(self) -> Result<(u32, u32)> {
        let bits = [self.x, self.y, self.z, self.w];
        let count = bits.iter().take_while(|&&size| size == self.x).count();
        let found = FORMATS.iter().find(|&&(_, kind, size)| (kind, size) == (self.f, self.x));
        let &(format, ..) =
            found.filter(|_| bits[count..].iter().all(|&size| size == 0)).ok_or_else(|| {
                error!(InvalidValue, "{self:?} is not a format: channels are equal, of 8, 16 or 32 bits")
            })?;
        check_count(count as u32)?;
        Ok((format, count as u32))
    }

    /// For channels that have a [`format`](Self::format).
    pub fn bytes(self) -> usize {
        (self.x + self.y + self.z + self.w) as usize / 8
    }
}

fn check_count(count: u32) -> Result<()> {
    ensure!(matches!(count, 1 | 2 | 4), InvalidValue, "an element has 1, 2 or 4 channels, not {count}");
    Ok(())
}
