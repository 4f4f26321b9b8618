//! Allocation and free nodes, and how much memory they use.

use bytemuck::Zeroable;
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
            let requests =
                content.description::<Vec<AccessRequest>>().filter(|requests| !requests.is_empty());
            parameters.write(AllocationParameters {
                pool_props: PoolProperties::of(memory.allocation().context),
                access_descs: requests
                    .map_or(Pointer::zeroed(), |requests| Pointer::new(requests.as_ptr() as u64)),
                access_desc_count: requests.map_or(0, Vec::len),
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
    node.put(Content::described(Operation::Allocate(memory), requests))?;
    pointer.write(AllocationParameters { dptr, ..parameters })
}

pub fn free(node: NodeTarget, address: Address) -> Result<()> {
    GraphMemory::add_free_node(address, |memory| node.put(Operation::Free(memory).into()))
}
