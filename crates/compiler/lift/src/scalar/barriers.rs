//! The barriers of a workgroup, of some of its waves, and of a cluster.
//!
//! The last two kinds are counters in the [`barrier_record`]s. Each has the signals so far in its low byte, then a
//! count of members, then a generation that grows each time it completes. A wave keeps the generation that it last
//! waited for.

use coxa_ir::register::Stop;
use coxa_ir::{
    AccessFlags, Atomic, Coherence, Expr, Input, Op, Scope, Space, Type, barrier_record, dispatch_packet,
};
use coxa_isa::{Feature, Operand, Scalar, sgpr};

use crate::cluster::Cluster;
use crate::registers::Register;
use crate::wave::Wave;

const WORKGROUP_BARRIER: i8 = -1;
pub(crate) const CLUSTER_BARRIER: i8 = -3;

const MEMBER: u32 = 1 << 8;
const MEMBERS: u32 = 0xff * MEMBER;
const GENERATION: u32 = 1 << 16;

// A wave's own state is in scalar registers that no instruction can name.
const JOINED: Register = Register::Scalar(sgpr::COUNT as u8);
const NAMED_GENERATION: Register = Register::Scalar(sgpr::COUNT as u8 + 1);
const CLUSTER_GENERATION: Register = Register::Scalar(sgpr::COUNT as u8 + 2);

/// Waits for the whole workgroup.
pub(super) fn barrier(wave: &Wave<'_>) {
    let threads = if wave.facts.exec_is_predicate { wave.builder.bool(true) } else { wave.exec() };
    wave.mark(coxa_ir::landmark::BARRIER, threads);
    wave.suspend(Stop::Barrier);
}

/// Gives whether this was the first signal.
pub(super) fn signal<'b>(wave: &Wave<'b>, scalar: &Scalar) -> Option<Expr<'b>> {
    Some(match scalar.src[0]? {
        // A wave is counted when it waits, which can only be later. Wave 0 is told that it was the first.
        Operand::Integer(WORKGROUP_BARRIER) => wave.builder.input(Input::WaveId).equals(0),
        Operand::Integer(CLUSTER_BARRIER) => Counter::of_cluster(wave)?.signal(),
        operand => {
            let counter = Counter::named_by(wave, operand)?;
            counter.set_members(operand, 0);
            counter.signal()
        }
    })
}

pub(super) fn wait(wave: &Wave<'_>, immediate: u16) -> Option<()> {
    match (immediate as i16).try_into().ok()? {
        WORKGROUP_BARRIER => barrier(wave),
        CLUSTER_BARRIER => Counter::of_cluster(wave)?.wait(CLUSTER_GENERATION),
        0.. if wave.has(Feature::NamedBarriers) => {
            Counter::named(wave, wave.get(JOINED)).wait(NAMED_GENERATION)
        }
        _ => return None,
    }
    Some(())
}

pub(super) fn initialize(wave: &Wave<'_>, scalar: &Scalar) -> Option<()> {
    Counter::named_by(wave, scalar.src[0]?)?.set_members(scalar.src[0]?, MEMBER - 1);
    Some(())
}

pub(super) fn join(wave: &Wave<'_>, scalar: &Scalar) -> Option<()> {
    let number = number_in(wave, scalar.src[0]?)?;
    wave.set(NAMED_GENERATION, Counter::named(wave, number).read() & !(GENERATION - 1));
    wave.set(JOINED, number);
    Some(())
}

/// SCC says whether it was the last member.
pub(super) fn leave(wave: &Wave<'_>) -> Option<()> {
    wave.has(Feature::NamedBarriers).then_some(())?;
    let counter = Counter::named(wave, wave.get(JOINED));
    wave.set(Register::Scc, counter.exists & counter.lose_member().equals(0));
    wave.set(JOINED, wave.builder.u32(0));
    Some(())
}

/// Of a named barrier: a bit that says it is valid, the members from bit 4, and the signals from bit 16.
pub(super) fn state<'b>(wave: &Wave<'b>, scalar: &Scalar) -> Option<Expr<'b>> {
    let state = Counter::named_by(wave, scalar.src[0]?)?.read();
    Some(state.field(8, 7) << 4 | state.field(0, 7) << 16 | (wave.facts.named_barriers / 4) << 24 | 1)
}

pub(crate) fn start_wave(wave: &Wave<'_>) {
    for register in [JOINED, NAMED_GENERATION, CLUSTER_GENERATION] {
        wave.set(register, wave.builder.u32(0));
    }
}

/// A workgroup's last wave takes it out of the cluster's barrier.
pub(crate) fn end_wave(wave: &Wave<'_>) {
    let Some(barrier) = Counter::of_cluster(wave).filter(|_| wave.facts.has_cluster_barrier) else { return };
    let [x, y, z] = [0, 1, 2].map(|axis| wave.builder.input(Input::WorkgroupSize(axis)));
    let last_wave = (x * y * z - 1).div_unsigned(wave.lanes);
    let ended = Counter { address: own_record(wave) + barrier_record::ENDED_WAVES, ..barrier };
    let is_last = ended.update(Atomic::Add, &[wave.builder.u32(1)]).equals(last_wave);
    barrier.only_if(is_last).lose_member();
}

fn number_in<'b>(wave: &Wave<'b>, operand: Operand) -> Option<Expr<'b>> {
    match operand {
        _ if !wave.has(Feature::NamedBarriers) => None,
        Operand::Sgpr(sgpr::M0) => Some(wave.m0().field(0, 5)),
        Operand::Integer(number @ 0..) => Some(wave.builder.u32(number as u32)),
        _ => None,
    }
}

