//! Writes the instructions of one LLVM function.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt::{self, Display, Write};

use super::operand::{Element, Name, Operand, Ty};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(u32);

impl Display for Label {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "%b{}", self.0)
    }
}

/// How often a branch's condition is expected to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BranchWeights {
    Unknown,
    Likely,
    VeryLikely,
    Unlikely,
}

#[derive(Default)]
struct BlockText {
    phis: String,
    body: String,
}

/// Its methods take `&self`, so that calls can nest. It starts in the entry block.
#[derive(Default)]
pub struct Writer {
    blocks: RefCell<Vec<BlockText>>,
    order: RefCell<Vec<Label>>,
    declarations: RefCell<BTreeSet<String>>,
    /// The text of the functions that it calls.
    others: RefCell<String>,
    locals: Cell<u32>,
}

fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Blocks and control flow.
impl Writer {
    pub fn new() -> Self {
        let writer = Self::default();
        writer.start(writer.label());
        writer
    }

    fn append_to(&self, text: &mut String, signature: &str) {
        let _ = writeln!(text, "{signature} {{");
        let blocks = self.blocks.borrow();
        for &Label(number) in self.order.borrow().iter() {
            let BlockText { phis, body } = &blocks[number as usize];
            let _ = write!(text, "b{number}:\n{phis}{body}");
        }
        *text += "}\n";
    }

    /// Puts another function in this one's module.
    pub fn add_function(&self, other: Self, signature: &str) {
        other.append_to(&mut self.others.borrow_mut(), signature);
        self.declarations.borrow_mut().extend(other.declarations.into_inner());
    }

    /// The function, under `signature`, with the functions, declarations and metadata that it uses.
    pub fn finish(self, signature: &str) -> String {
        let mut text = self.others.take();
        self.append_to(&mut text, signature);
        text.extend(self.declarations.into_inner().into_iter().map(|line| line + "\n"));
        text + "!0 = !{}\n!1 = !{!\"branch_weights\", i32 16, i32 1}\n!2 = !{!\"branch_weights\", i32 4000, i32 1}\n"
    }

    pub fn label(&self) -> Label {
        let mut blocks = self.blocks.borrow_mut();
        blocks.push(BlockText::default());
        Label(blocks.len() as u32 - 1)
    }

    pub fn start(&self, label: Label) {
        self.order.borrow_mut().push(label);
    }

    pub fn current(&self) -> Label {
        *self.order.borrow().last().expect("the entry block has started")
    }

    pub fn line(&self, text: fmt::Arguments<'_>) {
        let _ = writeln!(self.blocks.borrow_mut()[self.current().0 as usize].body, "  {text}");
    }

    /// A name for a phi that is written later.
    pub fn local(&self, ty: Ty) -> Operand {
        Operand { ty, name: Name::Local(self.locals.replace(self.locals.get() + 1)) }
    }

    pub fn assign(&self, ty: Ty, text: fmt::Arguments<'_>) -> Operand {
        let result = self.local(ty);
        self.line(format_args!("{result:#} = {text}"));
        result
    }

    pub fn phi(&self, block: Label, result: Operand, incoming: impl IntoIterator<Item = (Operand, Label)>) {
        let incoming = list(incoming.into_iter().map(|(value, from)| format!("[{value:#}, {from}]")));
        let _ = writeln!(
            self.blocks.borrow_mut()[block.0 as usize].phis,
            "  {result:#} = phi {} {incoming}",
            result.ty
        );
    }

    pub fn jump(&self, target: Label) {
        self.line(format_args!("br label {target}"));
    }

    pub fn switch(&self, index: Operand, default: Label, cases: impl IntoIterator<Item = (usize, Label)>) {
        let cases: String =
            cases.into_iter().map(|(case, label)| format!(" i32 {case}, label {label}")).collect();
        if cases.is_empty() {
            return self.jump(default);
        }
        self.line(format_args!("switch {index}, label {default} [{cases} ]"));
    }

    /// Splits a long block, since instruction selection takes time that is quadratic in a block's accesses. It uses
    /// `callbr`, because LLVM would undo a plain jump.
    pub fn end_block_if_long(&self) {
        const LONG_BYTES: usize = 40 << 10;
        if self.blocks.borrow()[self.current().0 as usize].body.len() > LONG_BYTES {
            let next = self.label();
            self.line(format_args!("callbr void asm \"\", \"\"() to label {next} []"));
            self.start(next);
        }
    }

