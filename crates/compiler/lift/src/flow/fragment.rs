//! Lifts a kernel in *fragments*: functions that take a wave's state from its register file, run a part of the code,
//! and leave the state there again. Calls and returns are then jumps like any other, so nothing is joined or copied,
//! and only code that runs need be lifted.
//!
//! A *block* runs from any address to the next jump, barrier or change of what its [`BlockKey`] says. A *region* is
//! several blocks, which jump to each other where they can.

use coxa_ir::passes;
use coxa_ir::register::{self, Stop};
use coxa_ir::{
    Block, Builder, CallPaths, Coherence, Expr, Function, Input, Op, ProbePlan, Signature, Space, Terminator,
    Type,
};
use coxa_isa::Operation::{ds_cmpst_rtn_b32, ds_cmpst_rtn_b64};
use coxa_isa::{Feature, Instruction, Operands};
use coxa_object::CodeObject;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::code::CodeReader;
use super::routine::Step;
use super::steps::StepLifter;
use super::{Destination, Transfer, liveness, pacing};
use crate::facts::{KernelFacts, Usage};
use crate::memory::descriptor::SCRATCH_DESCRIPTOR;
use crate::memory::{Action, plain_action};
use crate::number::NumberType;
use crate::register_file::RegisterFile;
use crate::registers::Register;
use crate::scalar::barriers;
use crate::wave::Wave;
use crate::{Additions, LiftError, Problem, start};

/// A block ends at a multiple of this address, so that blocks which start at different places soon coincide.
const BLOCK_BYTES: u32 = 1024;
/// A block also ends once it has this many values.
const BLOCK_VALUES: usize = 4096;

const PC: Register = Register::Fragment(register::PC);
const MODE: Register = Register::Fragment(register::MODE);
const STOP: Register = Register::Fragment(register::STOP);
const IS_AWAITING: Register = Register::Fragment(register::IS_AWAITING);

/// Where a block starts, and what it assumes of the wave. The default is the block that starts a wave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BlockKey {
    pub address: u32,
    pub mode: u32,
    /// Whether every lane is active.
    pub is_full: bool,
    /// Whether [`Self::SCRATCH_REGISTER`] holds [`Self::SCRATCH_WORD`].
    pub has_scratch_descriptor: bool,
}

impl BlockKey {
    /// Where the calling convention keeps the last word of the scratch descriptor.
    pub const SCRATCH_REGISTER: u8 = 3;
    pub const SCRATCH_WORD: u32 = SCRATCH_DESCRIPTOR[3];
}

/// One of the blocks of a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RegionBlock {
    pub key: BlockKey,
    /// What it uses of [`register::FUEL`].
    pub fuel: i32,
    /// Whether it may be part of a spin wait, so that the wave must be able to yield just before it.
    pub polls: bool,
}

/// Lifts the fragments of one kernel.
pub struct Fragments<'o> {
    pub(super) code: CodeReader<'o>,
    facts: KernelFacts,
    signature: Signature,
    plan: Option<&'o ProbePlan>,
}

impl<'o> Fragments<'o> {
    /// `usage` is from the kernel's [`Survey`](super::Survey).
    pub fn new(object: &'o CodeObject, kernel_index: usize, usage: Usage) -> Result<Self, LiftError> {
        let code = CodeReader::new(object, kernel_index)?;
        let facts = KernelFacts::new(object, code.kernel, usage);
        Ok(Self {
            code,
            facts: KernelFacts { changing_mode_bits: 0, assumes_scratch: false, ..facts },
            signature: Signature { is_fragment: true, ..start::signature(facts.target, code.kernel, usage) },
            plan: None,
        })
    }

    pub fn with(mut self, Additions { leaves_trail, plan }: Additions<'o>) -> Self {
        self.signature.call_paths = leaves_trail.then(|| CallPaths::new(self.code.object.image_size()));
        self.facts.apertures = plan.and_then(|plan| plan.apertures).unwrap_or(self.facts.apertures);
        Self { plan, ..self }
    }

    /// For the code that the kernel calls in another object, which is for the same target.
    pub fn in_object(self, object: &'o CodeObject, apertures: Option<[u32; 2]>) -> Self {
        let facts = KernelFacts {
            has_sram_ecc: object.has_sram_ecc(),
            vector_registers: object.target().vector_registers(),
            apertures: apertures.unwrap_or(self.facts.apertures),
            ..self.facts
        };
        Self { code: CodeReader { object, ..self.code }, facts, ..self }
    }

    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// For the jump at `source`, which may not go where it has computed. `clause` follows its text.
    pub fn refuse_jump(&self, source: u32, clause: &str) -> Problem {
        match self.code.fetch(source) {
            Ok(jump) => self.code.problem_with(&jump, source, clause),
            Err(reason) => self.code.problem(source, reason),
        }
    }

