//! The instructions that only compute a value.

use spirv::{Decoration, FPFastMathMode, Op};

use crate::Translator;
use crate::error::{Result, unsupported};
use crate::module::{Id, Instruction};

/// LLVM's opcode, and the text of its operands. An instruction and a constant join them differently.
pub(crate) type Parts = (&'static str, String);

fn binary_opcode(op: Op) -> Option<&'static str> {
    use Op::*;
    Some(match op {
        IAdd => "add",
        ISub => "sub",
        IMul => "mul",
        UDiv => "udiv",
        SDiv => "sdiv",
        UMod => "urem",
        SRem => "srem",
        FAdd => "fadd",
        FSub => "fsub",
        FMul => "fmul",
        FDiv => "fdiv",
        FRem => "frem",
        ShiftLeftLogical => "shl",
        ShiftRightLogical => "lshr",
        ShiftRightArithmetic => "ashr",
        BitwiseAnd | LogicalAnd => "and",
        BitwiseOr | LogicalOr => "or",
        BitwiseXor => "xor",
        IEqual | LogicalEqual | PtrEqual => "icmp eq",
        INotEqual | LogicalNotEqual | PtrNotEqual => "icmp ne",
        UGreaterThan => "icmp ugt",
        UGreaterThanEqual => "icmp uge",
        ULessThan => "icmp ult",
        ULessThanEqual => "icmp ule",
        SGreaterThan => "icmp sgt",
        SGreaterThanEqual => "icmp sge",
        SLessThan => "icmp slt",
        SLessThanEqual => "icmp sle",
        FOrdEqual => "fcmp oeq",
        FOrdNotEqual | LessOrGreater => "fcmp one",
        FOrdGreaterThan => "fcmp ogt",
        FOrdGreaterThanEqual => "fcmp oge",
        FOrdLessThan => "fcmp olt",
        FOrdLessThanEqual => "fcmp ole",
        FUnordEqual => "fcmp ueq",
        FUnordNotEqual => "fcmp une",
        FUnordGreaterThan => "fcmp ugt",
        FUnordGreaterThanEqual => "fcmp uge",
        FUnordLessThan => "fcmp ult",
        FUnordLessThanEqual => "fcmp ule",
        Ordered => "fcmp ord",
        Unordered => "fcmp uno",
        _ => return None,
    })
}

