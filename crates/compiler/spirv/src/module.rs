//! Splits a module into instructions, and indexes them.

use rustc_hash::FxHashMap;
use spirv::{Decoration, MAGIC_NUMBER, Op};

use crate::error::{Result, damaged, unsupported};

pub(crate) type Id = u32;

const HEADER_WORDS: usize = 5;

#[derive(Clone)]
pub(crate) struct Instruction<'a> {
    pub op: Op,
    /// Zero if it has none, as is `id`.
    pub ty: Id,
    pub id: Id,
    /// The words after those. One instruction can be continued in others.
    pub operands: std::borrow::Cow<'a, [u32]>,
}

pub(crate) struct Function<'a> {
    pub head: Instruction<'a>,
    pub parameters: Vec<Instruction<'a>>,
    /// It is empty for a function that is only declared.
    pub body: Vec<Instruction<'a>>,
}

#[derive(Default)]
pub(crate) struct Module<'a> {
    /// What is outside the functions, in order.
    pub globals: Vec<Instruction<'a>>,
    pub functions: Vec<Function<'a>>,
    /// The name of each kernel.
    pub entry_points: FxHashMap<Id, String>,
    pub names: FxHashMap<Id, String>,
    definitions: FxHashMap<Id, Instruction<'a>>,
    function_indexes: FxHashMap<Id, usize>,
    decorations: FxHashMap<(Id, u32), Vec<u32>>,
    execution_modes: FxHashMap<(Id, u32), Vec<u32>>,
    /// The operands of the instructions that carry a function's LLVM attributes: a name, and perhaps a value.
    attributes: FxHashMap<Id, Vec<Vec<Id>>>,
}

pub(crate) fn words(bytes: &[u8]) -> Result<Vec<u32>> {
    let (words, rest) = bytes.as_chunks();
    let words: Vec<u32> = words.iter().copied().map(u32::from_le_bytes).collect();
    match words.first() {
        Some(&MAGIC_NUMBER) if rest.is_empty() && words.len() > HEADER_WORDS => Ok(words),
        Some(&MAGIC_NUMBER) => damaged("it is cut short"),
        _ => damaged("it does not start as SPIR-V does"),
    }
}

/// The string at the start of some words, and the words after it.
pub(crate) fn string(words: &[u32]) -> (String, &[u32]) {
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&it| it != 0).collect();
    (String::from_utf8_lossy(&bytes).into(), words.get(bytes.len() / 4 + 1..).unwrap_or_default())
}

impl<'a> Instruction<'a> {
    fn new(op: Op, words: &'a [u32]) -> Result<Self> {
        let (ty, id, operands) = match (results_of(op), words) {
            (0, operands) => (0, 0, operands),
            (1, &[id, ref operands @ ..]) => (0, id, operands),
            (_, &[ty, id, ref operands @ ..]) => (ty, id, operands),
            _ => return damaged(format!("an Op{op:?} has no result")),
        };
        Ok(Self { op, ty, id, operands: operands.into() })
    }

    /// The first operands, and the rest.
    pub fn split<const COUNT: usize>(&self) -> Result<([u32; COUNT], &[u32])> {
        match self.operands.split_first_chunk() {
            Some((first, rest)) => Ok((*first, rest)),
            None => damaged(format!("an Op{:?} has too few operands", self.op)),
        }
    }

    pub fn first<const COUNT: usize>(&self) -> Result<[u32; COUNT]> {
        Ok(self.split()?.0)
    }

    pub fn refuse<T>(&self) -> Result<T> {
        unsupported(format!("Op{:?}", self.op))
    }
}

/// How many of its first words are a result's type and its ID. It may be wrong for what is refused later.
fn results_of(op: Op) -> usize {
    use Op::*;
    match op {
        Nop
        | Source
        | SourceContinued
        | SourceExtension
        | Name
        | MemberName
        | Line
        | NoLine
        | Extension
        | MemoryModel
        | EntryPoint
        | ExecutionMode
        | ExecutionModeId
        | Capability
        | ModuleProcessed
        | Decorate
        | DecorateId
        | DecorateString
        | MemberDecorate
        | MemberDecorateString
        | TypeForwardPointer
        | TypeStructContinuedINTEL
        | ConstantCompositeContinuedINTEL
        | SpecConstantCompositeContinuedINTEL
        | FunctionEnd
        | Store
        | CopyMemory
        | CopyMemorySized
        | AtomicStore
        | MemoryBarrier
        | ControlBarrier
        | LoopMerge
        | SelectionMerge
        | LoopControlINTEL
        | Branch
        | BranchConditional
        | Switch
        | Return
        | ReturnValue
        | Unreachable
        | LifetimeStart
        | LifetimeStop
        | AssumeTrueKHR
        | AsmTargetINTEL
        | GroupDecorate
        | GroupMemberDecorate => 0,
        String
        | ExtInstImport
        | Label
        | DecorationGroup
        | TypeVoid
        | TypeBool
        | TypeInt
        | TypeFloat
        | TypeVector
        | TypeArray
        | TypeStruct
        | TypeOpaque
        | TypePointer
        | TypeUntypedPointerKHR
        | TypeFunction
        | TypeSampler
        | TypeEvent
        | AliasDomainDeclINTEL
        | AliasScopeDeclINTEL
        | AliasScopeListDeclINTEL => 1,
        _ => 2,
    }
}

