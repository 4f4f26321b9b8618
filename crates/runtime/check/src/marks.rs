//! The calls of `coxa_pool.h`.

use crate::blocks::Caller;
use crate::host::Stack;
use crate::record::Kind;
use crate::{is_checked_process, is_on, state};

const CALLS: [&str; 3] = ["coxa_mark_pool", "coxa_mark_allocated", "coxa_mark_freed"];

/// `what` is the call's index in the header. A later header's calls are ignored.
pub fn mark_memory(what: i32, start: u64, bytes: u64) {
    let Some(&call) = CALLS.get(what as usize).filter(|_| start != 0 && is_on() && is_checked_process())
    else {
        return;
    };
    let stack = Stack::capture();
    let state = &mut *state();
    let is_inside = state.regions.find(start).is_some_and(|region| {
        region.freed.is_none()
            && (region.holds(start, bytes) || region.is_mapping() && start.checked_add(bytes).is_some())
    });
    let mistake = match what {
        // Allocators hand out empty blocks at the address of the next.
        0 | 1 if bytes == 0 => return,
        0 | 1 if !is_inside => format!("the {bytes} bytes at {start:#x} are not within one allocation"),
        0 => return state.pools.add_pool(start..start + bytes),
        1 => return state.pools.add_block(start..start + bytes, Caller::Host(stack), state.blind_operations),
        _ if state.pools.free_block(start, Caller::Host(stack.clone())) => return,
        _ => format!("no block that is in use starts at {start:#x}"),
    };
    state.findings.add(Kind::Api, (call, &stack), |_| {
        (format!("{call}: {mistake}"), vec![stack.note("the call was made")])
    });
}
