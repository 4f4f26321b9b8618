//! Adds probes to a kernel. Each access first asks whether it may happen. Each value that depends on memory gets a
//! *taint*: shadow values that hold its uninitialised bits and their origin.

mod bases;
pub mod protocol;
mod taint;

use coxa_ir::analysis::{Uniformity, Uses};
use coxa_ir::threads::launch_data_offset;
use coxa_ir::{
    Atomic, Block, Coherence, Expr, Function, Input, Op, Rewriter, Space, Type, Value, passes, strips,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::cells::AccessKind;
use protocol::{ALLOWED, Action, BASES_ROWS, COMPUTED, MAX_BYTES, MemoryAccess, ProbeKind, UseKind};
use taint::Taint;

/// The loads that poll, and all other loads of their addresses, since compilers peel the first one off a wait's loop.
fn polls(function: &Function) -> FxHashSet<Value> {
    let address_of =
        |value: Value| matches!(function[value].op, Op::Load(_)).then(|| function[value].args[1]);
    let polled: FxHashSet<Value> = strips::polls(function).into_iter().filter_map(address_of).collect();
    function
        .values()
        .filter(|&value| address_of(value).is_some_and(|address| polled.contains(&address)))
        .collect()
}

/// Takes an optimised function.
pub fn instrument(function: &mut Function) {
    // The probes are not part of any proof that a branch is harmless.
    passes::unmark_local_branches(function);
    let uses = Uses::new(function);
    let uniformity = Uniformity::new(function);
    let polls = polls(function);
    let is_probed =
        |value: Value| function[value].op.space().is_some() && launch_data_offset(function, value).is_none();
    let probed: FxHashSet<Value> = function.values().filter(|&value| is_probed(value)).collect();
    let mut is_from_memory = vec![false; function.insts.len()];
    probed.iter().for_each(|access| is_from_memory[access.index()] = true);
    uses.spread(&mut is_from_memory, |_| true);
    let phis: Vec<Value> = function
        .values()
        .filter(|&value| function[value].op == Op::Phi && is_from_memory[value.index()])
        .collect();

    let rewriter = Rewriter::new(function);
    let builder = &rewriter.builder;
    let mut this = Instrumenter {
        rewriter: &rewriter,
        uses,
        uniformity,
        polls,
        taints: FxHashMap::default(),
        loaded: FxHashMap::default(),
    };
    for phi in phis.iter().map(|&phi| builder.expr(phi)) {
        let shadow_phi = |ty: Type| {
            let block = phi.block();
            let shadow_phi = builder.function_mut().add_phi(block, ty);
            builder.expr(shadow_phi)
        };
        this.taints.insert(phi.value, Taint { bits: shadow_phi(phi.ty()), origin: shadow_phi(Type::I32) });
    }
    for &block in &rewriter.flow.order {
        rewriter.walk_block(block, |expr| {
            if probed.contains(&expr.value) {
                this.access(expr);
            } else if is_from_memory[expr.value.index()] {
                this.propagate(expr);
            } else if expr.op() == Op::Clock {
                builder.emit(
                    Op::Probe(ProbeKind::Clock.number()),
                    Type::Void,
                    &[builder.bool(true), builder.u64(0)],
                );
            }
            None
        });
        this.branch(block);
    }
    for phi in phis.into_iter().map(|phi| builder.expr(phi)) {
        rewriter.fill_phi(this.taint(phi).bits.value, |edge| this.taint(phi.arg(edge)).bits);
        rewriter.fill_phi(this.taint(phi).origin.value, |edge| this.taint(phi.arg(edge)).origin);
    }
    drop(this);
    rewriter.finish(function);
    passes::simplify(function);
}

struct Instrumenter<'r> {
    rewriter: &'r Rewriter,
    uses: Uses,
    uniformity: Uniformity,
    polls: FxHashSet<Value>,
    taints: FxHashMap<Value, Taint<'r>>,
    /// The taints of wide loads, by the load and the dword.
    loaded: FxHashMap<(Value, u32), Taint<'r>>,
}

