//! Types, and the address space of each storage class.

use spirv::{Op, StorageClass};

use crate::Translator;
use crate::error::{Result, damaged, unsupported};
use crate::module::{Id, Instruction, Module};

pub(crate) const FLAT: &str = "ptr";
pub(crate) const CONSTANT: &str = "ptr addrspace(4)";
pub(crate) const PRIVATE: &str = "ptr addrspace(5)";

/// SPIR-V's private pointers have 64 bits, and are what clang passes for an intrinsic's flat ones. So they are flat
/// here, and LLVM infers the rest.
pub(crate) fn address_space(class: u32) -> Result<&'static str> {
    use StorageClass::*;
    match StorageClass::from_u32(class) {
        Some(Generic | Function | CodeSectionINTEL) => Ok(""),
        Some(CrossWorkgroup) => Ok(" addrspace(1)"),
        Some(Workgroup) => Ok(" addrspace(3)"),
        Some(UniformConstant) => Ok(" addrspace(4)"),
        Some(Input) => unsupported("OpenCL's built-in variables"),
        _ => unsupported(format!("the storage class {class}")),
    }
}

impl<'a> Module<'a> {
    /// The type of a vector's elements, or else the type itself.
    pub fn scalar(&self, ty: Id) -> Result<&Instruction<'a>> {
        let definition = self.definition(ty)?;
        if definition.op == Op::TypeVector {
            self.definition(definition.first::<1>()?[0])
        } else {
            Ok(definition)
        }
    }

    /// Of a number, or of each in a vector.
    pub fn bits(&self, ty: Id) -> Result<u32> {
        let scalar = self.scalar(ty)?;
        if scalar.op == Op::TypeBool { Ok(1) } else { Ok(scalar.first::<1>()?[0]) }
    }

    pub fn vector_length(&self, ty: Id) -> Result<Option<u32>> {
        let definition = self.definition(ty)?;
        (definition.op == Op::TypeVector).then(|| Ok(definition.first::<2>()?[1])).transpose()
    }

    /// It is `None` for a type that is no pointer.
    pub fn storage_class(&self, ty: Id) -> Option<StorageClass> {
        let pointer =
            self.scalar(ty).ok().filter(|it| matches!(it.op, Op::TypePointer | Op::TypeUntypedPointerKHR))?;
        StorageClass::from_u32(*pointer.operands.first()?)
    }

    pub fn pointee(&self, ty: Id) -> Result<Id> {
        let pointer = self.definition(ty)?;
        if pointer.op == Op::TypePointer {
            Ok(pointer.first::<2>()?[1])
        } else {
            damaged(format!("%{ty} points to no type"))
        }
    }

    /// The type that a variable holds, and its first value.
    pub fn contents(&self, variable: &Instruction<'_>) -> Result<(Id, Option<Id>)> {
        if variable.op == Op::UntypedVariableKHR {
            let ([_, ty], rest) = variable.split()?;
            return Ok((ty, rest.first().copied()));
        }
        Ok((self.pointee(variable.ty)?, variable.operands.get(1).copied()))
    }
}

impl Translator<'_> {
    pub fn ty(&self, id: Id) -> Result<String> {
        self.texts.get(&id).cloned().map_or_else(|| damaged(format!("%{id} is not a type")), Ok)
    }

    /// The type as the name of an overloaded intrinsic has it.
    pub fn suffix(&self, ty: Id) -> Result<String> {
        let scalar = self.scalar_text(ty)?;
        let scalar = match scalar.as_str() {
            "half" => "f16",
            "bfloat" => "bf16",
            "float" => "f32",
            "double" => "f64",
            other => other,
        };
        Ok(self
            .module
            .vector_length(ty)?
            .map_or_else(|| scalar.into(), |length| format!("v{length}{scalar}")))
    }

    pub fn scalar_text(&self, ty: Id) -> Result<String> {
        self.ty(self.module.scalar(ty)?.id)
    }

    /// `scalar`, or a vector of it that is as long as `like`.
    pub fn shaped_like(&self, like: Id, scalar: &str) -> Result<String> {
        Ok(self
            .module
            .vector_length(like)?
            .map_or_else(|| scalar.into(), |length| format!("<{length} x {scalar}>")))
    }

    pub fn write_types(&mut self) -> Result<()> {
        let module = self.module;
        // A structure can come before a pointer that it holds.
        for it in
            module.globals.iter().filter(|it| matches!(it.op, Op::TypePointer | Op::TypeUntypedPointerKHR))
        {
            let is_function = module
                .pointee(it.id)
                .and_then(|ty| module.definition(ty))
                .is_ok_and(|ty| ty.op == Op::TypeFunction);
            let space = if is_function { "" } else { address_space(it.first::<1>()?[0])? };
            self.texts.insert(it.id, format!("ptr{space}"));
        }
        for it in &module.globals {
            let text = match (it.op, &*it.operands) {
                (Op::TypeVoid, _) => "void".into(),
                (Op::TypeBool, _) => "i1".into(),
                (Op::TypeInt, [bits, ..]) => format!("i{bits}"),
                (Op::TypeFloat, [16]) => "half".into(),
                (Op::TypeFloat, [16, 0]) => "bfloat".into(),
                (Op::TypeFloat, [32]) => "float".into(),
                (Op::TypeFloat, [64]) => "double".into(),
                (Op::TypeFloat, _) => return unsupported("an unusual floating-point type"),
                (Op::TypeVector, &[element, length]) if module.vector_length(element)?.is_none() => {
                    format!("<{length} x {}>", self.ty(element)?)
                }
                (Op::TypeArray, &[element, length]) => {
                    // SPIR-V has no empty array, so AMD writes these lengths for one.
                    let length =
                        Some(module.integer(length)?).filter(|&it| it != u32::MAX.into() && it != u64::MAX);
                    self.named_type(it.id, format!("[{} x {}]", length.unwrap_or(0), self.ty(element)?))
                }
                (Op::TypeStruct, members) => {
                    let members = members.iter().map(|&ty| self.ty(ty)).collect::<Result<Vec<_>>>()?;
                    self.named_type(it.id, self.structure(it.id, &members.join(", ")))
                }
                (Op::TypeOpaque, _) => self.named_type(it.id, "opaque".into()),
                _ => continue,
            };
            self.texts.insert(it.id, text);
        }
        Ok(())
    }

    /// A type or a constant, in the brackets that its type takes.
    pub fn structure(&self, ty: Id, members: &str) -> String {
        let is_packed = self.module.is_decorated(ty, spirv::Decoration::CPacked);
        if is_packed { format!("<{{ {members} }}>") } else { format!("{{ {members} }}") }
    }

    /// A name keeps the text of nested types short.
    fn named_type(&mut self, id: Id, body: String) -> String {
        self.output += &format!("%t{id} = type {body}\n");
        format!("%t{id}")
    }
}
