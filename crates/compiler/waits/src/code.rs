//! The code that a kernel may reach, as basic blocks of events.
//!
//! Calls are not told apart. A call through a register leads to every callee, and a return to after every call.
//! That loses little, since a compiled function waits for every load when it starts and before it returns.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use coxa_isa::Operation::*;
use coxa_isa::{DEBUG_TRAP, Decoder, Feature, Instruction, Operands, Operation, VgprMsbs};
use coxa_object::{ArgumentKind, CodeObject, Hidden, Kernel, UserSgpr};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::addresses::Addresses;
use crate::counters::Queues;
use crate::effects::{Destination, Effect, Effects, Event};

/// The lifter refuses a kernel that has more.
const MAX_INSTRUCTIONS: usize = 1 << 21;
/// A call to an unknown address leads to all of an object's functions, unless they are larger than this.
const MAX_FUNCTION_BYTES: u64 = 4 << 20;

pub(crate) struct Code {
    pub events: Vec<Event>,
    pub steps: Vec<Step>,
    pub lanes: u32,
    callees: BTreeSet<u32>,
    /// The last two have no instructions: they lead to every callee, and to where any return or other jump may go.
    pub blocks: Vec<Block>,
}

/// One instruction.
pub(crate) struct Step {
    pub address: u32,
    pub events: Range<usize>,
    pub changes_exec: bool,
    /// The address of the next instruction, if the wave can go straight on to it.
    next: Option<u32>,
    jump: Option<Jump>,
}

#[derive(Default)]
pub(crate) struct Block {
    pub steps: Range<usize>,
    pub events: Range<usize>,
    pub successors: Vec<usize>,
}

#[derive(Clone, Copy)]
enum Jump {
    To(u32),
    ToCallee,
    Unknown,
}

/// Where each function that a kernel may call starts.
pub fn callees(object: &CodeObject, kernel: &Kernel) -> Option<BTreeSet<u32>> {
    Some(Code::of(object, kernel)?.callees)
}

impl Code {
    pub fn of(object: &CodeObject, kernel: &Kernel) -> Option<Self> {
        let decoder = Decoder::new(object.target(), kernel.descriptor.wave_size());
        let mut walk = Walk {
            object,
            kernel,
            decoder,
            effects: Effects::new(object.target(), decoder),
            steps: Vec::new(),
            pending: BTreeMap::new(),
            seen: FxHashSet::default(),
            leaders: FxHashSet::default(),
            computed: BTreeSet::new(),
            return_points: Vec::new(),
            calls_unknown: false,
        };
        walk.reach(kernel.first_instruction().try_into().ok()?, &Path::default());
        walk.finish();
        let function_bytes =
            object.functions().iter().map(|function| function.size).fold(0, u64::saturating_add);
        if walk.calls_unknown && function_bytes <= MAX_FUNCTION_BYTES {
            let functions = object.functions().iter().filter_map(|function| function.address.try_into().ok());
            functions.for_each(|address| walk.add_callee(address));
            walk.finish();
        }
        Some(walk.into_code())
    }
}

/// What is known on one path.
#[derive(Clone, Default)]
struct Path {
    addresses: Addresses,
    msbs: VgprMsbs,
}

struct Walk<'o> {
    object: &'o CodeObject,
    kernel: &'o Kernel,
    decoder: Decoder,
    effects: Effects,
    steps: Vec<Step>,
    /// Each with what the first path to get there knows.
    pending: BTreeMap<u32, Path>,
    seen: FxHashSet<u32>,
    /// The addresses that start blocks.
    leaders: FxHashSet<u32>,
    /// The addresses of code that are computed, other than for a long branch.
    computed: BTreeSet<u32>,
    return_points: Vec<u32>,
    calls_unknown: bool,
}

