//! Runs a short loop's iterations in batches, where each thread reads through a range of its own, as in a sparse row. A
//! batch's loads are issued together, so they overlap, and use a cache line before other threads evict it.
//!
//! Each copy of the body has a mask that says whether the loop would have reached it. Its loads take that mask, its other
//! instructions have no effect, and the code after the loop gets the values of the last copy that was reached.
//!
//! It declines a loop with an effect, a branch or a division, and one whose exit depends on what it loads. It leaves a
//! loop whose bound is the same in every thread, since neighbours mostly share cache lines there.

use rustc_hash::FxHashMap;

use crate::analysis::{DominatorTree, Loop, Loops, Uniformity, Uses};
use crate::{Args, Binary, Block, Coherence, Function, Op, Space, Terminator, Type, Unary, Value, passes};

const BATCH: usize = 8;
const MAX_INSTRUCTIONS: usize = 24;
/// Each dword that an iteration loads takes a register in every copy.
const MAX_LOADED_BYTES: u32 = 24;
const MAX_LOOPS: usize = 16;

pub fn unroll(function: &mut Function) {
    let (uniformity, uses) = (Uniformity::new(function), Uses::new(function));
    let loops = Loops::new(function, &DominatorTree::new(function)).0;
    let chosen: Vec<&Loop> =
        loops.iter().filter(|each| suits(function, &uniformity, &uses, each)).take(MAX_LOOPS).collect();
    chosen.iter().for_each(|each| batch(function, each.header, each.latches[0]));
    if !chosen.is_empty() {
        passes::clean_up(function);
    }
}

fn suits(function: &Function, uniformity: &Uniformity, uses: &Uses, candidate: &Loop) -> bool {
    let (header, &[latch]) = (candidate.header, &candidate.latches[..]) else { return false };
    let Some(condition) = function[header].terminator.condition() else { return false };
    let is_harmless = |value: &Value| match function[*value].op {
        Op::Load(access) => {
            // A wide load cannot be selected, so its parts must be made here.
            let is_wide = matches!(function[*value].ty, Type::Words(_));
            (access.space, access.coherence) == (Space::Global, Coherence::Plain)
                && (!is_wide || uses.of(*value).iter().all(|&part| function[part].block == header))
        }
        Op::Part(_) | Op::Math(_) => true,
        op => op.is_arithmetic() && op != Op::Binary(Binary::DivUnsigned),
    };
    let body = &function[header].body;
    let loads = body.iter().filter(|&&value| matches!(function[value].op, Op::Load(_)));
    let is_own_bound = |&arg: &Value| function[arg].block != header && !uniformity.is_uniform(arg);
    candidate.blocks.len() == 2
        && function[latch].values().next().is_none()
        && matches!(function[latch].terminator, Terminator::Jump(_))
        && body.len() <= MAX_INSTRUCTIONS
        && body.iter().all(is_harmless)
        && (1..=MAX_LOADED_BYTES).contains(&loads.map(|&load| function.access_bytes(load)).sum())
        && matches!(function[condition].op, Op::Compare(_))
        && function[condition].args.iter().any(is_own_bound)
        && !depends_on_load(function, header, condition)
}

fn depends_on_load(function: &Function, header: Block, value: Value) -> bool {
    let (mut seen, mut pending) = (Vec::new(), vec![value]);
    while let Some(value) = pending.pop() {
        if function[value].block == header && !seen.contains(&value) {
            seen.push(value);
            pending.extend(&function[value].args);
        }
    }
    seen.iter().any(|&value| matches!(function[value].op, Op::Load(_)))
}

fn batch(function: &mut Function, header: Block, latch: Block) {
    let Terminator::Branch(condition, targets) = function[header].terminator else {
        unreachable!("it suits")
    };
    let back_edge = function.edge_index(latch, header);
    let (phis, body) = (function[header].phis.clone(), std::mem::take(&mut function[header].body));
    let mut copier = Copier { function, header, depths: FxHashMap::default() };
    let mut mask = copier.function.constant(Type::Bool, 1);
    let mut copies: FxHashMap<Value, Value> = phis.iter().map(|&phi| (phi, phi)).collect();
    let mut last_reached = FxHashMap::default();
    let mut carried = Vec::new();
    for _ in 0..BATCH {
        copies.extend(phis.iter().copied().zip(carried));
        for &value in &body {
            let inst = copier.function[value].clone();
            let mut args: Args = inst.args.iter().map(|arg| *copies.get(arg).unwrap_or(arg)).collect();
            if let Op::Load(_) = inst.op {
                args[0] = copier.add(value, Op::Binary(Binary::And), Type::Bool, &[mask, args[0]]);
            }
            copies.insert(value, copier.add(value, inst.op, inst.ty, &args));
        }
        for &value in phis.iter().chain(&body) {
            let ty = copier.function[value].ty;
            let chosen = match (last_reached.get(&value), ty) {
                (Some(&earlier), Type::Bool | Type::I8 | Type::I16 | Type::I32 | Type::I64) => {
                    copier.add(value, Op::Select, ty, &[mask, copies[&value], earlier])
                }
                _ => copies[&value],
            };
            last_reached.insert(value, chosen);
        }
        let mut goes_on = *copies.get(&condition).unwrap_or(&condition);
        if targets[0] != latch {
            goes_on = copier.add(condition, Op::Unary(Unary::Not), Type::Bool, &[goes_on]);
        }
        mask = copier.add(condition, Op::Binary(Binary::And), Type::Bool, &[mask, goes_on]);
        let next = |&phi: &Value| copier.function[phi].args[back_edge];
        carried = phis.iter().map(next).map(|next| *copies.get(&next).unwrap_or(&next)).collect();
    }

    let Copier { function, depths, .. } = copier;
    function[header].body.sort_by_key(|value| depths[value]);
    phis.iter().zip(carried).for_each(|(&phi, next)| function[phi].args[back_edge] = next);
    let exit = targets[usize::from(targets[0] == latch)];
    function[header].terminator = Terminator::Branch(mask, [latch, exit]);
    for block in function.block_ids().filter(|&block| block != header) {
        let redirect = |used: &mut Value| *used = *last_reached.get(used).unwrap_or(used);
        for value in function[block].values().collect::<Vec<_>>() {
            function[value].args.iter_mut().for_each(redirect);
        }
        if let Terminator::Branch(condition, _) = &mut function[block].terminator {
            redirect(condition);
        }
    }
}

struct Copier<'f> {
    function: &'f mut Function,
    header: Block,
    /// The longest chain of loads that each new instruction waits for.
    depths: FxHashMap<Value, u32>,
}

impl Copier<'_> {
    fn add(&mut self, model: Value, op: Op, ty: Type, args: &[Value]) -> Value {
        let after = |arg: &Value| {
            Some(self.depths.get(arg)? + u32::from(matches!(self.function[*arg].op, Op::Load(_))))
        };
        let depth = args.iter().filter_map(after).max().unwrap_or(0);
        let value = self.function.create(self.header, self.function[model].origin, op, ty, args);
        self.function[self.header].body.push(value);
        self.depths.insert(value, depth);
        value
    }
}
