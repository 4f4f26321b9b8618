//! Capturing a stream's work as a graph.

use coxa_runtime::capture::{self, Mode};
use coxa_runtime::graph::Graph;
use coxa_runtime::{Result, ensure, error};

use super::{GraphHandle, Nodes, read_nodes};
use crate::Entry;
use crate::api::stream::StreamHandle;
use crate::caller::{Address, Pointer};

/// In the order of `hipStreamCaptureMode`.
const MODES: [Mode; 3] = [Mode::Global, Mode::ThreadLocal, Mode::Relaxed];

pub const ENTRIES: &[Entry] = &[
    api!(hipStreamBeginCapture, "4.3", twin = "5.3", |stream: StreamHandle, mode: u32| {
        capture::begin(&stream.resolve()?, mode_of(mode)?, Graph::default(), Vec::new())
    }),
    api!(hipStreamBeginCaptureToGraph, "6.1", |stream: StreamHandle,
                                               graph: GraphHandle,
                                               dependencies: Nodes,
                                               edge_data: Pointer<u64>,
                                               count: usize,
                                               mode: u32| {
        let is_plain =
            edge_data.is_null() || count > 0 && edge_data.read_list(count)?.iter().all(|&edge| edge == 0);
        ensure!(is_plain, NotSupported, "HIP has no edges of other types; pass null for dependencyData");
        ensure!(
            dependencies.is_null() || count > 0,
            InvalidValue,
            "dependencies are given, but their count is 0"
        );
        let (graph, dependencies) = (graph.resolve()?, read_nodes(dependencies, count)?);
        capture::begin(&stream.resolve()?, mode_of(mode)?, graph, dependencies)
    }),
    api!(hipStreamEndCapture, "4.3", twin = "5.3", |stream: StreamHandle, graph: Pointer<GraphHandle>| {
        graph.check_writable()?;
        let stream = stream.resolve()?;
        let ended = capture::end(&stream).or_else(|error| {
            // A call that leaves the capture going must leave the result for the call that ends it.
            if capture::is_capturing(&stream) {
                Err(error)
            } else {
                graph.write(GraphHandle(0)).and(Err(error))
            }
        })?;
        graph.write(GraphHandle::give(ended))
    }),
    api!(hipStreamIsCapturing, "4.3", twin = "5.3", |stream: StreamHandle, status: Pointer<u32>| {
        report(stream, status, Pointer::new(0)).map(drop)
    }),
    api!(
        hipStreamGetCaptureInfo,
        "4.5",
        twin = "5.3",
        |stream: StreamHandle, status: Pointer<u32>, id: Pointer<u64>| {
            report(stream, status, id).map(drop)
        }
    ),
    api!(
        hipStreamGetCaptureInfo_v2,
        "4.5",
        twin = "5.3",
        |stream: StreamHandle,
         status: Pointer<u32>,
         id: Pointer<u64>,
         graph: Pointer<GraphHandle>,
         dependencies: Pointer<Address>,
         count: Pointer<usize>| {
            let Some(capture::Status { graph: captured, tail: (list, length), .. }) =
                report(stream, status, id)?
            else {
                return Ok(());
            };
            graph.write_unless_null(GraphHandle(captured.handle()))?;
            dependencies.write_unless_null(if length == 0 { 0 } else { list })?;
            count.write_unless_null(length)
        }
    ),
    api!(
        hipStreamUpdateCaptureDependencies,
        "4.5",
        |stream: StreamHandle, nodes: Nodes, count: usize, flags: u32| {
            let stream = stream.resolve()?;
            ensure!(capture::is_capturing(&stream), IllegalState, "the stream is not capturing");
            ensure!(flags <= 1, InvalidValue, "{flags} is not a hipStreamUpdateCaptureDependenciesFlags");
            capture::set_dependencies(&stream, read_nodes(nodes, count)?, flags == 1)
        }
    ),
    api!(hipThreadExchangeStreamCaptureMode, "5.0", |mode: Pointer<u32>| {
        mode.write_with(|| Ok(capture::exchange_thread_mode(mode_of(mode.read()?)?) as u32))
    }),
];

fn mode_of(number: u32) -> Result<Mode> {
    MODES
        .get(number as usize)
        .copied()
        .ok_or_else(|| error!(InvalidValue, "{number} is not a hipStreamCaptureMode"))
}

/// Returns the capture, if it is going well.
fn report(stream: StreamHandle, status: Pointer<u32>, id: Pointer<u64>) -> Result<Option<capture::Status>> {
    status.check_writable()?;
    let found = capture::status(&*stream.resolve()?)?;
    status.write(found.as_ref().map_or(0, |found| 1 + u32::from(found.is_spoiled)))?;
    let active = found.filter(|found| !found.is_spoiled);
    active.iter().try_for_each(|active| id.write_unless_null(active.id))?;
    Ok(active)
}
