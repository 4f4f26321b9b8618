//! Empty, host, child, event and batch nodes, and the calls that take any type of node.

use std::mem::offset_of;
use std::sync::Arc;

use bytemuck::AnyBitPattern;
use coxa_runtime::graph::{Content, Kind, Operation};
use coxa_runtime::{ErrorCode, Event, Result, error};

use super::executable::ExecutableHandle;
use super::node_target::NodeTarget;
use super::node_types::{self, hipGraphNodeTypeExtSemaphoreSignal, hipGraphNodeTypeExtSemaphoreWait};
use super::{GraphHandle, NodeHandle, Nodes, kernel_nodes, memory_nodes, transfer_nodes};
use crate::Entry;
use crate::Support::{Full, Note};
use crate::api::event::EventHandle;
use crate::api::stream::host_function;
use crate::api::stream_values::{self, BatchOperation};
use crate::caller::{Address, Pointer};
use crate::types::Copy3D;

c_structs! {
    struct HostParameters = "hipHostNodeParams" {
        r#fn: Address,
        user_data: Address,
    }

    struct BatchParameters = "hipBatchMemOpNodeParams" {
        ctx: Address,
        count: u32,
        param_array: Pointer<BatchOperation>,
        flags: u32,
    }

    struct AnyParameters = "hipGraphNodeParams" {
        r#type: u32,
        reserved0: [i32; 3],
        /// A union of the parameters of each type of node.
        of_type: [u64; 29] = "reserved1",
        reserved2: u64,
    }

    struct CopyParameters = "hipMemcpyNodeParams" {
        flags: i32,
        reserved: [i32; 3],
        copy_params: Copy3D,
    }
}

const NO_SEMAPHORES: &str = "external-semaphore nodes give `hipErrorNotSupported`";

pub const SETTERS: &[Entry] = node_apis! {
    empty():
        add hipGraphAddEmptyNode "4.4" Full;
    host(parameters: Pointer<HostParameters>):
        add hipGraphAddHostNode "4.5" Full,
        set hipGraphHostNodeSetParams "4.5" Full,
        update hipGraphExecHostNodeSetParams "4.5" Full;
    child(child_graph: GraphHandle):
        add hipGraphAddChildGraphNode "4.5" Full,
        update hipGraphExecChildGraphNodeSetParams "4.5" Full;
    record(event: EventHandle):
        add hipGraphAddEventRecordNode "4.5" Full,
        set hipGraphEventRecordNodeSetEvent "4.5" Full,
        update hipGraphExecEventRecordNodeSetEvent "4.5" Full;
    wait(event: EventHandle):
        add hipGraphAddEventWaitNode "4.5" Full,
        set hipGraphEventWaitNodeSetEvent "4.5" Full,
        update hipGraphExecEventWaitNodeSetEvent "4.5" Full;
    batch(parameters: Pointer<BatchParameters>):
        add hipGraphAddBatchMemOpNode "6.4" Full,
        set hipGraphBatchMemOpNodeSetParams "6.4" Full,
        update hipGraphExecBatchMemOpNodeSetParams "6.4" Full;
    any(parameters: Pointer<AnyParameters>):
        add hipGraphAddNode "5.5" Note(NO_SEMAPHORES),
        set hipGraphNodeSetParams "6.2" Note(NO_SEMAPHORES),
        update hipGraphExecNodeSetParams "6.2" Note(NO_SEMAPHORES);
};

pub const ENTRIES: &[Entry] = &[
    api!(hipGraphHostNodeGetParams, "4.5", Full, |node: NodeHandle, parameters: Pointer<HostParameters>| {
        parameters.write(given_parameters(node, Kind::Host)?)
    }),
    api!(hipGraphEventRecordNodeGetEvent, "4.5", Full, |node: NodeHandle, event: Pointer<EventHandle>| {
        event.write(given_parameters(node, Kind::RecordEvent)?)
    }),
    api!(hipGraphEventWaitNodeGetEvent, "4.5", Full, |node: NodeHandle, event: Pointer<EventHandle>| {
        event.write(given_parameters(node, Kind::WaitEvent)?)
    }),
    api!(hipGraphChildGraphNodeGetGraph, "4.5", Full, |node: NodeHandle, graph: Pointer<GraphHandle>| {
        let Operation::Child(child) = node.content_of_kind(Kind::Child)?.operation else { return Ok(()) };
        graph.write(GraphHandle(child.handle()))
    }),
    api!(
        hipGraphBatchMemOpNodeGetParams,
        "6.4",
        Full,
        |node: NodeHandle, parameters: Pointer<BatchParameters>| {
            let content = node.content_of_kind(Kind::Words)?;
            let (given, operations): &(BatchParameters, Vec<BatchOperation>) = content
                .description()
                .ok_or_else(|| error!(InvalidValue, "the node is a single wait that was captured"))?;
            parameters
                .write(BatchParameters { param_array: Pointer::new(operations.as_ptr() as u64), ..*given })
        }
    ),
];

