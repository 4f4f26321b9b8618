//! Reads a function from its text, and verifies it.

use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

use rustc_hash::FxHashMap;

use super::operands::{Operand, is_value, operation, read_operand, read_type};
use super::tokens::{Tokens, bits};
use super::{DEFAULT_LANES, Setting, blank, implied_type, read_setting};
use crate::analysis::DominatorTree;
use crate::{
    Args, Binary, Block, Function, Inst, KnownBits, Math, Op, Terminator, TrapKind, Type, Value, verify,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    /// The first line is 1.
    pub line: usize,
    pub cause: String,
}

impl Display for ParseError {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "line {}: {}", self.line, self.cause)
    }
}

impl std::error::Error for ParseError {}

fn on(line: usize) -> impl Fn(String) -> ParseError {
    move |cause| ParseError { line, cause }
}

impl FromStr for Function {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut parser = Parser { function: blank(String::new(), DEFAULT_LANES), ..Parser::default() };
        for (line, tokens) in (1..).zip(text.lines().map(Tokens)).filter(|(_, rest)| !rest.peek().is_empty())
        {
            parser.read(line, tokens).map_err(on(line))?;
        }
        parser.finish()
    }
}

/// Names may be used before they are defined, so operands and edges wait until every line has been read.
#[derive(Default)]
struct Parser<'t> {
    function: Function,
    /// The last line that was not empty.
    line: usize,
    /// The address that the last `@` gave.
    origin: u32,
    values: FxHashMap<&'t str, Value>,
    labels: FxHashMap<&'t str, Block>,
    /// The line and operands of each instruction, by its value.
    insts: Vec<(usize, Vec<Operand<'t>>)>,
    blocks: Vec<BlockText<'t>>,
    assumptions: Vec<(Op, Type, KnownBits)>,
}

#[derive(Default)]
struct BlockText<'t> {
    line: usize,
    /// Its predecessors, if their order is given.
    from: Vec<&'t str>,
    /// The line of its terminator.
    end: Option<usize>,
    condition: Option<Operand<'t>>,
    targets: Vec<&'t str>,
}

impl<'t> Parser<'t> {
    fn read(&mut self, line: usize, mut tokens: Tokens<'t>) -> Result<(), String> {
        let is_first = std::mem::replace(&mut self.line, line) == 0;
        let (first, second) = (tokens.peek(), tokens.second());
        let in_header = self.blocks.is_empty();
        if is_first && tokens.take("kernel") {
            self.read_kernel(&mut tokens)?;
        } else if in_header && tokens.take("assume") {
            self.read_assumption(&mut tokens)?;
        } else if in_header && second == "=" && !is_value(first) {
            self.read_setting(&mut tokens)?;
        } else if second == ":" && !is_value(first) {
            self.read_label(&mut tokens)?;
        } else {
            if in_header {
                self.open_block()?;
            }
            if self.blocks.last().is_some_and(|block| block.end.is_some()) {
                return Err("the block has ended, so a label must come next".to_owned());
            }
            match first {
                "jump" | "branch" | "return" | "trap" | "trap.illegal" => {
                    self.read_terminator(&mut tokens)?
                }
                _ => self.read_instruction(&mut tokens)?,
            }
        }
        tokens.end()
    }

    fn read_kernel(&mut self, tokens: &mut Tokens<'t>) -> Result<(), String> {
        let name = if tokens.peek() == "\"" { tokens.string()? } else { tokens.word("a name")?.to_owned() };
        tokens.expect(",")?;
        let lanes = u32::read(tokens)?;
        if !lanes.is_power_of_two() || lanes > 64 {
            return Err(format!("{lanes} lanes is not a power of two up to 64"));
        }
        self.function = blank(name, lanes);
        tokens.expect("lanes")
    }

    fn read_assumption(&mut self, tokens: &mut Tokens<'t>) -> Result<(), String> {
        let word = tokens.word("an input")?;
        let op @ Op::Input(input) = operation(word)? else { return Err(format!("`{word}` is not an input")) };
        tokens.expect("max")?;
        let mut known_bits = KnownBits::up_to(tokens.number(input.ty())?, 0);
        if tokens.take(",") {
            tokens.expect("bits")?;
            known_bits.maybe_ones = tokens.number(input.ty())?;
        }
        self.assumptions.push((op, input.ty(), known_bits));
        Ok(())
    }

