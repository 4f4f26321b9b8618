//! The state of a wave as instructions see it: operands to read and to write.

use std::cell::{Cell, RefCell};

use coxa_ir::register::{self, Stop};
use coxa_ir::{Block, Builder, Expr, Op, Terminator, TrapKind, Type, Value};
use coxa_isa::{Feature, InlineFloat, Instruction, Operand, Operands, sgpr};

use crate::facts::{KernelFacts, Purpose};
use crate::number::{Class, NumberType};
use crate::register_file::RegisterFile;
use crate::registers::{Register, Registers};
use crate::{memory, scalar, vector};

/// Writes take effect when their instruction ends, so every read sees the state before it.
pub(crate) struct Wave<'b> {
    pub builder: &'b Builder,
    pub facts: KernelFacts,
    pub lanes: u32,
    /// The type of a lane mask.
    pub mask_type: Type,
    /// The bits of MODE that are constants.
    pub constant_mode: Cell<u32>,
    /// A fragment has one, and the values of a whole kernel are in `registers`.
    pub file: Option<RegisterFile<'b>>,
    /// Which operands `s_set_gpr_idx_on` has made relative to M0: a bit for each source, then the destination.
    pub indexed_operands: Cell<u8>,
    /// The last word of each buffer descriptor that was assumed to be the scratch descriptor.
    pub assumed_scratch: RefCell<Vec<Value>>,
    /// What the current copy of a routine adds to its origins.
    pub origin_offset: Cell<u32>,
    /// As in the facts, unless more is known of the routine that is being lifted.
    pub flat_reaches_lds: Cell<bool>,
    /// The conditions that the current instruction needs, each with the message for when it does not hold.
    requirements: RefCell<Vec<(Expr<'b>, &'static str)>>,
    registers: RefCell<Registers>,
    writes: RefCell<Vec<(Register, Value)>>,
    is_refused: Cell<bool>,
}

impl<'b> Wave<'b> {
    pub fn new(builder: &'b Builder, facts: KernelFacts) -> Self {
        let function = builder.function();
        Self {
            builder,
            facts,
            lanes: function.lanes,
            mask_type: function.mask_type(),
            constant_mode: facts.initial_mode.into(),
            file: function.signature.is_fragment.then(RegisterFile::default),
            indexed_operands: Cell::default(),
            assumed_scratch: RefCell::default(),
            origin_offset: Cell::default(),
            flat_reaches_lds: facts.flat_reaches_lds.into(),
            requirements: RefCell::default(),
            registers: RefCell::default(),
            writes: RefCell::default(),
            is_refused: Cell::default(),
        }
    }

    pub fn move_to_instruction(&self, address: u32) {
        self.builder.set_origin(address.wrapping_add(self.origin_offset.get()));
    }

    /// Records where the active lanes are, if the kernel leaves a trail.
    pub fn record_position(&self) {
        if self.builder.function().signature.call_paths.is_some() {
            self.builder.emit(Op::Position, Type::Void, &[self.exec()]);
        }
    }

    /// A scalar access has no mask that would name its threads. Its values are the current block's from `first` on.
    pub fn record_position_if_it_may_fault(&self, first: usize) {
        let block = self.builder.block();
        let values = self.builder.function_mut()[block].body.split_off(first);
        let op = |value: &Value| self.builder.function()[*value].op;
        if values.iter().map(op).any(|op| op.space().is_some() && !op.is_pure()) {
            self.record_position();
        }
        self.builder.function_mut()[block].body.extend(values);
    }

    /// Builds an instruction that does not transfer control, and says whether it has a translation.
    pub fn execute(&self, instruction: &Instruction, address: u32) -> bool {
        self.move_to_instruction(address);
        let is_known = self.dispatch(instruction, address).is_some();
        self.commit();
        !self.is_refused.take() && is_known
    }

    fn dispatch(&self, instruction: &Instruction, address: u32) -> Option<()> {
        let operation = instruction.operation;
        match &instruction.operands {
            Operands::Scalar(operands) => scalar::lift(self, operation, operands, address),
            Operands::Vector(operands) => vector::lift(self, operation, operands),
            Operands::Dual(halves) => halves.iter().try_for_each(|half| self.dispatch(half, address)),
            Operands::ScalarMemory(operands) => memory::scalar::lift(self, operation, operands),
            Operands::Lds(operands) => memory::lds::lift(self, operation, operands),
            Operands::Flat(operands) => memory::flat::lift(self, operation, operands),
            Operands::Buffer(operands) => memory::buffer::lift(self, operation, operands),
            Operands::Image(operands) => memory::image::lift(self, operation, operands),
            Operands::Tensor(operands) => memory::tensor::lift(self, operation, operands),
            Operands::Graphics => None,
        }
    }

