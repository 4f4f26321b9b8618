//! The scalar ALU.

pub(crate) mod system;

use coxa_ir::{Expr, Input, Type, Unary};
use coxa_isa::{Feature, Operand, Scalar, Vector, sgpr};

use crate::number::Number;
use crate::registers::Register;
use crate::wave::Wave;
use crate::{bits, vector};

const EXEC: Operand = Operand::Sgpr(sgpr::EXEC);

pub(crate) fn lift(wave: &Wave<'_>, operation: &str, scalar: &Scalar, address: u32) -> Option<()> {
    let name = operation.strip_prefix("s_")?;
    system::lift(wave, name, scalar).or_else(|| {
        let (stem, number) = Number::split(name)?;
        let alu = Alu { wave, scalar, number };
        match stem {
            _ if stem.starts_with("cmp") || stem.starts_with("bitcmp") => alu.compare(stem),
            _ if number.is_float() || stem.starts_with("cvt") => alu.as_vector(name),
            "getpc" => alu.write(wave.builder.input(Input::ImageBase) + (u64::from(address) + 4)),
            _ if stem.ends_with("exec") => alu.change_exec(stem),
            _ if stem.starts_with("movrel") => alu.move_relative(stem),
            _ => alu.with_flag(stem).or_else(|| alu.with_zero_test(stem)).or_else(|| alu.without_flag(stem)),
        }
    })
}

struct Alu<'a, 'b> {
    wave: &'a Wave<'b>,
    scalar: &'a Scalar,
    /// What the operation's last suffix names.
    number: Number,
}

