//! The loop over strips, and the blocks that each strip runs.

use std::cell::{Cell, RefCell};
use std::mem::offset_of;

use coxa_ir::analysis::{Flow, Uniformity, Uses};
use coxa_ir::{Block, Function, Op, Terminator, Value};
use coxa_workgroup::{Context, Layout, point};
use rustc_hash::FxHashMap;

use super::frames::{self, Homes};
use super::host::TRIPLE;
use super::prefetch::{self, HISTORY_BYTES};
use super::values::{Form, stored_type};
use super::{Module, Options, SWEEP_SYMBOL};
use crate::llvm::{Label, Odds, Operand, Ty, Writer};

pub const CONTEXT: Operand = Operand::named(Ty::POINTER, "%context");
/// As much as any one lane loads. A load that must not happen reads this instead.
pub const ZEROS: Operand = Operand::named(Ty::POINTER, "@zeros");

pub struct Emitter<'f> {
    pub writer: Writer,
    pub function: &'f Function,
    pub options: &'f Options,
    pub uniformity: Uniformity,
    pub uses: Uses,
    pub homes: Homes,
    pub prefetched: Vec<Value>,
    frame_bytes: u32,
    pub lanes: u32,
    pub strip: Operand,
    /// The strip's own.
    pub frame: Operand,
    pub block: Cell<Block>,
    pub defined: RefCell<Vec<Option<Operand>>>,
    /// What this block has loaded, recomputed or converted.
    pub at_hand: RefCell<FxHashMap<(Value, Form), Operand>>,
}

pub fn write(function: &Function, options: &Options) -> Module {
    let flow = Flow::new(function);
    let (uniformity, uses) = (Uniformity::new(function), Uses::new(function));
    let bytes_of = |value: Value| {
        let ty = stored_type(function, &uniformity, &options.host, value);
        (ty.bits() * ty.count()).div_ceil(8)
    };
    let homes = Homes::new(function, &uniformity, &uses, &flow.order, bytes_of);
    let prefetched = prefetch::choose(function, &flow, &uniformity, options);
    let frame_bytes = homes.frame_bytes + if prefetched.is_empty() { 0 } else { HISTORY_BYTES };
    let resumed = flow.order.iter().filter(|&&block| frames::suspension(function, block).is_some());
    let starts: Vec<Block> = [Block::ENTRY]
        .into_iter()
        .chain(resumed.map(|&block| function[block].terminator.successors()[0]))
        .collect();
    let layout = Layout {
        lanes: function.lanes,
        frame_bytes,
        exchange_bytes: function.exchange_bytes,
        point_origins: starts.iter().map(|&block| function[block].origin).collect(),
        meets: function.contains(|op| op == Op::Meet),
    };
    let writer = Writer::new();
    let mut emitter = Emitter {
        strip: writer.local(Ty::I32),
        frame: ZEROS,
        writer,
        function,
        options,
        uniformity,
        uses,
        homes,
        prefetched,
        frame_bytes,
        lanes: function.lanes,
        block: Cell::default(),
        defined: RefCell::new(vec![None; function.insts.len()]),
        at_hand: RefCell::default(),
    };
    emitter.write_strip_loop(&flow, &starts);
    let signature = format!(
        "define i32 @{SWEEP_SYMBOL}(ptr align 64 dereferenceable({}) %context, i32 %first, i32 %end, i32 %limit) {}",
        size_of::<Context>(),
        options.host.function_attributes()
    );
    let preamble = format!(
        "target triple = \"{TRIPLE}\"\n@zeros = private constant [64 x i8] zeroinitializer, align 64\n"
    );
    Module { text: preamble + &emitter.writer.finish(&signature), layout }
}

