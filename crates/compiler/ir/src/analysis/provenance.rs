//! Pointer provenance: which of the launch's pointers each global address is derived from.
//!
//! A *root* is the offset of an 8-byte word of the arguments, or [`IMAGE`]. An address has a root if that root's high
//! half reaches it through sums, logic and selects. A value that is scaled or extended on the way is taken to be an
//! index, and has no root.
//!
//! As in C++, a pointer is assumed to stay in its allocation. So two addresses differ if the launch finds their roots
//! in different allocations.
//!
//! It declines an address that is loaded from memory, and one that has no root on some path.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::DominatorTree;
use crate::threads::argument;
use crate::{Binary, Function, Input, Math, Op, Space, Type, Unary, Value};

/// The root of the code object's own variables.
pub const IMAGE: u32 = u32::MAX;

/// The roots of a kernel's global accesses. Each access has a sorted list of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Pointers {
    /// The lists of the accesses that only read. None of them is also in `written`.
    pub read: Vec<Vec<u32>>,
    pub written: Vec<Vec<u32>>,
}

impl Pointers {
    /// The result is empty if disjoint allocations would prove nothing.
    pub fn of(function: &Function) -> Self {
        let provenance = Provenance::new(function, &DominatorTree::new(function));
        let mut pointers = Self::default();
        for access in function.values().filter(|&value| function[value].op.space() == Some(Space::Global)) {
            let list = match function[access].op {
                Op::Load(_) => &mut pointers.read,
                _ => &mut pointers.written,
            };
            list.extend(provenance.roots(provenance.of(access)).filter(|roots| !list.contains(roots)));
        }
        pointers.read.retain(|roots| !pointers.written.contains(roots));
        if pointers.pairs().next().is_none() { Self::default() } else { pointers }
    }

    /// The pairs of lists that should be in different allocations, by their positions in [`Self::lists`].
    fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..).zip(&self.written).flat_map(move |(first, written)| {
            let others = self.lists().enumerate().skip(first + 1);
            let disjoint = others.filter(|(_, other)| !other.iter().any(|root| written.contains(root)));
            disjoint.map(move |(second, _)| (first, second))
        })
    }

    fn lists(&self) -> impl Iterator<Item = &Vec<u32>> {
        self.written.iter().chain(&self.read)
    }

    /// Whether a launch has them in different allocations. `image` is where the code object is, and `allocation_of`
    /// identifies the allocation that holds an address.
    pub fn are_disjoint(
        &self,
        arguments: &[u8],
        image: std::ops::RangeInclusive<u64>,
        allocation_of: impl Fn(u64) -> Option<u64>,
    ) -> bool {
        /// A word that is nearer to zero than this is a byte offset. If all of an address's roots are offsets, its
        /// pointer is unknown.
        const MIN_POINTER: u64 = 1 << 32;
        let allocations = |roots: &Vec<u32>| {
            let word = |&root: &u32| match root {
                IMAGE => Some(*image.start()),
                _ => arguments.get(root as usize..)?.first_chunk().copied().map(u64::from_le_bytes),
            };
            let values: SmallVec<[u64; 2]> = roots.iter().map(word).collect::<Option<_>>()?;
            let place =
                |value| if image.contains(&value) { Some(*image.start()) } else { allocation_of(value) };
            let pointers =
                values.iter().copied().filter(|&value| (value as i64).unsigned_abs() >= MIN_POINTER);
            let found: SmallVec<[u64; 2]> = pointers.map(place).collect::<Option<_>>()?;
            (!found.is_empty()).then_some(found)
        };
        !self.written.is_empty()
            && self.lists().map(allocations).collect::<Option<SmallVec<[_; 8]>>>().is_some_and(|found| {
                self.pairs()
                    .all(|(first, second)| !found[first].iter().any(|one| found[second].contains(one)))
            })
    }
}

/// The roots of all the global writes. `None` if some write may go through another pointer.
pub fn written_roots(function: &Function, dominators: &DominatorTree) -> Option<Vec<u32>> {
    let provenance = Provenance::new(function, dominators);
    let writes = |op: Op| op.space() == Some(Space::Global) && !matches!(op, Op::Load(_));
    let accesses = function.values().filter(|&value| writes(function[value].op));
    match accesses.fold(0, |all, access| all | provenance.of(access).0) {
        0 => Some(Vec::new()),
        all => provenance.roots(RootSet(all)),
    }
}

/// The stores that have the same known roots as a load of a [flag](Op::reads_flag).
pub fn stores_to_flags(function: &Function, dominators: &DominatorTree) -> Vec<Value> {
    let provenance = Provenance::new(function, dominators);
    let loads =
        function.values().filter(|&value| matches!(function[value].op, op @ Op::Load(_) if op.reads_flag()));
    let flags: Vec<RootSet> =
        loads.map(|load| provenance.of(load)).filter(|&it| provenance.roots(it).is_some()).collect();
    let is_store = |op: Op| matches!(op, Op::Store(how) if how.space == Space::Global);
    function
        .values()
        .filter(|&value| is_store(function[value].op) && flags.contains(&provenance.of(value)))
        .collect()
}

/// A set of roots, with a bit for each by its index, and the flags below.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct RootSet(u64);

/// It may be derived from a pointer that is not a root.
const UNKNOWN: u64 = 1 << 63;
/// On some path it has no root.
const INDEX: u64 = 1 << 62;
/// It points into the arguments, the dispatch packet or the queue, which nothing writes.
const LAUNCH: u64 = 1 << 61;