impl<'a> Module<'a> {
    pub fn parse(words: &'a [u32]) -> Result<Self> {
        let mut module = Self::default();
        let mut function: Option<Function<'a>> = None;
        for instruction in instructions(&words[HEADER_WORDS..])? {
            module.index(&instruction)?;
            match (instruction.op, &mut function) {
                (Op::Function, None) => {
                    module.function_indexes.insert(instruction.id, module.functions.len());
                    function = Some(Function { head: instruction, parameters: Vec::new(), body: Vec::new() });
                }
                (Op::FunctionParameter, Some(function)) => function.parameters.push(instruction),
                (Op::FunctionEnd, Some(_)) => module.functions.extend(function.take()),
                (Op::Label, Some(function)) => function.body.push(instruction),
                (_, Some(function)) if !function.body.is_empty() => function.body.push(instruction),
                _ => module.globals.push(instruction),
            }
        }
        if function.is_some() { damaged("it ends inside a function") } else { Ok(module) }
    }

    fn index(&mut self, instruction: &Instruction<'a>) -> Result<()> {
        const FUNCTION_ATTRIBUTE: u32 = 1;
        if instruction.id != 0 && self.definitions.insert(instruction.id, instruction.clone()).is_some() {
            return damaged(format!("it defines %{} twice", instruction.id));
        }
        match (instruction.op, &*instruction.operands) {
            (Op::Name, &[id, ref name @ ..]) => _ = self.names.insert(id, string(name).0),
            (Op::EntryPoint, &[model, id, ref name @ ..]) => {
                if model != spirv::ExecutionModel::Kernel as u32 {
                    return unsupported("a shader");
                }
                self.entry_points.insert(id, string(name).0);
            }
            (Op::Decorate | Op::DecorateId, &[id, kind, ref rest @ ..]) => {
                self.decorations.entry((id, kind)).or_default().extend(rest);
            }
            (Op::ExecutionMode, &[id, mode, ref rest @ ..]) => {
                self.execution_modes.insert((id, mode), rest.into());
            }
            (Op::ExtInst, &[set, FUNCTION_ATTRIBUTE, function, ref rest @ ..])
                if self.string(set)? == "NonSemantic.AuxData" =>
            {
                self.attributes.entry(function).or_default().push(rest.into());
            }
            _ => {}
        }
        Ok(())
    }

    pub fn definition(&self, id: Id) -> Result<&Instruction<'a>> {
        self.definitions.get(&id).map_or_else(|| damaged(format!("it does not define %{id}")), Ok)
    }

    pub fn function(&self, id: Id) -> Option<&Function<'a>> {
        self.functions.get(*self.function_indexes.get(&id)?)
    }

    pub fn type_of(&self, id: Id) -> Result<Id> {
        Ok(self.definition(id)?.ty)
    }

    /// The text of an `OpString`, or the name of an instruction set.
    pub fn string(&self, id: Id) -> Result<String> {
        Ok(string(&self.definition(id)?.operands).0)
    }

    pub fn integer(&self, id: Id) -> Result<u64> {
        let constant = self.definition(id)?;
        match (constant.op, &*constant.operands) {
            (Op::ConstantNull, _) => Ok(0),
            (Op::Constant | Op::SpecConstant, &[low]) => Ok(low.into()),
            (Op::Constant | Op::SpecConstant, &[low, high]) => Ok(u64::from(high) << 32 | u64::from(low)),
            _ => unsupported(format!("an Op{:?} where a constant is usual", constant.op)),
        }
    }

    /// The operands of all such decorations.
    pub fn decoration(&self, id: Id, kind: Decoration) -> Option<&[u32]> {
        self.decorations.get(&(id, kind as u32)).map(Vec::as_slice)
    }

    pub fn is_decorated(&self, id: Id, kind: Decoration) -> bool {
        self.decoration(id, kind).is_some()
    }

    pub fn decoration_word(&self, id: Id, kind: Decoration) -> Option<u32> {
        self.decoration(id, kind)?.first().copied()
    }

    pub fn execution_mode(&self, kernel: Id, mode: spirv::ExecutionMode) -> Option<&[u32]> {
        self.execution_modes.get(&(kernel, mode as u32)).map(Vec::as_slice)
    }

    pub fn attributes(&self, function: Id) -> &[Vec<Id>] {
        self.attributes.get(&function).map_or(&[], Vec::as_slice)
    }
}

fn instructions(mut words: &[u32]) -> Result<Vec<Instruction<'_>>> {
    let mut all: Vec<Instruction<'_>> = Vec::new();
    while let Some(&first) = words.first() {
        let Some(([_, operands @ ..], rest)) = words.split_at_checked(first as usize >> 16) else {
            return damaged("an instruction has a wrong length");
        };
        let Some(op) = Op::from_u32(first & 0xffff) else {
            return unsupported(format!("the opcode {}", first & 0xffff));
        };
        match (op, all.last_mut()) {
            (
                Op::TypeStructContinuedINTEL
                | Op::ConstantCompositeContinuedINTEL
                | Op::SpecConstantCompositeContinuedINTEL,
                Some(continued),
            ) => continued.operands.to_mut().extend(operands),
            _ => all.push(Instruction::new(op, operands)?),
        }
        words = rest;
    }
    Ok(all)
}
