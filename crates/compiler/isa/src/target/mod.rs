//! The processors whose code Coxa reads.

mod card;
mod feature;
mod id;
mod table;

use std::fmt;

pub use card::Card;
pub use feature::Feature;
pub use id::{TargetFeatures, TargetId};
use table::{GenericRole, TARGETS, TargetRow};

/// The most work-items that a workgroup has on any target.
pub const MAX_WORKGROUP_SIZE: u32 = 1024;

/// Targets that encode instructions, hardware registers and buffer descriptors alike, and share an opcode table.
///
/// Match on it exhaustively, and only for questions of encoding. What an instruction does is a [`Feature`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    Gfx7,
    Gfx8,
    Gfx9,
    Cdna2,
    Cdna3,
    Gfx10,
    Gfx11,
    Gfx12,
    Cdna5,
}

/// The numbers in a processor's name: 9, 0 and 10 for gfx90a. They are reported, and break ties when no
/// target matches exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IsaVersion {
    pub major: u8,
    pub minor: u8,
    pub stepping: u8,
}

impl IsaVersion {
    /// The digits of the name, read as a hexadecimal number: `0x90a`, `0x1100`.
    fn digits(self) -> u16 {
        let [major, minor, stepping] = [self.major, self.minor, self.stepping].map(u16::from);
        (major / 10) << 12 | (major % 10) << 8 | minor << 4 | stepping
    }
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

/// A processor, or a generic target whose code several processors run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Target(u8);

impl Target {
    pub const ALL: &[Target] = &{
        let mut all = [Target(0); TARGETS.len()];
        let mut index = 0;
        while index < all.len() {
            all[index] = Target(index as u8);
            index += 1;
        }
        all
    };

    /// Looks up a name such as `gfx90a`, which must carry no feature suffix.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|target| target.name() == name)
    }

    /// Looks up the low byte of a code object's `e_flags`.
    pub fn from_elf_machine(machine: u8) -> Option<Self> {
        Self::ALL.iter().copied().find(|target| target.row().elf_machine == machine)
    }

    /// The targets that are not generic, oldest first.
    pub fn processors() -> impl DoubleEndedIterator<Item = Self> {
        Self::ALL.iter().copied().filter(|target| !target.is_generic())
    }

    /// Its place in [`Self::ALL`].
    pub fn index(self) -> usize {
        self.0.into()
    }

    fn row(self) -> &'static TargetRow {
        &TARGETS[self.index()]
    }

    pub fn name(self) -> &'static str {
        self.row().name
    }

    pub fn has(self, feature: Feature) -> bool {
        self.row().isa.features.contains(feature)
    }

    pub fn family(self) -> Family {
        self.row().isa.family
    }

    /// A generic target has that of its first member.
    pub fn isa_version(self) -> IsaVersion {
        self.row().version
    }

    /// How far apart two targets' names are, for picking the nearest when there is no exact match.
    pub fn distance(self, other: Self) -> u16 {
        self.isa_version().digits().abs_diff(other.isa_version().digits())
    }

    pub fn is_generic(self) -> bool {
        matches!(self.row().role, GenericRole::Generic)
    }

    /// The generic target whose code this processor also runs.
    pub fn generic(self) -> Option<Self> {
        match self.row().role {
            GenericRole::MemberOf(name) => Some(Self::listed(name)),
            GenericRole::Alone | GenericRole::Generic => None,
        }
    }

    /// Itself, or the first member of a generic target.
    pub fn processor(self) -> Self {
        Self::processors().find(|member| member.generic() == Some(self)).unwrap_or(self)
    }

    /// The one target that stands for all that have the same opcodes.
    pub fn representative(self) -> Self {
        Self::listed(self.row().isa.representative)
    }

    fn listed(name: &str) -> Self {
        Self::from_name(name).expect("the table refers only to its own rows")
    }

    /// The wave size that HIP compiles for.
    pub fn native_wave_size(self) -> WaveSize {
        self.wave_sizes()[0]
    }

    /// The native size comes first.
    pub fn wave_sizes(self) -> &'static [WaveSize] {
        match [Feature::WavefrontSize32, Feature::WavefrontSize64].map(|feature| self.has(feature)) {
            [true, true] => &[WaveSize::Wave32, WaveSize::Wave64],
            [true, false] => &[WaveSize::Wave32],
            [false, _] => &[WaveSize::Wave64],
        }
    }

    /// How many vector registers an instruction can reach, without the accumulators.
    pub fn vector_registers(self) -> u32 {
        if self.has(Feature::VgprMsbs) { 1024 } else { 256 }
    }

    /// The most LDS that one workgroup can have.
    pub fn max_lds_bytes(self) -> u32 {
        self.row().isa.lds_kib << 10
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
