//! Capturing a stream's work as a graph.

use coxa_runtime::capture::{self, Mode};
use coxa_runtime::graph::Graph;
use coxa_runtime::{Result, ensure, error};

use super::{GraphHandle, Nodes, read_nodes};
use crate::Entry;
use crate::Support::{Full, Note};
use crate::api::stream::StreamHandle;
use crate::caller::{Address, Pointer};

c_numbers! {
    u32 {
        hipStreamCaptureModeGlobal = 0,
        hipStreamCaptureModeThreadLocal = 1,
        hipStreamCaptureModeRelaxed = 2,
    }
    u32 {
        hipStreamCaptureStatusNone = 0,
        hipStreamCaptureStatusActive = 1,
        hipStreamCaptureStatusInvalidated = 2,
    }
    u32 {
        hipStreamAddCaptureDependencies = 0,
        hipStreamSetCaptureDependencies = 1,
    }
}

c_structs! {
    /// All zero for an ordinary dependency.
    struct EdgeData = "hipGraphEdgeData" {
        bytes: [u8; 8] = "from_port..type",
    }
}

pub const ENTRIES: &[Entry] = &[
    api!(hipStreamBeginCapture, "4.3", Full, spt = "5.3", |stream: StreamHandle, mode: u32| {
        capture::begin(&stream.resolve()?, mode_of(mode)?, Graph::default(), Vec::new())
    }),
    api!(
        hipStreamBeginCaptureToGraph,
        "6.1",
        Note("edge data other than zeros is refused"),
        |stream: StreamHandle,
         graph: GraphHandle,
         dependencies: Nodes,
         edge_data: Pointer<EdgeData>,
         count: usize,
         mode: u32| {
            let is_plain = edge_data.is_null()
                || count > 0 && edge_data.read_list(count)?.iter().all(|edge| edge.bytes == [0; 8]);
            ensure!(is_plain, NotSupported, "HIP has no edges of other types; pass null for dependencyData");
            ensure!(
                dependencies.is_null() || count > 0,
                InvalidValue,
                "dependencies are given, but their count is 0"
            );
            let graph = graph.resolve()?;
            let dependencies = read_nodes(dependencies, count)?;
            capture::begin(&stream.resolve()?, mode_of(mode)?, graph, dependencies)
        }
    ),
    api!(
        hipStreamEndCapture,
        "4.3",
        Full,
        spt = "5.3",
        |stream: StreamHandle, graph: Pointer<GraphHandle>| {
            graph.check_writable()?;
            let stream = stream.resolve()?;
            let ended = capture::end(&stream).or_else(|error| {
                // If the capture goes on, the result is left alone: the call that does end it will write it.
                if capture::is_capturing(&stream) {
                    Err(error)
                } else {
                    graph.write(GraphHandle(0)).and(Err(error))
                }
            })?;
            graph.write(GraphHandle::hand_to_program(ended))
        }
    ),
    api!(hipStreamIsCapturing, "4.3", Full, spt = "5.3", |stream: StreamHandle, status: Pointer<u32>| {
        write_status(stream, status, Pointer::new(0)).map(drop)
    }),
    api!(
        hipStreamGetCaptureInfo,
        "4.5",
        Full,
        spt = "5.3",
        |stream: StreamHandle, status: Pointer<u32>, id: Pointer<u64>| {
            write_status(stream, status, id).map(drop)
        }
    ),
    api!(
        hipStreamGetCaptureInfo_v2,
        "4.5",
        Full,
        spt = "5.3",
        |stream: StreamHandle,
         status: Pointer<u32>,
         id: Pointer<u64>,
         graph: Pointer<GraphHandle>,
         dependencies: Pointer<Address>,
         count: Pointer<usize>| {
            let Some(capture::Status { graph: captured, dependencies: (list, length), .. }) =
                write_status(stream, status, id)?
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
        Full,
        |stream: StreamHandle, nodes: Nodes, count: usize, flags: u32| {
            let stream = stream.resolve()?;
            ensure!(capture::is_capturing(&stream), IllegalState, "the stream is not capturing");
            ensure!(
                matches!(flags, hipStreamAddCaptureDependencies | hipStreamSetCaptureDependencies),
                InvalidValue,
                "{flags} is not a hipStreamUpdateCaptureDependenciesFlags"
            );
            capture::set_dependencies(
                &stream,
                read_nodes(nodes, count)?,
                flags == hipStreamSetCaptureDependencies,
            )
        }
    ),
    api!(hipThreadExchangeStreamCaptureMode, "5.0", Full, |mode: Pointer<u32>| {
        mode.write_with(|| Ok(mode_number(capture::exchange_thread_mode(mode_of(mode.read()?)?))))
    }),
];

fn mode_of(number: u32) -> Result<Mode> {
    let modes = [Mode::Global, Mode::ThreadLocal, Mode::Relaxed];
    let found = modes.into_iter().find(|&mode| mode_number(mode) == number);
    found.ok_or_else(|| error!(InvalidValue, "{number} is not a hipStreamCaptureMode"))
}

fn mode_number(mode: Mode) -> u32 {
    match mode {
        Mode::Global => hipStreamCaptureModeGlobal,
        Mode::ThreadLocal => hipStreamCaptureModeThreadLocal,
        Mode::Relaxed => hipStreamCaptureModeRelaxed,
    }
}

/// Writes the stream's capture status, and returns the capture if it is active.
fn write_status(
    stream: StreamHandle,
    status: Pointer<u32>,
    id: Pointer<u64>,
) -> Result<Option<capture::Status>> {
    status.check_writable()?;
    match capture::status(&*stream.resolve()?)? {
        None => status.write(hipStreamCaptureStatusNone).and(Ok(None)),
        Some(found) if found.is_invalidated => status.write(hipStreamCaptureStatusInvalidated).and(Ok(None)),
        Some(active) => {
            status.write(hipStreamCaptureStatusActive)?;
            id.write_unless_null(active.id)?;
            Ok(Some(active))
        }
    }
}
