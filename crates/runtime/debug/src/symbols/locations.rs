//! Rewrites where a variable is, so that gdb finds the value of the lane in focus.
//!
//! What it does not understand becomes "optimized out". LLVM has no agreed way to describe a value in a lane, so this
//! accepts only the forms whose meaning is sure.

use std::mem::offset_of;

use coxa_ir::register::{FIRST_ACCUMULATOR, FIRST_VECTOR, is_scalar};
use coxa_ir::{PRIVATE_APERTURE, SHARED_APERTURE};
use coxa_source::dwarf::{Bytes, Entry, Unit};
use coxa_workgroup::register_file;
use gimli::write::{AttributeValue as Written, Expression, Location, LocationList};
use gimli::{AttributeValue as Read, Operation, Reader, constants as dw};

use super::Output;
use crate::focus::{FOCUS, Focus, LDS_WINDOW, SCRATCH_WINDOW};
use crate::stage::FRAME_DATA;

const REGISTER_BYTES: u64 = 4;

/// Its number in the register file, for one in LLVM's numbering for DWARF.
fn register_number(gimli::Register(number): gimli::Register) -> Option<u16> {
    Some(match number {
        32..96 => number - 32,
        1088..1130 => number - 1024,
        1536..1792 | 2560..2816 => FIRST_VECTOR + number % 256,
        3584..4352 => FIRST_VECTOR + 256 + (number - 3584),
        2048..2304 | 3072..3328 => FIRST_ACCUMULATOR + number % 256,
        _ => return None,
    })
}

fn push_word_at(expression: &mut Expression, address: u64) {
    expression.op_constu(address);
    expression.op_deref();
}

fn push_frame_datum(expression: &mut Expression, index: usize) {
    expression.op(dw::DW_OP_call_frame_cfa);
    expression.op_plus_uconst(FRAME_DATA[index]);
    expression.op_deref();
}

/// The operations, without those that name an address space, and whether there were any.
fn parse(unit: Unit<'_>, code: gimli::Expression<Bytes>) -> Option<(Vec<Operation<Bytes>>, bool)> {
    let (mut operations, mut all, mut names_space) = (code.operations(unit.0.encoding()), Vec::new(), false);
    while let Some(operation) = operations.next().ok()? {
        all.push(operation);
        if let [
            ..,
            Operation::UnsignedConstant { .. },
            Operation::Swap,
            Operation::Deref { space: true, .. },
        ] = all[..]
        {
            all.truncate(all.len() - 3);
            names_space = true;
        }
    }
    Some((all, names_space))
}

/// For a pointer in a kernel whose apertures cannot be the windows. One that is in an aperture becomes a value that
/// points to the same place in a window, and any other stays as it is.
fn lead_to_windows(place: &mut Expression) {
    let mut matches = Vec::new();
    for aperture in [SHARED_APERTURE, PRIVATE_APERTURE] {
        place.op(dw::DW_OP_dup);
        place.op_plus_uconst(4);
        place.op_deref_size(4);
        place.op_constu(aperture.into());
        place.op(dw::DW_OP_eq);
        matches.push(place.op_bra());
    }
    let unchanged = place.op_skip();
    let mut joins = Vec::new();
    for (branch, window) in matches.into_iter().zip([LDS_WINDOW, SCRATCH_WINDOW]) {
        place.set_target(branch, place.next_index());
        place.op_deref_size(4);
        place.op_plus_uconst(window);
        joins.push(place.op_skip());
    }
    joins.into_iter().for_each(|join| place.set_target(join, place.next_index()));
    place.op(dw::DW_OP_stack_value);
    place.set_target(unchanged, place.next_index());
}