impl RootSet {
    pub fn is_never_written(self) -> bool {
        self.0 == LAUNCH
    }
}

pub struct Provenance<'f> {
    function: &'f Function,
    roots: Vec<u32>,
    root_sets: Vec<RootSet>,
    /// For each set that the signature promises to be disjoint from the others, whether it is written.
    assumed: FxHashMap<RootSet, bool>,
}

impl<'f> Provenance<'f> {
    pub fn new(function: &'f Function, dominators: &DominatorTree) -> Self {
        let root_sets = vec![RootSet::default(); function.insts.len()];
        let mut this = Self { function, roots: Vec::new(), root_sets, assumed: FxHashMap::default() };
        let accesses = function.values().filter(|&value| function[value].op.space() == Some(Space::Global));
        let mut pending: Vec<Value> = accesses.map(|access| function[access].args[1]).collect();
        let mut is_carrier = vec![false; function.insts.len()];
        while let Some(value) = pending.pop() {
            match carried(function, value) {
                [] => this.root_sets[value.index()] = this.leaf(value),
                args if !std::mem::replace(&mut is_carrier[value.index()], true) => pending.extend(args),
                _ => {}
            }
        }
        let in_order = dominators.order.iter().flat_map(|&block| function[block].values());
        let carriers: Vec<Value> = in_order.filter(|value| is_carrier[value.index()]).collect();
        while carriers.iter().fold(false, |changed, &value| this.update(value) | changed) {}

        let disjoint = &function.signature.disjoint;
        for (lists, is_written) in [(&disjoint.read, false), (&disjoint.written, true)] {
            let bit = |root: &u32| this.roots.iter().position(|known| known == root).map(|index| 1 << index);
            let root_sets = lists.iter().filter_map(|roots| roots.iter().map(bit).sum::<Option<u64>>());
            this.assumed.extend(root_sets.map(|bits| (RootSet(bits), is_written)).collect::<Vec<_>>());
        }
        this
    }

    /// The roots of a global access's address.
    pub fn of(&self, access: Value) -> RootSet {
        self.root_sets[self.function[access].args[1].index()]
    }

    /// Whether the signature promises that a global write and another global access touch different allocations.
    pub fn are_disjoint(&self, first: RootSet, second: RootSet) -> bool {
        let written = self.assumed.get(&first).zip(self.assumed.get(&second));
        first.0 & second.0 == 0 && written.is_some_and(|(first, second)| first | second)
    }

    fn roots(&self, RootSet(bits): RootSet) -> Option<Vec<u32>> {
        let mut roots: Vec<u32> = (0..)
            .zip(&self.roots)
            .filter(|(index, _)| bits >> index & 1 == 1)
            .map(|(_, &root)| root)
            .collect();
        roots.sort_unstable();
        (1..LAUNCH).contains(&bits).then_some(roots)
    }

    fn leaf(&mut self, value: Value) -> RootSet {
        let inst = &self.function[value];
        let root = match (inst.op, inst.ty) {
            (Op::Undefined, _) => return RootSet(0),
            (Op::Input(Input::ImageBase), _) => Some(IMAGE),
            (Op::Input(Input::Kernarg | Input::DispatchPacket | Input::Queue), _) => return RootSet(LAUNCH),
            (Op::Input(Input::GridBarriers), _) => None,
            (Op::Load(_) | Op::Part(_), Type::I64) => argument(self.function, value),
            (Op::Load(_) | Op::Part(_), Type::I32) => {
                argument(self.function, value).and_then(|high_half| high_half.checked_sub(4))
            }
            (Op::Atomic(..), _) => None,
            _ => return RootSet(INDEX),
        };
        let Some(root) = root else { return RootSet(UNKNOWN) };
        let index = self.roots.iter().position(|&known| known == root).unwrap_or(self.roots.len());
        if index == LAUNCH.ilog2() as usize {
            return RootSet(UNKNOWN);
        }
        self.roots.extend((index == self.roots.len()).then_some(root));
        RootSet(1 << index)
    }

    /// Recomputes a value's roots from its arguments, and returns whether they changed.
    fn update(&mut self, value: Value) -> bool {
        let bits = || carried(self.function, value).iter().map(|arg| self.root_sets[arg.index()].0);
        let mut root_set = bits().fold(0, |all, one| all | one);
        let chooses = matches!(self.function[value].op, Op::Phi | Op::Select | Op::Merge | Op::WriteLane);
        if !chooses && bits().any(|one| one & INDEX == 0) {
            root_set &= !INDEX;
        }
        std::mem::replace(&mut self.root_sets[value.index()], RootSet(root_set)) != RootSet(root_set)
    }
}

/// The arguments through which the high half of a pointer can reach `value`.
fn carried(function: &Function, value: Value) -> &[Value] {
    use Binary::*;
    let args = &function[value].args;
    match function[value].op {
        Op::Phi | Op::WriteLane => args,
        Op::Binary(Add | Sub | And | Or | Xor | MinUnsigned | MaxUnsigned | MinSigned | MaxSigned) => args,
        Op::Math(Math::AddWithCarry | Math::SubWithBorrow) => &args[..2],
        Op::Select | Op::Merge | Op::FirstLane | Op::Binary(Pack) => &args[1..],
        Op::Unary(Unary::High) | Op::ReadLane | Op::Shuffle => &args[..1],
        _ => &[],
    }
}
