//! Passes values from stores to loads in the LDS and the exchange memory of a [fused](super::fusion) function. It is the
//! whole workgroup, so nothing else touches those, and nothing reads them once it has ended. If no load of a space is
//! left, its stores go too.
//!
//! With no store in a loop, reverse post-order is an order in which the stores can run. So a load sees the last store to
//! its place in that order, if that one dominates it.
//!
//! It declines a space with an atomic or a store in a loop. It leaves a load whose addresses are not constant or may be
//! out of range, one that is not of a dword, and one that needs several values.

use rustc_hash::FxHashMap;

use crate::analysis::{DominatorTree, Loops};
use crate::{Block, Expr, Function, Op, Rewriter, Space, Type, Value, passes};

/// What a dword of memory holds: one lane of a value, which a store in the block put there.
#[derive(Clone, Copy)]
struct Held {
    value: Value,
    lane: u64,
    block: Block,
}

pub fn forward(function: &mut Function) {
    for space in [Space::Lds, Space::Exchange] {
        if function.is_fused && suits(function, space) {
            if forward_in(function, space) {
                passes::clean_up(function);
            }
            if !function.contains(|op| matches!(op, Op::Load(access) if access.space == space)) {
                function.rewrite(|expr| {
                    (expr.op().space() == Some(space)).then(|| expr.builder.undefined(Type::Void))
                });
            }
        }
    }
}

fn suits(function: &Function, space: Space) -> bool {
    let depths = Loops::new(function, &DominatorTree::new(function)).depths(function);
    let mut accesses = function.values().map(|value| &function[value]);
    accesses.all(|inst| match inst.op {
        op if op.space() != Some(space) => true,
        Op::Store(_) => depths[inst.block.index()] == 0,
        op => matches!(op, Op::Load(_)),
    })
}

fn forward_in(function: &mut Function, space: Space) -> bool {
    let size =
        if space == Space::Lds { function.signature.static_lds_bytes } else { function.exchange_bytes };
    let rewriter = Rewriter::new(function);
    let mut memory: FxHashMap<u64, Held> = FxHashMap::default();
    rewriter.walk(|expr| {
        (expr.op().space() == Some(space)).then_some(())?;
        let places = places(expr, size);
        if let Op::Store(_) = expr.op() {
            let mask = expr.builder.function().pattern_of(expr.arg(0).value);
            match places {
                Some(places) => record(&mut memory, expr, &places, mask),
                None => memory.clear(),
            }
            return None;
        }
        (expr.ty() == Type::I32).then_some(())?;
        let held: Vec<Held> =
            places?.iter().map(|place| memory.get(place).copied()).collect::<Option<_>>()?;
        let is_sure =
            |each: &Held| each.value == held[0].value && rewriter.flow.dominates(each.block, expr.block());
        held.iter().all(is_sure).then(|| gather(expr.builder.expr(held[0].value), &held))
    });
    rewriter.finish(function)
}

/// Each lane's address, if all are constant, aligned to dwords and in range.
fn places(access: Expr<'_>, size: u32) -> Option<Vec<u64>> {
    let function = access.builder.function();
    let address = &function[function[access.value].args[1]];
    let places = match (address.op, &address.args[..]) {
        (Op::Address { scale }, &[_, guard, offsets, ref bases @ ..]) => {
            (function.constant_of(guard) == Some(1)).then_some(())?;
            let row_lanes = function.lanes as usize / bases.len();
            let place = |(lane, offset): (usize, u64)| {
                let distance = function[offsets].ty.signed(offset).checked_mul(scale.into())?;
                function.constant_of(bases[lane / row_lanes])?.checked_add_signed(distance)
            };
            function.pattern_of(offsets)?.into_iter().enumerate().map(place).collect::<Option<Vec<u64>>>()?
        }
        _ => function.pattern_of(function[access.value].args[1])?,
    };
    let bytes = u64::from(function.access_bytes(access.value));
    places.iter().all(|place| place % 4 == 0 && place + bytes <= size.into()).then_some(places)
}

/// `mask` has the store's lanes, if they are known.
fn record(memory: &mut FxHashMap<u64, Held>, store: Expr<'_>, places: &[u64], mask: Option<Vec<u64>>) {
    let bytes = store.builder.function().access_bytes(store.value);
    let stored = store.arg(2);
    let is_known = mask.is_some() && bytes == 4 && stored.ty() == Type::I32;
    for (lane, &place) in (0..).zip(places) {
        if mask.as_ref().is_some_and(|mask| mask[lane as usize] == 0) {
            continue;
        }
        if is_known {
            memory.insert(place, Held { value: stored.value, lane, block: store.block() });
        } else {
            (place..place + u64::from(bytes)).step_by(4).for_each(|dword| _ = memory.remove(&dword));
        }
    }
}

fn gather<'b>(value: Expr<'b>, held: &[Held]) -> Expr<'b> {
    let lanes: Vec<u64> = held.iter().map(|each| each.lane).collect();
    let sources = value.builder.pattern(Type::I32, &lanes);
    match sources.constant() {
        _ if lanes.iter().copied().eq(0..lanes.len() as u64) => value,
        Some(_) => value.read_lane(sources),
        None => value.shuffle(sources),
    }
}
