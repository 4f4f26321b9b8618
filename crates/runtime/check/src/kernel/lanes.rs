//! Computes lane masks, in loops that are written to be vectorised.

use coxa_workgroup::{Request, lanes_of};

use crate::instrument::protocol::{BASES_ROWS, MemoryAccess};
use crate::regions::{RegionKind, TrackedRegion};
use crate::variables::Variable;

/// Runs `work` compiled for AVX2, if the host has that. For this, `work` and all that it calls must be inlined.
#[inline(always)]
pub fn with_simd<T>(work: impl FnOnce() -> T) -> T {
    #[target_feature(enable = "avx2")]
    fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    if std::arch::is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has the feature.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// Those of `lanes` that pass a test. The test may be called for other lanes too.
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

/// Those of `lanes` whose address is `step` bytes after that of the lane `BACK` before.
#[inline(always)]
pub fn stepping<const BACK: usize>(request: &Request, lanes: u64, step: u64) -> u64 {
    let addresses = &request.addresses;
    let pairs = lanes & lanes << BACK;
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
    let first = lanes.trailing_zeros() as usize % 64;
    let rows = &request.data[..BASES_ROWS];
    if lanes.is_power_of_two() {
        return lanes;
    }
    select(lanes, |lane| rows.iter().fold(0, |differences, row| differences | row[lane] ^ row[first]) == 0)
}

/// Whether any of `lanes` stores an uninitialised bit.
#[inline(always)]
pub fn stores_uninitialized(request: &Request, lanes: u64, access: MemoryAccess) -> bool {
    let mut uninitialized = 0;
    for bits in &request.data[access.bits_row()..][..access.bytes.div_ceil(4) as usize] {
        uninitialized |= select(lanes, |lane| bits[lane] != 0);
    }
    uninitialized != 0
}

/// The first lane and the length of each run in `lanes`. `joined` has the lanes that continue a run.
#[inline(always)]
pub fn runs(lanes: u64, joined: u64) -> impl Iterator<Item = (usize, usize)> {
    let length = move |first: usize| 1 + (joined >> first >> 1).trailing_ones() as usize;
    lanes_of(lanes & !joined).map(move |first| (first, length(first)))
}

/// If the region is an image, some of `lanes` that leave their variable, and that variable.
#[inline(always)]
pub fn variable_overrun<'r>(
    region: &'r TrackedRegion,
    request: &Request,
    lanes: u64,
    access: MemoryAccess,
) -> Option<(u64, &'r Variable)> {
    let first = lanes_of(lanes).next().filter(|_| region.kind == RegionKind::Image)?;
    let lanes = select(lanes, |lane| region.holds(request.addresses[lane], 1));
    let pointer = bases(request, first).into_iter().rfind(|&base| access.shares_pointer && base != 0);
    region.variables.strays(request, lanes, access.needed_bytes(), pointer)
}
