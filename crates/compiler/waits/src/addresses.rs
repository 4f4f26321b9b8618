//! Follows the arithmetic after an `s_getpc_b64`, to learn where long branches and calls go.

use coxa_isa::Operation::{self, *};
use coxa_isa::{Operand, Scalar};

#[derive(Clone, Copy)]
enum Known {
    Offset(u32),
    /// The low half of the pointer to this address in the image.
    Address(u32),
}

/// What scalar registers hold, on one path.
#[derive(Clone, Default)]
pub struct Addresses(Vec<(u8, Known)>);

impl Addresses {
    pub fn held_by(&self, operand: Option<Operand>) -> Option<u32> {
        if let Known::Address(address) = self.get(operand)? { Some(address) } else { None }
    }

    fn get(&self, operand: Option<Operand>) -> Option<Known> {
        match operand? {
            Operand::Sgpr(number) => self.0.iter().find(|known| known.0 == number).map(|known| known.1),
            Operand::Integer(value) => Some(Known::Offset(i32::from(value) as u32)),
            Operand::Literal(bits) => Some(Known::Offset(bits)),
            Operand::Literal64(bits) => Some(Known::Offset(bits as u32)),
            _ => None,
        }
    }

    /// Steps over an instruction, and gives the address that it computes, if any.
    pub fn step(&mut self, operation: Operation, scalar: &Scalar, address: u32) -> Option<u32> {
        use Known::*;
        let Some(Operand::Sgpr(destination)) = scalar.dst else { return None };
        let result = match (operation, self.get(scalar.src[0]), self.get(scalar.src[1])) {
            (s_getpc_b64, ..) => Some(Address(address.wrapping_add(4))),
            (s_add_i32 | s_add_u32, Some(Offset(a)), Some(Offset(b))) => Some(Offset(a.wrapping_add(b))),
            (s_add_u32 | s_add_nc_u64, Some(Address(a)), Some(Offset(b)))
            | (s_add_u32, Some(Offset(b)), Some(Address(a))) => Some(Address(a.wrapping_add(b))),
            // Tensile's long branch has a path for each sign of the offset, and this is on the negative one.
            (s_abs_i32, Some(Offset(a)), _) => Some(Offset(a.wrapping_neg())),
            (s_sub_u32, Some(Address(a)), Some(Offset(b))) => Some(Address(a.wrapping_sub(b))),
            _ => None,
        };
        self.forget(scalar.dst, 1);
        self.0.extend(result.map(|known| (destination, known)));
        self.held_by(scalar.dst).filter(|_| operation != s_getpc_b64)
    }

    pub fn forget(&mut self, operand: Option<Operand>, registers: u8) {
        if let Some(Operand::Sgpr(first)) = operand {
            self.0.retain(|&(number, _)| number.wrapping_sub(first) >= registers);
        }
    }
}
