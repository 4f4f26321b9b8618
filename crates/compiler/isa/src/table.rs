//! A target's encodings and opcodes, parsed on first use.

use std::sync::OnceLock;

use crate::encoding::{Encoding, EncodingKind, Role, lines_for};
use crate::row::{Row, parse_hex};
use crate::{Family, Target};

pub(crate) struct Table {
    encodings: Vec<Encoding>,
    pub rows: Vec<Row>,
    /// For each kind of encoding, the index in `rows` of each opcode.
    index: [Vec<Option<u16>>; EncodingKind::COUNT],
    /// The names of hardware registers, messages and buffer formats, as kind, value and name.
    names: Vec<(&'static str, u16, &'static str)>,
}

impl Table {
    pub fn of(target: Target) -> &'static Self {
        static TABLES: [OnceLock<Table>; Target::ALL.len()] = [const { OnceLock::new() }; Target::ALL.len()];
        let representative = target.representative();
        TABLES[representative.index()].get_or_init(|| Self::parse(representative))
    }

    fn parse(target: Target) -> Self {
        let (family, text) = match target.family() {
            Family::Gfx7 => ("gfx7", include_str!("../tables/gfx7.txt")),
            Family::Gfx8 => ("gfx8", include_str!("../tables/gfx8.txt")),
            Family::Gfx9 => ("gfx9", include_str!("../tables/gfx9.txt")),
            Family::Cdna2 => ("cdna2", include_str!("../tables/cdna2.txt")),
            Family::Cdna3 => ("cdna3", include_str!("../tables/cdna3.txt")),
            Family::Gfx10 => ("gfx10", include_str!("../tables/gfx10.txt")),
            Family::Gfx11 => ("gfx11", include_str!("../tables/gfx11.txt")),
            Family::Gfx12 => ("gfx12", include_str!("../tables/gfx12.txt")),
            Family::Cdna5 => ("cdna5", include_str!("../tables/cdna5.txt")),
        };
        let encodings = Encoding::of_family(family);
        let mut table = Self { encodings, rows: Vec::new(), index: Default::default(), names: Vec::new() };
        for encoding in &table.encodings {
            table.index[encoding.kind as usize] = vec![None; 1 << encoding.field(Role::Op).width()];
        }
        for line in lines_for(text, target.name()) {
            table.add(line).unwrap_or_else(|| panic!("malformed opcode table: {line}"));
        }
        table
    }

    fn add(&mut self, line: &'static str) -> Option<()> {
        let mut words = line.split_ascii_whitespace();
        let first = words.next()?;
        let number = parse_hex(words.next()?)?;
        let Some(kind) = EncodingKind::from_name(first) else {
            self.names.push((first, number, line.splitn(3, ' ').last()?));
            return Some(());
        };
        let row = Row::parse(kind, number, words)?;
        for (kind, opcode) in
            [(kind, number)].into_iter().chain(row.long_opcode.map(|long| (EncodingKind::Vop3, long)))
        {
            self.index[kind as usize][usize::from(opcode)] = Some(self.rows.len() as u16);
        }
        self.rows.push(row);
        Some(())
    }

    pub fn encoding_of(&self, first_word: u32) -> Option<&Encoding> {
        self.encodings.iter().find(|encoding| encoding.matches(first_word))
    }

    pub fn encoding(&self, kind: EncodingKind) -> &Encoding {
        self.encodings
            .iter()
            .find(|encoding| encoding.kind == kind)
            .expect("the family has its rows' encodings")
    }

    pub fn row(&self, kind: EncodingKind, opcode: u32) -> Option<&Row> {
        Some(&self.rows[usize::from(self.index[kind as usize][opcode as usize]?)])
    }

    pub fn name(&self, kind: &str, value: u16) -> Option<&'static str> {
        self.names.iter().find(|entry| (entry.0, entry.1) == (kind, value)).map(|entry| entry.2)
    }
}