impl Output<'_> {
    pub(super) fn frame_base(&self, unit: Unit<'_>, function: &Entry<'_>) -> Option<Written> {
        let mut base = Expression::new();
        match unit.own(function, dw::DW_AT_frame_base) {
            // A kernel's frame starts where its scratch does.
            None => base.op_constu(SCRATCH_WINDOW),
            Some(value) => match parse(unit, value.exprloc_value()?)?.0[..] {
                [Operation::Register { register }] => match register_number(register)? {
                    number @ (32 | 33) => push_frame_datum(&mut base, usize::from(number - 32)),
                    _ => return None,
                },
                [] => base.op_constu(SCRATCH_WINDOW),
                _ => return None,
            },
        }
        Some(Written::Exprloc(base))
    }

    pub(super) fn shared_location(&self, index: usize) -> Written {
        let mut place = Expression::new();
        push_word_at(&mut place, self.shadow.addresses.shared_slot(index));
        Written::Exprloc(place)
    }

    pub(super) fn location(
        &mut self,
        unit: Unit<'_>,
        variable: &Entry<'_>,
        value: Read<Bytes>,
    ) -> Option<Written> {
        let bytes = unit.bytes(variable, 0);
        if let Read::Exprloc(code) = value {
            let is_in_frame = matches!(parse(unit, code.clone())?.0[..], [Operation::FrameOffset { .. }]);
            let mut place = self.expression(unit, code, bytes)?;
            if is_in_frame && unit.is_pointer(variable) && self.shadow.plan.apertures.is_none() {
                lead_to_windows(&mut place);
            }
            return Some(Written::Exprloc(place));
        }
        let (mut entries, mut list) = (unit.0.attr_locations(value).ok()??, Vec::new());
        while let Some(entry) = entries.next().ok()? {
            let [begin, end] = [entry.range.begin, entry.range.end].map(|it| self.shadow.addresses.stub(it));
            let data = self.expression(unit, entry.data, bytes).filter(|_| begin < end);
            list.extend(data.map(|data| Location::OffsetPair { begin, end, data }));
        }
        Some(Written::LocationListRef(self.dwarf.unit.locations.add(LocationList(list))))
    }

    /// For a variable of this many bytes. They are not known if its type is in another unit.
    fn expression(
        &self,
        unit: Unit<'_>,
        code: gimli::Expression<Bytes>,
        bytes: Option<u64>,
    ) -> Option<Expression> {
        let (operations, names_space) = parse(unit, code)?;
        let mut whole = Expression::new();
        for piece in operations.split_inclusive(|operation| matches!(operation, Operation::Piece { .. })) {
            let [own @ .., Operation::Piece { size_in_bits, bit_offset }] = piece else {
                return (piece.len() == operations.len())
                    .then(|| self.piece(unit, piece, bytes.unwrap_or(u64::MAX), names_space, whole))?;
            };
            let bytes = size_in_bits.div_ceil(8);
            let known = self.piece(unit, own, bytes, names_space, whole.clone());
            whole = known.filter(|_| bit_offset.is_none_or(|offset| offset == 0)).unwrap_or(whole);
            if size_in_bits % 8 == 0 { whole.op_piece(bytes) } else { whole.op_bit_piece(*size_in_bits, 0) }
        }
        Some(whole)
    }

    /// Adds one piece's place to an expression.
    fn piece(
        &self,
        unit: Unit<'_>,
        operations: &[Operation<Bytes>],
        bytes: u64,
        names_space: bool,
        mut place: Expression,
    ) -> Option<Expression> {
        match *operations {
            [Operation::Register { register }] if bytes <= REGISTER_BYTES => {
                self.add_register(&mut place, register_number(register)?)
            }
            // Once LLVM has added an address space, this is how it writes a value that is in a register.
            [Operation::RegisterOffset { register, offset: 0, .. }]
                if bytes <= REGISTER_BYTES && names_space =>
            {
                self.add_register(&mut place, register_number(register)?)
            }
            [Operation::ImplicitValue { ref data }] => place.op_implicit_value(data.to_slice().ok()?.into()),
            _ => {
                let is_value = operations.last() == Some(&Operation::StackValue);
                for operation in operations {
                    self.add_operation(unit, operation, is_value, &mut place)?;
                }
            }
        }
        Some(place)
    }

    /// A scalar register has many copies, so gdb may not write it.
    pub(super) fn add_register(&self, place: &mut Expression, number: u16) {
        self.push_register_address(place, number);
        if is_scalar(number) {
            place.op_deref_size(REGISTER_BYTES as u8);
            place.op(dw::DW_OP_stack_value);
        }
    }

    fn push_register_address(&self, place: &mut Expression, number: u16) {
        push_frame_datum(place, 2);
        place.op_plus_uconst(register_file::offset(number, self.lanes).into());
        if !is_scalar(number) {
            push_word_at(place, FOCUS + offset_of!(Focus, lane) as u64);
            place.op_constu(REGISTER_BYTES);
            place.op(dw::DW_OP_mul);
            place.op(dw::DW_OP_plus);
        }
    }

    /// It takes only arithmetic whose low bits do not depend on how a register is extended.
    fn add_operation(
        &self,
        unit: Unit<'_>,
        operation: &Operation<Bytes>,
        is_value: bool,
        place: &mut Expression,
    ) -> Option<()> {
        let mut in_image = |address: u64| {
            push_word_at(place, self.shadow.addresses.image_slot());
            place.op_plus_uconst(address);
        };
        match *operation {
            Operation::Address { address } => in_image(address),
            Operation::AddressIndex { index } => in_image(unit.0.address(index).ok()?),
            Operation::FrameOffset { offset } => place.op_fbreg(offset),
            Operation::RegisterOffset { register, offset, .. } if is_value => {
                self.push_register_address(place, register_number(register)?);
                place.op_deref_size(REGISTER_BYTES as u8);
                place.op_consts(offset);
                place.op(dw::DW_OP_plus);
            }
            Operation::UnsignedConstant { value } if is_value => place.op_constu(value),
            Operation::SignedConstant { value } if is_value => place.op_consts(value),
            Operation::PlusConstant { value } => place.op_plus_uconst(value),
            Operation::Plus => place.op(dw::DW_OP_plus),
            Operation::Minus => place.op(dw::DW_OP_minus),
            Operation::Mul => place.op(dw::DW_OP_mul),
            Operation::And => place.op(dw::DW_OP_and),
            Operation::Or => place.op(dw::DW_OP_or),
            Operation::Xor => place.op(dw::DW_OP_xor),
            Operation::Not => place.op(dw::DW_OP_not),
            Operation::Shl => place.op(dw::DW_OP_shl),
            Operation::StackValue => place.op(dw::DW_OP_stack_value),
            _ => return None,
        }
        Some(())
    }
}
