//! What the model knows of a target. It goes by the name alone, so a mistake in the table of features shows.

use coxa_isa::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Generation {
    Gfx8,
    Gfx9,
    Gfx10,
    Gfx11,
    Gfx12,
}

#[derive(Clone, Copy)]
pub struct Chip {
    pub generation: Generation,
    /// The CDNA version, or 0 for a processor outside that line.
    pub cdna: u8,
    pub has_sram_ecc: bool,
    /// Whether each 16-bit component of a formatted access has a register to itself.
    pub unpacks_halves: bool,
}

impl Chip {
    pub fn of(target: Target) -> Self {
        let name = target.processor().name();
        // The last two digits are the minor version and the stepping.
        let generation = match &name[..name.len() - 2] {
            "gfx7" | "gfx8" => Generation::Gfx8,
            "gfx9" => Generation::Gfx9,
            "gfx10" => Generation::Gfx10,
            "gfx11" => Generation::Gfx11,
            "gfx12" => Generation::Gfx12,
            _ => panic!("the model does not know the generation of {name}"),
        };
        let cdna = match name {
            "gfx908" => 1,
            "gfx90a" => 2,
            "gfx942" => 3,
            "gfx950" => 4,
            "gfx1250" | "gfx1251" => 5,
            _ => 0,
        };
        let unpacks_halves = generation == Generation::Gfx8 && name != "gfx810";
        Self { generation, cdna, has_sram_ecc: cdna > 0 || name == "gfx906", unpacks_halves }
    }
}
