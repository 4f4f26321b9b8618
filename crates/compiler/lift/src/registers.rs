//! Puts registers into SSA form as they are read.

use coxa_ir::{Block, Function, Op, Type, Value};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Register {
    Scalar(u8),
    Vector(u16),
    Accumulator(u8),
    Scc,
    Exec,
    /// MODE is held bit by bit, so that a bit which a loop sets and restores is still a constant.
    ModeBit(u8),
    /// Where a jump to a computed address is going.
    JumpTarget,
    /// The address of that jump, for the report if it has no valid target.
    JumpSource,
    /// One that only fragments have, by its number in [`coxa_ir::register`].
    Fragment(u16),
}

impl Register {
    fn ty(self) -> Type {
        match self {
            Self::Scc | Self::Exec | Self::ModeBit(_) => Type::Bool,
            Self::JumpTarget => Type::I64,
            _ => Type::I32,
        }
    }
}

#[derive(Default)]
pub(crate) struct Registers {
    /// The latest value of a register in a block.
    values: FxHashMap<(Block, Register), Value>,
    /// The predecessor of each block that will never have another.
    single_predecessors: FxHashMap<Block, Block>,
    /// The phis that have no arguments yet.
    unfilled: Vec<(Value, Register)>,
}

impl Registers {
    pub fn set_only_predecessor(&mut self, block: Block, predecessor: Block) {
        self.single_predecessors.insert(block, predecessor);
    }

    pub fn write(&mut self, block: Block, register: Register, value: Value) {
        self.values.insert((block, register), value);
    }

    pub fn read(&mut self, function: &mut Function, block: Block, register: Register) -> Value {
        let mut at = block;
        let value = loop {
            if let Some(&value) = self.values.get(&(at, register)) {
                break value;
            }
            match self.single_predecessors.get(&at) {
                Some(&predecessor) => at = predecessor,
                None if at == Block::ENTRY => break function.unpinned(Op::Undefined, register.ty()),
                None => {
                    let phi = function.add_phi(at, register.ty());
                    self.unfilled.push((phi, register));
                    self.write(at, register, phi);
                    break phi;
                }
            }
        };
        if at != block {
            self.write(block, register, value);
        }
        value
    }

    /// Gives the phis their arguments, once every block is complete.
    pub fn fill_phis(&mut self, function: &mut Function) {
        while let Some((phi, register)) = self.unfilled.pop() {
            let block = function[phi].block;
            for index in 0..function[block].predecessors.len() {
                let from = function[block].predecessors[index];
                let value = self.read(function, from, register);
                function[phi].args.push(value);
            }
        }
    }
}
