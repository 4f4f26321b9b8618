//! Empty, host, child, event and batch nodes, and the calls that take any type of node.

use coxa_runtime::graph::{Content, Kind, Operation};
use coxa_runtime::{ErrorCode, Event, Result, error};
use std::sync::Arc;

use super::executable::ExecutableHandle;
use super::place::Place;
use super::{GraphHandle, NodeHandle, Nodes, TYPES, kernel_nodes, memory_nodes, transfer_nodes};
use crate::Entry;
use crate::api::event::EventHandle;
use crate::api::stream::host_function;
use crate::api::stream_values::{self, BatchOperation};
use crate::caller::{Address, Plain, Pointer};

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
}

/// `hipGraphNodeParams`, in pieces of 16 bytes. The first holds the type, and the rest that type's parameters.
type AnyParameters = Pointer<[u32; 4]>;

pub const SETTERS: &[Entry] = node_apis! {
    empty(): add hipGraphAddEmptyNode "4.4";
    host(parameters: Pointer<HostParameters>):
        add hipGraphAddHostNode "4.5", set hipGraphHostNodeSetParams "4.5", update hipGraphExecHostNodeSetParams "4.5";
    child(child_graph: GraphHandle): add hipGraphAddChildGraphNode "4.5", update hipGraphExecChildGraphNodeSetParams "4.5";
    record(event: EventHandle):
        add hipGraphAddEventRecordNode "4.5", set hipGraphEventRecordNodeSetEvent "4.5",
        update hipGraphExecEventRecordNodeSetEvent "4.5";
    wait(event: EventHandle):
        add hipGraphAddEventWaitNode "4.5", set hipGraphEventWaitNodeSetEvent "4.5",
        update hipGraphExecEventWaitNodeSetEvent "4.5";
    batch(parameters: Pointer<BatchParameters>):
        add hipGraphAddBatchMemOpNode "6.4", set hipGraphBatchMemOpNodeSetParams "6.4",
        update hipGraphExecBatchMemOpNodeSetParams "6.4";
    any(parameters: AnyParameters):
        add hipGraphAddNode "5.5", set hipGraphNodeSetParams "6.2", update hipGraphExecNodeSetParams "6.2";
};

pub const ENTRIES: &[Entry] = &[
    api!(hipGraphHostNodeGetParams, "4.5", |node: NodeHandle, parameters: Pointer<HostParameters>| {
        parameters.write(stated(node, Kind::Host)?)
    }),
    api!(hipGraphEventRecordNodeGetEvent, "4.5", |node: NodeHandle, event: Pointer<EventHandle>| {
        event.write(stated(node, Kind::RecordEvent)?)
    }),
    api!(hipGraphEventWaitNodeGetEvent, "4.5", |node: NodeHandle, event: Pointer<EventHandle>| {
        event.write(stated(node, Kind::WaitEvent)?)
    }),
    api!(hipGraphChildGraphNodeGetGraph, "4.5", |node: NodeHandle, graph: Pointer<GraphHandle>| {
        let Operation::Child(child) = node.content_of_kind(Kind::Child)?.operation else { return Ok(()) };
        graph.write(GraphHandle(child.handle()))
    }),
    api!(hipGraphBatchMemOpNodeGetParams, "6.4", |node: NodeHandle, parameters: Pointer<BatchParameters>| {
        let content = node.content_of_kind(Kind::Words)?;
        let (stated, operations): &(BatchParameters, Vec<BatchOperation>) = content
            .description()
            .ok_or_else(|| error!(InvalidValue, "the node is a single wait that was captured"))?;
        parameters.write(BatchParameters { param_array: Pointer::new(operations.as_ptr() as u64), ..*stated })
    }),
];

fn stated<T: Plain>(node: NodeHandle, kind: Kind) -> Result<T> {
    let stated = node.content_of_kind(kind)?.description().copied();
    stated.ok_or_else(|| error!(InvalidValue, "the node is a stream callback, which has no such parameters"))
}

fn empty(place: Place) -> Result<()> {
    place.put(Operation::Empty.into())
}

fn host(place: Place, parameters: Pointer<HostParameters>) -> Result<()> {
    place.put(host_content(parameters.read()?)?)
}

pub fn host_content(parameters: HostParameters) -> Result<Content> {
    Ok(Content::described(Operation::Host(host_function(parameters.r#fn, parameters.user_data)?), parameters))
}

fn child(place: Place, graph: GraphHandle) -> Result<()> {
    place.put(Operation::Child(graph.resolve()?.duplicate()?).into())
}

fn record(place: Place, event: EventHandle) -> Result<()> {
    place.put(event_content(event, Operation::RecordEvent)?)
}

fn wait(place: Place, event: EventHandle) -> Result<()> {
    place.put(event_content(event, Operation::WaitEvent)?)
}

pub fn event_content(event: EventHandle, operation: fn(Arc<Event>) -> Operation) -> Result<Content> {
    Ok(Content::described(
        operation(event.resolve().map_err(|error| error.with_code(ErrorCode::InvalidValue))?),
        event,
    ))
}

fn batch(place: Place, parameters: Pointer<BatchParameters>) -> Result<()> {
    place.put(batch_content(parameters.read()?)?)
}

pub fn batch_content(parameters: BatchParameters) -> Result<Content> {
    let BatchParameters { count, param_array, flags, .. } = parameters;
    let commands = stream_values::batch(count, param_array, flags)?;
    let stated = (parameters, param_array.read_list(count as usize)?);
    Ok(Content::described(Operation::Words(commands.into()), stated))
}

fn any(place: Place, parameters: AnyParameters) -> Result<()> {
    let ([number, ..], own) = (parameters.read()?, parameters.at(1));
    let is_new = matches!(place, Place::New { .. });
    match TYPES.iter().find(|(_, listed)| *listed == number).map(|&(kind, _)| kind) {
        Some(Kind::Empty) => empty(place),
        Some(Kind::Launch) => kernel_nodes::put(place, own.cast()),
        // The copy comes after a word of flags and three spare ones.
        Some(Kind::Copy) => transfer_nodes::copy(place, own.at(1).cast()),
        Some(Kind::Fill) => transfer_nodes::fill(place, own.cast()),
        Some(Kind::Host) => host(place, own.cast()),
        Some(Kind::Child) => child(place, own.cast().read()?),
        Some(Kind::RecordEvent) => record(place, own.cast().read()?),
        Some(Kind::WaitEvent) => wait(place, own.cast().read()?),
        Some(Kind::Words) => batch(place, own.cast()),
        Some(Kind::Allocate) if is_new => memory_nodes::allocate(place, own.cast()),
        Some(Kind::Free) if is_new => memory_nodes::free(place, own.cast().read()?),
        Some(_) => Err(error!(NotSupported, "allocation and free nodes cannot be changed")),
        None if matches!(number, 8 | 9) => {
            Err(error!(NotSupported, "Coxa does not support external semaphores"))
        }
        None => Err(error!(InvalidValue, "{number} is not a hipGraphNodeType that this call takes")),
    }
}
