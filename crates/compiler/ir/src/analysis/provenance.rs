//! Which of the launch's pointers each global address comes from.
//!
//! A *root* is the offset of an 8-byte word of the arguments, or [`IMAGE`]. An address has the roots whose high halves
//! reach it through sums, logic and choices. What is scaled or extended on the way is taken for an index, which has none. It
//! declines an address that comes from memory, and one that has no root on some path.
//!
//! As in C++, a pointer is taken to stay in its allocation. So two addresses differ if the launch finds their roots in
//! different allocations.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Flow;
use crate::threads::argument;
use crate::{Binary, Function, Input, Math, Op, Space, Type, Unary, Value};

/// The root of the code object's own variables.
pub const IMAGE: u32 = u32::MAX;

/// The roots of a kernel's global accesses. Each access has a sorted list of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Pointers {
    /// Those that no write has.
    pub read: Vec<Vec<u32>>,
    pub written: Vec<Vec<u32>>,
}

impl Pointers {
    /// Empty if it would prove nothing for them to be apart.
    pub fn of(function: &Function) -> Self {
        let provenance = Provenance::new(function, &Flow::new(function));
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

    /// The lists that the kernel wants in different allocations, by their places in [`Self::lists`].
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

    /// Whether a launch keeps them apart. `image` is where the code object is, and `allocation_of` names the
    /// allocation that holds an address.
    pub fn are_apart(
        &self,
        arguments: &[u8],
        image: std::ops::RangeInclusive<u64>,
        allocation_of: impl Fn(u64) -> Option<u64>,
    ) -> bool {
        /// Nearer to zero than this, a word is an offset in bytes. With only such roots, the pointer is elsewhere.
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

/// A bit for each root, by its index, and these flags.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Origin(u64);

const UNKNOWN: u64 = 1 << 63;
/// On some path it has no root.
const INDEX: u64 = 1 << 62;
/// The arguments, the packet or the queue, which nothing writes.
const LAUNCH: u64 = 1 << 61;

impl Origin {
    pub fn is_never_written(self) -> bool {
        self.0 == LAUNCH
    }
}

pub struct Provenance<'f> {
    function: &'f Function,
    roots: Vec<u32>,
    origins: Vec<Origin>,
    /// Of the lists that the signature has apart: whether each is written.
    assumed: FxHashMap<Origin, bool>,
}

impl<'f> Provenance<'f> {
    pub fn new(function: &'f Function, flow: &Flow) -> Self {
        let origins = vec![Origin::default(); function.insts.len()];
        let mut this = Self { function, roots: Vec::new(), origins, assumed: FxHashMap::default() };
        let accesses = function.values().filter(|&value| function[value].op.space() == Some(Space::Global));
        let mut pending: Vec<Value> = accesses.map(|access| function[access].args[1]).collect();
        let mut is_carrier = vec![false; function.insts.len()];
        while let Some(value) = pending.pop() {
            match carried(function, value) {
                [] => this.origins[value.index()] = this.leaf(value),
                args if !std::mem::replace(&mut is_carrier[value.index()], true) => pending.extend(args),
                _ => {}
            }
        }
        let in_order = flow.order.iter().flat_map(|&block| function[block].values());
        let carriers: Vec<Value> = in_order.filter(|value| is_carrier[value.index()]).collect();
        while carriers.iter().fold(false, |changed, &value| this.update(value) | changed) {}

        let apart = &function.signature.apart;
        for (lists, is_written) in [(&apart.read, false), (&apart.written, true)] {
            let bit = |root: &u32| this.roots.iter().position(|known| known == root).map(|index| 1 << index);
            let origins = lists.iter().filter_map(|roots| roots.iter().map(bit).sum::<Option<u64>>());
            this.assumed.extend(origins.map(|bits| (Origin(bits), is_written)).collect::<Vec<_>>());
        }
        this
    }

    /// Of a global access.
    pub fn of(&self, access: Value) -> Origin {
        self.origins[self.function[access].args[1].index()]
    }

    /// Whether the signature promises that a global write and another global access touch different allocations.
    pub fn are_apart(&self, first: Origin, second: Origin) -> bool {
        let written = self.assumed.get(&first).zip(self.assumed.get(&second));
        first.0 & second.0 == 0 && written.is_some_and(|(first, second)| first | second)
    }

    fn roots(&self, Origin(bits): Origin) -> Option<Vec<u32>> {
        let mut roots: Vec<u32> = (0..)
            .zip(&self.roots)
            .filter(|(index, _)| bits >> index & 1 == 1)
            .map(|(_, &root)| root)
            .collect();
        roots.sort_unstable();
        (1..LAUNCH).contains(&bits).then_some(roots)
    }

    fn leaf(&mut self, value: Value) -> Origin {
        let inst = &self.function[value];
        let root = match (inst.op, inst.ty) {
            (Op::Undefined, _) => return Origin(0),
            (Op::Input(Input::ImageBase), _) => Some(IMAGE),
            (Op::Input(Input::Kernarg | Input::DispatchPacket | Input::Queue), _) => return Origin(LAUNCH),
            (Op::Input(Input::GridBarriers), _) => None,
            (Op::Load(_) | Op::Part(_), Type::I64) => argument(self.function, value),
            (Op::Load(_) | Op::Part(_), Type::I32) => {
                argument(self.function, value).and_then(|high_half| high_half.checked_sub(4))
            }
            (Op::Atomic(..), _) => None,
            _ => return Origin(INDEX),
        };
        let Some(root) = root else { return Origin(UNKNOWN) };
        let index = self.roots.iter().position(|&known| known == root).unwrap_or(self.roots.len());
        if index == LAUNCH.ilog2() as usize {
            return Origin(UNKNOWN);
        }
        self.roots.extend((index == self.roots.len()).then_some(root));
        Origin(1 << index)
    }

    /// Says whether it changed.
    fn update(&mut self, value: Value) -> bool {
        let bits = || carried(self.function, value).iter().map(|arg| self.origins[arg.index()].0);
        let mut origin = bits().fold(0, |all, one| all | one);
        let chooses = matches!(self.function[value].op, Op::Phi | Op::Select | Op::Merge | Op::WriteLane);
        if !chooses && bits().any(|one| one & INDEX == 0) {
            origin &= !INDEX;
        }
        std::mem::replace(&mut self.origins[value.index()], Origin(origin)) != Origin(origin)
    }
}

/// The arguments that can be, or hold, the high half of a pointer that a value is or holds.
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