    /// For the interpreter. An instruction that cannot be lifted becomes a trap.
    pub fn block(&self, key: BlockKey) -> Function {
        let mut function = self.block_and_successors(key).0;
        // The interpreter keeps the order of accesses, so it needs only the fences that come before a volatile load.
        if function.contains(Op::reads_flag) {
            self.infer_fences(&mut function);
        }
        function
    }

    /// The keys assume no more than is sure to hold. There are none if the wave may go anywhere.
    fn block_and_successors(&self, key: BlockKey) -> (Function, Option<Vec<BlockKey>>) {
        let mut keys = Some(Vec::new());
        let function = self.build(|lifter| {
            let wave = lifter.wave;
            let Some(successors) = wave.builder.sharing_values(|| lift_block(lifter, key)) else { return };
            let file = file(wave);
            let is_full = file.changed(Register::Exec).map_or(key.is_full, Expr::is_all_ones);
            let mode = wave.get(MODE).constant().filter(|_| file.changed(Register::JumpSource).is_none());
            keys = mode.map(|mode| {
                let at =
                    |address| BlockKey { address, mode: mode as u32, is_full, has_scratch_descriptor: false };
                successors.into_iter().flatten().map(at).collect()
            });
            file.write_back(wave.builder, |_| true);
        });
        (function, keys)
    }

    /// Starts at the block whose index is in [`register::ENTRY`], whose fuel the caller has taken. It returns when
    /// the wave stops, computes a jump, goes to a block that is not here, or lacks the fuel for the next.
    pub fn region(&self, blocks: &[RegionBlock]) -> Function {
        let keys: Vec<BlockKey> = blocks.iter().map(|block| block.key).collect();
        let live = liveness::live_after(&keys, |key| self.block_and_successors(key));
        let mut function = self.build(|lifter| {
            let wave = lifter.wave;
            let builder = wave.builder;
            let starts: Vec<Block> = blocks.iter().map(|_| builder.add_block()).collect();
            enter(builder, wave.get(Register::Fragment(register::ENTRY)), 0, &starts);
            let mut versions: FxHashMap<u32, Vec<usize>> = FxHashMap::default();
            for (index, key) in keys.iter().enumerate() {
                versions.entry(key.address).or_default().push(index);
            }
            for ((&key, &start), live) in keys.iter().zip(&starts).zip(&live) {
                builder.move_to(start);
                builder.function_mut()[start].origin = key.address;
                file(wave).forget();
                let Some(successors) = builder.sharing_values(|| lift_block(lifter, key)) else { continue };
                file(wave).write_back(builder, |number| live.contains(number));
                let goes_on = file(wave).changed(STOP).map_or(builder.bool(true), |stop| stop.equals(0));
                if goes_on.is_zero() {
                    continue;
                }
                let next = successors.iter().flatten().filter_map(|address| versions.get(address)).flatten();
                for &index in next {
                    let RegionBlock { key: to, fuel, polls } = blocks[index];
                    // Every cycle has an edge that does not go forward.
                    let fuel = (to.address <= key.address || polls).then_some(fuel);
                    jump_if(wave, goes_on & has_key(wave, to), fuel, starts[index]);
                }
            }
        });
        self.infer_fences(&mut function);
        agree_on_shared_words(&mut function);
        function
    }

    fn build(&self, lift: impl for<'p, 'b> FnOnce(&mut StepLifter<'p, 'b>)) -> Function {
        let builder = Builder::new(Function::new(self.signature.clone()));
        let wave = Wave::new(&builder, self.facts);
        lift(&mut StepLifter::new(self.code, &wave, self.plan));
        drop(wave);
        builder.finish()
    }

    fn infer_fences(&self, function: &mut Function) {
        passes::finish_lifting(function, !self.facts.target.has(Feature::Vscnt), &mut |_, _| ());
    }
}

