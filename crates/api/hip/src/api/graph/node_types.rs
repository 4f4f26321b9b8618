//! The numbers of `hipGraphNodeType`.

use coxa_runtime::graph::Kind;

use crate::{AbiVersion, call};

c_numbers! {
    u32 in [6, 7] {
        hipGraphNodeTypeKernel = 0,
        hipGraphNodeTypeMemcpy = 1,
        hipGraphNodeTypeMemset = 2,
        hipGraphNodeTypeHost = 3,
        hipGraphNodeTypeGraph = 4,
        hipGraphNodeTypeEmpty = 5,
        hipGraphNodeTypeWaitEvent = 6,
        hipGraphNodeTypeEventRecord = 7,
        hipGraphNodeTypeExtSemaphoreSignal = 8,
        hipGraphNodeTypeExtSemaphoreWait = 9,
        hipGraphNodeTypeMemAlloc = 10,
        hipGraphNodeTypeMemFree = 11,
        hipGraphNodeTypeBatchMemOp = 14,
    }
}

/// HIP 5.2 has eight of the types, and counts them from 1.
mod hip5 {
    c_numbers! {
        u32 in [5] {
            hipGraphNodeTypeKernel = 1,
            hipGraphNodeTypeMemcpy = 2,
            hipGraphNodeTypeMemset = 3,
            hipGraphNodeTypeHost = 4,
            hipGraphNodeTypeGraph = 5,
            hipGraphNodeTypeEmpty = 6,
            hipGraphNodeTypeWaitEvent = 7,
            hipGraphNodeTypeEventRecord = 8,
        }
    }
}

/// Each kind of node, with its number in HIP 5 and in later versions.
const TYPES: [(Kind, u32, u32); 11] = [
    (Kind::Launch, hip5::hipGraphNodeTypeKernel, hipGraphNodeTypeKernel),
    (Kind::Copy, hip5::hipGraphNodeTypeMemcpy, hipGraphNodeTypeMemcpy),
    (Kind::Fill, hip5::hipGraphNodeTypeMemset, hipGraphNodeTypeMemset),
    (Kind::Host, hip5::hipGraphNodeTypeHost, hipGraphNodeTypeHost),
    (Kind::Child, hip5::hipGraphNodeTypeGraph, hipGraphNodeTypeGraph),
    (Kind::Empty, hip5::hipGraphNodeTypeEmpty, hipGraphNodeTypeEmpty),
    (Kind::WaitEvent, hip5::hipGraphNodeTypeWaitEvent, hipGraphNodeTypeWaitEvent),
    (Kind::RecordEvent, hip5::hipGraphNodeTypeEventRecord, hipGraphNodeTypeEventRecord),
    (Kind::Allocate, hipGraphNodeTypeMemAlloc, hipGraphNodeTypeMemAlloc),
    (Kind::Free, hipGraphNodeTypeMemFree, hipGraphNodeTypeMemFree),
    (Kind::Words, hipGraphNodeTypeBatchMemOp, hipGraphNodeTypeBatchMemOp),
];

pub fn number_of(kind: Kind) -> u32 {
    let &(_, in_hip5, later) =
        TYPES.iter().find(|row| row.0 == kind).expect("every kind of node has a number");
    if call::abi_version() == AbiVersion::Hip5 { in_hip5 } else { later }
}

/// For the calls that take a type as input, none of which HIP 5.2 has.
pub fn kind_of(number: u32) -> Option<Kind> {
    TYPES.iter().find(|row| row.2 == number).map(|row| row.0)
}
