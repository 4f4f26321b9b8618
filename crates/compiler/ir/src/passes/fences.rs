//! Finds the fences that AMD's machine code spells as a mere wait for earlier accesses.
//!
//! LLVM's AMDGPUUsage has each target's code for every ordering. A sequentially consistent load is a coherent load
//! after a wait for stores, so that gets a full fence. A release is a write after such a wait, with no other access
//! between. Adding a fence is always right, so the rules below only say which can be left out.
//!
//! Where one counter serves loads and stores, a wait that a load explains comes before nearly every store. That is no
//! release, unless the kernel acquires as well, or reads flags and the write is atomic. Otherwise the wait stays
//! before the store, for a later pass that knows its address.

use crate::analysis::{Flow, Uses};
use crate::{Coherence, Function, Op, Scope, Space};

/// What has happened on some path, as a set of the flags below.
type State = u8;

/// Since the last fence or release.
const STORED: State = 1;
const UPDATED: State = 128;
const ACCESSED: State = 2;
/// Since the last wait.
const LOADED: State = 4;
/// Since the last access to global memory: a wait, and one that only stores explain.
const WAITED: State = 8;
const AWAITED_STORES: State = 16;
/// Since the last full fence: a store, and a wait after it.
const UNFENCED: State = 32;
const LANDED: State = 64;

/// `counts_loads` says that the target's waits for stores are waits for loads too.
pub fn infer_fences(function: &mut Function, counts_loads: bool) {
    let (flow, uses) = (Flow::new(function), Uses::new(function));
    let reaches_host = function.contains(|op| matches!(op, Op::Interrupt | Op::Fence(Scope::System)));
    let kernel = Kernel {
        counts_loads,
        reads_flags: function.contains(Op::reads_flag),
        acquires: function.contains(|op| matches!(op, Op::Fence(Scope::Device | Scope::System))),
        scope: if reaches_host { Scope::System } else { Scope::Device },
    };
    let mut leaving: Vec<State> = vec![0; function.blocks.len()];
    let mut fences = vec![None; function.insts.len()];
    let mut is_awaited = vec![false; function.insts.len()];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in &flow.order {
            let mut state =
                function[block].predecessors.iter().fold(0, |any, from| any | leaving[from.index()]);
            for &value in &function[block].body {
                let (op, fence) = (function[value].op, &mut fences[value.index()]);
                // A fence stays once it is found, since what follows counts on it.
                *fence = fence.or(kernel.fence_before(op, state));
                is_awaited[value.index()] |= matches!(op, Op::Store(access) if access.space == Space::Global)
                    && state & WAITED != 0
                    && state & (STORED | UPDATED) != 0;
                let has_result = !uses.of(value).is_empty();
                state =
                    fence.iter().chain([&op]).fold(state, |state, &op| kernel.after(op, has_result, state));
            }
            state |= leaving[block.index()];
            changed |= std::mem::replace(&mut leaving[block.index()], state) != state;
        }
    }
    let insts = &function.insts;
    for block in &mut function.blocks {
        block.body.retain(|value| insts[value.index()].op != Op::AwaitStores);
    }
    function.rewrite(|expr| {
        let index = expr.value.index();
        fences[index].or(is_awaited[index].then_some(Op::AwaitStores)).inspect(|&op| expr.builder.effect(op));
        None
    });
}

struct Kernel {
    counts_loads: bool,
    reads_flags: bool,
    acquires: bool,
    scope: Scope,
}

impl Kernel {
    fn fence_before(&self, op: Op, state: State) -> Option<Op> {
        let has = |flags: State| state & flags == flags;
        let releases = has(AWAITED_STORES) || self.acquires && has(WAITED | ACCESSED);
        match op {
            _ if op.space() != Some(Space::Global) => None,
            Op::Load(access) => {
                (access.coherence == Coherence::Volatile && has(LANDED)).then_some(Op::Fence(self.scope))
            }
            Op::Store(_) => releases.then_some(Op::Release(self.scope)),
            _ => (releases || self.reads_flags && has(STORED)).then_some(Op::Release(self.scope)),
        }
    }

    fn after(&self, op: Op, has_result: bool, state: State) -> State {
        let has = |flag: State| state & flag != 0;
        let if_so = |holds: bool, flag: State| if holds { flag } else { 0 };
        let touched = state & !(WAITED | AWAITED_STORES);
        match op {
            Op::Fence(Scope::Device | Scope::System) => 0,
            Op::Release(_) => state & (UNFENCED | LANDED | LOADED),
            Op::AwaitStores => {
                let is_explained = self.counts_loads && has(LOADED);
                state & !LOADED
                    | WAITED
                    | if_so(has(STORED | UPDATED) && !is_explained, AWAITED_STORES)
                    | if_so(has(UNFENCED), LANDED)
            }
            // The wait was the barrier's.
            Op::Barrier => touched,
            Op::Store(access) if access.space == Space::Global => touched | ACCESSED | STORED | UNFENCED,
            Op::Atomic(Space::Global, _) => {
                touched | ACCESSED | UNFENCED | UPDATED | if_so(has_result, LOADED)
            }
            Op::Load(access) if access.space == Space::Scratch => state | LOADED,
            Op::Load(access)
                if access.space == Space::Global
                    && matches!(access.coherence, Coherence::Plain | Coherence::Volatile) =>
            {
                touched | ACCESSED | LOADED
            }
            _ => state,
        }
    }
}
