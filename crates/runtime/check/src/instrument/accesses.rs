//! Screens each access, and probes it in a rare block. That masks off the lanes which the checker refuses.

use coxa_ir::{Expr, Input, Op, Shortcut, Space, Type, Value};

use super::plan::{Planned, Source};
use super::protocol::{
    Action, COMPUTED, MAX_BYTES, MemoryAccess, ProbeKind, READ_ANSWER_ROWS, REFUSED, UseKind,
};
use super::rare::{Guarded, part_dwords};
use super::taint::Taint;
use super::{Instrumenter, nans, parked};
use crate::shadow::AccessKind;

/// Some consecutive bytes of what an instruction touches.
#[derive(Clone, Copy)]
struct Stretch<'b> {
    access: MemoryAccess,
    mask: Expr<'b>,
    address: Expr<'b>,
    /// Not zero if its screen has failed.
    needs_probe: Expr<'b>,
}

impl<'b> Instrumenter<'b> {
    /// Takes the lanes that were refused out of an access's mask.
    pub fn mask_access(&self, access: Expr<'b>) {
        let Some(&lanes) = self.allowed.get(&access.value) else { return };
        let is_scalar = self.plan.accesses[&access.value].action == Action::ScalarRead;
        let mask = access.arg(0) & if is_scalar { lanes.has(1) } else { lanes.lane_bit() };
        self.builder.function_mut()[access.value].args[0] = mask.value;
    }

    pub fn access(&mut self, expr: Expr<'b>) {
        let planned = &self.plan.accesses[&expr.value];
        if expr.args().into_iter().any(|arg| self.unplaced.contains(&arg.value)) {
            self.place_all();
        }
        let allowed =
            if planned.action.writes() { self.write(expr, planned) } else { self.read(expr, planned) };
        // Code already gives zeros for what lies outside LDS, and drops what is written there.
        if expr.op().space() != Some(Space::Lds) {
            self.allowed.insert(expr.value, allowed);
        }
    }