    pub fn commit(&self) {
        for (register, value) in self.writes.borrow_mut().drain(..) {
            match &self.file {
                Some(file) => file.write(register, self.builder.expr(value)),
                None => self.registers.borrow_mut().write(self.builder.block(), register, value),
            }
        }
    }

    /// Marks the current instruction as having no translation, and gives a stand-in value.
    pub fn refuse(&self, ty: Type) -> Expr<'b> {
        self.is_refused.set(true);
        self.builder.undefined(ty)
    }

    /// Refuses the instruction unless a uniform condition holds: now if it is a constant, else when it runs.
    /// `otherwise` is a clause that follows the instruction's text.
    pub fn require(&self, condition: Expr<'b>, otherwise: &'static str) {
        if !condition.is_all_ones() {
            self.requirements.borrow_mut().push((condition, otherwise));
        }
    }

    pub fn take_requirements(&self) -> Vec<(Expr<'b>, &'static str)> {
        self.requirements.take()
    }

    /// Makes a block whose registers are those of the current one, as they are now.
    pub fn add_successor(&self) -> Block {
        let block = self.builder.add_block();
        self.registers.borrow_mut().set_only_predecessor(block, self.builder.block());
        block
    }

    /// Waits at a barrier, or yields.
    pub fn suspend(&self, stop: Stop) {
        match self.file {
            Some(_) => self.set(Register::Fragment(register::STOP), self.builder.u32(stop as u32)),
            None => self.builder.effect(if stop == Stop::Barrier { Op::Barrier } else { Op::Yield }),
        }
    }

    pub fn trap(&self, kind: TrapKind, message: String) {
        self.record_position();
        let trap: Terminator = self.builder.function_mut().add_trap(kind, message);
        self.builder.terminate(trap);
    }

    pub fn fill_phis(&self) {
        self.registers.borrow_mut().fill_phis(&mut self.builder.function_mut());
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.facts.target.has(feature)
    }

    pub fn get(&self, register: Register) -> Expr<'b> {
        if let Some(file) = &self.file {
            return file.read(self.builder, register);
        }
        let block = self.builder.block();
        let value = self.registers.borrow_mut().read(&mut self.builder.function_mut(), block, register);
        self.builder.expr(value)
    }

    pub fn set(&self, register: Register, value: Expr<'b>) {
        self.writes.borrow_mut().push((register, value.value));
    }

    pub fn exec(&self) -> Expr<'b> {
        self.get(Register::Exec)
    }

    pub fn scc(&self) -> Expr<'b> {
        self.get(Register::Scc)
    }

    pub fn m0(&self) -> Expr<'b> {
        self.get(Register::Scalar(sgpr::M0))
    }

    pub fn lane(&self) -> Expr<'b> {
        self.builder.input(coxa_ir::Input::LaneId)
    }

    pub fn is_any_lane_active(&self) -> Expr<'b> {
        self.exec().ballot().differs(0)
    }

    /// Whether two scalar values differ. Those as wide as the wave may be lane masks, so the result may depend on
    /// every lane.
    pub fn differs(&self, a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
        if a.ty() == self.mask_type {
            self.builder.emit(Op::Differs, Type::Bool, &[a, b, self.exec()])
        } else {
            a.differs(b)
        }
    }

    pub fn is_nonzero(&self, value: Expr<'b>) -> Expr<'b> {
        self.differs(value, self.builder.constant(value.ty(), 0))
    }

    pub fn is_vcc_nonzero(&self) -> Expr<'b> {
        self.is_nonzero(self.read(Operand::Sgpr(sgpr::VCC), NumberType::unsigned(self.mask_type)))
    }
}

/// Reading operands.
impl<'b> Wave<'b> {
    /// The register `index` places after the operand's first, if it names one.
    fn register(&self, operand: Operand, index: u32) -> Option<Register> {
        let after = |first: u8| u8::try_from(u32::from(first) + index).ok();
        match operand {
            Operand::Sgpr(first) => after(first).map(Register::Scalar),
            Operand::Vgpr(first) => {
                let number = u32::from(first) + index;
                (number < self.facts.target.vector_registers()).then_some(Register::Vector(number as u16))
            }
            Operand::Agpr(first) => after(first).map(Register::Accumulator),
            _ => None,
        }
    }