    fn read_setting(&mut self, tokens: &mut Tokens<'t>) -> Result<(), String> {
        let name = tokens.word("a setting")?;
        tokens.expect("=")?;
        let Ok(Op::Pattern(index)) = operation(name) else {
            return read_setting(&mut self.function, name, tokens);
        };
        let Function { patterns, lanes, .. } = &mut self.function;
        let pattern = tokens.bracketed(|tokens| tokens.number(Type::I64))?;
        if index as usize != patterns.len() || pattern.len() != *lanes as usize {
            return Err(format!("expected pattern.{}, with {lanes} lanes", patterns.len()));
        }
        patterns.push(pattern);
        Ok(())
    }

    fn block(&self) -> Block {
        Block(self.blocks.len() as u32 - 1)
    }

    fn require_terminator(&self) -> Result<(), String> {
        let has_ended = self.blocks.last().is_some_and(|block| block.end.is_some());
        if has_ended { Ok(()) } else { Err("expected `jump`, `branch`, `return` or `trap`".to_owned()) }
    }

    fn open_block(&mut self) -> Result<(), String> {
        let Function { lanes, signature, .. } = &self.function;
        if !self.blocks.is_empty() {
            self.require_terminator()?;
            self.function.add_block(self.origin);
        } else if !matches!(signature.wave_lanes, 32 | 64) || *lanes > signature.wave_lanes {
            return Err(format!("`wave_lanes` must be 32 or 64, and at least {lanes}"));
        } else {
            self.origin = signature.entry;
        }
        self.blocks.push(BlockText { line: self.line, ..BlockText::default() });
        Ok(())
    }

    fn read_origin(&mut self, tokens: &mut Tokens<'t>) -> Result<u32, String> {
        if tokens.take("@") {
            self.origin = u32::read(tokens)?;
        }
        Ok(self.origin)
    }

    fn read_label(&mut self, tokens: &mut Tokens<'t>) -> Result<(), String> {
        self.open_block()?;
        let name = tokens.word("a label")?;
        let block = self.block();
        if self.labels.insert(name, block).is_some() {
            return Err(format!("`{name}` is defined twice"));
        }
        tokens.expect(":")?;
        if tokens.take("from") {
            self.blocks[block.index()].from = tokens.list(|tokens| tokens.word("a block"))?;
        }
        self.function[block].origin = self.read_origin(tokens)?;
        Ok(())
    }

    fn read_terminator(&mut self, tokens: &mut Tokens<'t>) -> Result<(), String> {
        let block = self.block();
        let text = &mut self.blocks[block.index()];
        text.end = Some(self.line);
        match tokens.word("a terminator")? {
            "jump" => text.targets.push(tokens.word("a block")?),
            "branch" => {
                text.condition = Some(read_operand(tokens, false)?);
                for _ in 0..2 {
                    tokens.expect(",")?;
                    text.targets.push(tokens.word("a block")?);
                }
            }
            "return" => {}
            trap => {
                let kind = if trap == "trap" { TrapKind::Requested } else { TrapKind::Illegal };
                self.function[block].terminator = self.function.add_trap(kind, tokens.string()?);
            }
        }
        Ok(())
    }

