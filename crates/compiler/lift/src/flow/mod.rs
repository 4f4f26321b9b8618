//! Control flow: which code a kernel can reach, and how its pieces join into one function or run as fragments.

mod code;
mod escape;
mod fragment;
mod gcc_runtime;
mod indirect;
mod link;
mod liveness;
mod pacing;
mod program;
mod routine;
mod steps;
mod survey;
mod tracking;
mod walk;

use coxa_isa::Operation::*;
use coxa_isa::{DEBUG_TRAP, Instruction, Operand, Operands};

pub(crate) use code::CodeReader;
pub use escape::lends_functions;
pub use fragment::{BlockKey, Fragments, RegionBlock};
pub(crate) use link::link;
pub(crate) use program::Program;
pub use survey::Survey;

/// What an instruction that ends a block does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transfer {
    End,
    Trap,
    Jump(Destination),
    Branch {
        flag: Flag,
        when: bool,
        target: u32,
    },
    /// `link` gets the address of the next instruction.
    Call {
        destination: Destination,
        link: Operand,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Destination {
    Fixed(u32),
    /// The address in this operand.
    Computed(Operand),
    /// The address in this operand, which is known to be the routine's return address.
    Caller(Operand),
    /// The same by convention. It is checked, and any other address traps.
    LikelyCaller(Operand),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flag {
    Scc,
    Vcc,
    Exec,
}

impl Transfer {
    pub fn of(instruction: &Instruction, address: u32) -> Option<Self> {
        let Operands::Scalar(scalar) = &instruction.operands else { return None };
        let target = address.wrapping_add(4).wrapping_add_signed(4 * i32::from(scalar.immediate as i16));
        let branch = |flag, when| Self::Branch { flag, when, target };
        Some(match instruction.operation {
            s_endpgm | s_endpgm_saved | s_endpgm_ordered_ps_done => Self::End,
            s_trap if scalar.immediate & 0xff != DEBUG_TRAP => Self::Trap,
            // Only a debugger could start the wave again.
            s_sethalt if scalar.immediate & 1 != 0 => Self::Trap,
            s_add_pc_i64 => Self::Jump(Destination::Fixed(instruction.long_branch_target(address)?)),
            s_branch => Self::Jump(Destination::Fixed(target)),
            s_cbranch_scc0 => branch(Flag::Scc, false),
            s_cbranch_scc1 => branch(Flag::Scc, true),
            s_cbranch_vccz => branch(Flag::Vcc, false),
            s_cbranch_vccnz => branch(Flag::Vcc, true),
            s_cbranch_execz => branch(Flag::Exec, false),
            s_cbranch_execnz => branch(Flag::Exec, true),
            s_setpc_b64 => Self::Jump(Destination::Computed(scalar.src[0]?)),
            s_swappc_b64 => {
                Self::Call { destination: Destination::Computed(scalar.src[0]?), link: scalar.dst? }
            }
            s_call_b64 => Self::Call { destination: Destination::Fixed(target), link: scalar.dst? },
            _ => return None,
        })
    }

    fn destination(self) -> Option<Destination> {
        match self {
            Self::Jump(destination) | Self::Call { destination, .. } => Some(destination),
            _ => None,
        }
    }
}
