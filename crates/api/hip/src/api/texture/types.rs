//! The structures that describe textures, and the conversions between the runtime's and the driver's.

use bytemuck::Zeroable;
use coxa_runtime::Result;

use crate::api::channels::Channels;
use crate::caller::Address;

c_numbers! {
    u32 {
        hipResourceTypeArray = 0,
        hipResourceTypeMipmappedArray = 1,
        hipResourceTypeLinear = 2,
        hipResourceTypePitch2D = 3,
        hipAddressModeWrap = 0,
        hipAddressModeClamp = 1,
        hipAddressModeMirror = 2,
        hipAddressModeBorder = 3,
        hipFilterModeLinear = 1,
        hipReadModeElementType = 0,
        hipReadModeNormalizedFloat = 1,
        hipResViewFormatNone = 0,
        hipResViewFormatFloat4 = 0x18,
        hipResViewFormatUnsignedBlockCompressed7 = 0x22,
        HIP_TRSA_OVERRIDE_FORMAT = 0x1,
        HIP_TRSF_READ_AS_INTEGER = 0x1,
        HIP_TRSF_NORMALIZED_COORDINATES = 0x2,
        HIP_TRSF_SRGB = 0x10,
    }
}

c_structs! {
    /// The members of a union. Those after `handle` are for linear and pitched memory.
    struct Resource = "hipResourceDesc" {
        res_type: u32,
        handle: Address = "res.array.array" | "res.mipmap.mipmap" | "res.linear.devPtr" | "res.pitch2D.devPtr",
        channels: Channels = "res.linear.desc" | "res.pitch2D.desc",
        /// The bytes of linear memory, or the texels in a pitched row.
        size: usize = "res.linear.sizeInBytes" | "res.pitch2D.width",
        height: usize = "res.pitch2D.height",
        pitch: usize = "res.pitch2D.pitchInBytes",
    }

    struct DriverResource = "HIP_RESOURCE_DESC" {
        res_type: u32,
        handle: Address = "res.array.hArray" | "res.linear.devPtr",
        format: u32 = "res.linear.format" | "res.pitch2D.format",
        num_channels: u32 = "res.linear.numChannels" | "res.pitch2D.numChannels",
        size: usize = "res.linear.sizeInBytes" | "res.pitch2D.width",
        height: usize = "res.pitch2D.height",
        pitch: usize = "res.pitch2D.pitchInBytes",
        reserved: [u32; 22] = "res.reserved.reserved[10]..res.reserved.reserved[31]",
        flags: u32,
    }

    struct Sampling = "hipTextureDesc" {
        address_mode: [u32; 3],
        filter_mode: u32,
        read_mode: u32,
        srgb: i32,
        border_color: [f32; 4],
        normalized_coords: i32,
        max_anisotropy: u32,
        mipmap_filter_mode: u32,
        mipmap_level_bias: f32,
        min_mipmap_level_clamp: f32,
        max_mipmap_level_clamp: f32,
    }

    struct DriverSampling = "HIP_TEXTURE_DESC" {
        address_mode: [u32; 3],
        filter_mode: u32,
        flags: u32,
        max_anisotropy: u32,
        mipmap_filter_mode: u32,
        mipmap_level_bias: f32,
        min_mipmap_level_clamp: f32,
        max_mipmap_level_clamp: f32,
        border_color: [f32; 4],
        reserved: [i32; 12],
    }

    /// `HIP_RESOURCE_VIEW_DESC` starts with the same members.
    struct View = "hipResourceViewDesc" {
        format: u32,
        width: usize,
        height: usize,
        depth: usize,
        first_mipmap_level: u32,
        last_mipmap_level: u32,
        first_layer: u32,
        last_layer: u32,
    }

    struct DriverView = "HIP_RESOURCE_VIEW_DESC" {
        view: View = "format..lastLayer",
        reserved: [u32; 16],
    }

    struct Reference = "textureReference" {
        normalized: i32,
        read_mode: u32,
        filter_mode: u32,
        address_mode: [u32; 3],
        channel_desc: Channels,
        srgb: i32,
        max_anisotropy: u32,
        mipmap_filter_mode: u32,
        mipmap_level_bias: f32,
        min_mipmap_level_clamp: f32,
        max_mipmap_level_clamp: f32,
        texture_object: Address,
        num_channels: u32,
        format: u32,
    }
}

