//! A kernel as a control-flow graph in SSA form. One copy of it runs for each wave, strip or thread, as its [`Stage`]
//! says.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::Pointers;
use crate::{CallPaths, KnownBits, Op, Space, Stage, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(pub u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block(pub u32);

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Block {
    pub const ENTRY: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub type Args = SmallVec<[Value; 4]>;

#[derive(Clone, Debug)]
pub struct Inst {
    pub op: Op,
    pub ty: Type,
    pub args: Args,
    pub block: Block,
    /// The address, in the code object, of the machine instruction that it came from. With
    /// [`Signature::call_paths`], it also tells which copy of a routine that is in.
    pub origin: u32,
    pub known_bits: KnownBits,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Terminator {
    Jump(Block),
    /// A uniform condition, and two different blocks: the one for true, then the one for false.
    Branch(Value, [Block; 2]),
    #[default]
    Return,
    /// Fails the launch, for the reason at this index of [`Function::traps`].
    Trap(u32),
}

impl Terminator {
    pub fn successors(&self) -> &[Block] {
        match self {
            Self::Jump(target) => std::slice::from_ref(target),
            Self::Branch(_, targets) => targets,
            Self::Return | Self::Trap(_) => &[],
        }
    }

    pub fn successors_mut(&mut self) -> &mut [Block] {
        match self {
            Self::Jump(target) => std::slice::from_mut(target),
            Self::Branch(_, targets) => targets,
            Self::Return | Self::Trap(_) => &mut [],
        }
    }

    pub fn condition(&self) -> Option<Value> {
        if let Self::Branch(condition, _) = *self { Some(condition) } else { None }
    }
}

#[derive(Clone, Debug, Default)]
pub struct BlockData {
    pub predecessors: Vec<Block>,
    pub phis: Vec<Value>,
    pub body: Vec<Value>,
    pub terminator: Terminator,
    /// The address of its first machine instruction.
    pub origin: u32,
}

impl BlockData {
    pub fn values(&self) -> impl DoubleEndedIterator<Item = Value> {
        self.phis.iter().chain(&self.body).copied()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Trap {
    pub kind: TrapKind,
    /// A clause that follows the kernel's name in the error message.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum TrapKind {
    /// The kernel ran a trap instruction.
    Requested,
    /// An instruction that cannot be translated, or a jump to where there is none.
    Illegal,
}

/// What the kernel's descriptor and metadata say.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Signature {
    pub name: String,
    /// The address of the kernel's first instruction.
    pub entry: u32,
    pub wave_lanes: u32,
    pub max_workgroup_size: u32,
    pub static_lds_bytes: u32,
    pub scratch_bytes: u32,
    pub dynamic_stack: bool,
    /// Whether it takes addresses from a stack pointer that counts the bytes of all lanes, as LLVM's `alloca`
    /// does. Its scratch must then be as many times larger as a wave has lanes.
    pub has_unscaled_stack: bool,
    pub kernarg_bytes: u32,
    /// For each axis, the offset of the hidden argument that counts the whole workgroups.
    pub block_count_offsets: [Option<u32>; 3],
    /// For each axis, the offset of the 16-bit hidden argument that holds the launch's workgroup size.
    pub block_size_offsets: [Option<u32>; 3],
    /// The pointer arguments that the launch has found to be in different allocations.
    pub disjoint: Pointers,
    /// Whether it jumps through a pointer. It traps if that leads out of its code object.
    pub calls_through_pointers: bool,
    /// Whether its compiler aligns every access to its size, up to 4 bytes. A device may fault on one that is not.
    pub aligns_accesses: bool,
    /// Whether the function is only a part of the kernel. It then keeps the wave's state in a
    /// [register file](crate::register), and returns where a whole kernel would wait.
    pub is_fragment: bool,
    /// It is there if compiled code is to keep track of where its threads are, for the report of a fault.
    pub call_paths: Option<CallPaths>,
}

impl Signature {
    /// The multiple of the program's stack limit that the kernel's scratch must have room for. It is 0 if the stack's
    /// size is fixed.
    pub fn stack_factor(&self) -> u32 {
        if self.has_unscaled_stack { self.wave_lanes } else { self.dynamic_stack.into() }
    }
}

/// The bytes of scratch for each work-item, rounded up to whole dwords.
pub fn scratch_bytes(fixed_bytes: u32, stack_factor: u32, stack_bytes: u32) -> u32 {
    let with_stack = fixed_bytes.saturating_add(stack_bytes).saturating_mul(stack_factor);
    with_stack.max(fixed_bytes).saturating_add(3) & !3
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    pub signature: Signature,
    /// The lanes that run together: a wave's, or a strip's once the function is cut into strips.
    pub lanes: u32,
    pub stage: Stage,
    pub insts: Vec<Inst>,
    /// The entry block has no predecessor.
    pub blocks: Vec<BlockData>,
    pub traps: Vec<Trap>,
    pub patterns: Vec<Vec<u64>>,
    /// The size of each wave's [`crate::Space::Exchange`].
    pub exchange_bytes: u32,
    /// Whether a loop may be waiting for another wave. It is set when the function is cut into strips.
    pub may_wait: bool,
    /// Whether it is all the strips of a workgroup, one after another.
    pub is_fused: bool,
    /// Whether its strips take the work-items along y first.
    pub is_transposed: bool,
    pub(crate) unpinned: FxHashMap<(Op, Type), Value>,
}

impl Function {
    pub fn new(signature: Signature) -> Self {
        let entry = BlockData { origin: signature.entry, ..BlockData::default() };
        Self { lanes: signature.wave_lanes, signature, blocks: vec![entry], ..Self::default() }
    }

    /// The type of a `Ballot`.
    pub fn mask_type(&self) -> Type {
        if self.signature.wave_lanes == 64 { Type::I64 } else { Type::I32 }
    }

    pub fn block_ids(&self) -> impl DoubleEndedIterator<Item = Block> + use<> {
        (0..self.blocks.len() as u32).map(Block)
    }

    /// Every value that belongs to a block, in the order of the blocks.
    pub fn values(&self) -> impl DoubleEndedIterator<Item = Value> {
        self.blocks.iter().flat_map(BlockData::values)
    }

    pub fn contains(&self, wanted: impl Fn(Op) -> bool) -> bool {
        self.values().any(|value| wanted(self[value].op))
    }

    pub fn is_instrumented(&self) -> bool {
        self.contains(|op| matches!(op, Op::Screen(_)))
    }

    pub fn constant_of(&self, value: Value) -> Option<u64> {
        if let Op::Const(bits) = self[value].op { Some(bits) } else { None }
    }

    /// If `value` tests whether a mask is non-empty, that mask.
    pub fn tested_mask(&self, value: Value) -> Option<Value> {
        let inst = &self[value];
        (matches!(inst.op, Op::LocalAny(_))
            || inst.op == Op::Any && self.constant_of(inst.args[1]) == Some(1))
        .then(|| inst.args[0])
    }

    /// Whether a block ends in a *local branch*: one that each part of the wave may decide for its own lanes.
    pub fn branches_locally(&self, block: Block) -> bool {
        self[block]
            .terminator
            .condition()
            .is_some_and(|condition| matches!(self[condition].op, Op::LocalAny(_)))
    }

    /// Whether a block ends in a branch that is seldom taken.
    pub fn branches_rarely(&self, block: Block) -> bool {
        self[block].terminator.condition().is_some_and(|condition| self[condition].op == Op::Rare)
    }

    /// The bytes that each lane of a load, store or atomic touches.
    pub fn access_bytes(&self, value: Value) -> u32 {
        let inst = &self[value];
        match inst.op {
            Op::Store(_) => inst.args[2..].iter().map(|&stored| self[stored].ty.bytes()).sum(),
            _ => inst.ty.bytes(),
        }
    }

    /// Whether this is an access that records its lanes, so that a fault can name one.
    pub fn is_in_trail(&self, value: Value) -> bool {
        self.signature.call_paths.is_some()
            && self[value].op.space() == Some(Space::Global)
            && !crate::strips::is_in_launch_data(self, value)
    }

    pub fn add_block(&mut self, origin: u32) -> Block {
        self.blocks.push(BlockData { origin, ..BlockData::default() });
        Block(self.blocks.len() as u32 - 1)
    }

    /// Creates an instruction. The caller adds it to its block's list.
    pub fn create(&mut self, block: Block, origin: u32, op: Op, ty: Type, args: &[Value]) -> Value {
        let known_bits = KnownBits::of(self, op, ty, args);
        self.insts.push(Inst { op, ty, args: args.into(), block, origin, known_bits });
        Value(self.insts.len() as u32 - 1)
    }

    /// The shared value of an unpinned operation: a constant, an input or `Undefined`.
    pub fn unpinned(&mut self, op: Op, ty: Type) -> Value {
        if let Some(&value) = self.unpinned.get(&(op, ty)) {
            return value;
        }
        let value = self.create(Block::ENTRY, 0, op, ty, &[]);
        self.unpinned.insert((op, ty), value);
        value
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.unpinned(Op::Const(bits & ty.all_ones()), ty)
    }

    /// A value for each lane, as a `Const` if they are all the same.
    pub fn pattern(&mut self, ty: Type, lanes: &[u64]) -> Value {
        let lanes: Vec<u64> = lanes.iter().map(|lane| lane & ty.all_ones()).collect();
        if lanes.iter().all(|&lane| lane == lanes[0]) {
            return self.constant(ty, lanes[0]);
        }
        let index = self.patterns.iter().position(|known| *known == lanes).unwrap_or_else(|| {
            self.patterns.push(lanes);
            self.patterns.len() - 1
        });
        self.unpinned(Op::Pattern(index as u32), ty)
    }

    /// The lanes of a `Const` or a `Pattern`.
    pub fn pattern_of(&self, value: Value) -> Option<Vec<u64>> {
        match self[value].op {
            Op::Const(bits) => Some(vec![bits; self.lanes as usize]),
            Op::Pattern(index) => Some(self.patterns[index as usize].clone()),
            _ => None,
        }
    }

    /// Adds a phi, whose arguments the caller fills in.
    pub fn add_phi(&mut self, block: Block, ty: Type) -> Value {
        let phi = self.create(block, self[block].origin, Op::Phi, ty, &[]);
        self[block].phis.push(phi);
        phi
    }

    /// Ends a block that has no successors yet.
    pub fn terminate(&mut self, block: Block, terminator: Terminator) {
        let terminator = match terminator {
            Terminator::Branch(_, [taken, other]) if taken == other => Terminator::Jump(taken),
            other => other,
        };
        for &successor in terminator.successors() {
            self[successor].predecessors.push(block);
        }
        self[block].terminator = terminator;
    }

    pub fn add_trap(&mut self, kind: TrapKind, message: String) -> Terminator {
        self.traps.push(Trap { kind, message });
        Terminator::Trap(self.traps.len() as u32 - 1)
    }

    /// Which argument of the phis of `to` is for the edge from `from`.
    pub fn edge_index(&self, from: Block, to: Block) -> usize {
        self[to].predecessors.iter().position(|&block| block == from).expect("the edge exists")
    }

    /// Removes an edge from the predecessors and phis of `to`. The caller changes the terminator of `from`.
    pub fn remove_edge(&mut self, from: Block, to: Block) {
        let index = self.edge_index(from, to);
        self[to].predecessors.remove(index);
        for phi in self[to].phis.clone() {
            self[phi].args.remove(index);
        }
    }

    /// Moves an instruction and all that follows it into a new block, to which its old block jumps.
    pub fn split_block_at(&mut self, value: Value) -> Block {
        let old = self[value].block;
        let new = self.add_block(self[value].origin);
        let position = self[old].body.iter().position(|&other| other == value).expect("it is in its block");
        let body = self[old].body.split_off(position);
        body.iter().for_each(|&moved| self[moved].block = new);
        let terminator = std::mem::replace(&mut self[old].terminator, Terminator::Jump(new));
        for &successor in terminator.successors() {
            let index = self.edge_index(old, successor);
            self[successor].predecessors[index] = new;
        }
        self[new] = BlockData {
            predecessors: vec![old],
            phis: Vec::new(),
            body,
            terminator,
            origin: self[new].origin,
        };
        new
    }

    /// Puts a new, empty block on an edge.
    pub fn split_edge(&mut self, from: Block, to: Block) -> Block {
        let middle = self.add_block(self[to].origin);
        let index = self.edge_index(from, to);
        self[to].predecessors[index] = middle;
        self[middle].predecessors.push(from);
        self[middle].terminator = Terminator::Jump(to);
        for target in self[from].terminator.successors_mut().iter_mut().filter(|target| **target == to) {
            *target = middle;
        }
        middle
    }
}

impl Index<Value> for Function {
    type Output = Inst;

    fn index(&self, value: Value) -> &Inst {
        &self.insts[value.index()]
    }
}

impl IndexMut<Value> for Function {
    fn index_mut(&mut self, value: Value) -> &mut Inst {
        &mut self.insts[value.index()]
    }
}

impl Index<Block> for Function {
    type Output = BlockData;

    fn index(&self, block: Block) -> &BlockData {
        &self.blocks[block.index()]
    }
}

impl IndexMut<Block> for Function {
    fn index_mut(&mut self, block: Block) -> &mut BlockData {
        &mut self.blocks[block.index()]
    }
}
