//! Finds the release fences that AMD's machine code spells as a mere wait for earlier stores.
//!
//! Such a wait is a release if the next access to global memory is a write. Where one counter serves loads and
//! stores, a wait that a load explains is none, unless the write is atomic and the kernel reads others' flags.

use crate::analysis::Flow;
use crate::{Coherence, Function, Op, Scope, Space, Value};

/// What has happened, on some path, since the last fence.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct State {
    has_stored: bool,
    /// Since the last wait.
    has_loaded: bool,
    /// The stores were waited for, for no other reason, and nothing has touched global memory since.
    has_awaited: bool,
}

impl State {
    fn either(self, other: Self) -> Self {
        Self {
            has_stored: self.has_stored | other.has_stored,
            has_loaded: self.has_loaded | other.has_loaded,
            has_awaited: self.has_awaited | other.has_awaited,
        }
    }
}

/// `counts_loads` says that the target's waits for stores are waits for loads too.
pub fn infer_releases(function: &mut Function, counts_loads: bool) {
    let flow = Flow::new(function);
    let communicates = function.contains(|op| match op {
        Op::Load(access) => access.space == Space::Global && access.coherence == Coherence::Volatile,
        _ => matches!(op, Op::Fence(Scope::Device | Scope::System)),
    });
    let mut leaving = vec![State::default(); function.blocks.len()];
    let mut sites = vec![false; function.insts.len()];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in &flow.order {
            let arriving = function[block].predecessors.iter().map(|from| leaving[from.index()]);
            let mut state = arriving.fold(State::default(), State::either);
            for &value in &function[block].body {
                sites[value.index()] = needs_fence(function, value, state, communicates);
                state = after(function[value].op, state, counts_loads);
            }
            let state = state.either(leaving[block.index()]);
            changed |= std::mem::replace(&mut leaving[block.index()], state) != state;
        }
    }
    let reaches_host = function.contains(|op| matches!(op, Op::Interrupt | Op::Fence(Scope::System)));
    function.rewrite(|expr| {
        if sites.get(expr.value.index()) == Some(&true) {
            expr.builder.effect(Op::Fence(if reaches_host { Scope::System } else { Scope::Device }));
        }
        None
    });
    let insts = &function.insts;
    function
        .blocks
        .iter_mut()
        .for_each(|block| block.body.retain(|value| insts[value.index()].op != Op::AwaitStores));
}

fn needs_fence(function: &Function, value: Value, state: State, communicates: bool) -> bool {
    match function[value].op {
        Op::Store(access) if access.space == Space::Global => state.has_awaited,
        Op::Atomic(Space::Global, _) => state.has_awaited || communicates && state.has_stored,
        _ => false,
    }
}

fn after(op: Op, state: State, counts_loads: bool) -> State {
    match op {
        Op::Fence(Scope::Device | Scope::System) => State::default(),
        Op::AwaitStores => State {
            has_loaded: false,
            has_awaited: state.has_awaited || state.has_stored && !(counts_loads && state.has_loaded),
            ..state
        },
        // The wait was the barrier's.
        Op::Barrier => State { has_awaited: false, ..state },
        Op::Store(access) if access.space == Space::Global => {
            State { has_stored: true, has_awaited: false, ..state }
        }
        Op::Atomic(Space::Global, _) => State { has_loaded: true, has_awaited: false, ..state },
        Op::Load(access) if access.space != Space::Lds && access.coherence != Coherence::Invariant => {
            State { has_loaded: true, has_awaited: false, ..state }
        }
        _ => state,
    }
}