fn record_of<'b>(wave: &Wave<'b>, [x, y, z]: [Expr<'b>; 3]) -> Expr<'b> {
    let builder = wave.builder;
    let load = |ty, offset: u32| {
        let invariant = AccessFlags { space: Space::Global, coherence: Coherence::Invariant };
        let address = builder.input(Input::DispatchPacket) + offset;
        builder.load(invariant, ty, builder.bool(true), address).low()
    };
    let [width, height] = [0, 1].map(|axis| {
        let block = load(Type::I16, dispatch_packet::WORKGROUP_SIZE + 2 * axis);
        ((load(Type::I32, dispatch_packet::GRID_SIZE + 4 * axis) - 1).div_unsigned(block) + 1)
            .resize(Type::I64)
    });
    let [x, y, z] = [x, y, z].map(|id| id.resize(Type::I64));
    let index = x + width * (y + height * z);
    builder.input(Input::GridBarriers) + index * barrier_record::bytes(wave.facts.named_barriers)
}

fn own_record<'b>(wave: &Wave<'b>) -> Expr<'b> {
    record_of(wave, [0, 1, 2].map(|axis| wave.builder.input(Input::WorkgroupId(axis))))
}

#[derive(Clone, Copy)]
struct Counter<'a, 'b> {
    wave: &'a Wave<'b>,
    address: Expr<'b>,
    /// An instruction does nothing to a barrier that does not exist.
    exists: Expr<'b>,
    /// For a cluster's barrier, whose own count is then of the members that have left.
    first_members: Option<Expr<'b>>,
}

impl<'a, 'b> Counter<'a, 'b> {
    fn of_cluster(wave: &'a Wave<'b>) -> Option<Self> {
        let cluster = wave.has(Feature::Clusters).then(|| Cluster::of(wave))?;
        let address = record_of(wave, cluster.first_workgroup()) + barrier_record::CLUSTER;
        Some(Self { wave, address, exists: cluster.has_others(), first_members: Some(cluster.workgroups()) })
    }

    /// They are numbered from 1.
    fn named(wave: &'a Wave<'b>, number: Expr<'b>) -> Self {
        let index = number - 1;
        let address = own_record(wave) + barrier_record::FIRST_NAMED + (index << 2).resize(Type::I64);
        Self { wave, address, exists: index.lt_unsigned(wave.facts.named_barriers), first_members: None }
    }

    fn named_by(wave: &'a Wave<'b>, operand: Operand) -> Option<Self> {
        Some(Self::named(wave, number_in(wave, operand)?))
    }

    fn only_if(self, condition: Expr<'b>) -> Self {
        Self { exists: self.exists & condition, ..self }
    }

    /// One lane does it for the wave, whatever EXEC is. Gives the old state.
    fn update(self, op: Atomic, operands: &[Expr<'b>]) -> Expr<'b> {
        let builder = self.wave.builder;
        let args = [&[self.exists & self.wave.lane().equals(0), self.address], operands].concat();
        let old = builder.emit(Op::Atomic(Space::Global, op), Type::I32, &args);
        self.exists.select(old.read_lane(builder.u32(0)), 0)
    }

    fn read(self) -> Expr<'b> {
        self.update(Atomic::Or, &[self.wave.builder.u32(0)])
    }

    fn members(self, state: Expr<'b>) -> Expr<'b> {
        self.first_members.map_or(state.field(8, 8), |first| first - state.field(8, 8))
    }

    /// Clears some bits, and takes the count of members from M0 if that is the operand and has one.
    fn set_members(self, operand: Operand, cleared: u32) {
        let wave = self.wave;
        let count =
            if operand == Operand::Sgpr(sgpr::M0) { wave.m0().field(16, 7) } else { wave.builder.u32(0) };
        let cleared = count.differs(0).select(wave.builder.u32(MEMBERS | cleared), cleared);
        self.only_if(cleared.differs(0)).update(Atomic::MaskOr, &[cleared, count * MEMBER]);
    }

    fn signal(self) -> Expr<'b> {
        self.wave.builder.effect(Op::Fence(Scope::Device));
        let old = self.update(Atomic::Add, &[self.wave.builder.u32(1)]);
        self.complete_if_due(old + 1);
        old.field(0, 8).equals(0)
    }

    /// Gives the members that are left.
    fn lose_member(self) -> Expr<'b> {
        let change = if self.first_members.is_some() { MEMBER } else { MEMBER.wrapping_neg() };
        let state = self.update(Atomic::Add, &[self.wave.builder.u32(change)]) + change;
        self.complete_if_due(state);
        self.members(state)
    }

    /// Signals for the next generation may come before it has taken these away, so any multiple is due.
    fn complete_if_due(self, state: Expr<'b>) {
        let (signals, members) = (state.field(0, 8), self.members(state));
        let whole = signals.div_unsigned(members.max_unsigned(1)) * members;
        let is_due = signals.differs(0) & signals.equals(whole);
        self.only_if(is_due).update(Atomic::Add, &[-members + GENERATION]);
    }

    fn wait(self, generation: Register) {
        let wave = self.wave;
        let old = wave.get(generation);
        let next = self.exists.select(old + GENERATION, old);
        let has_passed = wave.await_count(self.address, self.exists, |_| next);
        wave.set(generation, has_passed.select(next, old));
    }
}
