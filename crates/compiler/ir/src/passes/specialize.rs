//! Specialises a function to one workgroup size, for launches in which no workgroup is partial.
//!
//! The caller promises that, and a limit on the grid's length. The size is then a constant wherever the kernel reads
//! it: as an input, in the dispatch packet, or in a hidden argument at an offset that the metadata gives. As no
//! workgroup is partial, each one's ID is below the count of whole workgroups, and at least a workgroup's length of the
//! grid remains from its start.
//!
//! If the last wave has padding lanes, `Launched` stays and work-item IDs get no tighter range, since known bits must
//! hold in every lane. It declines a read that is not invariant, a dword of which only half is a size, and a test that
//! mixes axes.

use crate::{
    Binary, Coherence, Compare, Expr, Function, Input, KnownBits, Op, Signature, Type, Unary, dispatch_packet,
};

pub fn specialize(function: &mut Function, block: [u32; 3], longest_grid: u32) {
    let whole_waves = block.iter().product::<u32>() % function.signature.wave_lanes == 0;
    function.substitute(|expr| match expr.op() {
        Op::Input(Input::WorkgroupSize(axis)) => Some(expr.builder.u32(block[usize::from(axis)])),
        Op::Input(Input::WorkItemId(axis)) if block[usize::from(axis)] == 1 => Some(expr.builder.u32(0)),
        Op::Input(Input::Launched) if whole_waves => Some(expr.builder.bool(true)),
        _ => None,
    });
    for (axis, size) in block.into_iter().enumerate() {
        if let Some(&id) = function.unpinned.get(&(Op::Input(Input::WorkItemId(axis as u8)), Type::I32))
            && whole_waves
        {
            function[id].known_bits = KnownBits::up_to(u64::from(size) - 1, 0);
        }
        if let Some(&id) = function.unpinned.get(&(Op::Input(Input::WorkgroupId(axis as u8)), Type::I32))
            && longest_grid < u32::MAX
        {
            function[id].known_bits =
                function[id].known_bits.intersection(KnownBits::up_to(u64::from(longest_grid / size) - 1, 0));
        }
    }
    let signature = function.signature.clone();
    // Each round uncovers the next step: the test for a partial workgroup, the address that it selects, and the size
    // that is read there.
    loop {
        super::simplify(function);
        if !function.rewrite(|expr| {
            known_size(expr, &signature, block).or_else(|| edge_test(expr, &signature, block))
        }) {
            return;
        }
    }
}

/// The input and offset from which a value was loaded.
fn launch_field(value: Expr<'_>) -> Option<(Input, u32)> {
    let (load, skipped) = match value.op() {
        Op::Part(dword) => (value.arg(0), u32::from(dword) * 4),
        _ => (value, 0),
    };
    matches!(load.op(), Op::Load(access) if access.coherence == Coherence::Invariant).then_some(())?;
    let (base, offset) = load.arg(1).with_constant(Binary::Add).unwrap_or((load.arg(1), 0));
    let Op::Input(input) = base.op() else { return None };
    Some((input, u32::try_from(offset).ok()?.checked_add(skipped)?))
}

/// Recognises a read of the launch's workgroup size: a 16-bit load, or one or both halves of a dword.
fn known_size<'b>(expr: Expr<'b>, signature: &Signature, block: [u32; 3]) -> Option<Expr<'b>> {
    let size_in = |value: Expr<'b>, skipped: u32| {
        let (input, offset) = launch_field(value)?;
        let place = |axis: usize| match input {
            Input::Kernarg => signature.block_size_offsets[axis],
            Input::DispatchPacket => Some(dispatch_packet::WORKGROUP_SIZE + 2 * axis as u32),
            _ => None,
        };
        let offset = offset.checked_add(skipped)?;
        (0..3).find(|&axis| place(axis) == Some(offset)).map(|axis| u64::from(block[axis]))
    };
    let size = match (expr.op(), expr.ty()) {
        (Op::Load(_), Type::I16) => size_in(expr, 0)?,
        (Op::Load(_) | Op::Part(_), Type::I32) => size_in(expr, 0)? | size_in(expr, 2)? << 16,
        (Op::Unary(Unary::Truncate), Type::I16) => size_in(expr.arg(0), 0)?,
        _ => {
            let (dword, _) = expr.with_constant(Binary::And).filter(|&(_, bits)| bits == 0xffff)?;
            size_in(dword, 0)?
        }
    };
    Some(expr.builder.constant(expr.ty(), size))
}

/// Folds the two ways in which `blockDim` tests whether this workgroup is a partial one at the grid's edge.
fn edge_test<'b>(expr: Expr<'b>, signature: &Signature, block: [u32; 3]) -> Option<Expr<'b>> {
    let axis_of = |id: Expr<'_>| {
        if let Op::Input(Input::WorkgroupId(axis)) = id.op() { Some(usize::from(axis)) } else { None }
    };
    let counts = |id: Expr<'_>, count: Expr<'_>| {
        Some(launch_field(count)? == (Input::Kernarg, signature.block_count_offsets[axis_of(id)?]?))
    };
    match expr.op() {
        Op::Compare(Compare::LessUnsigned) => {
            counts(expr.arg(0), expr.arg(1))?.then(|| expr.builder.bool(true))
        }
        Op::Compare(Compare::LessEqualUnsigned) => {
            counts(expr.arg(1), expr.arg(0))?.then(|| expr.builder.bool(false))
        }
        Op::Binary(Binary::MinUnsigned) => {
            let (left, size) = expr.with_constant(Binary::MinUnsigned)?;
            let (grid, start) = left.as_binary(Binary::Sub)?;
            let shifted = || start.with_constant(Binary::ShiftLeft).map(|(id, count)| (id, 1 << count));
            let (id, factor) = start.with_constant(Binary::Mul).or_else(shifted).unwrap_or((start, 1));
            let axis = axis_of(id)?;
            let whole = factor == size
                && size == block[axis].into()
                && launch_field(grid)?
                    == (Input::DispatchPacket, dispatch_packet::GRID_SIZE + 4 * axis as u32);
            whole.then(|| expr.arg(1))
        }
        _ => None,
    }
}
