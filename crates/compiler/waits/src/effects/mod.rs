//! What an instruction is to the counters: the registers that it uses, the queues that it joins, and its waits.
//!
//! A use is listed only where it is sure to happen. So an operand that M0 indexes is left out, and so is a half or a
//! lane that the instruction may not touch. No load can write M0 or EXEC, so their implicit uses do not matter.

mod memory;
mod vector;

use coxa_isa::Operation::{self, *};
use coxa_isa::{Decoder, Instruction, Operand, Operands, Scalar, Target, Widths, sgpr};

use crate::counters::{Queue, Queues, awaited_counts};
use crate::registers::{Register, Span};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Event {
    pub address: u32,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Effect {
    Use(Use),
    Issue { queues: Queues, destination: Destination },
    Wait { queue: Queue, count: u8 },
    Barrier,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Destination {
    Nowhere,
    Registers(Load),
    /// A load into LDS in the vector queue, or a store in LDS's own.
    Lds(Queue),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Load {
    pub span: Span,
    /// A wait on any of these completes it. A flat load has two, since either may be the one that brings its data.
    pub queues: Queues,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Use {
    pub span: Span,
    pub lanes: Lanes,
    pub access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Access {
    Read,
    /// It lands after the results of earlier loads in these queues.
    Write {
        after: Queues,
    },
}

impl Access {
    const WRITE: Self = Self::Write { after: Queues::NONE };
}

/// The lanes in which a register is used.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lanes {
    All,
    Active,
    /// Some of the active lanes, as DPP reads.
    SomeActive,
    FirstActive,
    One(u8),
    /// One lane, which a register names.
    Unknown,
}

impl Use {
    /// The register in which it is a hazard while this load is outstanding, if their lanes meet.
    pub fn conflict(&self, load: Load) -> Option<Register> {
        let is_ordered = matches!(self.access, Access::Write { after } if after.intersects(load.queues));
        self.span.overlap(load.span).filter(|_| !is_ordered)
    }
}

/// Lists the events of instructions.
pub(crate) struct Effects {
    target: Target,
    decoder: Decoder,
    pub events: Vec<Event>,
    /// Whether any instruction so far may read the LDS aperture.
    pub reads_aperture: bool,
    address: u32,
    changes_exec: bool,
    /// Whether `s_set_gpr_idx_on` is in force.
    is_indexing: bool,
}

impl Effects {
    pub fn new(target: Target, decoder: Decoder) -> Self {
        Self {
            target,
            decoder,
            events: Vec::new(),
            reads_aperture: false,
            address: 0,
            changes_exec: false,
            is_indexing: false,
        }
    }

    /// Adds an instruction's events, and says whether it may change EXEC.
    pub fn add(&mut self, instruction: &Instruction, address: u32) -> bool {
        self.address = address;
        self.dispatch(instruction);
        std::mem::take(&mut self.changes_exec)
    }

    fn dispatch(&mut self, instruction: &Instruction) {
        let operation = instruction.operation;
        let widths = self.decoder.widths(instruction);
        match &instruction.operands {
            Operands::Scalar(scalar) => self.scalar(operation, scalar, widths),
            Operands::Vector(vector) => self.vector(operation, vector, widths),
            Operands::Dual(halves) => halves.iter().for_each(|half| self.dispatch(half)),
            Operands::ScalarMemory(memory) => self.scalar_memory(operation, memory, widths),
            Operands::Lds(lds) => self.lds(operation, lds, widths),
            Operands::Flat(flat) => self.flat(operation, flat, widths),
            Operands::Buffer(buffer) => self.buffer(operation, buffer, widths),
            Operands::Image(image) => self.image(operation, image, widths),
            Operands::Tensor(tensor) => self.tensor(tensor),
            Operands::Graphics => {}
        }
    }

    fn scalar(&mut self, operation: Operation, scalar: &Scalar, widths: Widths) {
        if !matches!(operation, s_movrels_b32 | s_movrels_b64 | s_movrelsd_2_b32) {
            for (source, width) in scalar.src.into_iter().zip(widths.src) {
                let span = self.source(source, width);
                self.read(span, Lanes::All);
            }
        }
        let name = operation.name();
        let destination = Span::of(scalar.dst, widths.dst);
        match operation {
            s_cbranch_vccz | s_cbranch_vccnz => self.read(self.vcc(), Lanes::All),
            s_sendmsg_rtn_b32 | s_sendmsg_rtn_b64 => self.issue(Queues::SCALAR, destination),
            s_set_gpr_idx_on | s_set_gpr_idx_off => self.is_indexing = operation == s_set_gpr_idx_on,
            s_movreld_b32 | s_movreld_b64 | s_movrelsd_2_b32 => {}
            s_setreg_b32 | s_waitcnt_vmcnt | s_waitcnt_lgkmcnt | s_waitcnt_vscnt | s_waitcnt_expcnt => {
                self.read(destination, Lanes::All);
            }
            _ if name.starts_with("s_cmpk") => self.read(destination, Lanes::All),
            s_addk_i32 | s_mulk_i32 | s_fmac_f16 | s_fmac_f32 | s_bitset0_b32 | s_bitset0_b64
            | s_bitset1_b32 | s_bitset1_b64 => self.touch(destination, Lanes::All, Access::Read, true),
            _ => self.write(destination, Lanes::All),
        }
        self.changes_exec |= name.ends_with("exec_b32") || name.ends_with("exec_b64");
        self.reads_aperture |= operation == s_getreg_b32;
        for (queue, count) in Queue::ALL.into_iter().zip(awaited_counts(self.target, operation, scalar)) {
            if let Some(count) = count.filter(|&count| count < queue.capacity(self.target.family())) {
                self.push(Effect::Wait { queue, count });
            }
        }
        if matches!(operation, s_barrier | s_barrier_wait) {
            self.push(Effect::Barrier);
        }
    }

    fn vcc(&self) -> Option<Span> {
        Span::of(Some(Operand::Sgpr(sgpr::VCC)), (self.decoder.wave_size().lanes() / 32) as u8)
    }

    /// The registers that an ALU instruction's source stands for.
    fn source(&mut self, operand: Option<Operand>, width: u8) -> Option<Span> {
        self.reads_aperture |= matches!(operand, Some(Operand::SharedBase | Operand::SharedLimit));
        if operand == Some(Operand::Vccz) { self.vcc() } else { Span::of(operand, width) }
    }

    fn read(&mut self, span: Option<Span>, lanes: Lanes) {
        self.touch(span, lanes, Access::Read, false);
    }

    fn write(&mut self, span: Option<Span>, lanes: Lanes) {
        self.touch(span, lanes, Access::WRITE, true);
    }

    /// An accumulator is read as well as written, and is listed as read.
    fn touch(&mut self, span: Option<Span>, lanes: Lanes, access: Access, is_written: bool) {
        let Some(span) = span else { return };
        let exec = Span::of(Some(Operand::Sgpr(sgpr::EXEC)), 2);
        self.changes_exec |= is_written && exec.and_then(|exec| exec.overlap(span)).is_some();
        self.push(Effect::Use(Use { span, lanes, access }));
    }

    fn push(&mut self, effect: Effect) {
        self.events.push(Event { address: self.address, effect });
    }
}