    pub fn branch(&self, condition: Operand, weights: BranchWeights, [taken, other]: [Label; 2]) {
        let weights = match weights {
            BranchWeights::Unknown => "",
            BranchWeights::Likely => ", !prof !1",
            BranchWeights::VeryLikely => ", !prof !2",
            BranchWeights::Unlikely => ", !prof !{!\"branch_weights\", i32 1, i32 1000}",
        };
        self.line(format_args!("br {condition}, label {taken}, label {other}{weights}"));
    }

    /// Writes an `if` with an `else`. `arm` is called for true and then for false, and must return the same number of
    /// values both times.
    pub fn if_else(
        &self,
        condition: Operand,
        weights: BranchWeights,
        arm: impl Fn(bool) -> Vec<Operand>,
    ) -> Vec<Operand> {
        if condition.as_constant().is_some() {
            return arm(condition.is_true());
        }
        let labels = [self.label(), self.label()];
        let join = self.label();
        self.branch(condition, weights, labels);
        let [(then, from_then), (otherwise, from_otherwise)] = labels.map(|label| {
            self.start(label);
            let values = arm(label == labels[0]);
            self.jump(join);
            (values, self.current())
        });
        self.start(join);
        let merge = |(then, otherwise): (Operand, Operand)| {
            let result = self.local(then.ty);
            self.phi(join, result, [(then, from_then), (otherwise, from_otherwise)]);
            result
        };
        then.into_iter().zip(otherwise).map(merge).collect()
    }

    /// Continues if `condition` holds, as it nearly always does. Otherwise runs the code that `leave` writes, which
    /// must end its block.
    pub fn require(&self, condition: Operand, leave: impl FnOnce()) {
        let labels = [self.label(), self.label()];
        self.branch(condition, BranchWeights::VeryLikely, labels);
        self.start(labels[1]);
        leave();
        self.start(labels[0]);
    }
}

/// Instructions.
impl Writer {
    pub fn binary(&self, op: &str, left: Operand, right: Operand) -> Operand {
        self.assign(left.ty, format_args!("{op} {left}, {right:#}"))
    }

    pub fn with_constant(&self, op: &str, left: Operand, right: u64) -> Operand {
        self.binary(op, left, left.ty.constant(right))
    }

    /// The conjunction of two booleans.
    pub fn both(&self, left: Operand, right: Operand) -> Operand {
        match (left.is_true(), right.is_true()) {
            (true, _) => right,
            (_, true) => left,
            _ => self.binary("and", left, right),
        }
    }

    /// `op` is such as `icmp slt`.
    pub fn compare(&self, op: &str, left: Operand, right: Operand) -> Operand {
        self.assign(left.ty.with_bits(1), format_args!("{op} {left}, {right:#}"))
    }

    pub fn select(&self, condition: Operand, then: Operand, otherwise: Operand) -> Operand {
        if condition.is_true() {
            then
        } else {
            self.assign(then.ty, format_args!("select {condition}, {then}, {otherwise}"))
        }
    }

    pub fn cast(&self, op: &str, value: Operand, ty: Ty) -> Operand {
        if value.ty == ty { value } else { self.assign(ty, format_args!("{op} {value} to {ty}")) }
    }

    pub fn bitcast(&self, value: Operand, ty: Ty) -> Operand {
        self.cast("bitcast", value, ty)
    }

    /// Truncates an integer, or extends it with zeros.
    pub fn resize(&self, value: Operand, bits: u32) -> Operand {
        self.cast(if bits < value.ty.bits() { "trunc" } else { "zext" }, value, value.ty.with_bits(bits))
    }

    /// Calls a function, declaring it the first time.
    pub fn call(&self, name: &str, ty: Ty, args: &[Operand]) -> Operand {
        self.declarations
            .borrow_mut()
            .insert(format!("declare {ty} @{name}({})", list(args.iter().map(|arg| arg.ty))));
        self.call_defined(name, ty, args)
    }

    /// Calls a function of this module.
    pub fn call_defined(&self, name: &str, ty: Ty, args: &[Operand]) -> Operand {
        if ty == Ty::VOID {
            self.line(format_args!("call void @{name}({})", list(args)));
            return ty.poison();
        }
        self.assign(ty, format_args!("call {ty} @{name}({})", list(args)))
    }

