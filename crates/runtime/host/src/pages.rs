//! The host's pages.

use crate::caller::{self, AccessMode};

/// The size of a page on x86-64.
pub const PAGE_BYTES: u64 = 4096;

// TRANSITIONAL: use `caller::probe` or `caller::probe_rows`.
pub fn touch_pages(start: u64, bytes: u64, writes: bool) -> Result<(), u64> {
    let mode = if writes { AccessMode::Write } else { AccessMode::Read };
    caller::probe(start, bytes, mode).map_err(|bad| bad.0)
}
