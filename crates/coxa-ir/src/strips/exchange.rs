//! Passes values between strips through memory: each writes its part, all meet, and each reads what it needs.
//!
//! Two buffers take turns, so that a strip which runs ahead cannot overwrite what another has yet to read.

use rustc_hash::{FxHashMap, FxHashSet};

use super::tables::Tables;
use super::{Plan, lockstep, votes};
use crate::analysis::Steadiness;
use crate::{Access, Block, Builder, Expr, Function, Input, Op, Rewriter, Space, Type, Unary, Value};

/// The most values that one meeting passes.
const MAX_PUBLISHED: usize = 32;
/// How deep an expression is moved up so that its value can pass at an earlier meeting.
const MAX_HOISTED_DEPTH: u32 = 5;

/// Not invariant: a later meeting puts other values at the same addresses.
const READ: Access = Access::plain(Space::Exchange);

pub fn lower(function: &mut Function, plan: &Plan) {
    let wave = function.signature.wave_lanes;
    function.rewrite(|expr| by_ballots_and_reads(expr, wave));
    if plan.lanes == wave {
        return;
    }
    let crossing = crossing_values(function, plan);
    let crosses = |value: Value| crossing.contains(&value);
    let sites = lockstep::meeting_sites(function, plan, &crosses);
    let votes = votes(function, &|value| crosses(value) || sites.contains(&value));
    lockstep::insert_meets(function, plan, &|value| crosses(value) || votes.contains(&value));
    function.rewrite(|expr| {
        let voted = votes.contains(&expr.value) || expr.op() == Op::Any && crosses(expr.value);
        voted.then(|| (expr.arg(0) & expr.arg(1)).ballot().differs(0))
    });

    let crossing = crossing_values(function, plan);
    let mut groups = FxHashMap::default();
    for block in function.block_ids() {
        group(function, block, &crossing, &mut groups);
    }
    function.lanes = plan.lanes;
    function.exchange_bytes = 2 * 4 * wave * groups.values().map(Vec::len).max().unwrap_or(0) as u32;
    pass_through_memory(function, &crossing, &groups);
}

