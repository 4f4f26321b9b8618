//! Writes a function as text. The alternate form, `{:#}`, adds each integer's known bits as a comment.

use std::fmt::{self, Display, Formatter};

use super::tokens::is_in_word;
use super::{DEFAULT_LANES, blank, implied_type, settings};
use crate::{Block, Coherence, Function, KnownBits, Op, Stage, Terminator, TrapKind, Type, Value};

impl Display for Value {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "v{}", self.0)
    }
}

impl Display for Block {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "b{}", self.0)
    }
}

impl Display for Type {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str(&snake_case(self))
    }
}

impl Display for Stage {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str(&snake_case(self))
    }
}

impl Display for Op {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let access = |name: &str, access: crate::AccessFlags| match access.coherence {
            Coherence::Plain => format!("{name}.{}", snake_case(access.space)),
            other => format!("{name}.{}.{}", snake_case(access.space), snake_case(other)),
        };
        formatter.write_str(&match *self {
            Op::Const(bits) => number(bits),
            Op::Input(input) => snake_case(input),
            Op::Unary(op) => snake_case(op),
            Op::Binary(op) => snake_case(op),
            Op::Compare(op) => snake_case(op),
            Op::Math(op) => snake_case(op),
            Op::Load(how) => access("load", how),
            Op::Store(how) => access("store", how),
            Op::Address { scale } => format!("address.{scale}"),
            Op::Screen(question) => format!("screen.{}", question.0),
            other => snake_case(other),
        })
    }
}

/// Turns `Atomic(Lds, FloatAdd)` into `atomic.lds.float_add`.
fn snake_case(item: impl fmt::Debug) -> String {
    let mut text = String::new();
    for letter in format!("{item:?}").chars() {
        match letter {
            '(' | ',' => text.push('.'),
            ')' | ' ' => {}
            _ => {
                if letter.is_uppercase() && text.ends_with(char::is_alphanumeric) {
                    text.push('_');
                }
                text.push(letter.to_ascii_lowercase());
            }
        }
    }
    text
}

pub(super) fn number(bits: u64) -> String {
    const MIN_HEXADECIMAL: u64 = 4096;
    if bits < MIN_HEXADECIMAL { bits.to_string() } else { format!("{bits:#x}") }
}

impl Display for KnownBits {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "max {}", number(self.max))?;
        if *self == Self::up_to(self.max, 0) {
            Ok(())
        } else {
            write!(formatter, ", bits {:#x}", self.maybe_ones)
        }
    }
}

impl Function {
    fn operand(&self, value: Value, implied: Type) -> String {
        match (self[value].op, self[value].ty) {
            (Op::Const(bits), Type::Bool) => (bits != 0).to_string(),
            (op, _) if !op.is_unpinned() => value.to_string(),
            (op, ty) if ty == implied || matches!(op, Op::Input(_)) => op.to_string(),
            (op, ty) => format!("{op}:{ty}"),
        }
    }

    /// One instruction, as the function's text has it.
    pub fn line(&self, value: Value) -> String {
        let inst = &self[value];
        let named =
            inst.args.iter().map(|&arg| &self[arg]).find(|arg| !arg.op.is_unpinned()).map(|arg| arg.ty);
        let operand = |(index, &arg)| self.operand(arg, implied_type(self, inst.op, inst.ty, index, named));
        let mut operands: Vec<String> = inst.args.iter().enumerate().map(operand).collect();
        if inst.op == Op::Phi {
            let edges = operands.iter_mut().zip(&self[inst.block].predecessors);
            edges.for_each(|(operand, from)| *operand = format!("{from}: {operand}"));
        }
        let result = if inst.ty == Type::Void { String::new() } else { format!("{value}: {} = ", inst.ty) };
        format!("{result}{} {}", inst.op, operands.join(", ")).trim_end().to_owned()
    }

    fn write_header(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let name = &self.signature.name;
        let lanes = self.lanes;
        if !name.is_empty() && name.chars().all(is_in_word) {
            writeln!(formatter, "kernel {name}, {lanes} lanes")?;
        } else if !name.is_empty() || lanes != DEFAULT_LANES {
            writeln!(formatter, "kernel {name:?}, {lanes} lanes")?;
        }
        let defaults = settings(&blank(String::new(), lanes));
        for (name, value) in settings(self).into_iter().filter(|setting| !defaults.contains(setting)) {
            writeln!(formatter, "{name} = {value}")?;
        }
        for (index, lanes) in self.patterns.iter().enumerate() {
            let lanes: Vec<i64> = lanes.iter().map(|&lane| lane as i64).collect();
            writeln!(formatter, "pattern.{index} = {lanes:?}")?;
        }
        let inputs = self.unpinned.values().map(|&value| &self[value]).filter(|inst| {
            matches!(inst.op, Op::Input(_)) && inst.known_bits != KnownBits::of(self, inst.op, inst.ty, &[])
        });
        let mut assumptions: Vec<String> =
            inputs.map(|inst| format!("assume {} {}", inst.op, inst.known_bits)).collect();
        assumptions.sort();
        assumptions.iter().try_for_each(|line| writeln!(formatter, "{line}"))
    }

    fn last_line(&self, block: Block) -> String {
        match self[block].terminator {
            Terminator::Jump(target) => format!("jump {target}"),
            Terminator::Branch(condition, [taken, other]) => {
                format!("branch {}, {taken}, {other}", self.operand(condition, Type::Bool))
            }
            Terminator::Return => "return".to_owned(),
            Terminator::Trap(index) => {
                let trap = &self.traps[index as usize];
                match trap.kind {
                    TrapKind::Requested => format!("trap {:?}", trap.message),
                    TrapKind::Illegal => format!("trap.illegal {:?}", trap.message),
                }
            }
        }
    }
}

impl Display for Function {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        self.write_header(formatter)?;
        let mut last = self.signature.entry;
        let mut origin = |next: u32| {
            if std::mem::replace(&mut last, next) == next { String::new() } else { format!("  @{next:#x}") }
        };
        for block in self.block_ids() {
            let data = &self[block];
            write!(formatter, "{block}:")?;
            if data.phis.is_empty() && !data.predecessors.is_sorted() {
                let names: Vec<String> = data.predecessors.iter().map(Block::to_string).collect();
                write!(formatter, " from {}", names.join(", "))?;
            }
            writeln!(formatter, "{}", origin(data.origin))?;
            for value in data.values() {
                let inst = &self[value];
                write!(formatter, "    {}{}", self.line(value), origin(inst.origin))?;
                if formatter.alternate() && inst.known_bits != KnownBits::any(inst.ty) {
                    write!(formatter, "  ; {}", inst.known_bits)?;
                }
                writeln!(formatter)?;
            }
            writeln!(formatter, "    {}", self.last_line(block))?;
        }
        Ok(())
    }
}