impl Walk<'_> {
    fn reach(&mut self, address: u32, path: &Path) {
        if self.leaders.insert(address) {
            self.pending.insert(address, path.clone());
        }
    }

    fn add_callee(&mut self, address: u32) {
        if self.object.code_at(address.into()).is_some() {
            self.computed.insert(address);
            self.reach(address, &Path::default());
        }
    }

    fn finish(&mut self) {
        while let Some((mut address, mut path)) = self.pending.pop_first() {
            while self.steps.len() < MAX_INSTRUCTIONS {
                if !self.seen.insert(address) {
                    self.leaders.insert(address);
                    break;
                }
                let Some(mut instruction) = self.fetch(address) else { break };
                path.msbs.step(&mut instruction);
                let step = self.step(&instruction, address, &mut path);
                let (next, jump) = (step.next, step.jump);
                self.steps.push(step);
                if let Some(Jump::To(target)) = jump {
                    self.reach(target, &path);
                }
                match (next, jump) {
                    (Some(next), None) => address = next,
                    (Some(next), Some(_)) => {
                        self.reach(next, &path);
                        break;
                    }
                    (None, _) => break,
                }
            }
        }
    }

    fn fetch(&self, address: u32) -> Option<Instruction> {
        let instruction = self.decoder.decode(self.object.code_at(address.into())?).ok()?;
        (instruction.operation != s_code_end).then_some(instruction)
    }

    fn step(&mut self, instruction: &Instruction, address: u32, path: &mut Path) -> Step {
        let addresses = &mut path.addresses;
        let first_event = self.effects.events.len();
        let changes_exec = self.effects.add(instruction, address);
        let events = first_event..self.effects.events.len();
        let next = address.wrapping_add(instruction.size.into());
        let mut step = Step { address, events, changes_exec, next: Some(next), jump: None };
        let scalar = match &instruction.operands {
            Operands::Scalar(scalar) => scalar,
            Operands::ScalarMemory(memory) => {
                addresses.forget(memory.data, self.decoder.widths(instruction).data[0]);
                return step;
            }
            _ => return step,
        };
        let operation = instruction.operation;
        let label = Jump::To(next.wrapping_add_signed(4 * i32::from(scalar.immediate as i16)));
        let held = addresses.held_by(scalar.src[0]);
        (step.next, step.jump) = match operation {
            s_endpgm | s_endpgm_saved | s_endpgm_ordered_ps_done => (None, None),
            s_trap if scalar.immediate & 0xff != DEBUG_TRAP => (None, None),
            s_branch | s_call_b64 => (None, Some(label)),
            _ if is_conditional_branch(operation) => (Some(next), Some(label)),
            s_add_pc_i64 => {
                (None, Some(instruction.long_branch_target(address).map_or(Jump::Unknown, Jump::To)))
            }
            s_setpc_b64 => {
                held.inspect(|target| _ = self.computed.remove(target));
                (None, Some(held.map_or(Jump::Unknown, Jump::To)))
            }
            s_swappc_b64 => {
                self.calls_unknown |= held.is_none_or(|callee| !self.computed.contains(&callee));
                (None, Some(Jump::ToCallee))
            }
            _ => (Some(next), None),
        };
        if let Some(computed) = addresses.step(operation, scalar, address) {
            self.add_callee(computed);
        }
        if matches!(operation, s_call_b64 | s_swappc_b64) && !self.ends_symbol(next) {
            self.return_points.push(next);
            self.reach(next, path);
        }
        step
    }

    /// A compiler can end a function with a call that never returns.
    fn ends_symbol(&self, address: u32) -> bool {
        let address = u64::from(address);
        let functions = self.object.functions();
        let last = functions[..functions.partition_point(|function| function.address < address)].last();
        address.wrapping_sub(self.kernel.entry) == self.kernel.code_size
            || last.is_some_and(|function| address - function.address == function.size)
    }

    fn flat_reaches_lds(&self) -> bool {
        let is_aperture = ArgumentKind::Hidden(Hidden::SharedBase);
        let can_load_aperture = self.kernel.descriptor.user_sgprs().any(|sgpr| sgpr == UserSgpr::Queue)
            || self.kernel.arguments.iter().any(|argument| argument.kind == is_aperture);
        self.effects.reads_aperture
            || self.calls_unknown
            || can_load_aperture && !self.object.target().has(Feature::ApertureRegs)
    }

    fn into_code(self) -> Code {
        let mut blocks: Vec<Block> = Vec::new();
        let mut block_at = FxHashMap::default();
        for (index, step) in self.steps.iter().enumerate() {
            if self.leaders.contains(&step.address) {
                block_at.insert(step.address, blocks.len());
                blocks.push(Block {
                    steps: index..index,
                    events: step.events.clone(),
                    successors: Vec::new(),
                });
            }
            let block = blocks.last_mut().expect("a walk starts at a leader");
            (block.steps.end, block.events.end) = (index + 1, step.events.end);
        }
        let at = |address: &u32| block_at.get(address).copied();
        let [to_callees, to_anywhere] = [blocks.len(), blocks.len() + 1];
        for block in &mut blocks {
            let last = &self.steps[block.steps.end - 1];
            let target = last.jump.and_then(|jump| match jump {
                Jump::To(target) => at(&target),
                Jump::ToCallee => Some(to_callees),
                Jump::Unknown => Some(to_anywhere),
            });
            block.successors = last.next.iter().filter_map(at).chain(target).collect();
        }
        let callees = self.computed.iter().filter_map(at).collect();
        let anywhere = self.return_points.iter().filter_map(at).chain([to_callees]).collect();
        blocks.extend([callees, anywhere].map(|successors| Block { successors, ..Block::default() }));

        let flat_reaches_lds = self.flat_reaches_lds();
        let mut events = self.effects.events;
        for event in events.iter_mut().filter(|_| !flat_reaches_lds) {
            if let Effect::Issue { queues: Queues::FLAT, destination: Destination::Registers(load) } =
                &mut event.effect
            {
                load.queues = Queues::VECTOR;
            }
        }
        Code {
            events,
            steps: self.steps,
            callees: self.computed,
            lanes: self.decoder.wave_size().lanes(),
            blocks,
        }
    }
}

fn is_conditional_branch(operation: Operation) -> bool {
    matches!(
        operation,
        s_cbranch_scc0
            | s_cbranch_scc1
            | s_cbranch_vccz
            | s_cbranch_vccnz
            | s_cbranch_execz
            | s_cbranch_execnz
    )
}