impl Resource {
    pub fn new(res_type: u32, handle: Address) -> Self {
        Self { res_type, handle, ..Self::zeroed() }
    }

    pub fn is_memory(self) -> bool {
        matches!(self.res_type, hipResourceTypeLinear | hipResourceTypePitch2D)
    }

    pub fn from_driver(driver: DriverResource) -> Result<Self> {
        let DriverResource { res_type, handle, format, num_channels, size, height, pitch, .. } = driver;
        let bare = Self::new(res_type, handle);
        if !bare.is_memory() {
            return Ok(bare);
        }
        Ok(Self { channels: Channels::of(format, num_channels)?, size, height, pitch, ..bare })
    }

    pub fn for_driver(self) -> Result<DriverResource> {
        let Self { res_type, handle, size, height, pitch, .. } = self;
        let bare = DriverResource { res_type, handle, ..DriverResource::zeroed() };
        if !self.is_memory() {
            return Ok(bare);
        }
        let (format, num_channels) = self.channels.format()?;
        Ok(DriverResource { format, num_channels, size, height, pitch, ..bare })
    }
}

/// What the driver's flags say, and the runtime has members for.
#[derive(Clone, Copy)]
pub struct Flags {
    pub read_mode: u32,
    pub normalized: i32,
    pub srgb: i32,
}

impl Flags {
    pub fn unpack(flags: u32) -> Self {
        let is_raw = flags & HIP_TRSF_READ_AS_INTEGER != 0;
        Self {
            read_mode: if is_raw { hipReadModeElementType } else { hipReadModeNormalizedFloat },
            normalized: (flags & HIP_TRSF_NORMALIZED_COORDINATES != 0).into(),
            srgb: (flags & HIP_TRSF_SRGB != 0).into(),
        }
    }

    pub fn pack(self) -> u32 {
        u32::from(self.read_mode == hipReadModeElementType) * HIP_TRSF_READ_AS_INTEGER
            + u32::from(self.normalized != 0) * HIP_TRSF_NORMALIZED_COORDINATES
            + u32::from(self.srgb != 0) * HIP_TRSF_SRGB
    }
}

/// A structure with these fields, and with those that all three descriptions of sampling have taken from another.
macro_rules! with_modes_of {
    ($from:expr, $to:ident { $($field:ident: $value:expr),* }) => {
        $to {
            address_mode: $from.address_mode,
            filter_mode: $from.filter_mode,
            max_anisotropy: $from.max_anisotropy,
            mipmap_filter_mode: $from.mipmap_filter_mode,
            mipmap_level_bias: $from.mipmap_level_bias,
            min_mipmap_level_clamp: $from.min_mipmap_level_clamp,
            max_mipmap_level_clamp: $from.max_mipmap_level_clamp,
            $($field: $value),*
        }
    };
}

impl Sampling {
    pub fn from_driver(driver: DriverSampling) -> Self {
        let Flags { read_mode, normalized, srgb } = Flags::unpack(driver.flags);
        with_modes_of!(
            driver,
            Self {
                read_mode: read_mode,
                srgb: srgb,
                normalized_coords: normalized,
                border_color: driver.border_color
            }
        )
    }

    pub fn for_driver(self) -> DriverSampling {
        let flags = Flags { read_mode: self.read_mode, normalized: self.normalized_coords, srgb: self.srgb };
        with_modes_of!(
            self,
            DriverSampling { flags: flags.pack(), border_color: self.border_color, reserved: [0; 12] }
        )
    }

    pub fn of_reference(reference: Reference) -> Self {
        let Reference { read_mode, srgb, normalized, .. } = reference;
        with_modes_of!(
            reference,
            Self { read_mode: read_mode, srgb: srgb, normalized_coords: normalized, border_color: [0.0; 4] }
        )
    }
}
