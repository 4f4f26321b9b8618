//! Loads and stores. The hardware itself drops those outside LDS.

use coxa_ir::threads::launch_data_offset;
use coxa_ir::{AccessFlags, Coherence, Input, PRIVATE_APERTURE, SHARED_APERTURE, Space, Value, amd_queue};
use coxa_isa::Feature;

use super::{CONSTANT_SPACE, Emitter, GLOBAL_SPACE, LDS_SPACE, SCRATCH_SPACE};
use crate::llvm::{BranchWeights, Element, Operand, Ty, Writer};

/// The offset of each aperture in an `amd_queue_t`, and the value that lifted code expects there.
const QUEUE_APERTURES: [(u32, u32); 2] =
    [(amd_queue::SHARED_APERTURE, SHARED_APERTURE), (amd_queue::PRIVATE_APERTURE, PRIVATE_APERTURE)];

/// Allocates private memory for each thread.
pub fn allocate(writer: &Writer, ty: &str) -> Operand {
    writer.assign(
        Ty::scalar(Element::Pointer(SCRATCH_SPACE)),
        format_args!("alloca {ty}, align 16, addrspace(5)"),
    )
}

fn type_of_size(bytes: u32) -> Ty {
    if bytes > 4 { Ty::I32.times(bytes / 4) } else { Ty::integer(8 * bytes) }
}

impl Emitter<'_> {
    /// An access outside scratch ends the kernel.
    pub fn pointer(&self, value: Value, access: AccessFlags) -> Operand {
        let function = self.function;
        let writer = &self.writer;
        let source = function[value].args[1];
        let bytes = function.access_bytes(value);
        let address = self.get(source, 0);
        match access.space {
            Space::Global if access.coherence == Coherence::Invariant => {
                writer.to_pointer(address, CONSTANT_SPACE)
            }
            Space::Global => writer.to_pointer(address, GLOBAL_SPACE),
            Space::Scratch => {
                let starts = u64::from((self.machine.options.scratch_bytes + 1).saturating_sub(bytes));
                if function[source].known_bits.max >= starts {
                    let is_inside = writer.compare("icmp ult", address, Ty::I32.constant(starts));
                    let is_safe = writer.select(self.mask(value), is_inside, Ty::BOOL.constant(1));
                    writer.require(is_safe, || writer.jump(self.machine.overflow));
                }
                writer.index(self.machine.scratch, address, 1)
            }
            _ => writer.to_pointer(address, LDS_SPACE),
        }
    }

    pub fn mask(&self, access: Value) -> Operand {
        self.get(self.function[access].args[0], 0)
    }

    /// The alignment to tell LLVM. It must be true, since LLVM may choose a scalar load, which ignores the low bits of
    /// its address.
    fn alignment(&self, value: Value, access: AccessFlags) -> u32 {
        let known = self.alignments.of(self.function[value].args[1]);
        let was_scalar = access.coherence == Coherence::Scalar;
        let may_be_atomic = access.coherence == Coherence::Volatile && access.space == Space::Lds;
        if was_scalar || may_be_atomic { known.max(self.function.access_bytes(value).min(4)) } else { known }
    }

    pub fn read(&self, value: Value, access: AccessFlags) -> Vec<Operand> {
        let writer = &self.writer;
        let ty = type_of_size(self.function.access_bytes(value));
        let place = launch_data_offset(self.function, value);
        let alignment = self.alignment(value, access);
        let pointer = match place {
            Some((input, offset)) => writer.offset(self.structure(input), offset.into()),
            None => self.pointer(value, access),
        };
        // No read of LDS can fault, so it needs no branch.
        let mask = if access.space == Space::Lds { Ty::BOOL.constant(1) } else { self.mask(value) };
        let whole = writer.if_else(mask, BranchWeights::Unknown, |happens| {
            vec![match access.coherence {
                _ if !happens => ty.constant(0),
                _ if self.threads.is_volatile(value) => writer.load_volatile(ty, pointer, alignment),
                Coherence::Invariant => writer.load_invariant(ty, pointer, alignment),
                _ => writer.load(ty, pointer, alignment),
            }]
        })[0];
        let part =
            |index: u32| match place.and_then(|(input, offset)| self.aperture(input, offset + 4 * index)) {
                Some(aperture) => ty.one_lane().constant(aperture.into()),
                None if ty.lanes.is_some() => writer.extract(whole, Ty::I32.constant(index.into())),
                None => whole,
            };
        (0..ty.count()).map(part).collect()
    }

    /// The constant to use for a read of an aperture. Lifted code has its own apertures, whatever the hardware's are.
    fn aperture(&self, input: Input, offset: u32) -> Option<u32> {
        let known = match input {
            Input::Queue => &QUEUE_APERTURES[..],
            Input::Kernarg => &self.machine.options.apertures,
            _ => &[],
        };
        known.iter().find(|&&(place, _)| place == offset).map(|&(_, aperture)| aperture)
    }

    pub fn write(&self, value: Value, access: AccessFlags) {
        let writer = &self.writer;
        let options = self.machine.options;
        let whole = match *self.stored_dwords(value, 0) {
            [only] => only,
            ref dwords => {
                (0..).zip(dwords).fold(Ty::I32.times(dwords.len() as u32).poison(), |all, (index, &dword)| {
                    writer.insert(all, dword, index)
                })
            }
        };
        // Where caches write through, an atomic store looks like a plain one. A write-back L2 would hold that back.
        let may_be_atomic = access.space == Space::Global
            && options.to.has(Feature::WriteBackL2)
            && !options.from.has(Feature::WriteBackL2);
        let kind = if may_be_atomic || self.threads.is_volatile(value) { "store volatile" } else { "store" };
        let pointer = self.pointer(value, access);
        let alignment = self.alignment(value, access);
        writer.if_else(self.mask(value), BranchWeights::Unknown, |happens| {
            if happens {
                writer.line(format_args!("{kind} {whole}, {pointer}, align {alignment}"));
            }
            Vec::new()
        });
    }
}