    fn screen_access(&mut self, expr: Expr<'b>, planned: &Planned, offset: u32, bytes: u32) -> Stretch<'b> {
        let builder = self.builder;
        let Planned { action, kind, may_be_quiet, ref source, .. } = *planned;
        let space = expr.op().space().expect("it is an access");
        let shares_pointer = matches!(source, Source::Global { shares_pointer: true, .. });
        let may_be_atomic = self.plan.stores_to_flags.contains(&expr.value);
        let access = MemoryAccess { space, action, kind, bytes, shares_pointer, may_be_atomic };
        let mask = if planned.may_be_parked { parked::other_lanes(expr) } else { expr.arg(0) };
        let address = expr.arg(1) + offset;
        let pointers = match source {
            _ if kind == AccessKind::Synchronizing && space != Space::Scratch => None,
            Source::Global { for_screen, .. } => for_screen.as_deref().map(|bases| self.pair(bases)),
            Source::Local(None) => Some(self.pair(&[])),
            Source::Local(Some(anchor)) => Some([anchor.for_screen(expr), builder.u64(0)]),
        };
        let needs_probe = pointers.map_or(builder.u32(1), |pointers| {
            let shortcut = match space {
                _ if may_be_quiet => Shortcut::Window,
                Space::Lds => Shortcut::Trace,
                _ => Shortcut::None,
            };
            self.screen(ProbeKind::Access(access), shortcut, mask, address, pointers)
        });
        Stretch { access, mask, address, needs_probe }
    }

    fn pair(&self, bases: &[Value]) -> [Expr<'b>; 2] {
        [0, 1].map(|index| bases.get(index).map_or(self.builder.u64(0), |&base| self.builder.expr(base)))
    }

    fn probe(
        &self,
        planned: &Planned,
        stretch: Stretch<'b>,
        mask: Expr<'b>,
        answer: Type,
        rows: &[Expr<'b>],
    ) -> Expr<'b> {
        let builder = self.builder;
        let bases = match &planned.source {
            Source::Global { bases, .. } => self.pair(bases),
            Source::Local(anchor) => {
                [anchor.map_or(builder.u64(0), |it| it.for_probe(builder)), builder.u64(0)]
            }
        };
        let mut args = vec![mask, stretch.address.resize(Type::I64)];
        args.extend(bases.into_iter().flat_map(|base| [base.low(), base.high()]));
        args.extend(rows);
        builder.emit(Op::Probe(ProbeKind::Access(stretch.access).number()), answer, &args)
    }

    /// Only the dwords that are used count, since compilers widen loads.
    fn read(&mut self, load: Expr<'b>, planned: &Planned) -> Expr<'b> {
        let builder = self.builder;
        let dwords_of = |&user: &Value| part_dwords(builder.expr(user));
        let is_wide = matches!(load.ty(), Type::Words(_));
        let mut used: Vec<u32> =
            if is_wide { self.uses.of(load.value).iter().flat_map(dwords_of).collect() } else { vec![0] };
        used.sort_unstable();
        used.dedup();
        let is_scalar = planned.action == Action::ScalarRead;
        let mask_type = builder.function().mask_type();
        let mut allowed = builder.constant(mask_type, u64::MAX);
        for run in used.chunk_by(|a, b| a + 1 == *b).flat_map(|run| run.chunks(MAX_BYTES as usize / 4)) {
            let bytes = load.ty().bytes().min(4 * run.len() as u32);
            let stretch = self.screen_access(load, planned, 4 * run[0], bytes);
            let rows = READ_ANSWER_ROWS as u32 + run.len() as u32;
            let mut usual = vec![builder.constant(mask_type, u64::MAX), builder.u32(0)];
            usual.extend((0..rows).map(|_| builder.undefined(Type::I32)));
            let joined = self.rarely(stretch.needs_probe, &[load.arg(1)], &usual, |this| {
                let mask = stretch.mask
                    & if is_scalar { builder.input(Input::LaneId).equals(0) } else { builder.bool(true) };
                let taint = this.taint(load.arg(1));
                this.probe_use(UseKind::Address, mask, taint);
                let answer = this.probe(planned, stretch, mask, Type::Words(rows as u8), &[]);
                let row = |index: u32| match answer.part(index, Type::I32) {
                    row if is_scalar => row.read_lane(builder.u32(0)),
                    row => row,
                };
                let origin = row(0) & !REFUSED;
                let nan = if this.checks.nans { row(1) } else { builder.u32(0) };
                let flag = builder.bool(true).any((origin | nan).differs(0)).resize(Type::I32);
                let allowed = (!row(0).has(REFUSED)).ballot();
                [allowed, flag, origin, nan]
                    .into_iter()
                    .chain((READ_ANSWER_ROWS as u32..rows).map(row))
                    .collect()
            });
            let [lanes, flag, origin, nan, ref bits @ ..] = joined[..] else {
                unreachable!("there are more rows")
            };
            allowed = allowed & lanes;
            for (&dword, &bits) in run.iter().zip(bits) {
                if is_wide {
                    self.loaded
                        .insert((load.value, dword), Guarded { flag, taint: Taint { bits, origin, nan } });
                } else {
                    let taint = Taint { bits: bits.resize(load.ty()), origin, nan };
                    self.guarded.insert(load.value, Guarded { flag, taint });
                }
            }
        }
        allowed
    }

    fn write(&mut self, access: Expr<'b>, planned: &Planned) -> Expr<'b> {
        let builder = self.builder;
        let args = access.args();
        let values = if planned.action.is_atomic() { &args[2..3] } else { &args[2..] };
        let bytes = builder.function().access_bytes(access.value);
        let stretch = self.screen_access(access, planned, 0, bytes);
        let constant_nan = values.iter().any(|&value| self.checks.nans && nans::is_constant(value));
        let mask_type = builder.function().mask_type();
        let usual = [builder.constant(mask_type, u64::MAX)];
        let needs = &args[..2 + values.len()];
        let allowed = self.rarely(stretch.needs_probe | u32::from(constant_nan), needs, &usual, |this| {
            let taints: Vec<Taint<'b>> = needs.iter().map(|&arg| this.taint(arg)).collect();
            this.probe_use(UseKind::Address, args[0], taints[1]);
            this.probe_use(UseKind::Branch, builder.bool(true), taints[0]);
            let causes = taints[2..].iter().map(|taint| taint.cause());
            let origin =
                causes.reduce(|a, b| a.max_unsigned(b) | (a | b) & COMPUTED).unwrap_or(builder.u32(0));
            let own_nan =
                if constant_nan { nans::made(args[0], builder.bool(false)) } else { builder.u32(0) };
            let nan = taints[2..].iter().map(|taint| taint.nan).fold(own_nan, Expr::max_unsigned);
            let dwords = |value: Expr<'b>| {
                [value.low()].into_iter().chain((value.ty() == Type::I64).then(|| value.high()))
            };
            let bits = taints[2..].iter().flat_map(|taint| dwords(taint.bits));
            let rows: Vec<Expr<'b>> = [origin, nan]
                .into_iter()
                .chain(bits)
                .chain(values.iter().copied().flat_map(dwords))
                .collect();
            vec![(!this.probe(planned, stretch, stretch.mask, Type::I32, &rows).has(REFUSED)).ballot()]
        });
        // What an atomic finds is initialised, or has been reported.
        if planned.action.is_atomic() {
            self.guarded.insert(
                access.value,
                Guarded { flag: builder.u32(0), taint: Taint::none(builder, access.ty()) },
            );
        }
        allowed[0]
    }
}
