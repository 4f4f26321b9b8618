//! OpenCL's instruction set, in which translators write most of LLVM's own intrinsics.

use spirv::{Op, OpenclStd100Op};

use crate::Translator;
use crate::error::{Result, unsupported};
use crate::module::Instruction;
use crate::names::quoted;

impl Translator<'_> {
    /// The text after `%result =`. Any steps before it are written.
    pub fn library_call(&mut self, it: &Instruction<'_>) -> Result<String> {
        use OpenclStd100Op::*;
        let module = self.module;
        let ([_, number], operands) = it.split()?;
        let Some(op) = OpenclStd100Op::from_u32(number) else {
            return unsupported(format!("OpenCL's instruction {number}"));
        };
        let (name, ty) = (format!("{op:?}"), self.ty(it.ty)?);
        let name = name.trim_start_matches("native_");
        let is_double = module.bits(it.ty) == Ok(64);
        let (intrinsic, last) = match (op, operands) {
            (fabs | floor | ceil | trunc | rint | round | sqrt | native_sqrt | fma | copysign, _) => {
                (name, "")
            }
            // AMDGPU has these intrinsics for narrower types only.
            (exp | exp2 | exp10 | log | log2 | log10, _)
            | (native_exp | native_exp2 | native_exp10 | native_log | native_log2 | native_log10, _)
            | (native_sin | native_cos, _)
                if !is_double =>
            {
                (name, "")
            }
            (fmax | fmax_common, _) => ("maxnum", ""),
            (fmin | fmin_common, _) => ("minnum", ""),
            (mad, _) => ("fmuladd", ""),
            (s_abs, _) => ("abs", "i1 false"),
            (clz, _) => ("ctlz", "i1 false"),
            (ctz, _) => ("cttz", "i1 false"),
            (popcount, _) => ("ctpop", ""),
            (s_max, _) => ("smax", ""),
            (s_min, _) => ("smin", ""),
            (u_max, _) => ("umax", ""),
            (u_min, _) => ("umin", ""),
            (s_add_sat, _) => ("sadd.sat", ""),
            (u_add_sat, _) => ("uadd.sat", ""),
            (s_sub_sat, _) => ("ssub.sat", ""),
            (u_sub_sat, _) => ("usub.sat", ""),
            (rotate, &[value, count]) => {
                return self.intrinsic(it, "fshl", &[it.ty], &[value, value, count], "");
            }
            (ldexp, &[_, power]) => {
                return self.intrinsic(it, "ldexp", &[it.ty, module.type_of(power)?], operands, "");
            }
            (s_mul_hi | u_mul_hi, &[left, right]) => {
                let whole = if op == s_mul_hi { Op::SMulExtended } else { Op::UMulExtended };
                let [_, high] = self.halves(whole, left, right)?;
                return Ok(self.copy(&ty, &high));
            }
            _ if module.definition(it.ty)?.op == Op::TypeFloat && op as u32 <= native_tan as u32 => {
                let callee = format!("__ocml_{name}_{}", self.suffix(it.ty)?);
                let arguments = self.arguments(operands, &callee)?;
                return Ok(self.external_call(&ty, &format!("@{}", quoted(&callee)), &arguments, ""));
            }
            _ => return unsupported(format!("OpenCL's `{name}` for {ty}")),
        };
        self.intrinsic(it, intrinsic, &[it.ty], operands, last)
    }
}
