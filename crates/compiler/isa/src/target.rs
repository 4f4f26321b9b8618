//! The processors whose code Coxa reads.

use std::fmt;

/// A major version of the instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Generation {
    Gfx8,
    Gfx9,
    Gfx10,
    Gfx11,
    Gfx12,
}

/// The number of lanes that one instruction stream drives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WaveSize {
    Wave32,
    Wave64,
}

impl WaveSize {
    pub fn lanes(self) -> u32 {
        match self {
            Self::Wave32 => 32,
            Self::Wave64 => 64,
        }
    }
}

/// A processor, or a generic target that stands for a family of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    name: &'static str,
    elf_machine: u8,
    /// The digits of the name, in hexadecimal. A generic target has those of its first member.
    version: u16,
}

const fn target(name: &'static str, elf_machine: u8, version: u16) -> Target {
    Target { name, elf_machine, version }
}

impl Target {
    pub const ALL: &[Target] = &[
        target("gfx803", 0x2a, 0x803),
        target("gfx900", 0x2c, 0x900),
        target("gfx902", 0x2d, 0x902),
        target("gfx904", 0x2e, 0x904),
        target("gfx906", 0x2f, 0x906),
        target("gfx908", 0x30, 0x908),
        target("gfx909", 0x31, 0x909),
        target("gfx90a", 0x3f, 0x90a),
        target("gfx90c", 0x32, 0x90c),
        target("gfx942", 0x4c, 0x942),
        target("gfx950", 0x4f, 0x950),
        target("gfx1010", 0x33, 0x1010),
        target("gfx1011", 0x34, 0x1011),
        target("gfx1012", 0x35, 0x1012),
        target("gfx1013", 0x42, 0x1013),
        target("gfx1030", 0x36, 0x1030),
        target("gfx1031", 0x37, 0x1031),
        target("gfx1032", 0x38, 0x1032),
        target("gfx1033", 0x39, 0x1033),
        target("gfx1034", 0x3e, 0x1034),
        target("gfx1035", 0x3d, 0x1035),
        target("gfx1036", 0x45, 0x1036),
        target("gfx1100", 0x41, 0x1100),
        target("gfx1101", 0x46, 0x1101),
        target("gfx1102", 0x47, 0x1102),
        target("gfx1103", 0x44, 0x1103),
        target("gfx1150", 0x43, 0x1150),
        target("gfx1151", 0x4a, 0x1151),
        target("gfx1152", 0x55, 0x1152),
        target("gfx1153", 0x58, 0x1153),
        target("gfx1200", 0x48, 0x1200),
        target("gfx1201", 0x4e, 0x1201),
        target("gfx9-generic", 0x51, 0x900),
        target("gfx9-4-generic", 0x5f, 0x942),
        target("gfx10-1-generic", 0x52, 0x1010),
        target("gfx10-3-generic", 0x53, 0x1030),
        target("gfx11-generic", 0x54, 0x1100),
        target("gfx12-generic", 0x59, 0x1200),
    ];

    /// Looks up a name such as `gfx90a`, which must carry no feature suffix.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|target| target.name == name)
    }

    /// Looks up the low byte of a code object's `e_flags`.
    pub fn from_elf_machine(machine: u8) -> Option<Self> {
        Self::ALL.iter().copied().find(|target| target.elf_machine == machine)
    }

    pub fn name(self) -> &'static str {
        self.name
    }

    /// The digits of the name as a hexadecimal number: `0x90a`, `0x1100`.
    pub fn version(self) -> u16 {
        self.version
    }

    pub fn is_generic(self) -> bool {
        self.name.ends_with("-generic")
    }

    pub fn generation(self) -> Generation {
        match self.version >> 8 {
            0x8 => Generation::Gfx8,
            0x9 => Generation::Gfx9,
            0x10 => Generation::Gfx10,
            0x11 => Generation::Gfx11,
            _ => Generation::Gfx12,
        }
    }

    /// The CDNA version, or 0 for a processor outside that line.
    pub fn cdna(self) -> u8 {
        match self.version {
            0x908 => 1,
            0x90a => 2,
            0x942 => 3,
            0x950 => 4,
            _ => 0,
        }
    }

    /// Whether its registers can be under error correction, which is the `sramecc` feature.
    pub fn supports_sram_ecc(self) -> bool {
        self.version == 0x906 || self.cdna() > 0
    }

    /// The wave size that HIP compiles for.
    pub fn native_wave_size(self) -> WaveSize {
        if self.generation() >= Generation::Gfx10 { WaveSize::Wave32 } else { WaveSize::Wave64 }
    }

    /// Whether `v0` starts with all three work-item IDs, ten bits each.
    pub fn packs_work_item_ids(self) -> bool {
        self.cdna() >= 2 || self.generation() >= Generation::Gfx11
    }

    /// Whether the hardware sets up scratch, so that kernels get no descriptor or wave offset.
    pub fn has_architected_scratch(self) -> bool {
        self.cdna() >= 3 || self.generation() >= Generation::Gfx11
    }

    /// The most LDS that one workgroup can have.
    pub fn max_lds_bytes(self) -> u32 {
        if self.cdna() == 4 { 160 << 10 } else { 64 << 10 }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}
