//! Recovers the fences that AMD's machine code expresses only as a wait for earlier accesses (`s_waitcnt`).
//!
//! LLVM's AMDGPUUsage lists each target's code for every memory ordering. A sequentially consistent load is a coherent
//! load after a wait for stores, so that pattern gets a full fence. A release is a write after such a wait, with no
//! other access between. Adding a fence is always correct, so the rules here only decide which can be left out.
//!
//! On targets where one counter serves loads and stores, nearly every store follows a wait that is really for a load.
//! Such a wait is not taken for a release, unless the kernel also acquires, or reads flags and the write is atomic. In
//! the other cases an `AwaitStores` stays before the store, and the `sync_points` pass decides from the store's
//! address.
//!
//! A fragment does not know what the rest of its kernel does, or what came before it, so it assumes the worst.

use crate::analysis::{DominatorTree, Uses};
use crate::{Block, Coherence, Function, Op, Scope, Space};

/// What may have happened on a path to a point, as a set of the flags below.
type State = u8;

/// A global store since the last fence or release.
const STORED: State = 1;
/// A global atomic since the last fence or release.
const UPDATED: State = 128;
/// Any global access since the last fence or release.
const ACCESSED: State = 2;
/// A load since the last wait.
const LOADED: State = 4;
/// A wait since the last global access.
const WAITED: State = 8;
/// A wait since the last global access that can only have been for stores.
const AWAITED_STORES: State = 16;
/// A global write since the last full fence.
const UNFENCED: State = 32;
/// A wait after such a write.
const COMPLETED: State = 64;

/// `counts_loads` says that the target has one counter for loads and stores.
pub fn infer_fences(function: &mut Function, counts_loads: bool) {
    let dominators = DominatorTree::new(function);
    let uses = Uses::new(function);
    let is_fragment = function.signature.is_fragment;
    let reaches_host = function.contains(|op| matches!(op, Op::Interrupt | Op::Fence(Scope::System)));
    let kernel = Kernel {
        counts_loads,
        reads_flags: is_fragment || function.contains(Op::reads_flag),
        acquires: is_fragment
            || function.contains(|op| matches!(op, Op::Fence(Scope::Device | Scope::System))),
        scope: if reaches_host { Scope::System } else { Scope::Device },
    };
    let mut leaving: Vec<State> = vec![0; function.blocks.len()];
    let mut fences = vec![None; function.insts.len()];
    let mut is_awaited = vec![false; function.insts.len()];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in &dominators.order {
            let unknown = if is_fragment && block == Block::ENTRY { !LOADED } else { 0 };
            let mut state =
                function[block].predecessors.iter().fold(unknown, |any, from| any | leaving[from.index()]);
            for &value in &function[block].body {
                let op = function[value].op;
                let fence = &mut fences[value.index()];
                // A fence stays once it is found, since the states after it rely on it.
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
        if let Some(op) = fences[index].or(is_awaited[index].then_some(Op::AwaitStores)) {
            expr.builder.effect(op);
        }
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
                (access.coherence == Coherence::Volatile && has(COMPLETED)).then_some(Op::Fence(self.scope))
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
            Op::Release(_) => state & (UNFENCED | COMPLETED | LOADED),
            Op::AwaitStores => {
                let is_explained = self.counts_loads && has(LOADED);
                state & !LOADED
                    | WAITED
                    | if_so(has(STORED | UPDATED) && !is_explained, AWAITED_STORES)
                    | if_so(has(UNFENCED), COMPLETED)
            }
            // An earlier wait was for the barrier, so it is not a release.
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
