//! Calls of the module's functions, of intrinsics and the device libraries, and of inline assembly.

use spirv::{Op, StorageClass};

use crate::Translator;
use crate::error::{Result, damaged};
use crate::module::{Id, Instruction, string};
use crate::names::quoted;
use crate::types::{CONSTANT, FLAT, PRIVATE};

/// A type and a value.
pub(crate) type Argument = [String; 2];

impl Translator<'_> {
    /// The text of the call. Any steps before it are written.
    pub fn call(&mut self, it: &Instruction<'_>) -> Result<String> {
        let module = self.module;
        let (([callee], operands), ty) = (it.split()?, self.ty(it.ty)?);
        if it.op == Op::AsmCallINTEL {
            let (text, rest) = string(module.definition(callee)?.split::<2>()?.1);
            let (text, constraints) = (quoted(&text), quoted(&string(rest).0));
            return Ok(format!(
                "call {ty} asm sideeffect {text}, {constraints}({}) convergent",
                self.typed_list(operands)?
            ));
        }
        if it.op == Op::FunctionPointerCallINTEL {
            let mut pointer = self.value(callee);
            if self.ty(module.type_of(callee)?)? != FLAT {
                pointer = self.temporary(format!("addrspacecast {} to ptr", self.typed(callee)?));
            }
            return Ok(format!("call {ty} {pointer}({}) convergent", self.typed_list(operands)?));
        }
        let Some(function) = module.function(callee) else {
            return damaged(format!("%{callee} is not a function"));
        };
        if !function.body.is_empty() {
            return Ok(format!("call {ty} {}({})", self.value(callee), self.typed_list(operands)?));
        }
        let name = module.name(callee).unwrap_or_default();
        let arguments = self.arguments(operands, &name)?;
        // AMDGPU's constant address space has the number of SPIR-V's generic one.
        if name.starts_with("llvm.amdgcn.") && name.ends_with(".ptr") && ty == FLAT {
            let call = self.external_call(CONSTANT, &self.value(callee), &arguments, "");
            return Ok(format!("addrspacecast {CONSTANT} {} to ptr", self.temporary(call)));
        }
        if name.starts_with("llvm.") || name.starts_with("__oc") {
            return Ok(self.external_call(&ty, &self.value(callee), &arguments, ""));
        }
        Ok(format!("call {ty} {}({})", self.value(callee), self.typed_list(operands)?))
    }

    /// The device libraries take private pointers as such, and constant ones to images.
    pub fn arguments(&mut self, operands: &[Id], callee: &str) -> Result<Vec<Argument>> {
        let mut argument = |&id: &Id| {
            let ty = self.module.type_of(id)?;
            let wanted = match self.module.storage_class(ty) {
                Some(StorageClass::Function) if callee.starts_with("__oc") => PRIVATE,
                Some(StorageClass::Generic) if callee.starts_with("__ockl_image_") => CONSTANT,
                _ => return Ok([self.ty(ty)?, self.value(id)]),
            };
            Ok([wanted.into(), self.temporary(format!("addrspacecast {} to {wanted}", self.typed(id)?))])
        };
        operands.iter().map(&mut argument).collect()
    }

    /// The text of a call, whose callee it declares.
    pub fn external_call(
        &mut self,
        result: &str,
        callee: &str,
        arguments: &[Argument],
        flags: &str,
    ) -> String {
        let types = arguments.iter().map(|[ty, _]| ty.as_str()).collect::<Vec<_>>().join(", ");
        let attributes = if callee.contains("llvm.") { "" } else { " convergent nounwind" };
        self.declarations.insert(format!("declare {result} {callee}({types}){attributes}\n"));
        let arguments = arguments.iter().map(|argument| argument.join(" ")).collect::<Vec<_>>().join(", ");
        format!("call{flags} {result} {callee}({arguments})")
    }

    /// A call that gives the result of `it`. `last` is a further argument, with its type, or is empty.
    pub fn intrinsic(
        &mut self,
        it: &Instruction<'_>,
        name: &str,
        overloads: &[Id],
        operands: &[Id],
        last: &str,
    ) -> Result<String> {
        let suffixes = overloads.iter().map(|&ty| self.suffix(ty)).collect::<Result<Vec<_>>>()?.join(".");
        let mut arguments = self.arguments(operands, name)?;
        arguments.extend(last.split_once(' ').map(|(ty, value)| [ty.into(), value.into()]));
        let is_float = self.module.scalar(it.ty)?.op == Op::TypeFloat;
        let flags = if is_float { self.flags(it.id) } else { String::new() };
        let callee = format!("@{}", quoted(&format!("llvm.{name}.{suffixes}")));
        Ok(self.external_call(&self.ty(it.ty)?, &callee, &arguments, &flags))
    }
}