/// A wave reads a word once, though another may be writing it. A region cannot see that an address from a register is
/// the same in every lane, so the lanes that share the first one's address take its value.
fn agree_on_shared_words(function: &mut Function) {
    let may_race = |load: Expr<'_>| match load.op() {
        Op::Load(access) => {
            access.space == Space::Global
                && matches!(access.coherence, Coherence::Plain | Coherence::Volatile)
        }
        _ => false,
    };
    function.rewrite(|expr| {
        let load = if matches!(expr.op(), Op::Part(_)) { expr.arg(0) } else { expr };
        if !may_race(load) || matches!(expr.ty(), Type::Words(_)) {
            return None;
        }
        let value = expr.builder.emit(expr.op(), expr.ty(), &expr.args());
        let (mask, address) = (load.arg(0), load.arg(1));
        Some(address.equals(address.in_first_lane_of(mask)).select(value.in_first_lane_of(mask), value))
    });
}

fn file<'w, 'b>(wave: &'w Wave<'b>) -> &'w RegisterFile<'b> {
    wave.file.as_ref().expect("a fragment has a register file")
}

/// Returns the addresses at which the wave may go on, unless it computes one, or `None` if the block ends in a trap.
fn lift_block(lifter: &mut StepLifter<'_, '_>, key: BlockKey) -> Option<[Option<u32>; 2]> {
    let successors = lift_instructions(lifter, key)?;
    pacing::stop_for_others(lifter, successors);
    Some(successors)
}

fn lift_instructions(lifter: &mut StepLifter<'_, '_>, key: BlockKey) -> Option<[Option<u32>; 2]> {
    let (wave, code) = (lifter.wave, lifter.code);
    let builder = wave.builder;
    let file = file(wave);
    let go_to = |address: u32| {
        file.write(PC, builder.u32(address));
        Some([Some(address), None])
    };
    lifter.start_block();
    wave.constant_mode.set(key.mode);
    wave.indexed_operands.set(0);
    file.assume(MODE, builder.u32(key.mode));
    if key.is_full {
        file.assume(Register::Exec, builder.bool(true));
    }
    if key.has_scratch_descriptor {
        file.assume(Register::Scalar(BlockKey::SCRATCH_REGISTER), builder.u32(BlockKey::SCRATCH_WORD));
    }
    if key == BlockKey::default() {
        builder.set_origin(code.kernel.entry as u32);
        start::set_registers(wave, code.kernel);
        return go_to(start::first_instruction(code.kernel));
    }
    let first_value = builder.function().insts.len();
    let mut address = key.address;
    let mut pacer = pacing::Pacer::default();
    loop {
        builder.set_origin(address);
        let step = match code.fetch(address) {
            Ok(instruction) => Step::new(instruction, address, Some(wave.msbs())),
            Err(reason) => {
                lifter.fail(code.problem(address, reason));
                return None;
            }
        };
        let pauses = address != key.address && lifter.site(address).is_some_and(|site| site.pause.is_some());
        if pauses && wave.indexed_operands.get() == 0 {
            return go_to(address);
        }
        if let Some(transfer) = step.transfer {
            lifter.announce(address);
            return lifter.can_leave(&step, address).then(|| lift_transfer(lifter, &step, address, transfer));
        }
        let is_long = address / BLOCK_BYTES != key.address / BLOCK_BYTES
            || builder.function().insts.len() - first_value > BLOCK_VALUES;
        // The next block learns whether every lane is active now.
        let has_new_exec = file.changed(Register::Exec).is_some_and(|exec| !exec.is_all_ones());
        let must_start_block = pacer.must_start_block(&step.instruction) || may_take_lock(&step.instruction);
        let should_end = is_long || has_new_exec || address != key.address && must_start_block;
        if should_end && wave.indexed_operands.get() == 0 {
            return go_to(address);
        }
        lifter.announce(address);
        lifter.lift(&step, address);
        pacer.note(wave, &step.instruction);
        let next = step.next(address);
        let is_mode_known = wave.get(MODE).constant() == Some(wave.constant_mode.get().into());
        if !is_mode_known || [STOP, IS_AWAITING].iter().any(|&register| file.changed(register).is_some()) {
            lifter.can_leave(&step, address).then_some(())?;
            let Some(is_awaiting) = file.changed(IS_AWAITING) else { return go_to(next) };
            file.write(STOP, is_awaiting.differs(0).select(builder.u32(Stop::Yield as u32), 0));
            file.write(PC, is_awaiting.differs(0).select(builder.u32(address), next));
            return Some([Some(address), Some(next)]);
        }
        address = next;
    }
}

