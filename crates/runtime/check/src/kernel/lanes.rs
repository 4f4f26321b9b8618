//! Sets of lanes, found with SIMD.

use coxa_workgroup::{Request, lanes_of};

use crate::instrument::question::{Access, BASES_ROWS};
use crate::regions::{Class, Region};
use crate::variables::Variable;

/// Runs `work`, which must be inlined with all that it calls, compiled for the widest SIMD that the host has.
#[inline(always)]
pub fn with_simd<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        if std::arch::is_x86_feature_detected!("avx2") {
            // SAFETY: the processor has the feature.
            return unsafe { with_avx2(work) };
        }
    }
    work()
}

/// Those of `lanes` that pass a test, which may be put to others too.
#[inline(always)]
pub fn select(lanes: u64, test: impl Fn(usize) -> bool) -> u64 {
    let mut chosen = 0;
    for first in [0, 32] {
        if (lanes >> first) as u32 != 0 {
            let mut half = 0u32;
            for lane in 0..32 {
                half |= u32::from(test(first + lane)) << lane;
            }
            chosen |= u64::from(half) << first;
        }
    }
    chosen & lanes
}

/// Those of `lanes` whose address is `step` bytes on from that of the one `BACK` lanes before.
#[inline(always)]
pub fn stepping<const BACK: usize>(request: &Request, lanes: u64, step: u64) -> u64 {
    let (addresses, pairs) = (&request.addresses, lanes & lanes << BACK);
    let mut chosen = 0;
    for half in [BACK..32, 32..64] {
        if (pairs >> half.start) as u32 != 0 {
            for lane in half {
                chosen |= u64::from(addresses[lane - BACK].wrapping_add(step) == addresses[lane]) << lane;
            }
        }
    }
    chosen & pairs
}

/// The pointers that a lane's address may come from.
#[inline(always)]
pub fn bases(request: &Request, lane: usize) -> [u64; 2] {
    let dword = |row: usize| u64::from(request.data[row][lane]);
    [dword(0) | dword(1) << 32, dword(2) | dword(3) << 32]
}

/// Those of `lanes` that have the same bases as the first.
#[inline(always)]
pub fn with_first_bases(request: &Request, lanes: u64) -> u64 {
    let (first, rows) = (lanes.trailing_zeros() as usize % 64, &request.data[..BASES_ROWS]);
    if lanes.is_power_of_two() {
        return lanes;
    }
    select(lanes, |lane| rows.iter().fold(0, |differences, row| differences | row[lane] ^ row[first]) == 0)
}

/// Whether any of `lanes` stores an uninitialised bit.
#[inline(always)]
pub fn store_blanks(request: &Request, lanes: u64, access: Access) -> bool {
    let mut blank = 0;
    for bits in &request.data[access.bits_row()..][..access.bytes.div_ceil(4) as usize] {
        blank |= select(lanes, |lane| bits[lane] != 0);
    }
    blank != 0
}

/// The first lane and the length of each run in `lanes`. `joined` has those that go on with the lane before.
#[inline(always)]
pub fn runs(lanes: u64, joined: u64) -> impl Iterator<Item = (usize, usize)> {
    let length = move |first: usize| 1 + (joined >> first >> 1).trailing_ones() as usize;
    lanes_of(lanes & !joined).map(move |first| (first, length(first)))
}

/// Some of the lanes, if the region is an image and they leave their variable.
#[inline(always)]
pub fn leave_variables<'r>(
    region: &'r Region,
    request: &Request,
    lanes: u64,
    access: Access,
) -> Option<(u64, &'r Variable)> {
    let first = lanes_of(lanes).next().filter(|_| region.class == Class::Image)?;
    let lanes = select(lanes, |lane| region.holds(request.addresses[lane], 1));
    let pointer = bases(request, first).into_iter().rfind(|&base| access.shares_pointer && base != 0);
    region.variables.strays(request, lanes, access.needed_bytes(), pointer)
}
