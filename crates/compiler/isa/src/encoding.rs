//! Where each encoding keeps its fields, read from `tables/encodings.txt`.

/// Declares an enum whose variants have a spelling in the tables.
macro_rules! named {
    ($(#[$attribute:meta])* $name:ident { $($variant:ident = $text:literal),* $(,)? }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $name { $($variant),* }

        impl $name {
            #[allow(dead_code, reason = "not every such enum indexes an array")]
            pub const COUNT: usize = [$($text),*].len();

            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($text => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}
pub(crate) use named;

named!(EncodingKind {
    Sop1 = "sop1", Sop2 = "sop2", Sopc = "sopc", Sopk = "sopk", Sopp = "sopp", Smem = "smem",
    Vop1 = "vop1", Vop2 = "vop2", Vopc = "vopc", Vop3 = "vop3", Vop3p = "vop3p", Vopd = "vopd", VopdX = "vopdx",
    Vopd3 = "vopd3", Vopd3X = "vopd3x", Tensor = "tensor", Ds = "ds", Flat = "flat", Mubuf = "mubuf", Mtbuf = "mtbuf",
    Image = "image", Sample = "sample", Export = "export", Interp = "interp", Direct = "direct",
});

named!(
    /// What a field is for.
    Role {
        Op = "op", Dst = "dst", Mask = "mask", Src0 = "src0", Src1 = "src1", Src2 = "src2",
        Immediate = "immediate", Literal = "literal", Address = "address", Data0 = "data0", Data1 = "data1",
        Base = "base", Offset = "offset", ScalarOffset = "soffset", HasOffset = "has_offset",
        HasScalarOffset = "has_soffset", HasAddress = "has_address", Indexed = "indexed", Cache = "cache",
        Lds = "lds", Gds = "gds", Tfe = "tfe", Format = "format", Acc = "acc", ExtraWords = "extra_words",
        OpSel = "op_sel", OpSelHi = "op_sel_hi", Neg = "neg", Abs = "abs", Clamp = "clamp", Omod = "omod",
        Segment = "segment", Cbsz = "cbsz", Abid = "abid", Blgp = "blgp", TruthTable = "bitop3",
        Sampler = "sampler", Channels = "channels", Unorm = "unorm", Layered = "layered", Dimension = "dimension",
        Variant = "variant", Scaled = "scaled", Reuse = "reuse",
    }
);

/// A field, as up to three runs of bits. One that the encoding lacks has no runs and reads as zero.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BitField {
    /// The lowest bit and the width of each run.
    runs: [(u8, u8); 3],
    scale: u8,
}

impl BitField {
    fn parse(text: &str) -> Option<Self> {
        let (runs, scale) = text.split_once("<<").unwrap_or((text, "0"));
        let mut bits = Self { scale: scale.parse().ok()?, ..Self::default() };
        for (slot, run) in bits.runs.iter_mut().zip(runs.split('+')) {
            let (lowest, width) = run.split_once(':')?;
            *slot = (lowest.parse().ok()?, width.parse().ok()?);
        }
        Some(bits)
    }

    pub fn width(self) -> u32 {
        self.runs.iter().map(|&(_, width)| u32::from(width)).sum()
    }

    pub fn get(self, word: u128) -> u32 {
        let join =
            |value: u128, &(lowest, width): &(u8, u8)| value << width | word >> lowest & ((1 << width) - 1);
        (self.runs.iter().rev().fold(0, join) << self.scale) as u32
    }

    /// The word that has `value` in this field and zero elsewhere.
    pub fn encode(self, value: u32) -> u128 {
        let mut rest = u128::from(value >> self.scale);
        let mut word = 0;
        for (lowest, width) in self.runs {
            word |= (rest & ((1 << width) - 1)) << lowest;
            rest >>= width;
        }
        word
    }
}

#[derive(Debug)]
pub(crate) struct Encoding {
    pub kind: EncodingKind,
    /// In bytes, without a literal or an SDWA or DPP word.
    pub size: u8,
    /// The leading bits of the first word, in place.
    pub prefix: u32,
    prefix_mask: u32,
    fields: [BitField; Role::COUNT],
}

impl Encoding {
    /// The encodings of a family, in the order in which they are matched.
    pub fn of_family(family: &str) -> Vec<Self> {
        lines_for(include_str!("../tables/encodings.txt"), family)
            .map(|line| Self::parse(line).unwrap_or_else(|| panic!("malformed encoding: {line}")))
            .collect()
    }

    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_ascii_whitespace();
        let kind = EncodingKind::from_name(words.next()?)?;
        let size = words.next()?.parse().ok()?;
        let prefix = words.next()?;
        let mut fields = [BitField::default(); Role::COUNT];
        for field in words {
            let (role, bits) = field.split_once('=')?;
            fields[Role::from_name(role)? as usize] = BitField::parse(bits)?;
        }
        let unused = 32 - prefix.len();
        let prefix = u32::from_str_radix(prefix, 2).ok()? << unused;
        Some(Self { kind, size, prefix, prefix_mask: u32::MAX << unused, fields })
    }

    pub fn matches(&self, first_word: u32) -> bool {
        first_word & self.prefix_mask == self.prefix
    }

    pub fn field(&self, role: Role) -> BitField {
        self.fields[role as usize]
    }
}

/// The lines of a table that stand under a heading that lists `name`.
pub(crate) fn lines_for(table: &'static str, name: &str) -> impl Iterator<Item = &'static str> {
    table
        .split("\n[")
        .filter_map(|section| section.split_once("]\n"))
        .filter(move |(heading, _)| heading.split(' ').any(|member| member == name))
        .flat_map(|(_, lines)| lines.lines())
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
}
