//! Finds what an address in shared or private memory is made from, so that the checker can tell which array is meant.
//!
//! A *direct* address is a constant plus indices. A term counts as an index only if it has been scaled, or is a
//! work-item's ID, since nothing else tells it from a pointer. So this declines an address that is loaded, and one that
//! is chosen between two constants.

use coxa_ir::{Binary, Builder, Compare, Expr, Function, Input, Op, SHARED_APERTURE, Space, Unary, Value};

use super::protocol::{DIRECT, POINTER};

/// The most instructions that are looked at for one address.
const BUDGET: u32 = 96;

#[derive(Clone, Copy)]
pub enum Anchor {
    Direct(u32),
    /// The address is this value plus indices.
    Pointer(Value),
}

/// What a value is, apart from the indices in it.
#[derive(Clone, Copy, PartialEq)]
enum Rest {
    Constant(u32),
    /// A phi that is being looked at, after some steps.
    Cycle,
    Undefined,
}

pub fn of(function: &Function, access: Value) -> Option<Anchor> {
    let [mask, address] = [0, 1].map(|index| function[access].args[index]);
    let mut search = Search { function, mask, open: Vec::new(), budget: BUDGET };
    match search.rest(address) {
        // It may be a spill, which has the source line of the access that needs it.
        _ if function.constant_of(address).is_some() => None,
        Some(Rest::Constant(constant)) => Some(Anchor::Direct(constant)),
        // Only unoptimised code keeps its pointers exact, and that reaches LDS through flat accesses.
        _ if function[access].op.space() == Some(Space::Lds) && !is_flat(function, mask) => None,
        _ => search.pointer(address).map(Anchor::Pointer),
    }
}

/// Whether a mask picks the lanes whose addresses are in the aperture of LDS.
fn is_flat(function: &Function, mask: Value) -> bool {
    let tests_aperture = |&value: &Value| {
        function[value].op == Op::Compare(Compare::Equal)
            && function.constant_of(function[value].args[1]) == Some(SHARED_APERTURE.into())
    };
    tests_aperture(&mask) || function[mask].args.iter().any(tests_aperture)
}

struct Search<'f> {
    function: &'f Function,
    mask: Value,
    open: Vec<Value>,
    budget: u32,
}

impl Search<'_> {
    fn rest(&mut self, value: Value) -> Option<Rest> {
        use {Binary::*, Rest::*};
        self.budget = self.budget.checked_sub(1)?;
        let inst = &self.function[value];
        let args = &inst.args;
        let ones = |index: usize| self.function[args[index]].known_bits.maybe_ones;
        match inst.op {
            Op::Const(bits) => Some(Constant(bits as u32)),
            Op::Undefined => Some(Undefined),
            _ if self.is_index(value) => Some(Constant(0)),
            Op::Unary(Unary::Truncate | Unary::ZeroExtend | Unary::SignExtend) | Op::Binary(Pack) => {
                self.rest(args[0])
            }
            Op::Binary(op @ (Add | Sub | Or)) if op != Or || ones(0) & ones(1) == 0 => {
                match (self.rest(args[0])?, self.rest(args[1])?) {
                    (Constant(a), Constant(b)) => {
                        Some(Constant(if op == Sub { a.wrapping_sub(b) } else { a.wrapping_add(b) }))
                    }
                    (Cycle, Constant(_)) => Some(Cycle),
                    (Constant(_), Cycle) if op != Sub => Some(Cycle),
                    _ => None,
                }
            }
            Op::Merge if args[0] == self.mask && self.open.is_empty() => self.rest(args[1]),
            Op::Merge | Op::Select => self.either(&args[1..]),
            Op::Phi if self.open.contains(&value) => Some(Cycle),
            Op::Phi => {
                self.open.push(value);
                let rest = self.either(args);
                self.open.pop();
                rest
            }
            _ => None,
        }
    }

    fn either(&mut self, choices: &[Value]) -> Option<Rest> {
        choices.iter().try_fold(Rest::Undefined, |known, &choice| match (known, self.rest(choice)?) {
            (Rest::Constant(a), Rest::Constant(b)) => (a == b).then_some(known),
            (Rest::Constant(_), _) | (_, Rest::Undefined) => Some(known),
            (_, other) => Some(other),
        })
    }

    fn is_index(&self, value: Value) -> bool {
        let function = self.function;
        let inst = &function[value];
        let is_scaled = |value: Value| match function[value].op {
            Op::Binary(Binary::ShiftLeft | Binary::ShiftRight) => {
                function.constant_of(function[value].args[1]).is_some()
            }
            op => op == Op::Binary(Binary::Mul),
        };
        // Compilers choose between two addresses by shifting a condition.
        let is_choice = inst.known_bits.maybe_ones.is_power_of_two();
        match inst.op {
            Op::Input(Input::WorkItemId(_)) => true,
            Op::Unary(Unary::Truncate) => is_scaled(inst.args[0]) && !is_choice,
            Op::Binary(Binary::And) => is_scaled(inst.args[0]) && !is_choice,
            _ => is_scaled(value) && !is_choice,
        }
    }

    /// The one term of a sum that is no index, if it has an index and no constant.
    fn pointer(&self, mut address: Value) -> Option<Value> {
        let function = self.function;
        let mut has_index = false;
        loop {
            let inst = &function[address];
            let is_index = |side: &usize| {
                let term = &function[inst.args[*side]];
                let is_extended = matches!(term.op, Op::Unary(Unary::SignExtend | Unary::ZeroExtend));
                self.is_index(inst.args[*side]) || is_extended && term.ty != function[term.args[0]].ty
            };
            address = match inst.op {
                Op::Unary(Unary::Truncate) => inst.args[0],
                Op::Merge if inst.args[0] == self.mask => inst.args[1],
                Op::Binary(Binary::Add) => {
                    has_index = true;
                    inst.args[1 - [0, 1].into_iter().find(is_index)?]
                }
                _ => return has_index.then_some(address),
            };
        }
    }
}

impl Anchor {
    /// In each lane, as [`super::protocol`] has it.
    pub fn for_probe(self, builder: &Builder) -> Expr<'_> {
        match self {
            Self::Direct(constant) => builder.u32(constant).pack(builder.u32(DIRECT)),
            Self::Pointer(pointer) => builder.expr(pointer).low().pack(builder.u32(POINTER)),
        }
    }

    /// In the first active lane.
    pub fn for_screen(self, access: Expr<'_>) -> Expr<'_> {
        let all = self.for_probe(access.builder);
        if all.constant().is_some() { all } else { access.arg(0).first_lane(all.low()).pack(all.high()) }
    }
}