    fn read_instruction(&mut self, tokens: &mut Tokens<'t>) -> Result<(), String> {
        let value = Value(self.insts.len() as u32);
        let block = self.block();
        let name = is_value(tokens.peek()).then(|| tokens.word("a name")).transpose()?;
        let mut ty = Some(Type::Void);
        if name.is_some() {
            ty = read_type(tokens)?;
            tokens.expect("=")?;
        }
        let op = operation(tokens.word("an operation")?)?;
        if op.is_unpinned() {
            return Err(format!("`{op}` can only be an operand"));
        }
        let operands = match tokens.peek() {
            "" | "@" => Vec::new(),
            _ => tokens.list(|tokens| read_operand(tokens, op == Op::Phi))?,
        };
        let ty = ty.unwrap_or_else(|| self.usual_type(op, &operands));
        let origin = self.read_origin(tokens)?;
        let data = &mut self.function[block];
        match op {
            Op::Phi if data.body.is_empty() => data.phis.push(value),
            Op::Phi => return Err("a block's phis come before its other instructions".to_owned()),
            _ => data.body.push(value),
        }
        self.function.insts.push(Inst {
            op,
            ty,
            args: Args::new(),
            block,
            origin,
            known_bits: KnownBits::any(ty),
        });
        self.insts.push((self.line, operands));
        match name {
            Some(name) if self.values.insert(name, value).is_some() => {
                Err(format!("`{name}` is defined twice"))
            }
            _ => Ok(()),
        }
    }

    /// The type of a result that is written without one.
    fn usual_type(&self, op: Op, operands: &[Operand<'_>]) -> Type {
        let evident = |operand: &Operand<'_>| match (operation(operand.word), operand.word) {
            (Ok(Op::Input(input)), _) => Some(input.ty()),
            (_, "true" | "false") => Some(Type::Bool),
            _ => operand.ty.or_else(|| self.named_type(operand)),
        };
        let like = |skipped: usize| operands.iter().skip(skipped).find_map(evident).unwrap_or(Type::I32);
        match op {
            Op::Compare(_)
            | Op::Any
            | Op::LocalAny(_)
            | Op::Preempt
            | Op::Rare
            | Op::Differs
            | Op::LaneBit => Type::Bool,
            Op::Math(Math::Class | Math::DivScaleFlag | Math::Carry) => Type::Bool,
            Op::Ballot => self.function.mask_type(),
            Op::Binary(Binary::Pack) | Op::Clock => Type::I64,
            Op::Select | Op::Merge => like(1),
            Op::Phi | Op::Unary(_) | Op::Binary(_) | Op::Fma | Op::Math(_) | Op::Address { .. } => like(0),
            _ => Type::I32,
        }
    }

    fn named_type(&self, operand: &Operand<'_>) -> Option<Type> {
        self.values.get(operand.word).map(|&value| self.function[value].ty)
    }

    fn finish(mut self) -> Result<Function, ParseError> {
        self.require_terminator().map_err(on(self.line + 1))?;
        for (op, ty, known_bits) in std::mem::take(&mut self.assumptions) {
            let input = self.function.unpinned(op, ty);
            self.function[input].known_bits = known_bits;
        }
        let ends: Vec<usize> = self.blocks.iter().filter_map(|block| block.end).collect();
        for block in self.function.block_ids() {
            self.link(block).map_err(on(ends[block.index()]))?;
        }
        for block in self.function.block_ids() {
            self.order_predecessors(block)?;
        }
        for index in 0..self.insts.len() {
            self.fill(Value(index as u32)).map_err(on(self.insts[index].0))?;
        }
        let mut function = self.function;
        verify::find_error(&function).map_err(|error| ParseError {
            line: error.value.map_or(ends[error.block.index()], |value| self.insts[value.index()].0),
            cause: error.message,
        })?;
        for block in DominatorTree::new(&function).order {
            for value in function[block].body.clone() {
                let inst = &function[value];
                function[value].known_bits = KnownBits::of(&function, inst.op, inst.ty, &inst.args);
            }
        }
        Ok(function)
    }

    fn label(&self, name: &str) -> Result<Block, String> {
        self.labels.get(name).copied().ok_or_else(|| format!("there is no block `{name}`"))
    }

    fn link(&mut self, block: Block) -> Result<(), String> {
        let text = &self.blocks[block.index()];
        let targets = text.targets.iter().map(|name| self.label(name)).collect::<Result<Vec<_>, _>>()?;
        let terminator = match (text.condition, &*targets) {
            _ if targets.contains(&Block::ENTRY) => {
                return Err("nothing may lead to the first block".to_owned());
            }
            (_, [taken, other]) if taken == other => {
                return Err("a branch needs two different blocks".to_owned());
            }
            (Some(condition), &[taken, other]) => {
                Terminator::Branch(self.resolve(condition, Type::Bool)?, [taken, other])
            }
            (_, &[target]) => Terminator::Jump(target),
            _ => return Ok(()),
        };
        self.function.terminate(block, terminator);
        Ok(())
    }