impl Emitter<'_> {
    pub fn field(&self, ty: Ty, offset: usize) -> Operand {
        self.writer.load_invariant(ty, self.writer.offset(CONTEXT, offset as i64), ty.bits() / 8)
    }

    /// Ends the sweep at once.
    pub fn leave(&self, point: u32, detail: u32) {
        self.writer.store(
            Ty::I32.constant(detail.into()),
            self.writer.offset(CONTEXT, offset_of!(Context, detail) as i64),
            4,
        );
        self.writer.line(format_args!("ret i32 {point}"));
    }

    /// `starts` are the blocks at which a strip can go on, in the order of their points' indices.
    fn write_strip_loop(&mut self, flow: &Flow, starts: &[Block]) {
        let writer = &self.writer;
        let [first, end, limit] = ["%first", "%end", "%limit"].map(|name| Operand::named(Ty::I32, name));
        let labels: Vec<Label> = self.function.blocks.iter().map(|_| writer.label()).collect();
        let (entry, [top, dispatch, next, done]) = (writer.current(), [(); 4].map(|()| writer.label()));
        let (least, reached) = (writer.local(Ty::I32), writer.local(Ty::I32));
        writer.jump(top);
        writer.start(top);
        let mut arrivals = Vec::new();
        let mut own_point = None;
        let strip = writer.resize(self.strip, 64);
        self.frame =
            writer.index(self.field(Ty::POINTER, offset_of!(Context, frames)), strip, self.frame_bytes);
        if starts.len() == 1 {
            writer.jump(labels[0]);
        } else {
            let slot = *own_point.insert(writer.index(
                self.field(Ty::POINTER, offset_of!(Context, points)),
                strip,
                4,
            ));
            let point = writer.load(Ty::I32, slot, 4);
            writer.branch(writer.compare("icmp ult", point, limit), Odds::Mostly, [dispatch, next]);
            arrivals.push((point, top));
            writer.start(dispatch);
            let cases: String = starts
                .iter()
                .enumerate()
                .skip(1)
                .map(|(index, start)| format!(" i32 {index}, label {}", labels[start.index()]))
                .collect();
            writer.line(format_args!(
                "switch {}, label {} [{cases} ]",
                writer.with_constant("and", point, point::INDEX.into()),
                labels[0]
            ));
        }

        self.write_blocks(flow, &labels, &mut |class, resume| {
            let index =
                resume.and_then(|resume| starts.iter().position(|&start| start == resume)).unwrap_or(0);
            arrivals.push((Ty::I32.constant(u64::from(class) + index as u64), self.writer.current()));
            self.writer.jump(next);
        });

        let writer = &self.writer;
        writer.start(next);
        let reached = if arrivals.is_empty() { Ty::I32.constant(point::DONE.into()) } else { reached };
        if !arrivals.is_empty() {
            writer.phi(next, reached, arrivals);
        }
        own_point.inspect(|&slot| writer.store(reached, slot, 4));
        let lower = if own_point.is_some() { writer.intrinsic("umin", &[least, reached]) } else { least };
        let following = writer.with_constant("add", self.strip, 1);
        writer.branch(writer.compare("icmp ult", following, end), Odds::Mostly, [top, done]);
        writer.phi(top, self.strip, [(first, entry), (following, next)]);
        writer.phi(top, least, [(Ty::I32.constant(point::DONE.into()), entry), (lower, next)]);
        writer.start(done);
        writer.line(format_args!("ret {lower}"));
    }

    /// `suspend` ends a strip's turn at a class of point, to go on at the block given.
    fn write_blocks(&self, flow: &Flow, labels: &[Label], suspend: &mut dyn FnMut(u32, Option<Block>)) {
        let (function, writer) = (self.function, &self.writer);
        let mut incoming: FxHashMap<Value, Vec<(Operand, Label)>> = FxHashMap::default();
        for &block in &flow.order {
            let data = &function[block];
            writer.start(labels[block.index()]);
            self.block.set(block);
            self.at_hand.borrow_mut().clear();
            data.phis.iter().for_each(|&phi| self.define(phi, writer.local(self.stored_type(phi))));
            if data.predecessors.iter().any(|&from| flow.retreats(from, block)) {
                let stop =
                    writer.load_volatile(Ty::I8, self.field(Ty::POINTER, offset_of!(Context, stop)), 1);
                writer.require(writer.compare("icmp eq", stop, Ty::I8.constant(0)), || {
                    self.leave(point::STOPPED, data.origin)
                });
            }
            for &value in &data.body {
                writer.end_block_if_long();
                self.write_instruction(value);
            }
            for &to in data.terminator.successors() {
                let edge = function.edge_index(block, to);
                for &phi in &function[to].phis {
                    let form = if self.uniformity.is_uniform(phi) { Form::Own } else { Form::StoredVector };
                    incoming
                        .entry(phi)
                        .or_default()
                        .push((self.value(function[phi].args[edge], form), writer.current()));
                }
            }
            match (&data.terminator, frames::suspension(function, block)) {
                (&Terminator::Jump(resume), Some(Op::Barrier)) => suspend(point::BARRIER, Some(resume)),
                (&Terminator::Jump(resume), Some(Op::Meet)) => suspend(point::MEET, Some(resume)),
                (&Terminator::Jump(resume), Some(_)) => suspend(point::YIELD, Some(resume)),
                (Terminator::Jump(to), None) => writer.jump(labels[to.index()]),
                (&Terminator::Branch(condition, targets), _) => {
                    let odds =
                        if function[condition].op == Op::Preempt { Odds::Rarely } else { Odds::Unknown };
                    writer.branch(self.own(condition), odds, targets.map(|to| labels[to.index()]))
                }
                (Terminator::Return, _) => suspend(point::DONE, None),
                (&Terminator::Trap(trap), _) => self.leave(point::TRAPPED, trap),
            }
        }
        for phi in function.blocks.iter().flat_map(|block| &block.phis) {
            let result = self.defined.borrow()[phi.index()].expect("every block was written");
            writer.phi(labels[function[*phi].block.index()], result, incoming[phi].iter().copied());
        }
    }

    /// An `if`, after which nothing that only one arm made is used again.
    pub fn choose(&self, condition: Operand, odds: Odds, arm: impl Fn(bool) -> Vec<Operand>) -> Vec<Operand> {
        self.writer.choose(condition, odds, |taken| {
            let before = self.at_hand.take();
            let values = arm(taken);
            self.at_hand.replace(before);
            values
        })
    }
}
