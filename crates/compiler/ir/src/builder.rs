//! Adds instructions to a function, and folds each one as it is added.

use std::cell::{Cell, Ref, RefCell, RefMut};

use rustc_hash::FxHashMap;

use crate::{AccessFlags, Args, Block, Expr, Function, Input, Op, Terminator, Type, Value, fold};

type ValueTable = FxHashMap<(Op, Type, Args), Value>;

/// Its methods take `&self`, so that calls can nest in one expression.
pub struct Builder {
    function: RefCell<Function>,
    block: Cell<Block>,
    origin: Cell<u32>,
    /// The pure instructions that may be used again, during [`Self::sharing_values`].
    shared: RefCell<Option<ValueTable>>,
}

impl Builder {
    pub fn new(function: Function) -> Self {
        Self { function: function.into(), block: Block::ENTRY.into(), origin: 0.into(), shared: None.into() }
    }

    pub fn finish(self) -> Function {
        self.function.into_inner()
    }

    /// Drop the borrow before building anything more.
    pub fn function(&self) -> Ref<'_, Function> {
        self.function.borrow()
    }

    pub fn function_mut(&self) -> RefMut<'_, Function> {
        self.function.borrow_mut()
    }

    pub fn block(&self) -> Block {
        self.block.get()
    }

    /// New instructions go at the end of `block`.
    pub fn move_to(&self, block: Block) {
        self.block.set(block);
    }

    pub fn set_origin(&self, origin: u32) {
        self.origin.set(origin);
    }

    pub fn add_block(&self) -> Block {
        self.function_mut().add_block(self.origin.get())
    }

    pub fn terminate(&self, terminator: Terminator) {
        self.function_mut().terminate(self.block(), terminator);
    }

    pub fn expr(&self, value: Value) -> Expr<'_> {
        Expr::new(self, value)
    }

    pub fn emit<'b>(&'b self, op: Op, ty: Type, args: &[Expr<'b>]) -> Expr<'b> {
        fold::simplify(self, op, ty, args).unwrap_or_else(|| {
            let args: Args = args.iter().map(|arg| arg.value).collect();
            let create = |args: &[Value]| {
                let mut function = self.function_mut();
                let value = function.create(self.block(), self.origin.get(), op, ty, args);
                function[self.block()].body.push(value);
                value
            };
            self.expr(match self.shared.borrow_mut().as_mut().filter(|_| op.is_pure()) {
                Some(shared) => *shared.entry((op, ty, args)).or_insert_with_key(|(.., args)| create(args)),
                None => create(&args),
            })
        })
    }

    /// While `build` runs, a pure instruction that equals an earlier one is not made again. So each block in which
    /// it emits anything must dominate those in which it emits later. A nested call shares nothing with it.
    pub fn sharing_values<T>(&self, build: impl FnOnce() -> T) -> T {
        const USUAL_VALUES: usize = 112;
        let outer =
            self.shared.replace(Some(FxHashMap::with_capacity_and_hasher(USUAL_VALUES, Default::default())));
        let built = build();
        self.shared.replace(outer);
        built
    }

    /// Emits an operation that has no arguments and no result.
    pub fn effect(&self, op: Op) {
        self.emit(op, Type::Void, &[]);
    }

    pub fn constant(&self, ty: Type, bits: u64) -> Expr<'_> {
        self.expr(self.function_mut().constant(ty, bits))
    }

    pub fn bool(&self, value: bool) -> Expr<'_> {
        self.constant(Type::Bool, value.into())
    }

    pub fn u32(&self, bits: u32) -> Expr<'_> {
        self.constant(Type::I32, bits.into())
    }

    pub fn u64(&self, bits: u64) -> Expr<'_> {
        self.constant(Type::I64, bits)
    }

    /// The float of `ty`'s width that is nearest to `value`.
    pub fn float(&self, ty: Type, value: f64) -> Expr<'_> {
        let bits = match ty {
            Type::I16 => half::f16::from_f64(value).to_bits().into(),
            Type::I32 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        };
        self.constant(ty, bits)
    }

    pub fn undefined(&self, ty: Type) -> Expr<'_> {
        self.expr(self.function_mut().unpinned(Op::Undefined, ty))
    }

    pub fn input(&self, input: Input) -> Expr<'_> {
        self.expr(self.function_mut().unpinned(Op::Input(input), input.ty()))
    }

    pub fn pattern(&self, ty: Type, lanes: &[u64]) -> Expr<'_> {
        self.expr(self.function_mut().pattern(ty, lanes))
    }

    pub fn load<'b>(&'b self, access: AccessFlags, ty: Type, mask: Expr<'b>, address: Expr<'b>) -> Expr<'b> {
        self.emit(Op::Load(access), ty, &[mask, address])
    }

    pub fn store<'b>(&'b self, access: AccessFlags, mask: Expr<'b>, address: Expr<'b>, values: &[Expr<'b>]) {
        self.emit(Op::Store(access), Type::Void, &[&[mask, address], values].concat());
    }
}
