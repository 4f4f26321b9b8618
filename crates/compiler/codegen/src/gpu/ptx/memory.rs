//! Loads and stores: where they go, and whether they are made in line or by a call.

use std::mem::offset_of;

use coxa_ir::{AccessFlags, Binary, Coherence, Function, Op, Space, Value};

use super::pieces::{Accessor, LaneAccess};
use super::{Emitter, Header};
use crate::llvm::{Operand, Ty, Writer};

/// A constant term below this becomes the offset in an instruction.
const OFFSET_LIMIT: u64 = 1 << 20;
/// Unoptimised code has far more accesses to its stack than this.
const MAX_INLINE_SCRATCH_ACCESSES: usize = 500;

/// Whether accesses of unknown alignment become calls. In line each has several branches, and NVIDIA's assembler takes
/// minutes over a function with thousands. A kernel that spills so much is slow either way.
pub fn outlines_accesses(function: &Function) -> bool {
    function.values().filter(|&value| function[value].op.space() == Some(Space::Scratch)).count() > MAX_INLINE_SCRATCH_ACCESSES
}

impl Emitter<'_> {
    /// An access outside LDS does not happen, and one outside scratch ends the kernel.
    pub fn locate(&self, value: Value, access: AccessFlags, lane: usize) -> LaneAccess {
        let function = self.function;
        let writer = &self.writer;
        let source = function[value].args[1];
        let bytes = function.access_bytes(value);
        let mask = self.get(function[value].args[0], lane);
        let address = self.get(source, lane);
        let is_inside = |least: u32, size: &dyn Fn() -> Operand| {
            if function[source].known_bits.max + u64::from(bytes) <= least.into() {
                return Ty::BOOL.constant(1);
            }
            writer.compare(
                "icmp ult",
                address,
                writer.intrinsic("usub.sat", &[size(), Ty::I32.constant(u64::from(bytes) - 1)]),
            )
        };
        let (pointer, happens) = match access.space {
            Space::Global => (writer.to_pointer(address, self.machine.global_space), mask),
            Space::Scratch => {
                let size = self.machine.options.scratch_bytes;
                let inside = is_inside(size, &|| Ty::I32.constant(size.into()));
                if !inside.is_true() {
                    writer.require(writer.select(mask, inside, Ty::BOOL.constant(1)), || {
                        writer.jump(self.machine.overflow)
                    });
                }
                (self.within(self.machine.scratch[lane], source, lane), mask)
            }
            _ => {
                let fixed = function.signature.static_lds_bytes;
                let size = || match self.machine.options.dynamic_lds {
                    true => self.parameter(Ty::I32, offset_of!(Header, lds_bytes)),
                    false => Ty::I32.constant(fixed.into()),
                };
                (self.within(self.machine.lds, source, lane), writer.both(mask, is_inside(fixed, &size)))
            }
        };
        // An atomic load of workgroup scope looks like a plain one.
        let may_be_atomic = access.coherence == Coherence::Volatile
            || access.coherence == Coherence::Plain && bytes == 8 && access.space != Space::Scratch;
        LaneAccess {
            pointer,
            happens,
            address,
            bytes,
            alignment: self.alignments.of(source),
            coherence: if self.threads.is_volatile(value) { Coherence::Volatile } else { access.coherence },
            may_be_atomic,
        }
    }

    /// Keeps a constant term apart, so that it becomes the instruction's offset.
    fn within(&self, memory: Operand, address: Value, lane: usize) -> Operand {
        let inst = &self.function[address];
        let term =
            (inst.op == Op::Binary(Binary::Add)).then(|| self.function.constant_of(inst.args[1])).flatten();
        match term.filter(|&term| term < OFFSET_LIMIT) {
            Some(term) => {
                self.writer.offset(self.writer.index(memory, self.get(inst.args[0], lane), 1), term as i64)
            }
            None => self.writer.index(memory, self.get(address, lane), 1),
        }
    }

    /// Returns each dword, or the one narrower value.
    pub fn read_value(&self, value: Value, access: AccessFlags, lane: usize) -> Vec<Operand> {
        let bytes = self.function.access_bytes(value);
        let ty = Ty::integer(8 * bytes.min(4));
        let offsets = (0..bytes).step_by(4);
        if let Some(start) = self.parameter_offset(value) {
            return offsets.map(|offset| self.parameter(ty, (start + offset) as usize)).collect();
        }
        let place = self.locate(value, access, lane);
        if !self.is_outlined(place) {
            return Accessor(&self.writer).load(place);
        }
        let result = ty.times(bytes.div_ceil(4));
        let loaded = self.call_access(place, result, &[], |writer, place, _| {
            let parts = (0..).zip(Accessor(writer).load(place));
            Some(parts.fold(result.poison(), |vector, (index, part)| writer.insert(vector, part, index)))
        });
        (0..result.count()).map(|index| self.writer.extract(loaded, Ty::I32.constant(index.into()))).collect()
    }

    pub fn write_value(&self, value: Value, access: AccessFlags, lane: usize) {
        let dwords = self.stored_dwords(value, lane);
        let place = self.locate(value, access, lane);
        if !self.is_outlined(place) {
            return Accessor(&self.writer).store(place, &dwords);
        }
        self.call_access(place, Ty::VOID, &dwords, |writer, place, dwords| {
            Accessor(writer).store(place, dwords);
            None
        });
    }

    fn is_outlined(&self, place: LaneAccess) -> bool {
        self.machine.outlines_accesses && place.alignment < place.natural() && !place.happens.as_constant().is_some_and(|bit| bit == 0)
    }

    /// Calls the function for such accesses. The first time, `body` writes it.
    fn call_access(
        &self,
        place: LaneAccess,
        result: Ty,
        dwords: &[Operand],
        body: impl Fn(&Writer, LaneAccess, &[Operand]) -> Option<Operand>,
    ) -> Operand {
        let arguments = [&[place.pointer, place.happens], dwords].concat();
        let LaneAccess { bytes, alignment, coherence, may_be_atomic, .. } = place;
        let kind = format!("{} {result} {bytes} {alignment} {coherence:?} {may_be_atomic}", place.pointer.ty);
        let mut known = self.machine.access_functions.borrow_mut();
        let number = known.iter().position(|other| *other == kind).unwrap_or(known.len());
        let name = format!("{}_access{number}", self.machine.symbol);
        if number == known.len() {
            known.push(kind);
            let writer = Writer::new();
            let parameters: Vec<Operand> = arguments.iter().map(|argument| writer.local(argument.ty)).collect();
            // LDS and the stack are aligned, so the pointer has the address's low bits.
            let address = writer.cast("ptrtoint", parameters[0], Ty::I64);
            let place = LaneAccess { pointer: parameters[0], happens: parameters[1], address, ..place };
            match body(&writer, place, &parameters[2..]) {
                Some(loaded) => writer.line(format_args!("ret {loaded}")),
                None => writer.line(format_args!("ret void")),
            }
            let parameters: Vec<String> = parameters.iter().map(Operand::to_string).collect();
            let signature = format!("define internal {result} @{name}({}) noinline nounwind", parameters.join(", "));
            self.writer.add_function(writer, &signature);
        }
        self.writer.call_defined(&name, result, &arguments)
    }
}