impl Translator<'_> {
    /// The text after `%result =`. Any steps before it are written.
    pub fn expression(&mut self, it: &Instruction<'_>) -> Result<String> {
        let (module, ty) = (self.module, self.ty(it.ty)?);
        if let Some(opcode) = binary_opcode(it.op) {
            let [left, right] = it.first()?;
            let flags = if opcode.starts_with("fcmp") { String::new() } else { self.flags(it.id) };
            return Ok(format!("{opcode}{flags} {}, {}", self.typed(left)?, self.value(right)));
        }
        let [first] = it.first().unwrap_or_default();
        if module.is_decorated(it.id, Decoration::SaturatedConversion) {
            let name = match it.op {
                Op::ConvertFToS => "fptosi",
                Op::ConvertFToU => "fptoui",
                op => return unsupported(format!("a saturating Op{op:?}")),
            };
            return self.intrinsic(
                it,
                &format!("{name}.sat"),
                &[it.ty, module.type_of(first)?],
                &[first],
                "",
            );
        }
        if let Some((opcode, operands)) = self.cast(it)?.or(self.access_chain(it)?) {
            return Ok(format!("{opcode} {operands}"));
        }
        Ok(match it.op {
            Op::Undef => format!("freeze {ty} undef"),
            Op::CopyObject | Op::ExpectKHR => self.copy(&ty, &self.value(first)),
            Op::SNegate => format!("sub {ty} zeroinitializer, {}", self.value(first)),
            Op::FNegate => format!("fneg{} {}", self.flags(it.id), self.typed(first)?),
            Op::Not | Op::LogicalNot => {
                let ones = format!("{} -1", self.scalar_text(it.ty)?);
                let ones = if module.vector_length(it.ty)?.is_some() {
                    format!("splat ({ones})")
                } else {
                    "-1".into()
                };
                format!("xor {}, {ones}", self.typed(first)?)
            }
            Op::Select => format!("select {}", self.typed_list(&it.first::<3>()?)?),
            Op::FmaKHR => self.intrinsic(it, "fma", &[it.ty], &it.operands, "")?,
            Op::ArithmeticFenceEXT => self.intrinsic(it, "arithmetic.fence", &[it.ty], &[first], "")?,
            Op::BitReverse => self.intrinsic(it, "bitreverse", &[it.ty], &[first], "")?,
            Op::BitCount => self.intrinsic(it, "ctpop", &[it.ty], &[first], "")?,
            Op::Any | Op::All => {
                let name = if it.op == Op::Any { "vector.reduce.or" } else { "vector.reduce.and" };
                self.intrinsic(it, name, &[module.type_of(first)?], &[first], "")?
            }
            Op::IsNan | Op::IsInf | Op::IsFinite | Op::IsNormal => {
                let classes = match it.op {
                    Op::IsNan => "i32 3",
                    Op::IsInf => "i32 516",
                    Op::IsFinite => "i32 504",
                    _ => "i32 264",
                };
                self.intrinsic(it, "is.fpclass", &[module.type_of(first)?], &[first], classes)?
            }
            Op::SignBitSet => {
                let float = module.type_of(first)?;
                let integer = self.shaped_like(float, &format!("i{}", module.bits(float)?))?;
                let bits = self.temporary(format!("bitcast {} to {integer}", self.typed(first)?));
                format!("icmp slt {integer} {bits}, zeroinitializer")
            }
            Op::IAddCarry | Op::ISubBorrow | Op::UMulExtended | Op::SMulExtended => self.in_two_parts(it)?,
            _ => self.composite_expression(it, &ty)?,
        })
    }

    pub fn copy(&self, ty: &str, value: &str) -> String {
        format!("select i1 true, {ty} {value}, {ty} poison")
    }

    /// What the result's decorations let LLVM assume.
    pub fn flags(&self, id: Id) -> String {
        let fast = self.module.decoration_word(id, Decoration::FPFastMathMode).unwrap_or(0);
        let is_fast = |mode: FPFastMathMode| fast & (mode | FPFastMathMode::FAST).bits() != 0;
        let flags = [
            (self.module.is_decorated(id, Decoration::NoSignedWrap), " nsw"),
            (self.module.is_decorated(id, Decoration::NoUnsignedWrap), " nuw"),
            (is_fast(FPFastMathMode::NOT_NAN), " nnan"),
            (is_fast(FPFastMathMode::NOT_INF), " ninf"),
            (is_fast(FPFastMathMode::NSZ), " nsz"),
            (is_fast(FPFastMathMode::ALLOW_RECIP), " arcp"),
            (is_fast(FPFastMathMode::ALLOW_CONTRACT), " contract"),
            (is_fast(FPFastMathMode::ALLOW_REASSOC), " reassoc"),
        ];
        flags.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag)).collect()
    }

    pub fn cast(&self, it: &Instruction<'_>) -> Result<Option<Parts>> {
        use Op::*;
        let module = self.module;
        let source = || module.type_of(it.first::<1>()?[0]);
        let by_size = |narrowing, widening| -> Result<&'static str> {
            Ok([narrowing, "bitcast", widening]
                [(module.bits(it.ty)?.cmp(&module.bits(source()?)?) as i8 + 1) as usize])
        };
        let opcode = match it.op {
            ConvertFToU => "fptoui",
            ConvertFToS => "fptosi",
            ConvertUToF => "uitofp",
            ConvertSToF => "sitofp",
            UConvert => by_size("trunc", "zext")?,
            SConvert => by_size("trunc", "sext")?,
            FConvert if module.bits(it.ty)? != module.bits(source()?)? => by_size("fptrunc", "fpext")?,
            Bitcast | ConvertPtrToU | ConvertUToPtr | PtrCastToGeneric | GenericCastToPtr => {
                match [source()?, it.ty].map(|ty| module.storage_class(ty).is_some()) {
                    [true, false] => "ptrtoint",
                    [false, true] => "inttoptr",
                    [true, true] if self.ty(source()?)? != self.ty(it.ty)? => "addrspacecast",
                    _ => "bitcast",
                }
            }
            _ => return Ok(None),
        };
        if module.is_decorated(it.id, Decoration::FPRoundingMode) {
            return unsupported("a conversion with a rounding mode");
        }
        Ok(Some((opcode, format!("{} to {}", self.typed(it.first::<1>()?[0])?, self.ty(it.ty)?))))
    }

    pub fn access_chain(&self, it: &Instruction<'_>) -> Result<Option<Parts>> {
        use Op::*;
        let (is_untyped, is_in_bounds, has_element) = match it.op {
            AccessChain => (false, false, false),
            InBoundsAccessChain => (false, true, false),
            PtrAccessChain => (false, false, true),
            InBoundsPtrAccessChain => (false, true, true),
            UntypedAccessChainKHR => (true, false, false),
            UntypedInBoundsAccessChainKHR => (true, true, false),
            UntypedPtrAccessChainKHR => (true, false, true),
            UntypedInBoundsPtrAccessChainKHR => (true, true, true),
            _ => return Ok(None),
        };
        let (pointee, base, indexes) = if is_untyped {
            it.split().map(|([pointee, base], indexes)| (pointee, base, indexes))?
        } else {
            let ([base], indexes) = it.split()?;
            (self.module.pointee(self.module.type_of(base)?)?, base, indexes)
        };
        let mut operands = vec![self.ty(pointee)?, self.typed(base)?];
        operands.extend((!has_element).then(|| "i32 0".into()));
        operands.extend((!indexes.is_empty()).then(|| self.typed_list(indexes)).transpose()?);
        Ok(Some((if is_in_bounds { "getelementptr inbounds" } else { "getelementptr" }, operands.join(", "))))
    }

    /// The low and the high half of a result of twice the width.
    pub fn halves(&mut self, op: Op, left: Id, right: Id) -> Result<[String; 2]> {
        let narrow = self.module.type_of(left)?;
        if self.module.vector_length(narrow)?.is_some() {
            return unsupported(format!("Op{op:?} of vectors"));
        }
        let bits = self.module.bits(narrow)?;
        let wide = format!("i{}", u64::from(bits) * 2);
        let extend = if op == Op::SMulExtended { "sext" } else { "zext" };
        let left = self.temporary(format!("{extend} {} to {wide}", self.typed(left)?));
        let right = self.temporary(format!("{extend} {} to {wide}", self.typed(right)?));
        let (opcode, shift) = match op {
            Op::IAddCarry => ("add", u64::from(bits)),
            Op::ISubBorrow => ("sub", (u64::from(bits) * 2).saturating_sub(1)),
            _ => ("mul", u64::from(bits)),
        };
        let whole = self.temporary(format!("{opcode} {wide} {left}, {right}"));
        let high = self.temporary(format!("lshr {wide} {whole}, {shift}"));
        Ok([whole, high].map(|half| self.temporary(format!("trunc {wide} {half} to i{bits}"))))
    }

    fn in_two_parts(&mut self, it: &Instruction<'_>) -> Result<String> {
        let [left, right] = it.first()?;
        let (pair, part) = (self.ty(it.ty)?, self.ty(self.module.type_of(left)?)?);
        let [low, high] = self.halves(it.op, left, right)?;
        let first = self.temporary(format!("insertvalue {pair} poison, {part} {low}, 0"));
        Ok(format!("insertvalue {pair} {first}, {part} {high}, 1"))
    }

    fn composite_expression(&mut self, it: &Instruction<'_>, ty: &str) -> Result<String> {
        let module = self.module;
        let length_of = |value| module.vector_length(module.type_of(value)?);
        let list = |indexes: &[u32]| indexes.iter().map(|index| format!(", {index}")).collect::<String>();
        Ok(match (it.op, &*it.operands) {
            (Op::VectorExtractDynamic, operands) => format!("extractelement {}", self.typed_list(operands)?),
            (Op::VectorInsertDynamic, operands) => format!("insertelement {}", self.typed_list(operands)?),
            (Op::CompositeExtract, &[vector, index]) if length_of(vector)?.is_some() => {
                format!("extractelement {}, i32 {index}", self.typed(vector)?)
            }
            (Op::CompositeExtract, &[whole, ref indexes @ ..]) => {
                format!("extractvalue {}{}", self.typed(whole)?, list(indexes))
            }
            (Op::CompositeInsert, &[part, vector, index]) if length_of(vector)?.is_some() => {
                format!("insertelement {}, i32 {index}", self.typed_list(&[vector, part])?)
            }
            (Op::CompositeInsert, &[part, whole, ref indexes @ ..]) => {
                format!("insertvalue {}{}", self.typed_list(&[whole, part])?, list(indexes))
            }
            (Op::CompositeConstruct, parts) => {
                let is_vector = module.vector_length(it.ty)?.is_some();
                let (opcode, index_type) =
                    if is_vector { ("insertelement", "i32 ") } else { ("insertvalue", "") };
                let mut whole = "poison".to_owned();
                for (index, &part) in parts.iter().enumerate() {
                    whole = self.temporary(format!(
                        "{opcode} {ty} {whole}, {}, {index_type}{index}",
                        self.typed(part)?
                    ));
                }
                self.copy(ty, &whole)
            }
            (Op::VectorShuffle, &[left, right, ref indexes @ ..]) => {
                let index =
                    |&index| if index == u32::MAX { "i32 poison".into() } else { format!("i32 {index}") };
                let mask = indexes.iter().map(index).collect::<Vec<String>>().join(", ");
                format!(
                    "shufflevector {}, <{} x i32> <{mask}>",
                    self.typed_list(&[left, right])?,
                    indexes.len()
                )
            }
            _ => return it.refuse(),
        })
    }
}