    /// Inline assembly that only computes its result.
    pub fn pure_assembly(&self, ty: Ty, text: &str, constraints: &str, args: &[Operand]) -> Operand {
        self.assign(
            ty,
            format_args!(
                "call {ty} asm \"{text}\", \"{constraints}\"({}) nounwind willreturn memory(none)",
                list(args)
            ),
        )
    }

    /// Inline assembly that stays where it is, in the order of memory accesses and in the flow of control.
    pub fn assembly(&self, ty: Ty, text: &str, constraints: &str, args: &[Operand]) -> Operand {
        let constraints =
            list([constraints, "~{memory}"].into_iter().filter(|part| !part.is_empty())).replace(' ', "");
        let call = format!(
            "call {ty} asm sideeffect \"{text}\", \"{constraints}\"({}) convergent nounwind",
            list(args)
        );
        if ty == Ty::VOID {
            self.line(format_args!("{call}"));
            return ty.poison();
        }
        self.assign(ty, format_args!("{call}"))
    }

    /// Inline assembly that all of a warp runs together. Its results come first, and all its operands are in one `class`
    /// of register.
    pub fn assembly_with_results(
        &self,
        ty: Ty,
        results: usize,
        text: &str,
        class: &str,
        args: &[Operand],
    ) -> Vec<Operand> {
        let types = format!("{{ {} }}", list(vec![ty; results]));
        let constraints = format!("={class},").repeat(results) + &vec![class; args.len()].join(",");
        let call = format!(
            "call {types} asm sideeffect \"{text}\", \"{constraints}\"({}) convergent nounwind",
            list(args)
        );
        let all = self.assign(ty, format_args!("{call}"));
        (0..results)
            .map(|index| self.assign(ty, format_args!("extractvalue {types} {all:#}, {index}")))
            .collect()
    }

    /// Calls `llvm.NAME`, for the type of the first argument, which is also that of the result.
    pub fn intrinsic(&self, name: &str, args: &[Operand]) -> Operand {
        self.call(&format!("llvm.{name}.{}", args[0].ty.suffix()), args[0].ty, args)
    }

    /// `pointer + index * scale`. The index is signed, and may be a vector.
    pub fn index(&self, pointer: Operand, index: Operand, scale: u32) -> Operand {
        if index.as_constant() == Some(0) && index.ty.lanes.is_none() {
            return pointer;
        }
        let ty = Ty { lanes: index.ty.lanes, ..pointer.ty };
        self.assign(ty, format_args!("getelementptr [{scale} x i8], {pointer}, {index}"))
    }

    pub fn offset(&self, pointer: Operand, bytes: i64) -> Operand {
        self.index(pointer, Ty::I64.constant(bytes as u64), 1)
    }

    pub fn load(&self, ty: Ty, pointer: Operand, align: u32) -> Operand {
        self.assign(ty, format_args!("load {ty}, {pointer}, align {align}"))
    }

    /// A load from memory that does not change while the function runs.
    pub fn load_invariant(&self, ty: Ty, pointer: Operand, align: u32) -> Operand {
        self.assign(ty, format_args!("load {ty}, {pointer}, align {align}, !invariant.load !0"))
    }

    pub fn load_volatile(&self, ty: Ty, pointer: Operand, align: u32) -> Operand {
        self.assign(ty, format_args!("load volatile {ty}, {pointer}, align {align}"))
    }

    /// Returns the old value. `ordering` is the scope and both orderings, in LLVM's syntax.
    pub fn compare_and_swap(
        &self,
        pointer: Operand,
        [expected, new]: [Operand; 2],
        ordering: &str,
    ) -> Operand {
        let pair = self.assign(new.ty, format_args!("cmpxchg {pointer}, {expected}, {new} {ordering}"));
        self.assign(new.ty, format_args!("extractvalue {{ {}, i1 }} {pair:#}, 0", new.ty))
    }

    /// Applies `update` to a location in a compare-and-swap loop, and returns the old value.
    pub fn update(
        &self,
        ty: Ty,
        pointer: Operand,
        ordering: &str,
        update: impl Fn(Operand) -> Operand,
    ) -> Operand {
        let first = self.load_volatile(ty, pointer, ty.bits() / 8);
        let before = self.current();
        let [header, done] = [self.label(), self.label()];
        let expected = self.local(ty);
        self.jump(header);
        self.start(header);
        let found = self.compare_and_swap(pointer, [expected, update(expected)], ordering);
        self.phi(header, expected, [(first, before), (found, header)]);
        self.branch(self.compare("icmp eq", found, expected), BranchWeights::Likely, [done, header]);
        self.start(done);
        found
    }

