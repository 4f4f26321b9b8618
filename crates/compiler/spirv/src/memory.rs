//! Accesses to memory, atomics and fences.

use spirv::{Decoration, MemoryAccess, MemorySemantics, Op, Scope};

use crate::Translator;
use crate::error::Result;
use crate::module::{Id, Instruction};
use crate::types::PRIVATE;

/// The memory operands of a load, store or copy.
struct Access {
    is_volatile: bool,
    alignment: Option<u32>,
}

impl Access {
    /// A copy can have a second set of operands, for its source.
    fn split(operands: &[u32]) -> (Self, &[u32]) {
        let Some((&mask, rest)) = operands.split_first() else {
            return (Self { is_volatile: false, alignment: None }, &[]);
        };
        let mask = MemoryAccess::from_bits_retain(mask);
        let alignment = rest.first().copied().filter(|_| mask.contains(MemoryAccess::ALIGNED));
        let with_operand = mask.difference(MemoryAccess::VOLATILE | MemoryAccess::NONTEMPORAL);
        let rest = rest.get(with_operand.bits().count_ones() as usize..).unwrap_or_default();
        (Self { is_volatile: mask.contains(MemoryAccess::VOLATILE), alignment }, rest)
    }

    fn around(&self, opcode: &str, operands: &str) -> String {
        let volatile = if self.is_volatile { " volatile" } else { "" };
        let alignment = self.alignment.map(|bytes| format!(", align {bytes}")).unwrap_or_default();
        format!("{opcode}{volatile} {operands}{alignment}")
    }
}

fn atomic_operation(op: Op) -> Option<&'static str> {
    use Op::*;
    Some(match op {
        AtomicExchange => "xchg",
        AtomicIAdd => "add",
        AtomicISub => "sub",
        AtomicSMin => "min",
        AtomicSMax => "max",
        AtomicUMin => "umin",
        AtomicUMax => "umax",
        AtomicAnd => "and",
        AtomicOr => "or",
        AtomicXor => "xor",
        AtomicFAddEXT => "fadd",
        AtomicFMinEXT => "fmin",
        AtomicFMaxEXT => "fmax",
        _ => return None,
    })
}

