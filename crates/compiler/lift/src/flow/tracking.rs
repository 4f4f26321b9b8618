//! Constant propagation for code addresses, through scalar registers and their spills, to learn where jumps go.

use coxa_isa::Operation::{self, *};
use coxa_isa::{DataType, Instruction, Operand, Operands, Scalar, ScalarMemory, Vector};
use coxa_object::CodeObject;
use rustc_hash::FxHashMap;

use super::Destination;
use super::code::CodeReader;
use crate::memory::{Action, plain_action};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum KnownValue {
    Constant(u32),
    /// The low half of the pointer to this address in the image.
    Low(u32),
    /// The high half of a pointer into the image.
    High,
    /// A half of the return address.
    Return(u8),
}

/// Something with a dword for each lane. Compilers spill scalar registers to its lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum SpillSlot {
    Vector(u16),
    Accumulator(u8),
    /// At an offset from a scalar register, or from zero.
    Stack(Option<u8>, i32),
}

impl SpillSlot {
    fn of(operand: Option<Operand>) -> Option<Self> {
        match operand? {
            Operand::Vgpr(number) => Some(Self::Vector(number)),
            Operand::Agpr(number) => Some(Self::Accumulator(number)),
            _ => None,
        }
    }

    fn after(self, count: u8) -> Option<Self> {
        match self {
            Self::Vector(number) => Some(Self::Vector(number + u16::from(count))),
            Self::Accumulator(number) => number.checked_add(count).map(Self::Accumulator),
            Self::Stack(..) => None,
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct State {
    scalars: FxHashMap<u8, KnownValue>,
    lanes: FxHashMap<(SpillSlot, u32), KnownValue>,
}

fn scalar_number(operand: Option<Operand>) -> Option<u8> {
    if let Some(Operand::Sgpr(number)) = operand { Some(number) } else { None }
}

/// Whether the register in the destination field is a source.
#[rustfmt::skip]
pub(super) fn only_reads_destination(operation: Operation) -> bool {
    matches!(
        operation,
        s_cmpk_eq_i32 | s_cmpk_eq_u32 | s_cmpk_ge_i32 | s_cmpk_ge_u32 | s_cmpk_gt_i32 | s_cmpk_gt_u32
        | s_cmpk_le_i32 | s_cmpk_le_u32 | s_cmpk_lg_i32 | s_cmpk_lg_u32 | s_cmpk_lt_i32 | s_cmpk_lt_u32
        | s_setreg_b32
    )
}

impl State {
    pub fn on_entry(link: Option<u8>) -> Self {
        let mut state = Self::default();
        state.set(link.map(Operand::Sgpr), &[Some(KnownValue::Return(0)), Some(KnownValue::Return(1))]);
        state
    }

    /// Keeps what `other` agrees with, and says whether anything was lost.
    pub fn meet(&mut self, other: &Self) -> bool {
        let before = self.scalars.len() + self.lanes.len();
        self.scalars.retain(|key, known| other.scalars.get(key) == Some(known));
        self.lanes.retain(|key, known| other.lanes.get(key) == Some(known));
        self.scalars.len() + self.lanes.len() < before
    }

    /// The address in the image whose low half is in this operand.
    pub fn address_in(&self, operand: Option<Operand>) -> Option<u32> {
        if let KnownValue::Low(address) = self.get(operand, 0)? { Some(address) } else { None }
    }

    /// The addresses in the image that any register or spill slot holds.
    pub fn addresses(&self) -> impl Iterator<Item = u32> {
        let low =
            |known: &KnownValue| if let KnownValue::Low(address) = *known { Some(address) } else { None };
        self.scalars.values().chain(self.lanes.values()).filter_map(low)
    }

    /// Those in the lanes of `count` vector registers.
    pub fn addresses_in_lanes(&self, first: Option<Operand>, count: u8) -> impl Iterator<Item = u32> {
        let is_among = move |slot| {
            (0..count).any(|index| SpillSlot::of(first).and_then(|it| it.after(index)) == Some(slot))
        };
        self.lanes.iter().filter_map(move |(&(slot, _), known)| match *known {
            KnownValue::Low(address) if is_among(slot) => Some(address),
            _ => None,
        })
    }

    pub fn forget(&mut self, pair: Operand) {
        self.set(Some(pair), &[None; 2]);
    }

    pub fn destination(&self, operand: Operand) -> Destination {
        match [0, 1].map(|half| self.get(Some(operand), half)) {
            [Some(KnownValue::Low(address)), Some(KnownValue::High)] => Destination::Fixed(address),
            [Some(KnownValue::Return(0)), Some(KnownValue::Return(1))] => Destination::Caller(operand),
            _ => Destination::Computed(operand),
        }
    }

    fn get(&self, operand: Option<Operand>, dword: u8) -> Option<KnownValue> {
        match operand? {
            Operand::Sgpr(number) => self.scalars.get(&(number + dword)).copied(),
            Operand::Integer(value) if dword == 0 => Some(KnownValue::Constant(i32::from(value) as u32)),
            Operand::Literal(bits) if dword == 0 => Some(KnownValue::Constant(bits)),
            Operand::Literal64(bits) if dword == 0 => {
                i32::try_from(bits as i64).ok().map(|small| KnownValue::Constant(small as u32))
            }
            _ => None,
        }
    }

    fn set(&mut self, operand: Option<Operand>, values: &[Option<KnownValue>]) {
        let Some(first) = scalar_number(operand) else { return };
        for (number, &value) in (first..).zip(values) {
            match value {
                Some(known) => self.scalars.insert(number, known),
                None => self.scalars.remove(&number),
            };
        }
    }

    /// Steps over an instruction, and gives the address in the image that it computes, if any.
    /// A call is taken to keep every register but its link.
    pub fn step(&mut self, code: &CodeReader<'_>, instruction: &Instruction, address: u32) -> Option<u32> {
        let CodeReader { object, lanes, .. } = *code;
        let operation = instruction.operation;
        if !self.lanes.is_empty() {
            self.forget_overwritten(code, instruction);
        }
        match &instruction.operands {
            Operands::Scalar(scalar) => return self.scalar(operation, scalar, address),
            Operands::ScalarMemory(memory) => return self.scalar_load(object, operation, memory),
            Operands::Vector(vector) => self.vector(operation, vector, lanes),
            Operands::Dual(halves) => {
                halves.iter().for_each(|half| _ = self.step(code, half, address));
            }
            Operands::Buffer(buffer) if buffer.address.is_none() => {
                let slot = SpillSlot::Stack(scalar_number(buffer.scalar_offset), buffer.offset as i32);
                self.spill(operation, slot, buffer.data);
            }
            Operands::Flat(flat) if flat.address.is_none() => {
                let slot = SpillSlot::Stack(scalar_number(flat.scalar_address), flat.offset);
                self.spill(operation, slot, flat.dst.or(flat.data));
            }
            _ => {}
        }
        None
    }

    /// For the vector registers that an instruction writes, other than one whose new lanes `step` works out.
    fn forget_overwritten(&mut self, code: &CodeReader<'_>, instruction: &Instruction) {
        let widths = || code.decoder.widths(instruction);
        let is_store = || matches!(plain_action(instruction.operation), Some(Action::Store(_)));
        let (first, registers) = match &instruction.operands {
            Operands::Vector(vector) => (vector.dst, 1..widths().dst),
            Operands::Flat(flat) => (flat.dst, flat.address.is_none().into()..widths().dst),
            Operands::Lds(lds) => (lds.dst, 0..widths().dst),
            Operands::Buffer(buffer) if !is_store() => {
                (buffer.data, buffer.address.is_none().into()..widths().dst.max(widths().data[0]))
            }
            _ => return,
        };
        registers
            .filter_map(|index| SpillSlot::of(first)?.after(index))
            .for_each(|slot| self.copy(slot, None));
    }

    fn scalar(&mut self, operation: Operation, scalar: &Scalar, address: u32) -> Option<u32> {
        use KnownValue::*;
        let [a, b] = [0, 1].map(|index| self.get(scalar.src[index], 0));
        let result = match (operation, a, b) {
            _ if only_reads_destination(operation) => return None,
            (s_getpc_b64, ..) => [Some(Low(address.wrapping_add(4))), Some(High)],
            (s_mov_b32 | s_mov_b64, ..) => [a, self.get(scalar.src[0], 1)],
            (s_movk_i32, ..) => [Some(Constant(i32::from(scalar.immediate as i16) as u32)), None],
            (s_add_u32 | s_add_i32, Some(Constant(a)), Some(Constant(b))) => {
                [Some(Constant(a.wrapping_add(b))), None]
            }
            (s_abs_i32, Some(Constant(a)), _) => [Some(Constant((a as i32).unsigned_abs())), None],
            (s_add_u32, Some(Low(a)), Some(Constant(b))) | (s_add_u32, Some(Constant(a)), Some(Low(b))) => {
                [Some(Low(a.wrapping_add(b))), None]
            }
            (s_add_nc_u64, Some(Low(a)), Some(Constant(b)))
                if self.get(scalar.src[0], 1) == Some(High) && scalar_number(scalar.src[1]).is_none() =>
            {
                [Some(Low(a.wrapping_add(b))), Some(High)]
            }
            (s_sub_u32, Some(Low(a)), Some(Constant(b))) => [Some(Low(a.wrapping_sub(b))), None],
            (s_addc_u32 | s_subb_u32, Some(High), Some(Constant(0 | u32::MAX)))
            | (s_sext_i32_i16, Some(High), _) => [Some(High), None],
            _ => [None; 2],
        };
        let is_wide = operation.result_type().map(DataType::bits) == Some(64);
        self.set(scalar.dst, &result[..1 + usize::from(is_wide)]);
        match result[0] {
            Some(Low(address)) if operation != s_getpc_b64 => Some(address),
            _ => None,
        }
    }

    fn scalar_load(
        &mut self,
        object: &CodeObject,
        operation: Operation,
        memory: &ScalarMemory,
    ) -> Option<u32> {
        let pointer = match memory.base.map(|base| self.destination(base)) {
            Some(Destination::Fixed(base)) if operation == s_load_b64 && memory.register_offset.is_none() => {
                let entry = u64::from(base.wrapping_add_signed(memory.offset));
                // The program can write to a named variable, but not to the GOT.
                let is_variable = object
                    .variables()
                    .iter()
                    .any(|variable| entry.wrapping_sub(variable.address) < variable.size);
                object
                    .relocated_pointer(entry)
                    .filter(|_| !is_variable)
                    .and_then(|target| u32::try_from(target).ok())
            }
            _ => None,
        };
        // Those with no type in their name write at most two registers.
        let bits = operation.result_type().map_or(64, DataType::bits);
        self.set(memory.data, &[None; 16][..bits.div_ceil(32) as usize]);
        self.set(memory.data, &[Some(KnownValue::Low(pointer?)), Some(KnownValue::High)]);
        pointer
    }

    fn vector(&mut self, operation: Operation, vector: &Vector, lanes: u32) {
        let lane = match self.get(vector.src[1], 0) {
            Some(KnownValue::Constant(lane)) => Some(lane % lanes),
            _ => None,
        };
        match (operation, SpillSlot::of(vector.dst), lane) {
            (v_writelane_b32, Some(slot), Some(lane)) => {
                match self.get(vector.src[0], 0).filter(|known| !matches!(known, KnownValue::Constant(_))) {
                    Some(known) => self.lanes.insert((slot, lane), known),
                    None => self.lanes.remove(&(slot, lane)),
                };
            }
            (v_readlane_b32, _, Some(lane)) => {
                let known =
                    SpillSlot::of(vector.src[0]).and_then(|slot| self.lanes.get(&(slot, lane)).copied());
                self.set(vector.dst, &[known]);
            }
            (_, Some(slot), _) => {
                let is_copy = matches!(
                    operation,
                    v_mov_b32 | v_accvgpr_read_b32 | v_accvgpr_write_b32 | v_accvgpr_mov_b32
                );
                self.copy(slot, SpillSlot::of(vector.src[0]).filter(|_| is_copy));
            }
            _ => self.set(vector.dst, &[None]),
        }
        self.set(vector.mask_dst, &[None; 2][..lanes as usize / 32]);
    }

    fn spill(&mut self, operation: Operation, slot: SpillSlot, data: Option<Operand>) {
        let Some(register) = SpillSlot::of(data) else { return };
        match (operation, plain_action(operation)) {
            (scratch_store_b32 | buffer_store_b32, _) => self.copy(slot, Some(register)),
            (scratch_load_b32 | buffer_load_b32, _) => self.copy(register, Some(slot)),
            (scratch_store_block, _) | (_, Some(Action::Store(_))) => self.copy(slot, None),
            _ => self.copy(register, None),
        }
    }

    fn copy(&mut self, to: SpillSlot, from: Option<SpillSlot>) {
        if self.lanes.is_empty() {
            return;
        }
        let so_far = self.lanes.iter().filter(|((slot, _), _)| Some(*slot) == from);
        let copies: Vec<_> = so_far.map(|(&(_, lane), &known)| ((to, lane), known)).collect();
        self.lanes.retain(|(slot, _), _| *slot != to);
        self.lanes.extend(copies);
    }
}