/// The parameters that the program gave for a node.
fn given_parameters<T: AnyBitPattern>(node: NodeHandle, kind: Kind) -> Result<T> {
    let given = node.content_of_kind(kind)?.description().copied();
    given.ok_or_else(|| error!(InvalidValue, "the node is a stream callback, which has no such parameters"))
}

fn empty(node: NodeTarget) -> Result<()> {
    node.put(Operation::Empty.into())
}

fn host(node: NodeTarget, parameters: Pointer<HostParameters>) -> Result<()> {
    node.put(host_content(parameters.read()?)?)
}

pub fn host_content(parameters: HostParameters) -> Result<Content> {
    Ok(Content::described(Operation::Host(host_function(parameters.r#fn, parameters.user_data)?), parameters))
}

fn child(node: NodeTarget, graph: GraphHandle) -> Result<()> {
    node.put(Operation::Child(graph.resolve()?.duplicate()?).into())
}

fn record(node: NodeTarget, event: EventHandle) -> Result<()> {
    node.put(event_content(event, Operation::RecordEvent)?)
}

fn wait(node: NodeTarget, event: EventHandle) -> Result<()> {
    node.put(event_content(event, Operation::WaitEvent)?)
}

pub fn event_content(event: EventHandle, operation: fn(Arc<Event>) -> Operation) -> Result<Content> {
    Ok(Content::described(
        operation(event.resolve().map_err(|error| error.with_code(ErrorCode::InvalidValue))?),
        event,
    ))
}

fn batch(node: NodeTarget, parameters: Pointer<BatchParameters>) -> Result<()> {
    node.put(batch_content(parameters.read()?)?)
}

pub fn batch_content(parameters: BatchParameters) -> Result<Content> {
    let BatchParameters { count, param_array, flags, .. } = parameters;
    let commands = stream_values::batch(count, param_array, flags)?;
    let given = (parameters, param_array.read_list(count as usize)?);
    Ok(Content::described(Operation::Words(commands.into()), given))
}

fn any(node: NodeTarget, parameters: Pointer<AnyParameters>) -> Result<()> {
    let number: u32 = parameters.cast().read()?;
    let own: Pointer<u8> = parameters.cast().at(offset_of!(AnyParameters, of_type));
    let is_new = matches!(node, NodeTarget::New { .. });
    match node_types::kind_of(number) {
        Some(Kind::Empty) => empty(node),
        Some(Kind::Launch) => kernel_nodes::put(node, own.cast()),
        Some(Kind::Copy) => {
            transfer_nodes::copy(node, own.at(offset_of!(CopyParameters, copy_params)).cast())
        }
        Some(Kind::Fill) => transfer_nodes::fill(node, own.cast()),
        Some(Kind::Host) => host(node, own.cast()),
        Some(Kind::Child) => child(node, own.cast().read()?),
        Some(Kind::RecordEvent) => record(node, own.cast().read()?),
        Some(Kind::WaitEvent) => wait(node, own.cast().read()?),
        Some(Kind::Words) => batch(node, own.cast()),
        Some(Kind::Allocate) if is_new => memory_nodes::allocate(node, own.cast()),
        Some(Kind::Free) if is_new => memory_nodes::free(node, own.cast().read()?),
        Some(_) => Err(error!(NotSupported, "allocation and free nodes cannot be changed")),
        None if matches!(number, hipGraphNodeTypeExtSemaphoreSignal | hipGraphNodeTypeExtSemaphoreWait) => {
            Err(error!(NotSupported, "Coxa does not support external semaphores"))
        }
        None => Err(error!(InvalidValue, "{number} is not a hipGraphNodeType that this call takes")),
    }
}
