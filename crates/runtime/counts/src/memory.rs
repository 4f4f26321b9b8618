//! What one wave's access costs, by the rules in `docs/profile.md`.

use coxa_ir::{AccessKind, AccessProbe, Space};
use coxa_isa::{Family, Target};
use coxa_workgroup::lanes_of;
use smallvec::SmallVec;

const BANK_BYTES: u64 = 4;

/// The groups of lanes that LDS serves together, among each 32.
const BY_32: &[u32] = &[u32::MAX];
const BY_16: &[u32] = &[0xffff, 0xffff_0000];
const BY_8: &[u32] = &[0xff, 0xff00, 0xff_0000, 0xff00_0000];
/// Lanes 0 to 3 with 20 to 23, 4 to 7 with 16 to 19, and the same from 8 on.
const CROSSED_8: &[u32] = &[0x00f0_000f, 0x000f_00f0, 0xf000_0f00, 0x0f00_f000];
const CROSSED_16: &[u32] = &[0x0ff0_f00f, 0xf00f_0ff0];

#[derive(Clone, Copy, Debug)]
pub struct MemoryRules {
    /// Of the vector cache that is nearest to the wave.
    pub line_bytes: u64,
    /// Whether loads of 8 and 16 bytes have 64 banks.
    has_wide_loads: bool,
    /// Whether the groups of wider loads are neighbouring lanes.
    has_plain_groups: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AccessCounts {
    /// Each is one instruction of one wave.
    pub global_accesses: u64,
    pub cache_lines: u64,
    /// Those that the same bytes would fill if they lay together.
    pub fewest_cache_lines: u64,
    pub lds_accesses: u64,
    /// One for each group of lanes.
    pub lds_passes: u64,
    /// The further passes that the groups need.
    pub bank_conflicts: u64,
}

impl AccessCounts {
    pub const COUNTERS: usize = 6;

    pub fn to_array(self) -> [u64; Self::COUNTERS] {
        let Self {
            global_accesses,
            cache_lines,
            fewest_cache_lines,
            lds_accesses,
            lds_passes,
            bank_conflicts,
        } = self;
        [global_accesses, cache_lines, fewest_cache_lines, lds_accesses, lds_passes, bank_conflicts]
    }

    pub fn from_array(counts: [u64; Self::COUNTERS]) -> Self {
        let [global_accesses, cache_lines, fewest_cache_lines, lds_accesses, lds_passes, bank_conflicts] =
            counts;
        Self { global_accesses, cache_lines, fewest_cache_lines, lds_accesses, lds_passes, bank_conflicts }
    }
}

impl MemoryRules {
    pub fn of(target: Target) -> Self {
        let line_bytes = match target.family() {
            Family::Gfx7 | Family::Gfx8 | Family::Gfx9 | Family::Cdna2 => 64,
            Family::Cdna3 | Family::Gfx10 | Family::Gfx11 | Family::Gfx12 | Family::Cdna5 => 128,
        };
        // gfx950's larger LDS is also wider.
        let has_wide_loads = target.max_lds_bytes() > 64 << 10;
        Self {
            line_bytes,
            has_wide_loads,
            has_plain_groups: matches!(target.family(), Family::Gfx12 | Family::Cdna5),
        }
    }

    pub(crate) fn count(&self, access: AccessProbe, mask: u64, addresses: &[u64; 64]) -> AccessCounts {
        match access.space {
            Space::Lds => self.count_banks(access, mask, addresses),
            _ => self.count_lines(access.bytes.into(), mask, addresses),
        }
    }

    fn count_lines(&self, bytes: u64, mask: u64, addresses: &[u64; 64]) -> AccessCounts {
        let mut starts: SmallVec<[u64; 64]> = lanes_of(mask).map(|lane| addresses[lane]).collect();
        starts.sort_unstable();
        let shift = self.line_bytes.trailing_zeros();
        // The first byte and the first line that no earlier lane has.
        let (mut next_byte, mut next_line) = (0, 0);
        let (mut distinct_bytes, mut cache_lines) = (0, 0);
        for start in starts {
            let end = start.saturating_add(bytes);
            let end_line = ((end - 1) >> shift) + 1;
            distinct_bytes += end - start.max(next_byte);
            cache_lines += end_line - (start >> shift).max(next_line);
            (next_byte, next_line) = (end, end_line);
        }
        let fewest_cache_lines = distinct_bytes.div_ceil(self.line_bytes);
        AccessCounts { global_accesses: 1, cache_lines, fewest_cache_lines, ..AccessCounts::default() }
    }

    /// The groups of lanes, and the number of banks.
    fn groups(&self, AccessProbe { kind, bytes, .. }: AccessProbe) -> (&'static [u32], u64) {
        match (kind, bytes) {
            (_, ..=4) => (BY_32, 32),
            (AccessKind::Load, 8) if self.has_wide_loads => (BY_32, 64),
            (_, ..=8) => (BY_16, 32),
            (AccessKind::Load, 16) if self.has_wide_loads => (CROSSED_16, 64),
            (AccessKind::Load, _) if !self.has_plain_groups => (CROSSED_8, 32),
            _ => (BY_8, 32),
        }
    }

