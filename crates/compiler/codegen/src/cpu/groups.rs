//! Values that are the same in each group of neighbouring lanes, such as the scale of a block of quantised numbers. They
//! are loaded and computed once for each group, and LLVM drops the spreading of those that only groups use.

use coxa_ir::{Op, Space, Type, Value};

use super::emitter::Emitter;
use super::values::Representation;
use crate::llvm::{Operand, Ty, arithmetic};

const MIN_GROUP_LANES: usize = 4;

impl Emitter<'_> {
    /// Writes a load of global memory in which each group has one address, or else returns false.
    pub fn load_by_groups(&self, load: Value) -> bool {
        let (function, writer) = (self.function, &self.writer);
        let inst = &function[load];
        let address = &function[inst.args[1]];
        let (Op::Address { scale }, &[_, guard, offsets, base]) = (address.op, &address.args[..]) else {
            return false;
        };
        let suits = matches!(inst.ty, Type::I8 | Type::I16 | Type::I32)
            && inst.op.space() == Some(Space::Global)
            && !inst.op.reads_flag()
            && [inst.args[0], guard].iter().all(|&condition| function.constant_of(condition) == Some(1));
        let Some(lanes) = function.pattern_of(offsets).filter(|_| suits) else { return false };
        let is_shared =
            |&length: &usize| lanes.chunks(length).all(|group| group.iter().all(|&at| at == group[0]));
        let length = (0..lanes.len().ilog2()).rev().map(|power| 1 << power).find(is_shared).unwrap_or(1);
        let is_broadcast = inst.ty == Type::I32 && length >= self.options.host.register_lanes() as usize;
        if length < MIN_GROUP_LANES || is_broadcast {
            return false;
        }
        let (base, element) = (self.pointer(Space::Global, self.native(base)), Ty::integer(inst.ty.bits()));
        let insert = |groups: Operand, (group, &offset): (u32, &u64)| {
            let distance = function[offsets].ty.signed(offset).wrapping_mul(scale.into());
            writer.insert(groups, writer.load(element, writer.offset(base, distance), 1), group)
        };
        let empty = element.times((lanes.len() / length) as u32).poison();
        self.define_by_groups(load, (0..).zip(lanes.iter().step_by(length)).fold(empty, insert));
        true
    }

    /// Writes arithmetic on values that have the same groups or are uniform, or else returns false.
    pub fn compute_by_groups(&self, value: Value) -> bool {
        let inst = &self.function[value];
        let groups_of = |arg: &Value| self.block_cache.borrow().get(&(*arg, Representation::Groups)).copied();
        let Some(count) = inst.args.iter().find_map(groups_of).map(|groups| groups.ty.count()) else {
            return false;
        };
        let suits = |arg: &Value| {
            self.function[*arg].ty != Type::Bool
                && groups_of(arg)
                    .map_or(self.uniformity.is_uniform(*arg), |groups| groups.ty.count() == count)
        };
        if !matches!(inst.op, Op::Unary(_) | Op::Binary(_) | Op::Fma)
            || inst.ty == Type::Bool
            || !inst.args.iter().all(suits)
        {
            return false;
        }
        let argument =
            |arg: &Value| groups_of(arg).unwrap_or_else(|| self.writer.splat(self.native(*arg), count));
        let args: Vec<Operand> = inst.args.iter().map(argument).collect();
        self.define_by_groups(value, arithmetic(&self.writer, inst.op, inst.ty, &args));
        true
    }

    fn define_by_groups(&self, value: Value, groups: Operand) {
        let length = self.lanes / groups.ty.count();
        // LLVM would merge the shuffle with the insertions, and insert a lane at a time.
        let frozen = self.writer.assign(groups.ty, format_args!("freeze {groups}"));
        self.define(value, self.writer.shuffle(frozen, (0..self.lanes).map(|lane| lane / length)));
        self.block_cache.borrow_mut().insert((value, Representation::Groups), groups);
    }
}