    /// One dword of an operand that spans registers. A constant is the same in each.
    pub fn dword(&self, operand: Operand, index: u32) -> Expr<'b> {
        const EXEC_HIGH: u8 = sgpr::EXEC + 1;
        match self.register(operand, index) {
            Some(Register::Scalar(sgpr::EXEC)) => self.exec().ballot().low(),
            Some(Register::Scalar(EXEC_HIGH)) => self.exec().ballot().resize(Type::I64).high(),
            Some(register) => self.get(register),
            None => self.constant_or_flag(operand, NumberType::U32),
        }
    }

    /// Emits a probe for the checker, if the kernel is lifted with landmarks.
    pub fn mark(&self, landmark: u16, mask: Expr<'b>) {
        self.mark_with(landmark, mask, || self.builder.u64(0));
    }

    pub fn mark_with(&self, landmark: u16, mask: Expr<'b>, value: impl FnOnce() -> Expr<'b>) {
        if matches!(self.facts.purpose, Purpose::Checking { .. }) {
            self.builder.emit(coxa_ir::Op::Probe(landmark), Type::Void, &[mask, value()]);
        }
    }

    /// The operand, or its low bits. The format decides what a constant means.
    pub fn read(&self, operand: Operand, number: NumberType) -> Expr<'b> {
        match (operand, number.ty) {
            (Operand::Sgpr(sgpr::EXEC), ty) => self.exec().ballot().resize(ty),
            _ if self.register(operand, 0).is_none() => self.constant_or_flag(operand, number),
            (_, Type::I64) => self.dword(operand, 0).pack(self.dword(operand, 1)),
            (_, ty) => self.dword(operand, 0).resize(ty),
        }
    }

    /// Reads an operand that must be the same in every lane.
    pub fn read_uniform(&self, operand: Operand, number: NumberType) -> Expr<'b> {
        if is_per_lane(operand) { self.refuse(number.ty) } else { self.read(operand, number) }
    }

    /// This lane's bit of a mask.
    pub fn read_mask(&self, operand: Operand) -> Expr<'b> {
        self.read_uniform(operand, NumberType::unsigned(self.mask_type)).lane_bit()
    }

    /// An operand that is not a register.
    fn constant_or_flag(&self, operand: Operand, NumberType { class, ty }: NumberType) -> Expr<'b> {
        let builder = self.builder;
        let [shared, private] = self.facts.apertures;
        let aperture = |high: u32, low: u32| {
            let is_high_half = ty != Type::I64 && !self.has(Feature::WideApertureRegs);
            builder
                .constant(ty, if is_high_half { high.into() } else { u64::from(high) << 32 | u64::from(low) })
        };
        match operand {
            Operand::Null => builder.constant(ty, 0),
            Operand::Integer(value) => builder.constant(ty, i64::from(value) as u64),
            Operand::Float(value) if ty < Type::I32 && class != Class::Float => {
                inline_float(builder, value, Type::I32).resize(ty)
            }
            Operand::Float(value) => inline_float(builder, value, ty),
            Operand::Literal(bits) => match class {
                Class::Float if ty == Type::I64 => builder.u64(u64::from(bits) << 32),
                Class::Signed => builder.constant(ty, i64::from(bits as i32) as u64),
                _ => builder.constant(ty, bits.into()),
            },
            Operand::Literal64(bits) => builder.constant(ty, bits),
            Operand::Scc => self.scc().resize(ty),
            Operand::Vccz => (!self.is_vcc_nonzero()).resize(ty),
            Operand::Execz => (!self.is_any_lane_active()).resize(ty),
            Operand::SharedBase => aperture(shared, 0),
            Operand::SharedLimit => aperture(shared, u32::MAX),
            Operand::PrivateBase | Operand::FlatScratchBase => aperture(private, 0),
            Operand::FlatScratchBaseHigh => builder.constant(ty, private.into()),
            Operand::PrivateLimit => aperture(private, u32::MAX),
            Operand::Graphics(_) | Operand::Sgpr(_) | Operand::Vgpr(_) | Operand::Agpr(_) => self.refuse(ty),
        }
    }
}