/// Leaves `Ballot`, `Any`, `ReadLane` and `Shuffle` as the only operations that cross lanes.
pub fn by_ballots_and_reads(expr: Expr<'_>, wave: u32) -> Option<Expr<'_>> {
    let lane_id = || expr.builder.input(Input::LaneId);
    match expr.op() {
        Op::FirstLane => Some(expr.arg(1).read_lane(expr.arg(0).ballot().unary(Unary::TrailingZeros).low())),
        Op::Shuffle => Some(expr.arg(0).shuffle(expr.arg(1) & (wave - 1))),
        Op::WriteLane => Some(lane_id().equals(expr.arg(1) & (wave - 1)).select(expr.arg(2), expr.arg(0))),
        _ => None,
    }
}

/// The instructions that need something from another strip.
fn crossing_values(function: &Function, plan: &Plan) -> FxHashSet<Value> {
    let wave = function.signature.wave_lanes;
    let tables =
        function.contains(|op| op == Op::Shuffle).then(|| Tables::new(function, plan, plan.items(wave)));
    let strip_of = |lane: u64| lane as u32 % wave / plan.lanes;
    // If each strip reads one lane, but not the same one, a load does that faster than a permute.
    let broadcasts = |sources: &[u64]| {
        let strips = || sources.chunks(plan.lanes as usize);
        strips().all(|strip| strip.iter().all(|&source| source == strip[0]))
            && strips().any(|strip| !(strip[0] ^ sources[0]).is_multiple_of(plan.lanes.into()))
    };
    let stays = |sources: &[u64]| {
        (0..).zip(sources).all(|(item, &source)| strip_of(item) == strip_of(source)) && !broadcasts(sources)
    };
    let crosses = |&value: &Value| match function[value].op {
        Op::Shuffle => {
            !tables.as_ref().and_then(|tables| tables.of(function[value].args[1])).is_some_and(stays)
        }
        Op::Any => !Steadiness::is_mask_test(function, value),
        op => matches!(op, Op::Ballot | Op::ReadLane),
    };
    function.values().filter(crosses).collect()
}

/// Lets as many of a block's crossing instructions as possible share a meeting. For the first of each
/// group, `groups` gets the values that the group passes.
fn group(
    function: &mut Function,
    block: Block,
    crossing: &FxHashSet<Value>,
    groups: &mut FxHashMap<Value, Vec<Value>>,
) {
    let old = std::mem::take(&mut function[block].body);
    let mut waiting: FxHashSet<Value> = old.iter().copied().collect();
    let mut body = Vec::with_capacity(old.len());
    let mut served = 0;
    for (index, &value) in old.iter().enumerate() {
        if crossing.contains(&value) && index >= served {
            let mut published = Vec::new();
            // Lockstep counts on the next crossing instruction to order such an access with those after it.
            let is_ordered =
                |op: Op| !op.is_pure() && op.space().map_or(op.has_effect(), |space| space != Space::Scratch);
            let reach = old[index..].iter().take_while(|&&value| !is_ordered(function[value].op)).count();
            for (later, &member) in
                (index..).zip(&old[index..][..reach]).filter(|(_, member)| crossing.contains(member))
            {
                let passed = function[member].args[0];
                if !published.contains(&passed) {
                    let mut moved = Vec::new();
                    if published.len() == MAX_PUBLISHED
                        || !hoist(function, passed, &waiting, crossing, 0, &mut moved)
                    {
                        break;
                    }
                    body.extend(moved.into_iter().filter(|moved| waiting.remove(moved)));
                    published.push(passed);
                }
                served = later + 1;
            }
            groups.insert(value, published);
        }
        if waiting.remove(&value) {
            body.push(value);
        }
    }
    function[block].body = body;
}

/// Lists what must be computed early for `value` to be, if all of it can.
fn hoist(
    function: &Function,
    value: Value,
    waiting: &FxHashSet<Value>,
    crossing: &FxHashSet<Value>,
    depth: u32,
    moved: &mut Vec<Value>,
) -> bool {
    if !waiting.contains(&value) {
        return true;
    }
    let inst = &function[value];
    let movable = depth < MAX_HOISTED_DEPTH && inst.op.is_pure() && !crossing.contains(&value);
    let hoisted =
        movable && inst.args.iter().all(|&arg| hoist(function, arg, waiting, crossing, depth + 1, moved));
    moved.push(value);
    hoisted
}

fn pass_through_memory(
    function: &mut Function,
    crossing: &FxHashSet<Value>,
    groups: &FxHashMap<Value, Vec<Value>>,
) {
    let (wave, half) = (function.signature.wave_lanes, function.exchange_bytes / 2);
    let rewriter = Rewriter::new(function);
    let builder = &rewriter.builder;
    let mut buffer_after = vec![builder.u32(0); builder.function().blocks.len()];
    let mut phis = Vec::new();
    for &block in &rewriter.flow.order {
        let predecessors = builder.function()[block].predecessors.clone();
        let mut buffer = match *predecessors {
            [from] => buffer_after[from.index()],
            [_, _, ..] if half > 0 => {
                let phi = builder.function_mut().add_phi(block, Type::I32);
                phis.push((phi, predecessors));
                builder.expr(phi)
            }
            _ => builder.u32(0),
        };
        let mut slots = FxHashMap::default();
        rewriter.walk_block(block, |expr| {
            if let Some(published) = groups.get(&expr.value) {
                buffer = buffer ^ half;
                slots.clear();
                for (index, &value) in (0..).zip(published) {
                    let (value, slot) = (builder.expr(rewriter.resolve(value)), buffer + 4 * wave * index);
                    publish(value, slot);
                    slots.insert(value.value, slot);
                }
                builder.effect(Op::Meet);
            }
            if expr.op() == Op::Shuffle && !crossing.contains(&expr.value) {
                let lanes = builder.function().lanes;
                return Some(expr.arg(0).shuffle(expr.arg(1) & (lanes - 1)));
            }
            if expr.op() == Op::LaneBit {
                return Some((expr.arg(0) >> first_lane(builder)).lane_bit());
            }
            let slot = crossing.contains(&expr.value).then(|| slots[&expr.arg(0).value])?;
            Some(match expr.ty() {
                ty if expr.op() != Op::Ballot => {
                    builder.load(READ, ty, builder.bool(true), slot + ((expr.arg(1) & (wave - 1)) << 2))
                }
                Type::I64 => builder.load(READ, Type::Words(2), builder.bool(true), slot).part(0, Type::I64),
                ty => builder.load(READ, ty, builder.bool(true), slot),
            })
        });
        buffer_after[block.index()] = buffer;
    }
    for (phi, predecessors) in phis {
        rewriter.fill_phi(phi, |edge| buffer_after[predecessors[edge].index()]);
    }
    rewriter.finish(function);
}

/// The number in the wave of the strip's first lane.
fn first_lane(builder: &Builder) -> Expr<'_> {
    let wave = builder.function().signature.wave_lanes;
    builder.input(Input::StripStart) & (wave - 1)
}

fn publish<'b>(value: Expr<'b>, slot: Expr<'b>) {
    let builder = value.builder;
    let lanes = builder.function().lanes;
    let (address, stored) = if value.ty() == Type::Bool {
        let ty = [Type::I8, Type::I16, Type::I32]
            .into_iter()
            .find(|ty| ty.bits() == lanes)
            .expect("a strip is 8 to 32 lanes");
        (slot + (first_lane(builder) >> 3), value.ballot().resize(ty))
    } else {
        (slot + (builder.input(Input::LaneId) << 2), value)
    };
    builder.store(Access::plain(Space::Exchange), builder.bool(true), address, &[stored]);
}
