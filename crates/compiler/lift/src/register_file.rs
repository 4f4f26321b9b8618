//! Where a fragment keeps its registers. A block reads each from the wave's register file when it first needs it, and
//! writes back those that it changed when it ends.

use std::cell::RefCell;

use coxa_ir::{Builder, Expr, Op, Type, register};
use coxa_isa::sgpr;
use rustc_hash::FxHashMap;

use crate::registers::Register;

const EXEC: u16 = sgpr::EXEC as u16;

#[derive(Clone, Default)]
pub(crate) struct RegisterFile<'b> {
    /// Each value, and whether the block has changed it.
    known: RefCell<FxHashMap<Register, (Expr<'b>, bool)>>,
}

impl<'b> RegisterFile<'b> {
    pub fn read(&self, builder: &'b Builder, register: Register) -> Expr<'b> {
        let load = |number| builder.emit(Op::ReadRegister(number), Type::I32, &[]);
        let loaded = || match register {
            Register::Scc => load(register::SCC).differs(0),
            Register::Exec if builder.function().lanes == 32 => load(EXEC).lane_bit(),
            Register::Exec => load(EXEC).pack(load(EXEC + 1)).lane_bit(),
            _ => load(number(register)),
        };
        self.known.borrow_mut().entry(register).or_insert_with(|| (loaded(), false)).0
    }

    pub fn write(&self, register: Register, value: Expr<'b>) {
        let mut known = self.known.borrow_mut();
        if known.get(&register).is_none_or(|&(old, _)| old != value) {
            known.insert(register, (value, true));
        }
    }

    /// Says what the file is known to hold.
    pub fn assume(&self, register: Register, value: Expr<'b>) {
        self.known.borrow_mut().insert(register, (value, false));
    }

    /// The register's value, if the block has changed it.
    pub fn changed(&self, register: Register) -> Option<Expr<'b>> {
        self.known.borrow().get(&register).and_then(|&(value, is_changed)| is_changed.then_some(value))
    }

    /// Writes those that are live. The interpreter makes all the writes at once, so its blocks read nothing after this.
    pub fn write_back(&self, builder: &'b Builder, is_live: impl Fn(u16) -> bool) {
        let mut writes = Vec::new();
        let known = self.known.borrow();
        let mut changed: Vec<_> = known.iter().filter(|(_, (_, is_changed))| *is_changed).collect();
        changed.sort_unstable_by_key(|&(&register, _)| register);
        for (&register, &(value, _)) in changed {
            let value = if register == Register::Exec { value.ballot() } else { value };
            writes.push((number(register), value.low()));
            writes.extend((value.ty() == Type::I64).then(|| (number(register) + 1, value.high())));
        }
        for (number, value) in writes.into_iter().filter(|&(number, _)| is_live(number)) {
            builder.emit(Op::WriteRegister(number), Type::Void, &[value]);
        }
    }

    /// Forgets what has been read since the copy was made.
    pub fn restore(&self, copy: Self) {
        self.known.swap(&copy.known);
    }

    /// For the next block.
    pub fn forget(&self) {
        self.known.borrow_mut().clear();
    }
}

fn number(register: Register) -> u16 {
    match register {
        Register::Scalar(number) => number.into(),
        Register::Vector(number) => register::FIRST_VECTOR + number,
        Register::Accumulator(number) => register::FIRST_ACCUMULATOR + u16::from(number),
        Register::Scc => register::SCC,
        Register::Exec => EXEC,
        Register::JumpSource => register::JUMP_SOURCE,
        Register::Fragment(number) => number,
        Register::ModeBit(_) | Register::JumpTarget => unreachable!("a fragment has no {register:?}"),
    }
}