/// Writing operands.
impl<'b> Wave<'b> {
    /// Writes one dword of an operand: of a vector register, in the active lanes.
    pub fn write_dword(&self, operand: Operand, index: u32, value: Expr<'b>) {
        match self.register(operand, index) {
            Some(Register::Scalar(number)) if number & !1 == sgpr::EXEC => {
                let half = |at: u8| if at == number { value } else { self.dword(Operand::Sgpr(at), 0) };
                let mask = half(sgpr::EXEC).pack(half(sgpr::EXEC + 1)).resize(self.mask_type);
                self.set(Register::Exec, mask.lane_bit());
            }
            Some(register @ Register::Scalar(_)) => self.set(register, value),
            Some(register) => self.set(register, self.exec().merge(value, self.get(register))),
            None if operand == Operand::Null => {}
            None => drop(self.refuse(Type::I32)),
        }
    }

    /// Writes one dword of a vector operand, whatever EXEC is.
    pub fn write_in_all_lanes(&self, operand: Operand, index: u32, value: Expr<'b>) {
        match self.register(operand, index).filter(|_| is_per_lane(operand)) {
            Some(register) => self.set(register, value),
            None => drop(self.refuse(Type::I32)),
        }
    }

    /// Writes an `I32` or an `I64`.
    pub fn write(&self, operand: Operand, value: Expr<'b>) {
        if operand == Operand::Sgpr(sgpr::EXEC) && value.ty() >= self.mask_type {
            return self.set(Register::Exec, value.resize(self.mask_type).lane_bit());
        }
        self.write_dword(operand, 0, value.low());
        if value.ty() == Type::I64 {
            self.write_dword(operand, 1, value.high());
        }
    }

    /// Writes the mask of the active lanes in which the condition holds.
    pub fn write_mask(&self, operand: Operand, condition: Expr<'b>) {
        self.write(operand, self.exec().merge(condition, self.builder.bool(false)).ballot());
    }
}

/// Operands whose register number is the sum of the one named and a uniform index.
impl<'b> Wave<'b> {
    /// Registers are SSA values, which cannot be indexed. So this gives each register that the operand can stand
    /// for, with the condition on which it does.
    pub fn candidates(&self, operand: Operand, index: Expr<'b>) -> Vec<(Operand, Expr<'b>)> {
        let (name, first, count): (fn(u16) -> Operand, _, _) = match operand {
            Operand::Sgpr(first) => (|number| Operand::Sgpr(number as u8), first.into(), sgpr::VCC.into()),
            Operand::Vgpr(first) => (Operand::Vgpr, first, self.facts.vector_registers),
            _ => return vec![(operand, self.builder.bool(true))],
        };
        let candidate = |number: u32| (name(number as u16), index.equals(number - u32::from(first)));
        (first.into()..count).map(candidate).filter(|(_, is_chosen)| !is_chosen.is_zero()).collect()
    }

    pub fn read_relative(&self, operand: Operand, index: Expr<'b>) -> Expr<'b> {
        let choose =
            |others: Expr<'b>, (register, is_chosen)| others.unless(is_chosen, self.dword(register, 0));
        self.candidates(operand, index).into_iter().fold(self.builder.u32(0), choose)
    }

    pub fn write_relative(&self, operand: Operand, index: Expr<'b>, value: Expr<'b>) {
        for (register, is_chosen) in self.candidates(operand, index) {
            self.write(register, is_chosen.select(value, self.dword(register, 0)));
        }
    }
}

pub(crate) fn is_per_lane(operand: Operand) -> bool {
    matches!(operand, Operand::Vgpr(_) | Operand::Agpr(_))
}

fn inline_float(builder: &Builder, value: InlineFloat, ty: Type) -> Expr<'_> {
    let value = match value {
        InlineFloat::Half => 0.5,
        InlineFloat::MinusHalf => -0.5,
        InlineFloat::One => 1.0,
        InlineFloat::MinusOne => -1.0,
        InlineFloat::Two => 2.0,
        InlineFloat::MinusTwo => -2.0,
        InlineFloat::Four => 4.0,
        InlineFloat::MinusFour => -4.0,
        // The hardware's constant is one step below the nearest binary64.
        InlineFloat::InverseTwoPi => f64::from_bits(0x3fc4_5f30_6dc9_c882),
    };
    builder.float(ty, value)
}
