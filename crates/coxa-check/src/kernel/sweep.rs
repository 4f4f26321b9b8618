//! The quick way through the common access: whole dwords, initialised, and ordered after all earlier ones.

use coxa_workgroup::{Request, lanes_of};

use super::races::View;
use crate::instrument::question::{Access, Action, BITS_ROW};
use crate::shadow::{Exhausted, Manner, PAGE_DWORDS, Page, Shadow};

/// Records the accesses of the lanes in which there is nothing to report, and gives those lanes. Their bounds have
/// been checked, and `offset` gives an address's place in the shadow.
#[inline(always)]
pub fn sweep(
    view: Option<&View<'_>>,
    access: Access,
    request: &Request,
    shadow: &mut Shadow,
    lanes: u64,
    offset: impl Fn(u64) -> u64,
) -> Result<u64, Exhausted> {
    let is_plain =
        access.manner == Manner::Plain && !access.action.is_atomic() && access.bytes.is_multiple_of(4);
    let Some(view) = view.filter(|view| is_plain && view.rivals.is_empty()) else { return Ok(0) };
    let (dwords, writes) = (access.bytes as usize / 4, access.action == Action::Write);
    let (mut left, mut done, mut last) = (lanes, 0, u64::MAX);
    while left != 0 {
        let first = offset(request.addresses[left.trailing_zeros() as usize]) as usize / 4;
        let (page, page_start) = (shadow.page(first)?, first - first % PAGE_DWORDS);
        for lane in lanes_of(left) {
            let start = offset(request.addresses[lane]);
            let dword = (start as usize / 4).wrapping_sub(page_start);
            if dword >= PAGE_DWORDS {
                break;
            }
            left &= left - 1;
            let thread = view.wave.0 + lane as u32;
            let is_done = match start {
                _ if start == last => !writes,
                _ if !start.is_multiple_of(4) || dword + dwords > PAGE_DWORDS => false,
                _ if writes => {
                    request.data[BITS_ROW..][..dwords].iter().all(|bits| bits[lane] == 0)
                        && write(view, page, dword..dword + dwords, thread)?
                }
                _ => read(view, page, dword..dword + dwords, thread)?,
            };
            if is_done {
                (done, last) = (done | 1 << lane, start);
            }
        }
    }
    Ok(done)
}

#[inline(always)]
fn read(
    view: &View<'_>,
    page: &mut Page,
    dwords: std::ops::Range<usize>,
    thread: u32,
) -> Result<bool, Exhausted> {
    for dword in dwords {
        if page.uninitialized(dword) != 0 || !view.follows_own(page.writes.get(dword)) {
            return Ok(false);
        }
        if view.follows_own(page.reads.get(dword)) {
            page.reads.set(dword, view.access.by(thread, 15))?;
        }
    }
    Ok(true)
}

#[inline(always)]
fn write(
    view: &View<'_>,
    page: &mut Page,
    dwords: std::ops::Range<usize>,
    thread: u32,
) -> Result<bool, Exhausted> {
    for dword in dwords {
        let earlier = page.writes.get(dword);
        // One with this time is another lane's, which may have written another value.
        if earlier.time() == view.access.time()
            || !view.follows_own(earlier)
            || !view.follows_own(page.reads.get(dword))
        {
            return Ok(false);
        }
        page.writes.set(dword, view.access.by(thread, 15))?;
        page.write(dword, u32::MAX, 0, 0)?;
    }
    Ok(true)
}