impl<'r> Instrumenter<'r> {
    fn taint(&self, value: Expr<'r>) -> Taint<'r> {
        self.taints.get(&value.value).copied().unwrap_or_else(|| Taint::none(value.builder, value.ty()))
    }

    fn propagate(&mut self, expr: Expr<'r>) {
        let taint = match (expr.op(), expr.ty()) {
            (_, Type::Void) => return,
            (Op::Part(first), ty) => {
                let dword = |index: u32| self.loaded[&(expr.arg(0).value, u32::from(first) + index)];
                if ty == Type::I64 {
                    Taint {
                        bits: dword(0).bits.pack(dword(1).bits),
                        origin: dword(0).origin.max_unsigned(dword(1).origin),
                    }
                } else {
                    dword(0)
                }
            }
            _ => taint::of_result(
                expr,
                &expr.args().into_iter().map(|arg| self.taint(arg)).collect::<Vec<_>>(),
            ),
        };
        self.taints.insert(expr.value, taint);
    }

    fn branch(&self, block: Block) {
        let builder = &self.rewriter.builder;
        let condition = builder.function()[block].terminator.condition();
        let Some(condition) = condition.map(|condition| builder.expr(condition)) else { return };
        let origin = builder.function()[condition.value].origin;
        builder.set_origin(origin);
        if condition.op() == Op::Any {
            let args = [condition.arg(0), condition.arg(1)];
            self.probe_use(
                UseKind::Branch,
                builder.bool(true),
                taint::of_and(args, args.map(|arg| self.taint(arg))),
            );
        } else {
            self.probe_use(UseKind::Branch, builder.input(Input::LaneId).equals(0), self.taint(condition));
        }
    }

    /// Adds a probe that reports the lanes of `mask` in which an uninitialised value decides a branch or an address.
    fn probe_use(&self, use_kind: UseKind, mask: Expr<'r>, taint: Taint<'r>) {
        let builder = mask.builder;
        let lanes = mask & taint.is_some();
        if !lanes.is_zero() {
            builder.emit(
                Op::Probe(ProbeKind::UninitializedUse(use_kind).number()),
                Type::Void,
                &[lanes, builder.u64(0), taint.origin],
            );
        }
    }

    /// Probes an access, and masks off the lanes that the checker refuses.
    fn access(&mut self, expr: Expr<'r>) {
        let builder = expr.builder;
        let is_scalar = matches!(expr.op(), Op::Load(_)) && self.uniformity.is_uniform(expr.value);
        let mask = if is_scalar { expr.arg(0) & builder.input(Input::LaneId).equals(0) } else { expr.arg(0) };
        self.probe_use(UseKind::Address, mask, self.taint(expr.arg(1)));
        let allowed = match expr.op() {
            Op::Load(_) => self.read(expr, mask, is_scalar),
            _ => self.write(expr),
        };
        let mask = expr.arg(0) & allowed;
        builder.function_mut()[expr.value].args[0] = mask.value;
    }

    /// Only the dwords that are used count, since compilers widen loads.
    fn read(&mut self, load: Expr<'r>, mask: Expr<'r>, is_scalar: bool) -> Expr<'r> {
        let builder = load.builder;
        let dwords_of = |&part: &Value| match builder.expr(part).op() {
            Op::Part(first) => u32::from(first)..u32::from(first) + builder.expr(part).ty().bytes() / 4,
            _ => 0..0,
        };
        let is_wide = matches!(load.ty(), Type::Words(_));
        let mut used: Vec<u32> =
            if is_wide { self.uses.of(load.value).iter().flat_map(dwords_of).collect() } else { vec![0] };
        used.sort_unstable();
        used.dedup();
        let mut allowed = builder.bool(true);
        for run in used.chunk_by(|a, b| a + 1 == *b).flat_map(|run| run.chunks(MAX_BYTES as usize / 4)) {
            let action = if is_scalar { Action::ScalarRead } else { Action::Read };
            let bytes = load.ty().bytes().min(4 * run.len() as u32);
            let answer = self.emit_access_probe(
                load,
                (action, 4 * run[0], bytes),
                mask,
                Type::Words(run.len() as u8 + 1),
                &[],
            );
            let row = |index: u32| {
                if is_scalar {
                    answer.part(index, Type::I32).read_lane(builder.u32(0))
                } else {
                    answer.part(index, Type::I32)
                }
            };
            let verdict = row(0).has(ALLOWED);
            let origin = row(0) & !ALLOWED;
            allowed = allowed & verdict;
            for (index, &dword) in (1..).zip(run) {
                match is_wide {
                    true => self.loaded.insert((load.value, dword), Taint { bits: row(index), origin }),
                    false => {
                        self.taints.insert(load.value, Taint { bits: row(index).resize(load.ty()), origin })
                    }
                };
            }
        }
        allowed
    }

