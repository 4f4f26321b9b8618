//! Finds the pointer that an address was made from, so that an overrun into another allocation is found too.

use coxa_ir::analysis::DominatorTree;
use coxa_ir::{Binary, Function, Input, Op, Unary, Value};

const MAX_TERMS: usize = 16;

/// The terms of a sum that could be pointers, if there are no more than two. Each is defined where the address is.
pub fn candidates(function: &Function, dominators: &DominatorTree, address: Value) -> Vec<Value> {
    let mut pending = vec![address];
    let mut found = Vec::new();
    for _ in 0..MAX_TERMS {
        let Some(value) = pending.pop() else { return if found.len() <= 2 { found } else { Vec::new() } };
        let inst = &function[value];
        match inst.op {
            Op::Binary(Binary::Add) => pending.extend(&inst.args),
            // A scalar load clears the low two bits of its base.
            Op::Binary(Binary::And) if function.constant_of(inst.args[1]) == Some(!3) => {
                pending.push(inst.args[0])
            }
            // Adding the difference of two pointers can rightly move a pointer into another allocation.
            Op::Binary(Binary::Sub) => break,
            Op::Const(_)
            | Op::Unary(Unary::ZeroExtend | Unary::SignExtend)
            | Op::Binary(Binary::ShiftLeft | Binary::Mul) => {}
            _ => match induction_start(function, dominators, value) {
                Some(start) => pending.push(start),
                None => found.push(value),
            },
        }
    }
    Vec::new()
}

/// Whether an address is a pointer, or that plus a constant.
pub fn is_near(function: &Function, address: Value, pointer: Value) -> bool {
    let inst = &function[address];
    address == pointer
        || inst.op == Op::Binary(Binary::Add)
            && inst.args[0] == pointer
            && function.constant_of(inst.args[1]).is_some()
}

/// The term of a sum that is a fixed address in the code object's image.
pub fn address_in_image(function: &Function, address: Value) -> Option<Value> {
    let terms = |value: Value| {
        Some(&function[value]).filter(|inst| inst.op == Op::Binary(Binary::Add)).map(|inst| &inst.args)
    };
    let is_fixed = |&value: &Value| {
        let less_constant = |&value: &Value| {
            terms(value).filter(|terms| function.constant_of(terms[1]).is_some()).map(|terms| terms[0])
        };
        let mut chain = std::iter::successors(Some(value), less_constant).take(MAX_TERMS);
        chain.any(|value| function[value].op == Op::Input(Input::ImageBase))
    };
    let mut pending = vec![address];
    for _ in 0..MAX_TERMS {
        let value = pending.pop()?;
        if is_fixed(&value) {
            return Some(value);
        }
        pending.extend(terms(value).into_iter().flatten());
    }
    None
}

/// The initial value of an induction variable: a phi that the loop only adds to.
fn induction_start(function: &Function, dominators: &DominatorTree, phi: Value) -> Option<Value> {
    let inst = Some(&function[phi]).filter(|inst| inst.op == Op::Phi)?;
    let is_step =
        |arg: Value| function[arg].op == Op::Binary(Binary::Add) && function[arg].args.contains(&phi);
    let mut edges = inst
        .args
        .iter()
        .zip(&function[inst.block].predecessors)
        .filter(|&(&arg, &from)| !(dominators.dominates(inst.block, from) && is_step(arg)));
    edges.next().filter(|_| edges.next().is_none()).map(|(&start, _)| start)
}