/// A wave can yield only between blocks. If it always held a lock there, no other wave could ever take it.
fn may_take_lock(instruction: &Instruction) -> bool {
    let has_result = match &instruction.operands {
        Operands::Flat(flat) => flat.dst.is_some(),
        Operands::Lds(lds) => lds.dst.is_some(),
        Operands::Buffer(buffer) => buffer.returns,
        Operands::ScalarMemory(memory) => memory.cache.coherent,
        _ => false,
    };
    let operation = instruction.operation;
    has_result
        && (matches!(plain_action(operation), Some(Action::Atomic(..)))
            || matches!(operation, ds_cmpst_rtn_b32 | ds_cmpst_rtn_b64))
}

fn lift_transfer(
    lifter: &StepLifter<'_, '_>,
    step: &Step,
    address: u32,
    transfer: Transfer,
) -> [Option<u32>; 2] {
    let wave = lifter.wave;
    let builder = wave.builder;
    let next = step.next(address);
    let image = builder.input(Input::ImageBase);
    let mut successors = [None; 2];
    match (transfer, transfer.destination()) {
        (Transfer::Branch { flag, when, target }, _) => {
            let [if_set, if_clear] = if when { [target, next] } else { [next, target] };
            wave.set(PC, lifter.is_set(flag).select(builder.u32(if_set), if_clear));
            successors = [Some(target), Some(next).filter(|&next| next != target)];
        }
        (_, Some(Destination::Fixed(target))) => {
            wave.set(PC, builder.u32(target));
            successors[0] = Some(target);
        }
        (
            _,
            Some(
                Destination::Computed(operand)
                | Destination::Caller(operand)
                | Destination::LikelyCaller(operand),
            ),
        ) => {
            let target = wave.read(operand, NumberType::unsigned(Type::I64)) - image;
            wave.set(PC, target.low());
            wave.set(Register::Fragment(register::PC_HIGH), target.high());
            wave.set(Register::JumpSource, builder.u32(address));
        }
        (_, None) => {
            barriers::end_wave(wave);
            wave.set(STOP, builder.u32(Stop::End as u32))
        }
    }
    if let Transfer::Call { link, .. } = transfer {
        wave.write(link, image + u64::from(next));
    }
    wave.commit();
    successors
}

/// A binary search for the block whose index, counted from `first`, is `entry`.
fn enter<'b>(builder: &'b Builder, entry: Expr<'b>, first: u32, starts: &[Block]) {
    if let [only] = *starts {
        return builder.terminate(Terminator::Jump(only));
    }
    let (lower, upper) = starts.split_at(starts.len() / 2);
    let middle = first + lower.len() as u32;
    let sides = [builder.add_block(), builder.add_block()];
    builder.terminate(Terminator::Branch(entry.lt_unsigned(middle).value, sides));
    for (side, (first, starts)) in sides.into_iter().zip([(first, lower), (middle, upper)]) {
        builder.move_to(side);
        enter(builder, entry, first, starts);
    }
}

/// Whether the wave is as a block assumes. A block that does not assume a flag is right whatever the flag is, but slower.
fn has_key<'b>(wave: &Wave<'b>, key: BlockKey) -> Expr<'b> {
    let is_full = wave.exec().ballot().equals(wave.mask_type.all_ones());
    let has_scratch_descriptor =
        wave.get(Register::Scalar(BlockKey::SCRATCH_REGISTER)).equals(BlockKey::SCRATCH_WORD);
    wave.get(PC).equals(key.address)
        & wave.get(MODE).equals(key.mode)
        & (is_full ^ u32::from(!key.is_full))
        & (has_scratch_descriptor | u32::from(!key.has_scratch_descriptor))
}

/// Goes on in a new block if the condition is false. If `fuel` is more than the wave has, it returns.
fn jump_if<'b>(wave: &Wave<'b>, condition: Expr<'b>, fuel: Option<i32>, to: Block) {
    let builder = wave.builder;
    let [taken, other] = [builder.add_block(), builder.add_block()];
    builder.terminate(Terminator::Branch(condition.value, [taken, other]));
    builder.move_to(taken);
    if let Some(fuel) = fuel {
        let left = builder.emit(Op::ReadRegister(register::FUEL), Type::I32, &[]) - fuel as u32;
        builder.emit(Op::WriteRegister(register::FUEL), Type::Void, &[left]);
        builder.terminate(Terminator::Branch(left.lt_signed(0).value, [builder.add_block(), to]));
    } else {
        builder.terminate(Terminator::Jump(to));
    }
    builder.move_to(other);
}