    /// The blocks that `names` lists, which must be the predecessors of `block` in some order.
    fn edges(&self, block: Block, names: impl Iterator<Item = &'t str>) -> Result<Vec<Block>, String> {
        let listed = names.map(|name| self.label(name)).collect::<Result<Vec<_>, _>>()?;
        let actual = &self.function[block].predecessors;
        let is_whole = listed.len() == actual.len() && actual.iter().all(|from| listed.contains(from));
        if is_whole { Ok(listed) } else { Err("each predecessor of the block must be named once".to_owned()) }
    }

    /// Their order is that of the block's first phi, of its label, or else of the text.
    fn order_predecessors(&mut self, block: Block) -> Result<(), ParseError> {
        let text = &self.blocks[block.index()];
        let (line, names) = match self.function[block].phis.first().map(|phi| &self.insts[phi.index()]) {
            _ if !text.from.is_empty() => (text.line, text.from.clone()),
            Some((line, operands)) => (*line, operands.iter().filter_map(|operand| operand.from).collect()),
            None => return Ok(()),
        };
        self.function[block].predecessors = self.edges(block, names.into_iter()).map_err(on(line))?;
        Ok(())
    }

    fn fill(&mut self, value: Value) -> Result<(), String> {
        let Inst { op, ty, block, .. } = self.function[value];
        let mut operands = std::mem::take(&mut self.insts[value.index()].1);
        if op == Op::Phi {
            let listed = self.edges(block, operands.iter().filter_map(|operand| operand.from))?;
            let by_edge: FxHashMap<Block, Operand<'t>> = listed.into_iter().zip(operands).collect();
            operands = self.function[block].predecessors.iter().map(|from| by_edge[from]).collect();
        }
        let named = operands.iter().find_map(|operand| self.named_type(operand));
        for (index, operand) in operands.into_iter().enumerate() {
            let arg = self.resolve(operand, implied_type(&self.function, op, ty, index, named))?;
            self.function[value].args.push(arg);
        }
        // The verifier skips the blocks that cannot be reached.
        match verify::is_well_typed(&self.function, value) {
            true => Ok(()),
            false => {
                let types = self.function[value].args.iter().map(|&arg| self.function[arg].ty.to_string());
                Err(format!("`{op}` cannot make {ty} from ({})", types.collect::<Vec<_>>().join(", ")))
            }
        }
    }

    fn resolve(
        &mut self,
        Operand { word, ty: stated, .. }: Operand<'_>,
        implied: Type,
    ) -> Result<Value, String> {
        let function = &mut self.function;
        let ty = stated.unwrap_or(implied);
        let value = if is_value(word) {
            *self.values.get(word).ok_or_else(|| format!("there is no value `{word}`"))?
        } else if let Ok(truth) = word.parse::<bool>() {
            function.constant(Type::Bool, truth.into())
        } else if word.starts_with(|first: char| first.is_ascii_digit() || first == '-') {
            function.constant(ty, bits(word, ty)?)
        } else {
            let fits = |lanes: &Vec<u64>| ty <= Type::I64 && lanes.iter().all(|&lane| lane <= ty.all_ones());
            match operation(word) {
                Ok(op @ Op::Input(input)) => function.unpinned(op, input.ty()),
                Ok(Op::Pattern(index)) if !function.patterns.get(index as usize).is_some_and(fits) => {
                    return Err(format!("there is no `{word}` of type {ty}"));
                }
                Ok(op) if op.is_unpinned() => function.unpinned(op, ty),
                _ => return Err(format!("`{word}` is not an operand")),
            }
        };
        match stated.filter(|&stated| stated != function[value].ty) {
            Some(stated) => Err(format!("`{word}` is {}, not {stated}", function[value].ty)),
            None => Ok(value),
        }
    }
}
