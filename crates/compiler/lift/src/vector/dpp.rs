//! DPP: the first source comes from another lane.

use coxa_ir::{Expr, Type};
use coxa_isa::{Dpp, DppControl, Extension};

use crate::wave::Wave;

/// How each lane reads another.
#[derive(Clone, Copy)]
pub(super) struct LaneFetch<'b> {
    /// The lane that each lane reads.
    source: Expr<'b>,
    /// The lanes whose value can be read. The others read as zero.
    is_readable: Expr<'b>,
    /// The lanes whose source is not past an edge.
    is_in_range: Expr<'b>,
    /// The lanes that write a result, if they are active.
    pub is_enabled: Expr<'b>,
}

impl<'b> LaneFetch<'b> {
    pub fn of(wave: &Wave<'b>, extension: Extension) -> Option<Self> {
        match extension {
            Extension::Dpp(dpp) => Some(Self::in_rows(wave, dpp)),
            Extension::Dpp8 { selectors, fetch_inactive } => {
                let lane = wave.lane();
                let source = lane & !7 | wave.builder.u32(selectors) >> ((lane & 7) * 3) & 7;
                Some(Self::new(wave, source, wave.builder.bool(true), fetch_inactive, true))
            }
            _ => None,
        }
    }

    /// A lane whose source is out of range or inactive reads zero if `reads_zero`, and is disabled otherwise.
    pub fn new(
        wave: &Wave<'b>,
        source: Expr<'b>,
        is_in_range: Expr<'b>,
        fetch_inactive: bool,
        reads_zero: bool,
    ) -> Self {
        let all = wave.builder.bool(true);
        let active = if fetch_inactive { all } else { wave.exec() };
        if reads_zero {
            Self { source, is_readable: active, is_in_range, is_enabled: all }
        } else {
            let is_enabled = is_in_range & active.low().shuffle(source).differs(0);
            Self { source, is_readable: all, is_in_range: all, is_enabled }
        }
    }

    fn in_rows(wave: &Wave<'b>, dpp: Dpp) -> Self {
        let builder = wave.builder;
        let lane = wave.lane();
        let row = lane & !15;
        let column = lane & 15;
        let all = builder.bool(true);
        let (source, is_in_range) = match dpp.control {
            DppControl::QuadPermute(selectors) => (quad_permutation(lane, selectors), all),
            DppControl::RowShiftLeft(count) => {
                (lane + u32::from(count), column.lt_unsigned(16 - u32::from(count)))
            }
            DppControl::RowShiftRight(count) => {
                (lane - u32::from(count), !column.lt_unsigned(u32::from(count)))
            }
            DppControl::RowRotateRight(count) => (row | (lane - u32::from(count)) & 15, all),
            DppControl::WaveShiftLeft => (lane + 1, lane.differs(wave.lanes - 1)),
            DppControl::WaveRotateLeft => (lane + 1, all),
            DppControl::WaveShiftRight => (lane - 1, lane.differs(0)),
            DppControl::WaveRotateRight => (lane - 1, all),
            DppControl::RowMirror => (lane ^ 15, all),
            DppControl::RowHalfMirror => (lane ^ 7, all),
            // Lanes with no earlier row read themselves, as rocWMMA's tests require.
            DppControl::RowBroadcast15 => (lane.min_unsigned(row - 1), all),
            DppControl::RowBroadcast31 => (lane.min_unsigned(31), all),
            DppControl::RowShare(column) => (row | u32::from(column), all),
            DppControl::RowXor(mask) => (lane ^ u32::from(mask), all),
        };
        let is_chosen = |mask: u8, index: Expr<'b>| {
            if mask == 15 { all } else { (builder.u32(mask.into()) >> index).has(1) }
        };
        let mut lane_fetch = Self::new(wave, source, is_in_range, dpp.fetch_inactive, dpp.bound_control);
        lane_fetch.is_enabled = lane_fetch.is_enabled
            & is_chosen(dpp.row_mask, lane >> 4)
            & is_chosen(dpp.bank_mask, lane.field(2, 2));
        lane_fetch
    }

    pub fn fetch(self, value: Expr<'b>) -> Expr<'b> {
        let dword = |dword: Expr<'b>| {
            self.is_in_range.select(self.is_readable.select(dword, 0).shuffle(self.source), 0)
        };
        match value.ty() {
            Type::I64 => dword(value.low()).pack(dword(value.high())),
            ty => dword(value.low()).resize(ty),
        }
    }
}

/// The lane that each lane reads, given two bits for each lane of a quad.
pub(crate) fn quad_permutation(lane: Expr<'_>, selectors: u8) -> Expr<'_> {
    lane & !3 | lane.builder.u32(selectors.into()) >> ((lane & 3) << 1) & 3
}
