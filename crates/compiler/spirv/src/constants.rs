//! Constants and global variables, with the answers to a module's questions about the processor.

use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{Decoration, LinkageType, Op, StorageClass};

use crate::error::{Result, SpirvError, damaged, unsupported};
use crate::module::{Id, Instruction};
use crate::types::address_space;
use crate::{MAX_CONSTANT_BYTES, Translator};

/// A text that gives each specialisation constant's predicate.
const PREDICATE_IDS: &str = "llvm.amdgcn.feature.predicate.ids";
/// These only record how the module was compiled.
const LEFT_OUT: [&str; 3] = ["llvm.embedded.module", "llvm.cmdline", PREDICATE_IDS];

/// What `__builtin_amdgcn_processor_is` and `__builtin_amdgcn_is_invocable` are answered from.
pub struct Processor<'a> {
    /// Its own name, and its generic target's.
    pub names: &'a [&'a str],
    /// As LLVM spells them.
    pub features: &'a [&'a str],
}

impl Processor<'_> {
    /// A predicate is `is.NAME`, or `has.` and features, where a comma means "and" and a bar "or".
    fn satisfies(&self, predicate: &str) -> Result<bool> {
        match predicate.split_once('.') {
            Some(("is", name)) => Ok(self.names.contains(&name)),
            Some(("has", wanted)) if !wanted.contains('(') => Ok(wanted.split('|').any(|all| {
                all.split(',').all(|feature| feature.is_empty() || self.features.contains(&feature))
            })),
            _ => unsupported(format!("the predicate `{predicate}`")),
        }
    }
}

