//! A real product for each processor. Libraries choose kernels by its PCI device ID.

use super::Target;

/// As libdrm's `amdgpu.ids` and the PCI ID repository list it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Card {
    pub chip_id: u16,
    pub revision: u8,
}

#[rustfmt::skip]
const CARDS: &[(&str, u16, u8)] = &[
    ("gfx700",  0x130f, 0x00), // Kaveri
    ("gfx701",  0x67a0, 0x00), // FirePro W9100
    ("gfx702",  0x67b0, 0x00), // Radeon R9 290X
    ("gfx703",  0x9830, 0x00), // Kabini
    ("gfx704",  0x665c, 0x00), // Radeon HD 7790
    ("gfx705",  0x9850, 0x00), // Mullins
    ("gfx801",  0x9874, 0xc4), // Carrizo
    ("gfx802",  0x6939, 0xf1), // Radeon R9 380
    ("gfx803",  0x67df, 0xe7), // Radeon RX 580
    ("gfx805",  0x6929, 0x00), // FirePro S7150
    ("gfx810",  0x98e4, 0xc0), // Stoney
    ("gfx900",  0x687f, 0xc1), // Radeon RX Vega 64
    ("gfx902",  0x15dd, 0xc4), // Raven
    ("gfx904",  0x69af, 0xc0), // Radeon Pro Vega 20
    ("gfx906",  0x66a1, 0x02), // Instinct MI50
    ("gfx908",  0x738c, 0x01), // Instinct MI100
    ("gfx909",  0x15d8, 0xc4), // Raven 2
    ("gfx90a",  0x740f, 0x02), // Instinct MI210
    ("gfx90c",  0x1638, 0xc4), // Cezanne
    ("gfx942",  0x74a1, 0x00), // Instinct MI300X
    ("gfx950",  0x75a0, 0x00), // Instinct MI350X
    ("gfx1010", 0x731f, 0xc1), // Radeon RX 5700 XT
    ("gfx1011", 0x7360, 0xc3), // Radeon Pro V520
    ("gfx1012", 0x7340, 0xc5), // Radeon RX 5500 XT
    ("gfx1013", 0x13fe, 0x00), // BC-250
    ("gfx1030", 0x73bf, 0xc0), // Radeon RX 6900 XT
    ("gfx1031", 0x73df, 0xc0), // Radeon RX 6750 XT
    ("gfx1032", 0x73ff, 0xc1), // Radeon RX 6600 XT
    ("gfx1033", 0x163f, 0xae), // Van Gogh
    ("gfx1034", 0x743f, 0xc1), // Radeon RX 6500 XT
    ("gfx1035", 0x1681, 0x06), // Radeon 680M
    ("gfx1036", 0x164e, 0xd8), // Radeon 610M
    ("gfx1100", 0x744c, 0xc8), // Radeon RX 7900 XTX
    ("gfx1101", 0x747e, 0xc8), // Radeon RX 7800 XT
    ("gfx1102", 0x7480, 0xcf), // Radeon RX 7600
    ("gfx1103", 0x15bf, 0x00), // Radeon 780M
    ("gfx1150", 0x150e, 0xc1), // Radeon 890M
    ("gfx1151", 0x1586, 0xc1), // Radeon 8060S
    ("gfx1152", 0x1114, 0xc2), // Radeon 860M
    ("gfx1153", 0x1902, 0xc0), // Radeon 840M
    ("gfx1200", 0x7590, 0xc0), // Radeon RX 9060 XT
    ("gfx1201", 0x7550, 0xc0), // Radeon RX 9070 XT
    ("gfx1250", 0x75c1, 0x01), // Instinct MI455X, as AMD's emulator rocjitsu lists it
    ("gfx1251", 0x0000, 0x00), // no published product
];

impl Target {
    /// A generic target has that of its first member.
    pub fn card(self) -> Card {
        let row = CARDS.iter().find(|(name, ..)| *name == self.processor().name());
        let &(_, chip_id, revision) = row.expect("every processor has a card");
        Card { chip_id, revision }
    }
}

#[test]
fn every_processor_has_a_card_of_its_own() {
    let ids: std::collections::BTreeSet<_> =
        Target::processors().map(|target| target.card().chip_id).collect();
    assert_eq!(ids.len(), CARDS.len());
}