impl<'b> Alu<'_, 'b> {
    fn source_as(&self, index: usize, number: Number) -> Expr<'b> {
        self.wave.read(self.scalar.src[index].unwrap_or(Operand::Null), number)
    }

    fn source(&self, index: usize) -> Expr<'b> {
        self.source_as(index, self.number)
    }

    fn dword(&self, index: usize) -> Expr<'b> {
        self.source_as(index, Number::U32)
    }

    fn old(&self) -> Expr<'b> {
        self.wave.read(self.scalar.dst.unwrap_or(Operand::Null), self.number)
    }

    fn immediate(&self) -> Expr<'b> {
        self.number.extend(self.wave.builder.constant(Type::I16, self.scalar.immediate.into()), Type::I32)
    }

    fn write(&self, value: Expr<'b>) -> Option<()> {
        self.scalar.dst.map(|dst| self.wave.write(dst, value))
    }

    fn compare(&self, stem: &str) -> Option<()> {
        let wave = self.wave;
        let holds = match stem.split_once('_') {
            Some((kind, relation)) => {
                let [a, b] = if kind == "cmpk" {
                    [self.old(), self.immediate()]
                } else {
                    [0, 1].map(|at| self.source(at))
                };
                match relation {
                    _ if self.number.is_float() => {
                        self.number.compare(relation, wave.flush_input(a), wave.flush_input(b))?
                    }
                    "eq" => !wave.differs(a, b),
                    "lg" => wave.differs(a, b),
                    _ => self.number.compare(relation, a, b)?,
                }
            }
            None => (self.source(0) >> self.dword(1)).has(1) ^ u32::from(stem == "bitcmp0"),
        };
        wave.set(Register::Scc, holds);
        Some(())
    }

    /// The float operations mean what the vector ones do.
    fn as_vector(&self, name: &str) -> Option<()> {
        let operands = Vector { dst: self.scalar.dst, src: self.scalar.src, ..Vector::default() };
        match name {
            "cvt_hi_f32_f16" => {
                vector::lift_named(self.wave, "cvt_f32_f16", &Vector { op_sel: 1, ..operands })
            }
            _ => vector::lift_named(self.wave, name, &operands),
        }
    }

    fn change_exec(&self, stem: &str) -> Option<()> {
        let (function, kind) = stem.rsplit_once('_')?;
        let old = self.wave.read(EXEC, self.number);
        let new = bits::logic(function, self.source(0), old)?;
        self.write(if kind == "saveexec" { old } else { new })?;
        self.wave.write(EXEC, new);
        self.wave.set(Register::Scc, self.is_exec_nonzero(new));
        Some(())
    }

    fn is_exec_nonzero(&self, new: Expr<'b>) -> Expr<'b> {
        if new.ty() == self.wave.mask_type {
            new.lane_bit().any(self.wave.builder.bool(true))
        } else {
            new.differs(0)
        }
    }

    fn move_relative(&self, stem: &str) -> Option<()> {
        let (wave, (dst, src)) = (self.wave, self.scalar.dst.zip(self.scalar.src[0])?);
        let [from, to] = vector::relative_indices(wave, stem)?;
        let value = match (src, self.number.ty) {
            (Operand::Sgpr(first), Type::I64) => {
                wave.read_relative(src, from).pack(wave.read_relative(Operand::Sgpr(first + 1), from))
            }
            (Operand::Sgpr(_), _) => wave.read_relative(src, from),
            _ => self.source(0),
        };
        for (one, is_chosen) in wave.candidates(dst, to) {
            // A pair starts at an even register.
            if self.number.ty == Type::I32 || matches!(one, Operand::Sgpr(number) if number % 2 == 0) {
                wave.write(one, is_chosen.select(value, wave.read(one, self.number)));
            }
        }
        Some(())
    }

    /// The operations that give SCC a meaning of their own.
    fn with_flag(&self, stem: &str) -> Option<()> {
        let (number, wave) = (self.number, self.wave);
        let (a, b) = (|| self.source(0), || self.source(1));
        let signed_sum = |a: Expr<'b>, b: Expr<'b>| (a + b, bits::overflows(a, b, a + b));
        let (result, flag) = match stem {
            "add" if number.is_signed() => signed_sum(a(), b()),
            "sub" if number.is_signed() => (a() - b(), bits::overflows(a(), !b(), a() - b())),
            "addk" => signed_sum(self.old(), self.immediate()),
            "add" => bits::add(a(), b(), None),
            "addc" => bits::add(a(), b(), Some(wave.scc())),
            "sub" => bits::subtract(a(), b(), None),
            "subb" => bits::subtract(a(), b(), Some(wave.scc())),
            "min" => (number.min(a(), b()), number.compare("lt", a(), b())?),
            "max" => {
                let relation = if wave.has(Feature::ScalarMaxSetsSccOnTie) { "ge" } else { "gt" };
                (number.max(a(), b()), number.compare(relation, a(), b())?)
            }
            _ => {
                let count: u32 = stem.strip_prefix("lshl")?.strip_suffix("_add")?.parse().ok()?;
                let (sum, carry) = bits::add(a() << count, b(), None);
                (sum, carry | (a() >> (32 - count)).differs(0))
            }
        };
        wave.set(Register::Scc, flag);
        self.write(result)
    }

    /// The operations after which SCC says whether the result is not zero.
    fn with_zero_test(&self, stem: &str) -> Option<()> {
        let (number, wave) = (self.number, self.wave);
        let a = || self.source(0);
        let magnitude = |value: Expr<'b>| value.max_signed(-value);
        let quads = || (a() | a() >> 1 | a() >> 2 | a() >> 3) & 0x1111_1111_1111_1111u64;
        let mut may_be_mask = false;
        let result = match stem {
            "lshl" => a() << self.dword(1),
            "lshr" | "ashr" => bits::shift_right(number, a(), self.dword(1)),
            "bfe" => {
                let (first, width) = (self.dword(1), self.dword(1).field(16, 7));
                let whole = bits::shift_right(number, a(), first);
                width.lt_unsigned(number.ty.bits()).select(bits::extract(number, a(), first, width), whole)
            }
            "abs" => magnitude(a()),
            "absdiff" => magnitude(a() - self.source(1)),
            "bcnt0_i32" => (!a()).unary(Unary::CountOnes).low(),
            "bcnt1_i32" => a().unary(Unary::CountOnes).low(),
            "wqm" => quads() * 15,
            "quadmask" => {
                let quads = quads();
                (1..number.ty.bits() / 4)
                    .fold(quads & 1, |mask, quad| mask | quads.field(4 * quad, 1) << quad)
            }
            "not" => {
                may_be_mask = true;
                !a()
            }
            _ if !matches!(stem.get(..2)?, "an" | "or" | "xo" | "na" | "no" | "xn") => return None,
            _ => {
                may_be_mask = true;
                bits::logic(stem, a(), self.source(1))?
            }
        };
        let is_nonzero = match self.scalar.dst? {
            EXEC => self.is_exec_nonzero(result),
            _ if may_be_mask => wave.is_nonzero(result),
            _ => result.differs(0),
        };
        wave.set(Register::Scc, is_nonzero);
        self.write(result)
    }

    fn without_flag(&self, stem: &str) -> Option<()> {
        let (number, wave) = (self.number, self.wave);
        let (a, b) = (|| self.source(0), || self.source(1));
        let bit = || wave.builder.constant(number.ty, 1) << self.dword(0);
        self.write(match stem {
            "mov" => a(),
            "movk" => self.immediate(),
            "cmov" => wave.scc().select(a(), self.old()),
            "cmovk" => wave.scc().select(self.immediate(), self.old()),
            "cselect" => wave.scc().select(a(), b()),
            "add_nc" => a() + b(),
            "sub_nc" => a() - b(),
            "mul" => a() * b(),
            "mulk" => self.old() * self.immediate(),
            "mul_hi" if number.is_signed() => a().mul_high_signed(b()),
            "mul_hi" => a().mul_high_unsigned(b()),
            "bfm" => bits::ones(number, self.dword(0)) << self.dword(1),
            "brev" => a().unary(Unary::ReverseBits),
            "sext_i32" => self.dword(0).signed_field(0, number.ty.bits()),
            "bitset0" => self.old() & !bit(),
            "bitset1" => self.old() | bit(),
            "bitreplicate_b64" => {
                let spread =
                    |value: Expr<'b>, count: u32| (value | value << count) & (u64::MAX / ((1 << count) + 1));
                [16, 8, 4, 2, 1].into_iter().fold(a().resize(Type::I64), spread) * 3
            }
            "pack_ll_b32" => bits::halves(self.dword(0), self.dword(1)),
            "pack_lh_b32" => bits::halves(self.dword(0), self.dword(1) >> 16),
            "pack_hl_b32" => bits::halves(self.dword(0) >> 16, self.dword(1)),
            "pack_hh_b32" => bits::halves(self.dword(0) >> 16, self.dword(1) >> 16),
            _ => bits::scan(stem, a())?,
        })
    }
}