    pub fn store_volatile(&self, value: Operand, pointer: Operand, align: u32) {
        self.line(format_args!("store volatile {value}, {pointer}, align {align}"));
    }

    pub fn store(&self, value: Operand, pointer: Operand, align: u32) {
        self.line(format_args!("store {value}, {pointer}, align {align}"));
    }
}

/// Vectors.
impl Writer {
    pub fn vector(&self, element: Ty, lanes: impl IntoIterator<Item = u64>) -> Operand {
        let lanes: Vec<Operand> = lanes.into_iter().map(|bits| element.constant(bits)).collect();
        let ty = element.times(lanes.len() as u32);
        self.assign(ty, format_args!("bitcast {ty} <{}> to {ty}", list(lanes)))
    }

    /// Broadcasts a scalar. A vector is returned unchanged.
    pub fn splat(&self, value: Operand, lanes: u32) -> Operand {
        match value.as_constant() {
            _ if value.ty.lanes.is_some() => value,
            Some(bits) => value.ty.times(lanes).constant(bits),
            None => {
                let ty = value.ty.times(lanes);
                let first = self.insert(ty.poison(), value, 0);
                self.assign(
                    ty,
                    format_args!(
                        "shufflevector {first}, {}, {}",
                        ty.poison(),
                        Ty::I32.times(lanes).constant(0)
                    ),
                )
            }
        }
    }

    pub fn insert(&self, vector: Operand, value: Operand, lane: u32) -> Operand {
        self.assign(vector.ty, format_args!("insertelement {vector}, {value}, i32 {lane}"))
    }

    pub fn extract(&self, vector: Operand, lane: Operand) -> Operand {
        self.assign(vector.ty.one_lane(), format_args!("extractelement {vector}, {lane}"))
    }

    /// Lanes of `first` and then `second`, by their numbers.
    pub fn shuffle_two(
        &self,
        first: Operand,
        second: Operand,
        lanes: impl IntoIterator<Item = u32>,
    ) -> Operand {
        let lanes: Vec<u32> = lanes.into_iter().collect();
        let count = lanes.len() as u32;
        if lanes.iter().copied().eq(0..first.ty.count()) {
            return first;
        }
        let lanes = list(lanes.into_iter().map(|lane| Ty::I32.constant(lane.into())));
        self.assign(
            first.ty.times(count),
            format_args!("shufflevector {first}, {second}, <{count} x i32> <{lanes}>"),
        )
    }

    pub fn shuffle(&self, vector: Operand, lanes: impl IntoIterator<Item = u32>) -> Operand {
        match vector.as_constant() {
            Some(bits) => vector.ty.times(lanes.into_iter().count() as u32).constant(bits),
            None => self.shuffle_two(vector, vector.ty.poison(), lanes),
        }
    }

    /// Vectors of one type, end to end. Poison pads their number to a power of two.
    pub fn concatenate(&self, vectors: &[Operand]) -> Operand {
        if let [only] = *vectors {
            return only;
        }
        let join = |pair: &[Operand]| {
            self.shuffle_two(
                pair[0],
                pair.get(1).copied().unwrap_or(pair[0].ty.poison()),
                0..2 * pair[0].ty.count(),
            )
        };
        self.concatenate(&vectors.chunks(2).map(join).collect::<Vec<_>>())
    }

    /// Builds a vector of `count` elements, `step` at a time. `piece` takes the number of its first element.
    pub fn piecewise(&self, count: u32, step: u32, piece: impl Fn(u32) -> Operand) -> Operand {
        self.concatenate(&(0..count).step_by(step as usize).map(piece).collect::<Vec<_>>())
    }

    /// The 64-bit integers with these halves.
    pub fn pack(&self, low: Operand, high: Operand) -> Operand {
        match low.ty.lanes {
            Some(lanes) => self.bitcast(
                self.shuffle_two(low, high, (0..lanes).flat_map(|lane| [lane, lanes + lane])),
                low.ty.with_bits(64),
            ),
            None => {
                self.binary("or", self.resize(low, 64), self.with_constant("shl", self.resize(high, 64), 32))
            }
        }
    }

    pub fn high_half(&self, whole: Operand) -> Operand {
        self.resize(self.with_constant("lshr", whole, 32), 32)
    }

    pub fn to_pointer(&self, address: Operand, space: u32) -> Operand {
        self.cast("inttoptr", address, Ty { element: Element::Pointer(space), ..address.ty })
    }
}