impl Translator<'_> {
    pub fn write_constants_and_variables(&mut self) -> Result<()> {
        let module = self.module;
        let predicates = self.predicates()?;
        let mut bytes = 0;
        for it in &module.globals {
            let text = match it.op {
                Op::ConstantTrue => "true".into(),
                Op::ConstantFalse => "false".into(),
                Op::SpecConstantTrue | Op::SpecConstantFalse => {
                    let predicate =
                        module.decoration_word(it.id, Decoration::SpecId).and_then(|id| predicates.get(&id));
                    predicate
                        .map_or(Ok(it.op == Op::SpecConstantTrue), |it| self.processor.satisfies(it))?
                        .to_string()
                }
                Op::Constant | Op::SpecConstant => self.number(it)?,
                Op::Undef => "undef".into(),
                // AMDGPU's null pointer to LDS is not 0.
                Op::ConstantNull if module.storage_class(it.ty) == Some(StorageClass::Workgroup) => {
                    "addrspacecast (ptr null to ptr addrspace(3))".into()
                }
                Op::ConstantNull => "zeroinitializer".into(),
                Op::ConstantComposite | Op::SpecConstantComposite => self.composite(it, bytes)?,
                Op::ConstantFunctionPointerINTEL => {
                    let (function, ty) = (self.value(it.first::<1>()?[0]), self.ty(it.ty)?);
                    if ty == "ptr" { function } else { format!("addrspacecast (ptr {function} to {ty})") }
                }
                Op::SpecConstantOp => self.constant_expression(it)?,
                Op::GroupDecorate => return it.refuse(),
                _ => continue,
            };
            bytes += text.len();
            check_size(bytes)?;
            self.texts.insert(it.id, text);
        }
        let used = self.used_variables()?;
        let mut variables =
            module.globals.iter().filter(|it| matches!(it.op, Op::Variable | Op::UntypedVariableKHR));
        variables.try_for_each(|variable| self.write_variable(variable, &used))
    }

    fn number(&self, constant: &Instruction<'_>) -> Result<String> {
        let words = constant.operands.iter().rev().map(|word| format!("{word:08X}"));
        let bits = self.module.bits(constant.ty)?;
        if self.module.definition(constant.ty)?.op == Op::TypeFloat {
            return Ok(format!(
                "bitcast (i{bits} u0x{} to {})",
                words.collect::<String>(),
                self.ty(constant.ty)?
            ));
        }
        Ok(match *constant.operands {
            [word] => word.to_string(),
            _ => format!("u0x{}", words.collect::<String>()),
        })
    }

    fn composite(&self, constant: &Instruction<'_>, bytes_so_far: usize) -> Result<String> {
        let lengths = constant.operands.iter().filter_map(|id| self.texts.get(id)).map(String::len);
        check_size(bytes_so_far + lengths.sum::<usize>())?;
        let members = self.typed_list(&constant.operands)?;
        Ok(match self.module.definition(constant.ty)?.op {
            Op::TypeVector => format!("<{members}>"),
            Op::TypeArray => format!("[{members}]"),
            _ => self.structure(constant.ty, &members),
        })
    }

    fn constant_expression(&self, constant: &Instruction<'_>) -> Result<String> {
        let ([op], operands) = constant.split()?;
        let Some(op) = Op::from_u32(op) else { return damaged(format!("a constant has the opcode {op}")) };
        let inner = Instruction { op, operands: operands.to_vec().into(), ..*constant };
        let (opcode, operands) = match (self.cast(&inner)?, self.access_chain(&inner)?, op) {
            (Some(parts), ..) | (_, Some(parts), _) => parts,
            (.., Op::IAdd) => ("add", self.typed_list(operands)?),
            (.., Op::ISub) => ("sub", self.typed_list(operands)?),
            _ => return unsupported(format!("Op{op:?} in a constant")),
        };
        Ok(format!("{opcode} ({operands})"))
    }

    /// The members of the constant that a variable of this name starts with.
    fn members_of(&self, name: &str) -> Result<&[Id]> {
        let module = self.module;
        let is_wanted = |it: &&Instruction<'_>| {
            matches!(it.op, Op::Variable | Op::UntypedVariableKHR)
                && module.name(it.id).is_some_and(|it| it == name)
        };
        let Some(variable) = module.globals.iter().find(is_wanted) else { return Ok(&[]) };
        module.contents(variable)?.1.map_or(Ok(&[]), |first| Ok(&module.definition(first)?.operands))
    }

    fn predicates(&self) -> Result<FxHashMap<u32, String>> {
        let letters =
            self.members_of(PREDICATE_IDS)?.iter().map(|&id| Ok(self.module.integer(id)? as u8 as char));
        let text = letters.collect::<Result<String>>()?;
        let rows = text.split('\0').filter_map(|row| row.rsplit_once(' '));
        Ok(rows.filter_map(|(predicate, id)| Some((id.parse().ok()?, predicate.into()))).collect())
    }

    /// Clang lists the variables that the host uses.
    fn used_variables(&self) -> Result<FxHashSet<Id>> {
        let mut used = FxHashSet::default();
        let mut pending = self.members_of("llvm.compiler.used")?.to_vec();
        while let Some(id) = pending.pop() {
            let member = self.module.definition(id)?;
            if used.insert(id) && member.op == Op::SpecConstantOp {
                pending.push(member.first::<2>()?[1]);
            }
        }
        Ok(used)
    }

    fn write_variable(&mut self, variable: &Instruction<'_>, used: &FxHashSet<Id>) -> Result<()> {
        let module = self.module;
        let (id, [class]) = (variable.id, variable.first()?);
        let (name, linkage) = (module.name(id).unwrap_or_default(), module.linkage(id));
        let (ty, first) = module.contents(variable)?;
        let (ty, space) = (self.ty(ty)?, address_space(class)?);
        let first = first.map_or_else(|| "undef".into(), |first| self.value(first));
        let kind = if module.is_decorated(id, Decoration::Constant) { "constant" } else { "global" };
        let visible = if linkage == Some(LinkageType::Export) { "protected" } else { "weak_odr protected" };
        let mut text = match (name.strip_prefix("llvm."), linkage) {
            _ if LEFT_OUT.contains(&name.as_str()) => format!("internal{space} constant i8 0"),
            // Before there were specialisation constants for predicates, each was a variable.
            (Some(rest), _) if rest.starts_with("amdgcn.") => {
                let answer = u8::from(self.processor.satisfies(&rest["amdgcn.".len()..])?);
                format!("internal{space} constant {ty} {answer}")
            }
            (Some("used" | "compiler.used"), _) => {
                format!("appending{space} global {ty} {first}, section \"llvm.metadata\"")
            }
            (Some(_), _) => format!("appending{space} global {ty} {first}"),
            (None, Some(LinkageType::Import)) if class == StorageClass::Workgroup as u32 => {
                format!("external hidden{space} global [0 x i8]")
            }
            (None, Some(LinkageType::Import)) => format!("external hidden{space} {kind} {ty}"),
            (None, _) if class == StorageClass::Workgroup as u32 => {
                format!("internal{space} global {ty} undef")
            }
            (None, None) => format!("internal{space} {kind} {ty} {first}"),
            // The host may write it, whatever the device may do.
            (None, Some(_)) if used.contains(&id) || linkage == Some(LinkageType::Export) => {
                format!("{visible}{space} externally_initialized global {ty} {first}")
            }
            (None, Some(_)) => format!("linkonce_odr hidden{space} {kind} {ty} {first}"),
        };
        if let Some(alignment) = module.decoration_word(id, Decoration::Alignment) {
            text += &format!(", align {alignment}");
        }
        self.output += &format!("{} = {text}\n", self.value(id));
        Ok(())
    }
}

fn check_size(bytes: usize) -> Result<()> {
    let error =
        || SpirvError::Unsupported(format!("constants of over {} MiB as text", MAX_CONSTANT_BYTES >> 20));
    (bytes <= MAX_CONSTANT_BYTES).then_some(()).ok_or_else(error)
}
