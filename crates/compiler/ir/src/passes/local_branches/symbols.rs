//! Symbolic values for one lane that is outside a branch's mask. Equal symbols mean equal values in that lane.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::{Bdd, BddManager};
use crate::{Binary, Function, Op, Type, Unary, Value};

/// How deep the boolean logic before the branch is expanded.
const MAX_DEPTH: u32 = 6;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// A boolean, ANDed with the condition that the lane is outside the mask.
    Logic(Bdd),
    /// What this value was at the branch.
    Before(Value),
    Computed(u32),
}

pub const FALSE: Symbol = Symbol::Logic(Bdd::FALSE);

pub type Symbols = SmallVec<[Symbol; 4]>;

pub struct Lane<'f> {
    function: &'f Function,
    bdds: BddManager,
    outside_mask: Bdd,
    logic: FxHashMap<Value, Bdd>,
    computed: FxHashMap<(Op, Type, Symbols), Symbol>,
    count: u32,
}

impl<'f> Lane<'f> {
    pub fn outside(function: &'f Function, mask: Value) -> Option<Self> {
        let mut lane = Self {
            function,
            bdds: BddManager::default(),
            outside_mask: Bdd::TRUE,
            logic: FxHashMap::default(),
            computed: FxHashMap::default(),
            count: 0,
        };
        let mask = lane.logic_before(mask, 0);
        lane.outside_mask = lane.bdds.not(mask)?;
        Some(lane)
    }

    /// A new symbol, which equals no other.
    pub fn unknown(&mut self, ty: Type) -> Symbol {
        let variable = (ty == Type::Bool).then(|| self.bdds.new_variable());
        self.count += 1;
        variable.and_then(|variable| self.boolean(variable)).unwrap_or(Symbol::Computed(self.count))
    }

    /// What a value was at the branch.
    pub fn before(&mut self, value: Value) -> Symbol {
        let inst = &self.function[value];
        if inst.ty == Type::Bool {
            let logic = self.logic_before(value, 0);
            return self.boolean(logic).unwrap_or(Symbol::Before(value));
        }
        Symbol::Before(value)
    }

    pub fn compute(&mut self, op: Op, ty: Type, args: Symbols) -> Symbol {
        let logic = args.iter().map(|&arg| if let Symbol::Logic(logic) = arg { Some(logic) } else { None });
        if let Some(logic) = logic.collect::<Option<SmallVec<[Bdd; 3]>>>()
            && let Some(symbol) = self.apply(op, &logic).and_then(|result| self.boolean(result))
        {
            return symbol;
        }
        match (op, args.as_slice()) {
            (Op::Select | Op::Merge, &[condition, then, otherwise])
                if condition == FALSE || then == otherwise =>
            {
                otherwise
            }
            (Op::Select | Op::Merge, &[condition, then, _])
                if condition == Symbol::Logic(self.outside_mask) =>
            {
                then
            }
            _ if is_lane_wise(op) => {
                let fresh = self.unknown(ty);
                *self.computed.entry((op, ty, args)).or_insert(fresh)
            }
            _ => self.unknown(ty),
        }
    }

    fn boolean(&mut self, logic: Bdd) -> Option<Symbol> {
        self.bdds.and(logic, self.outside_mask).map(Symbol::Logic)
    }

    fn logic_before(&mut self, value: Value, depth: u32) -> Bdd {
        if let Some(&known) = self.logic.get(&value) {
            return known;
        }
        let inst = &self.function[value];
        let is_logic =
            inst.op.is_arithmetic() && inst.args.iter().all(|&arg| self.function[arg].ty == Type::Bool);
        let known = match inst.op {
            Op::Const(bits) => Some(if bits == 0 { Bdd::FALSE } else { Bdd::TRUE }),
            op if is_logic && depth < MAX_DEPTH => {
                let args: SmallVec<[Bdd; 3]> =
                    inst.args.iter().map(|&arg| self.logic_before(arg, depth + 1)).collect();
                self.apply(op, &args)
            }
            _ => None,
        };
        let logic = known.unwrap_or_else(|| self.bdds.new_variable());
        self.logic.insert(value, logic);
        logic
    }

    fn apply(&mut self, op: Op, args: &[Bdd]) -> Option<Bdd> {
        let bdds = &mut self.bdds;
        match (op, args) {
            (Op::Unary(Unary::Not), &[a]) => bdds.not(a),
            (Op::Binary(Binary::And), &[a, b]) => bdds.and(a, b),
            (Op::Binary(Binary::Or), &[a, b]) => bdds.or(a, b),
            (Op::Binary(Binary::Xor), &[a, b]) => bdds.not(b).and_then(|not_b| bdds.ite(a, not_b, b)),
            (Op::Select | Op::Merge, &[condition, a, b]) => bdds.ite(condition, a, b),
            _ => None,
        }
    }
}

/// Whether a lane's result depends only on its own arguments.
pub fn is_lane_wise(op: Op) -> bool {
    op.is_arithmetic()
        || matches!(op, Op::Math(_) | Op::Part(_) | Op::LaneBit | Op::WriteLane)
        || op.space().is_some() && op.is_pure()
}
