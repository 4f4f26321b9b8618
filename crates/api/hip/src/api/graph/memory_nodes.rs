//! Allocation and free nodes, and how much memory they use.

use coxa_runtime::graph::{Content, GraphMemory, GraphMemoryUse, Kind, Operation};
use coxa_runtime::{ErrorCode, Result, ensure, error};

use super::node_target::NodeTarget;
use super::{GraphHandle, NodeHandle, Nodes};
use crate::Entry;
use crate::Support::{Full, Note};
use crate::api::pool::PoolProperties;
use crate::caller::{Address, Pointer};
use crate::thread::context_at;
use crate::types::AccessRequest;

c_structs! {
    struct AllocationParameters = "hipMemAllocNodeParams" {
        pool_props: PoolProperties,
        access_descs: Pointer<AccessRequest>,
        access_desc_count: usize,
        bytesize: usize,
        dptr: Address,
    }
}

pub const SETTERS: &[Entry] = node_apis! {
    allocate(parameters: Pointer<AllocationParameters>):
        add hipGraphAddMemAllocNode "5.5" Full;
    free(pointer: Address):
        add hipGraphAddMemFreeNode "5.5" Full,
        add hipDrvGraphAddMemFreeNode "6.2" Full;
};

c_numbers! {
    u32 {
        hipGraphMemAttrUsedMemCurrent = 0,
        hipGraphMemAttrUsedMemHigh = 1,
        hipGraphMemAttrReservedMemCurrent = 2,
        hipGraphMemAttrReservedMemHigh = 3,
    }
}

pub const ENTRIES: &[Entry] = &[
    api!(
        hipGraphMemAllocNodeGetParams,
        "5.5",
        Full,
        |node: NodeHandle, parameters: Pointer<AllocationParameters>| {
            let content = node.content_of_kind(Kind::Allocate)?;
            let Operation::Allocate(memory) = &content.operation else { return Ok(()) };
            let described = content.description::<(Address, Vec<AccessRequest>)>();
            // AMD's runtime gives back the program's own list. That is safe while it holds the same.
            let list = |(given, requests): &(Address, Vec<AccessRequest>)| {
                let now = Pointer::<AccessRequest>::new(*given).read_list(requests.len());
                let is_same = now.is_ok_and(|now| {
                    now.iter().zip(requests).all(|(a, b)| a.resolve().ok() == b.resolve().ok())
                });
                if is_same { *given } else { requests.as_ptr() as Address }
            };
            parameters.write(AllocationParameters {
                pool_props: PoolProperties::of(memory.allocation().context),
                access_descs: Pointer::new(described.map_or(0, list)),
                access_desc_count: described.map_or(0, |(_, requests)| requests.len()),
                bytesize: memory.allocation().bytes as usize,
                dptr: memory.address(),
            })
        }
    ),
    api!(hipGraphMemFreeNodeGetParams, "5.5", Full, |node: NodeHandle, pointer: Pointer<Address>| {
        let Operation::Free(memory) = node.content_of_kind(Kind::Free)?.operation else { return Ok(()) };
        pointer.write(memory.address())
    }),
    api!(hipDeviceGetGraphMemAttribute, "4.5", Full, |device: i32, attribute: u32, value: Pointer<u64>| {
        let usage = GraphMemoryUse::with(context_at(device)?, |usage| *usage);
        value.write(match attribute {
            hipGraphMemAttrUsedMemCurrent => usage.used.current,
            hipGraphMemAttrUsedMemHigh => usage.used.highest,
            hipGraphMemAttrReservedMemCurrent => usage.reserved.current,
            hipGraphMemAttrReservedMemHigh => usage.reserved.highest,
            _ => return Err(error!(InvalidValue, "{attribute} is not a hipGraphMemAttributeType")),
        })
    }),
    api!(hipDeviceSetGraphMemAttribute, "4.5", Full, |device: i32, attribute: u32, value: Pointer<u64>| {
        let context = context_at(device)?;
        let value = value.read()?;
        let is_reset =
            matches!(attribute, hipGraphMemAttrUsedMemHigh | hipGraphMemAttrReservedMemHigh) && value == 0;
        ensure!(is_reset, InvalidValue, "only the high marks can be set, and only to 0");
        GraphMemoryUse::with(context, |usage| {
            if attribute == hipGraphMemAttrUsedMemHigh { &mut usage.used } else { &mut usage.reserved }
                .highest = 0;
        });
        Ok(())
    }),
    api!(
        hipDeviceGraphMemTrim,
        "4.5",
        Note("a node keeps its memory until its graphs are destroyed; only the reported figure falls"),
        |device: i32| {
            GraphMemoryUse::with(context_at(device)?, |usage| usage.reserved.current = usage.used.current);
            Ok(())
        }
    ),
];

pub fn allocate(node: NodeTarget, pointer: Pointer<AllocationParameters>) -> Result<()> {
    let parameters = pointer.read()?;
    pointer.write(AllocationParameters { dptr: 0, ..parameters })?;
    let context = parameters.pool_props.context()?;
    ensure!(parameters.bytesize > 0, InvalidValue, "the size is 0");
    let requests = parameters.access_descs.read_list(parameters.access_desc_count)?;
    requests
        .iter()
        .try_for_each(|request| request.resolve().map(drop))
        .map_err(|error| error.with_code(ErrorCode::InvalidValue))?;
    let memory = GraphMemory::new(context, parameters.bytesize as u64)?;
    let dptr = memory.address();
    node.put(Content::described(Operation::Allocate(memory), (parameters.access_descs.0, requests)))?;
    pointer.write(AllocationParameters { dptr, ..parameters })
}

pub fn free(node: NodeTarget, address: Address) -> Result<()> {
    GraphMemory::add_free_node(address, |memory| node.put(Operation::Free(memory).into()))
}
