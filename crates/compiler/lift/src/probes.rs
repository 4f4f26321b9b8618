//! Adds what a tool's [`ProbePlan`](coxa_ir::ProbePlan) asks for around an instruction.

use coxa_ir::{
    AccessKind, AccessProbe, Block, Expr, Function, Op, Site, Space, Type, Unary, Value, landmark,
};
use coxa_isa::{Instruction, Operand, Operands, sgpr};

use crate::wave::Wave;

pub(crate) fn before(wave: &Wave<'_>, site: &Site) {
    let builder = wave.builder;
    if site.pause.is_some() {
        builder.emit(Op::Probe(landmark::STEP), Type::Void, &[builder.bool(true), builder.u64(0)]);
    }
    site.threads.inspect(|&counter| count(counter, wave.exec()));
    site.lanes.inspect(|&counter| count(counter, builder.bool(true)));
}

/// Where an instruction's values start: at `value` in the body of `block`, and in each block from `new_block` on.
pub(crate) struct Start {
    pub block: Block,
    pub value: usize,
    pub new_block: usize,
}

pub(crate) fn after(wave: &Wave<'_>, site: &Site, instruction: &Instruction, start: Start) {
    if site.scratch.or(site.accesses).is_some() {
        let function = &mut wave.builder.function_mut();
        let new_blocks = function.block_ids().skip(start.new_block).map(|block| (block, 0));
        for (block, first) in new_blocks.chain([(start.block, start.value)]) {
            probe_accesses(function, block, site, instruction, first);
        }
    }
    if let Some(counter) = site.held {
        let holds = match &instruction.operands {
            Operands::Vector(compare) => {
                wave.read_mask(compare.mask_dst.unwrap_or(Operand::Sgpr(sgpr::EXEC)))
            }
            _ => wave.scc(),
        };
        count(counter, wave.exec() & holds);
    }
}

fn count(counter: u32, mask: Expr<'_>) {
    mask.builder.emit(Op::Count(counter), Type::Void, &[mask, mask.builder.u32(1)]);
}

/// Each probe goes before its access, so that it can refuse one that would fault.
fn probe_accesses(
    function: &mut Function,
    block: Block,
    site: &Site,
    instruction: &Instruction,
    first: usize,
) {
    let values = function[block].body.split_off(first);
    let loads = values.iter().filter(|&&value| matches!(function[value].op, Op::Load(_))).count();
    let is_paired = matches!(instruction.operands, Operands::Lds(_)) && loads == 2;
    for value in values {
        let add = |function: &mut Function, op: Op, ty: Type, args: &[Value]| {
            let added = function.create(block, function[value].origin, op, ty, args);
            function[block].body.push(added);
            added
        };
        let op = function[value].op;
        match (op.space(), site.scratch, site.accesses) {
            (Some(Space::Scratch), Some(counter), _) => {
                let bytes = function.constant(Type::I32, function.access_bytes(value).into());
                add(function, Op::Count(counter), Type::Void, &[function[value].args[0], bytes]);
            }
            (Some(space @ (Space::Global | Space::Lds)), _, Some(counter)) => {
                let kind = match op {
                    Op::Load(_) if is_paired => AccessKind::PairedLoad,
                    Op::Load(_) => AccessKind::Load,
                    Op::Store(_) => AccessKind::Store,
                    _ => AccessKind::Atomic,
                };
                let number = AccessProbe { space, kind, bytes: function.access_bytes(value) as u8 }.number();
                let (mask, mut address) = (function[value].args[0], function[value].args[1]);
                if space == Space::Lds {
                    address = add(function, Op::Unary(Unary::ZeroExtend), Type::I64, &[address]);
                }
                let counter = function.constant(Type::I32, counter.into());
                add(function, Op::Probe(number), Type::Void, &[mask, address, counter]);
            }
            _ => {}
        }
        function[block].body.push(value);
    }
}
