//! The text form of the IR.

use std::fmt::{self, Display, Formatter};

use crate::{Block, Coherence, Function, Op, Terminator, Type, Value};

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

impl Display for Op {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let access = |name: &str, access: crate::Access| match access.coherence {
            Coherence::Plain => format!("{name}.{}", snake_case(access.space)),
            other => format!("{name}.{}.{}", snake_case(access.space), snake_case(other)),
        };
        formatter.write_str(&match *self {
            Op::Const(bits) if bits < 4096 => bits.to_string(),
            Op::Const(bits) => format!("{bits:#x}"),
            Op::Input(input) => snake_case(input),
            Op::Unary(op) => snake_case(op),
            Op::Binary(op) => snake_case(op),
            Op::Compare(op) => snake_case(op),
            Op::Math(op) => snake_case(op),
            Op::Load(how) => access("load", how),
            Op::Store(how) => access("store", how),
            Op::Address { scale } => format!("address.{scale}"),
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

impl Function {
    fn operand(&self, value: Value) -> String {
        match self[value].op {
            Op::Const(bits) if self[value].ty == Type::Bool => (bits != 0).to_string(),
            op if op.is_floating() => op.to_string(),
            _ => value.to_string(),
        }
    }

    /// One instruction, as the function's text has it.
    pub fn line(&self, value: Value) -> String {
        let inst = &self[value];
        let mut operands: Vec<String> = inst.args.iter().map(|&arg| self.operand(arg)).collect();
        if inst.op == Op::Phi {
            let edges = operands.iter_mut().zip(&self[inst.block].predecessors);
            edges.for_each(|(operand, from)| *operand = format!("{from}: {operand}"));
        }
        let result = if inst.ty == Type::Void { String::new() } else { format!("{value}: {} = ", inst.ty) };
        format!("{result}{} {}", inst.op, operands.join(", ")).trim_end().to_owned()
    }
}

impl Display for Function {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "kernel {}, {} lanes", self.signature.name, self.lanes)?;
        for (index, lanes) in self.patterns.iter().enumerate() {
            writeln!(
                formatter,
                "pattern.{index} = {:?}",
                lanes.iter().map(|&lane| lane as i64).collect::<Vec<_>>()
            )?;
        }
        for block in self.block_ids() {
            writeln!(formatter, "{block}:  ; at {:#x}", self[block].origin)?;
            for value in self[block].values() {
                writeln!(formatter, "    {}", self.line(value))?;
            }
            match self[block].terminator {
                Terminator::Jump(target) => writeln!(formatter, "    jump {target}"),
                Terminator::Branch(condition, [taken, other]) => {
                    writeln!(formatter, "    branch {}, {taken}, {other}", self.operand(condition))
                }
                Terminator::Return => writeln!(formatter, "    return"),
                Terminator::Trap(trap) => {
                    writeln!(formatter, "    trap {:?}", self.traps[trap as usize].message)
                }
            }?;
        }
        Ok(())
    }
}