    fn count_banks(&self, access: AccessProbe, mask: u64, addresses: &[u64; 64]) -> AccessCounts {
        let (groups, banks) = self.groups(access);
        let mut counts = AccessCounts { lds_accesses: 1, ..AccessCounts::default() };
        let in_wave = groups.iter().flat_map(|&group| [0, 32].map(|first| u64::from(group) << first & mask));
        for group in in_wave.filter(|&group| group != 0) {
            let dwords_of = |lane: usize| {
                addresses[lane] / BANK_BYTES..(addresses[lane] + u64::from(access.bytes)).div_ceil(BANK_BYTES)
            };
            let mut dwords: SmallVec<[u64; 64]> = lanes_of(group).flat_map(dwords_of).collect();
            // Lanes that load or store one dword share a pass. Atomics take turns.
            if access.kind != AccessKind::Atomic {
                dwords.sort_unstable();
                dwords.dedup();
            }
            let mut in_bank = [0u8; 64];
            dwords.into_iter().for_each(|dword| in_bank[(dword & (banks - 1)) as usize] += 1);
            counts.lds_passes += 1;
            counts.bank_conflicts += u64::from(in_bank.into_iter().fold(1, u8::max)) - 1;
        }
        counts
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use AccessKind::*;

    fn count(
        target: &str,
        space: Space,
        kind: AccessKind,
        bytes: u8,
        address: fn(u64) -> u64,
    ) -> AccessCounts {
        let target = Target::from_name(target).unwrap();
        let mask = u64::MAX >> (64 - target.native_wave_size().lanes());
        let addresses = std::array::from_fn(|lane| address(lane as u64));
        MemoryRules::of(target).count(AccessProbe { space, kind, bytes }, mask, &addresses)
    }

    #[test]
    fn lines_are_counted_once_and_compared_with_the_bytes_that_were_wanted() {
        let lines = |target, bytes, address| {
            let counts = count(target, Space::Global, Load, bytes, address);
            (counts.cache_lines, counts.fewest_cache_lines)
        };
        assert_eq!(lines("gfx90a", 4, |lane| 4 * lane), (4, 4));
        assert_eq!(lines("gfx90a", 4, |lane| 4 * (63 - lane) + 4), (5, 4));
        assert_eq!(lines("gfx90a", 4, |_| 0), (1, 1));
        assert_eq!(lines("gfx90a", 16, |lane| 256 * lane + 56), (128, 16));
        assert_eq!(lines("gfx942", 4, |lane| 8 * lane), (4, 2));
        assert_eq!(lines("gfx1100", 1, |lane| lane), (1, 1));
        assert_eq!(lines("gfx1100", 4, |lane| u64::MAX - lane).0, 1);
    }

    #[test]
    fn only_lanes_of_one_group_conflict() {
        let passes = |target, kind, bytes, address| {
            let counts = count(target, Space::Lds, kind, bytes, address);
            (counts.lds_passes, counts.bank_conflicts)
        };
        assert_eq!(passes("gfx90a", Load, 4, |lane| 4 * lane), (2, 0));
        assert_eq!(passes("gfx90a", Load, 4, |lane| 8 * lane), (2, 2));
        assert_eq!(passes("gfx90a", Store, 4, |lane| 128 * lane), (2, 62));
        assert_eq!(passes("gfx1100", Load, 4, |lane| 128 * lane), (1, 31));
        assert_eq!(passes("gfx90a", Load, 1, |lane| lane), (2, 0));
        assert_eq!(passes("gfx90a", Load, 4, |_| 0), (2, 0));
        assert_eq!(passes("gfx90a", Atomic, 4, |_| 0), (2, 62));
        assert_eq!(passes("gfx90a", Load, 8, |lane| 8 * lane), (4, 0));
        assert_eq!(passes("gfx950", Load, 8, |lane| 8 * lane), (2, 0));
        assert_eq!(passes("gfx950", PairedLoad, 8, |lane| 8 * lane), (4, 0));
        for (target, groups) in [("gfx942", 8), ("gfx950", 4), ("gfx1100", 4), ("gfx1201", 4)] {
            assert_eq!(passes(target, Load, 16, |lane| 16 * lane), (groups, 0), "{target}");
        }
        // Lanes 0 and 20 are in one group for a load, and not for a store.
        let crossed = |lane| if lane == 20 { 128 } else { 16 * lane };
        assert_eq!(passes("gfx942", Load, 16, crossed), (8, 1));
        assert_eq!(passes("gfx942", Store, 16, |lane| if lane == 20 { 192 } else { 16 * lane }), (8, 0));
    }
}
