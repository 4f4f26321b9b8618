//! Computes lane masks, in loops that are written to be vectorised.

use coxa_workgroup::{Lanes, Request, Rows, lanes_of};

use crate::instrument::protocol::{BASES_ROWS, BITS_ROW, MemoryAccess, NAN_ROW};

/// Runs `work` compiled for AVX2, if the host has that. For this, `work` and all that it calls must be inlined.
#[inline(always)]
pub fn with_simd<T>(work: impl FnOnce() -> T) -> T {
    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
    #[inline(never)]
    fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    macro_rules! has {
        ($($feature:tt),*) => { $(std::arch::is_x86_feature_detected!($feature))&* };
    }
    if has!("avx2", "bmi1", "bmi2", "lzcnt", "popcnt") {
        // SAFETY: the processor has the features.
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
pub fn stepping<const BACK: usize>(addresses: &[u64; 64], lanes: u64, step: u64) -> u64 {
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

/// Each group of lanes that have the same bases, with those.
pub fn by_bases(request: &Request) -> impl Iterator<Item = (Lanes<'_>, [u64; 2])> {
    let mut remaining = request.mask;
    std::iter::from_fn(move || {
        let first = lanes_of(remaining).next()?;
        let mask = with_simd(
            #[inline(always)]
            || with_first_bases(request, remaining),
        );
        remaining &= !mask;
        Some((Lanes { mask, rows: Rows::SCATTERED, starts: &request.addresses }, bases(request, first)))
    })
}

/// Those of `lanes` that have the same bases as the first.
#[inline(always)]
fn with_first_bases(request: &Request, lanes: u64) -> u64 {
    let first = lanes.trailing_zeros() as usize % 64;
    let rows = &request.data[..BASES_ROWS];
    if lanes.is_power_of_two() {
        return lanes;
    }
    select(lanes, |lane| rows.iter().fold(0, |differences, row| differences | row[lane] ^ row[first]) == 0)
}

/// Whether any lane stores a value with a taint.
pub fn stores_taint(request: &Request, access: MemoryAccess) -> bool {
    let rows = &request.data[NAN_ROW..BITS_ROW + access.bytes.div_ceil(4) as usize];
    with_simd(
        #[inline(always)]
        || rows.iter().any(|row| select(request.mask, |lane| row[lane] != 0) != 0),
    )
}

/// The first lane and the length of each run in `lanes`. `joined` has the lanes that continue a run.
#[inline(always)]
pub fn runs(lanes: u64, joined: u64) -> impl Iterator<Item = (usize, usize)> {
    let length = move |first: usize| 1 + (joined >> first >> 1).trailing_ones() as usize;
    lanes_of(lanes & !joined).map(move |first| (first, length(first)))
}