    fn write(&self, access: Expr<'r>) -> Expr<'r> {
        let builder = access.builder;
        let args = access.args();
        self.probe_use(UseKind::Branch, builder.bool(true), self.taint(args[0]));
        let (action, values) = match access.op() {
            Op::Atomic(_, Atomic::Swap) => (Action::Swap, &args[2..3]),
            Op::Atomic(_, Atomic::Add) if !self.uses.of(access.value).is_empty() => {
                (Action::FetchAdd, &args[2..3])
            }
            Op::Atomic(..) => (Action::Modify, &args[2..3]),
            _ => (Action::Write, &args[2..]),
        };
        let causes = values.iter().map(|&value| self.taint(value).cause());
        let origin = causes.reduce(|a, b| a.max_unsigned(b) | (a | b) & COMPUTED).unwrap_or(builder.u32(0));
        let dwords = |value: Expr<'r>| {
            [value.low()].into_iter().chain((value.ty() == Type::I64).then(|| value.high()))
        };
        let bits = values.iter().flat_map(|&value| dwords(self.taint(value).bits));
        let rows: Vec<Expr<'r>> =
            [origin].into_iter().chain(bits).chain(values.iter().copied().flat_map(dwords)).collect();
        let bytes = builder.function().access_bytes(access.value);
        self.emit_access_probe(access, (action, 0, bytes), args[0], Type::I32, &rows).has(ALLOWED)
    }

    fn emit_access_probe(
        &self,
        access: Expr<'r>,
        (action, offset, bytes): (Action, u32, u32),
        mask: Expr<'r>,
        answer: Type,
        rows: &[Expr<'r>],
    ) -> Expr<'r> {
        let builder = access.builder;
        let space = access.op().space().expect("it is an access");
        let kind = match access.op() {
            Op::Atomic(..) if action == Action::Modify && self.uses.of(access.value).is_empty() => {
                AccessKind::Update
            }
            Op::Load(how) | Op::Store(how)
                if how.coherence != Coherence::Volatile && !self.polls.contains(&access.value) =>
            {
                AccessKind::Plain
            }
            _ => AccessKind::Synchronizing,
        };
        let mut args = vec![mask, (access.arg(1) + offset).resize(Type::I64)];
        let mut shares_pointer = false;
        if space == Space::Global {
            let address = access.arg(1).value;
            let mut bases = bases::candidates(&builder.function(), &self.rewriter.flow, address);
            if let [base] = bases[..]
                && self.uniformity.is_uniform(base)
            {
                shares_pointer = true;
                bases.extend(bases::address_in_image(&builder.function(), address));
            }
            for index in 0..BASES_ROWS / 2 {
                let base = bases.get(index).map_or(builder.u64(0), |&base| builder.expr(base));
                args.extend([base.low(), base.high()]);
            }
        }
        args.extend(rows);
        builder.emit(
            Op::Probe(
                ProbeKind::Access(MemoryAccess { space, action, kind, bytes, shares_pointer }).number(),
            ),
            answer,
            &args,
        )
    }
}