impl Translator<'_> {
    /// The text of an instruction, or `None` if it is of another kind. Any steps before it are written.
    pub fn memory_instruction(&mut self, it: &Instruction<'_>) -> Result<Option<String>> {
        Ok(Some(match it.op {
            Op::Variable | Op::UntypedVariableKHR => {
                let (ty, first) = self.module.contents(it)?;
                let place =
                    self.allocate(&self.ty(ty)?, self.module.decoration_word(it.id, Decoration::Alignment));
                if let Some(first) = first {
                    self.emit(format!("store {}, {PRIVATE} {place}", self.typed(first)?));
                }
                format!("addrspacecast {PRIVATE} {place} to ptr")
            }
            Op::Load => {
                let ([pointer], rest) = it.split()?;
                Access::split(rest)
                    .0
                    .around("load", &format!("{}, {}", self.ty(it.ty)?, self.typed(pointer)?))
            }
            Op::Store => {
                let ([pointer, value], rest) = it.split()?;
                Access::split(rest).0.around("store", &self.typed_list(&[value, pointer])?)
            }
            Op::CopyMemorySized => {
                let ([to, from, bytes], rest) = it.split()?;
                self.copy_memory([to, from], &self.typed(bytes)?, rest)?
            }
            Op::CopyMemory => {
                let ([to, from], rest) = it.split()?;
                let bytes = self.size_of(&self.ty(self.module.pointee(self.module.type_of(to)?)?)?);
                self.copy_memory([to, from], &bytes, rest)?
            }
            Op::MemoryBarrier => {
                let [scope, semantics] = it.first()?;
                let order = self.order(semantics)?.replace("monotonic", "acq_rel");
                format!("fence {} {order}", self.scope(scope)?)
            }
            _ => return self.atomic(it),
        }))
    }

    /// Returns a private pointer.
    pub fn allocate(&mut self, ty: &str, alignment: Option<u32>) -> String {
        let alignment = alignment.map(|bytes| format!(", align {bytes}")).unwrap_or_default();
        self.temporary(format!("alloca {ty}{alignment}, addrspace(5)"))
    }

    pub fn size_of(&self, ty: &str) -> String {
        format!("i64 ptrtoint (ptr getelementptr ({ty}, ptr null, i32 1) to i64)")
    }

    fn copy_memory(&mut self, pointers: [Id; 2], bytes: &str, operands: &[u32]) -> Result<String> {
        let (to, rest) = Access::split(operands);
        let from = Access::split(if rest.is_empty() { operands } else { rest }).0;
        let pointer = |id, access: &Access| -> Result<[String; 2]> {
            let aligned = format!("align {} {}", access.alignment.unwrap_or(1), self.value(id));
            Ok([self.ty(self.module.type_of(id)?)?, aligned])
        };
        let pointers = [pointer(pointers[0], &to)?, pointer(pointers[1], &from)?];
        Ok(self.memcpy(pointers, bytes, to.is_volatile || from.is_volatile))
    }

    /// Each pointer is a type and a value, and `bytes` has both.
    pub fn memcpy(&mut self, pointers: [[String; 2]; 2], bytes: &str, is_volatile: bool) -> String {
        let (size_type, size) = bytes.split_once(' ').unwrap_or_default();
        let [to, from] =
            pointers.each_ref().map(|[ty, _]| ty.chars().find(char::is_ascii_digit).unwrap_or('0'));
        let rest = [[size_type.into(), size.into()], ["i1".into(), is_volatile.to_string()]];
        self.external_call(
            "void",
            &format!("@llvm.memcpy.p{to}.p{from}.{size_type}"),
            &[pointers, rest].concat(),
            "",
        )
    }

    fn atomic(&mut self, it: &Instruction<'_>) -> Result<Option<String>> {
        let operation = match it.op {
            Op::AtomicLoad | Op::AtomicStore | Op::AtomicCompareExchange | Op::AtomicCompareExchangeWeak => {
                ""
            }
            Op::AtomicIIncrement => "uinc_wrap",
            Op::AtomicIDecrement => "udec_wrap",
            op => match atomic_operation(op) {
                Some(operation) => operation,
                None => return Ok(None),
            },
        };
        let ([pointer, scope, semantics], rest) = it.split()?;
        let (pointer, order) =
            (self.typed(pointer)?, format!("{} {}", self.scope(scope)?, self.order(semantics)?));
        let aligned = |ty| -> Result<u32> {
            Ok(if self.module.storage_class(ty).is_some() { 8 } else { self.module.bits(ty)? / 8 })
        };
        Ok(Some(match (it.op, rest) {
            (Op::AtomicLoad, []) => {
                format!("load atomic {}, {pointer} {order}, align {}", self.ty(it.ty)?, aligned(it.ty)?)
            }
            (Op::AtomicStore, &[value]) => {
                let alignment = aligned(self.module.type_of(value)?)?;
                format!("store atomic {}, {pointer} {order}, align {alignment}", self.typed(value)?)
            }
            (Op::AtomicCompareExchange | Op::AtomicCompareExchangeWeak, &[unequal, value, expected]) => {
                let (operands, otherwise) = (self.typed_list(&[expected, value])?, self.order(unequal)?);
                let pair = self.temporary(format!("cmpxchg {pointer}, {operands} {order} {otherwise}"));
                format!("extractvalue {{ {}, i1 }} {pair}, 0", self.ty(it.ty)?)
            }
            (Op::AtomicIIncrement | Op::AtomicIDecrement, []) => {
                // AMD's translator keeps the limit of `atomicInc` in this decoration.
                let limit = self.module.decoration_word(it.id, Decoration::MaxByteOffsetId);
                let limit = limit.map_or_else(|| "-1".into(), |limit| self.value(limit));
                format!("atomicrmw {operation} {pointer}, {} {limit} {order}", self.ty(it.ty)?)
            }
            (_, &[value]) => format!("atomicrmw {operation} {pointer}, {} {order}", self.typed(value)?),
            _ => return it.refuse(),
        }))
    }

    fn scope(&self, scope: Id) -> Result<&'static str> {
        Ok(match Scope::from_u32(self.module.integer(scope)? as u32) {
            Some(Scope::Device) => "syncscope(\"agent\")",
            Some(Scope::Workgroup) => "syncscope(\"workgroup\")",
            Some(Scope::Subgroup) => "syncscope(\"wavefront\")",
            Some(Scope::Invocation) => "syncscope(\"singlethread\")",
            _ => "",
        })
    }

    fn order(&self, semantics: Id) -> Result<&'static str> {
        let semantics = MemorySemantics::from_bits_retain(self.module.integer(semantics)? as u32);
        let orders = [
            (MemorySemantics::SEQUENTIALLY_CONSISTENT, "seq_cst"),
            (MemorySemantics::ACQUIRE_RELEASE, "acq_rel"),
            (MemorySemantics::ACQUIRE | MemorySemantics::RELEASE, "acq_rel"),
            (MemorySemantics::ACQUIRE, "acquire"),
            (MemorySemantics::RELEASE, "release"),
        ];
        Ok(orders
            .into_iter()
            .find(|&(bits, _)| semantics.contains(bits))
            .map_or("monotonic", |(_, order)| order))
    }
}
