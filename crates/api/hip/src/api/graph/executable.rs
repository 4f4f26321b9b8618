//! Instantiating, launching and updating graphs.

use std::ops::Deref;
use std::sync::Arc;

use coxa_runtime::graph::{Executable, Mismatch};
use coxa_runtime::{ErrorCode, Handles, Result, ensure};

use super::{GraphHandle, NodeHandle, Nodes};
use crate::Entry;
use crate::api::stream::StreamHandle;
use crate::caller::Pointer;
use crate::thread::current_context;

handle_type!(ExecutableHandle);

c_structs! {
    struct Instantiation = "hipGraphInstantiateParams" {
        err_node_out: NodeHandle,
        flags: u64,
        result_out: u32,
        upload_stream: StreamHandle,
    }
}

pub struct Instance {
    executable: Executable,
    flags: u64,
}

impl Deref for Instance {
    type Target = Executable;

    fn deref(&self) -> &Executable {
        &self.executable
    }
}

static EXECUTABLES: Handles<Arc<Instance>> =
    Handles::new("executable graph", ErrorCode::InvalidValue, ErrorCode::InvalidValue);

impl ExecutableHandle {
    pub fn resolve(self) -> Result<Arc<Instance>> {
        EXECUTABLES.get(self.0)
    }
}

const FREE_ON_LAUNCH: u64 = 1;
const UPLOAD: u64 = 2;
const DEVICE_LAUNCH: u64 = 4;
const NODE_PRIORITY: u64 = 8;

pub const ENTRIES: &[Entry] = &[
    api!(hipGraphInstantiate, "4.3", |result: Pointer<ExecutableHandle>, graph: GraphHandle| {
        instantiate(result, graph, 0, 0)
    }),
    api!(hipGraphInstantiateWithFlags, "4.5", |result: Pointer<ExecutableHandle>,
                                               graph: GraphHandle,
                                               flags: u64| {
        instantiate(result, graph, flags, FREE_ON_LAUNCH | NODE_PRIORITY)
    }),
    api!(
        hipGraphInstantiateWithParams,
        "6.1",
        |result: Pointer<ExecutableHandle>, graph: GraphHandle, parameters: Pointer<Instantiation>| {
            let given = parameters.read()?;
            let report = |result_out| {
                parameters.write(Instantiation { err_node_out: NodeHandle(0), result_out, ..given })
            };
            report(1)?;
            if given.flags & UPLOAD != 0 {
                given.upload_stream.resolve()?;
            }
            instantiate(result, graph, given.flags, FREE_ON_LAUNCH | UPLOAD | DEVICE_LAUNCH | NODE_PRIORITY)?;
            report(0)
        }
    ),
    api!(hipGraphExecDestroy, "4.3", |executable: ExecutableHandle| EXECUTABLES
        .remove(executable.0)
        .map(drop)),
    api!(hipGraphExecGetFlags, "6.2", |executable: ExecutableHandle, flags: Pointer<u64>| {
        flags.write(executable.resolve()?.flags)
    }),
    api!(hipGraphLaunch, "4.3", twin = "5.3", |executable: ExecutableHandle, stream: StreamHandle| {
        executable.resolve()?.launch(&stream.resolve()?)
    }),
    // Instantiating has prepared all there is.
    api!(hipGraphUpload, "5.3", |executable: ExecutableHandle, stream: StreamHandle| {
        executable.resolve().and(stream.resolve()).map(drop)
    }),
    api!(hipGraphExecUpdate, "4.5", |executable: ExecutableHandle,
                                     graph: GraphHandle,
                                     culprit: Nodes,
                                     outcome: Pointer<u32>| {
        update(executable, graph, culprit, outcome)
    }),
    api!(hipGraphNodeSetEnabled, "5.3", |executable: ExecutableHandle, node: NodeHandle, enabled: u32| {
        executable.resolve()?.set_enabled(node.id(), enabled != 0)
    }),
    api!(hipGraphNodeGetEnabled, "5.3", |executable: ExecutableHandle,
                                         node: NodeHandle,
                                         enabled: Pointer<u32>| {
        enabled.write(executable.resolve()?.is_enabled(node.id())?.into())
    }),
];

fn instantiate(
    result: Pointer<ExecutableHandle>,
    graph: GraphHandle,
    flags: u64,
    allowed: u64,
) -> Result<()> {
    ensure!(flags & !allowed == 0, InvalidValue, "{:#x} is not a flag of this call", flags & !allowed);
    result.write_with(|| {
        let executable = Executable::new(&graph.resolve()?, current_context()?, flags & FREE_ON_LAUNCH != 0)?;
        Ok(ExecutableHandle(EXECUTABLES.insert(Arc::new(Instance { executable, flags }))))
    })
}

fn update(
    executable: ExecutableHandle,
    graph: GraphHandle,
    culprit: Nodes,
    outcome: Pointer<u32>,
) -> Result<()> {
    let (executable, graph) = (executable.resolve()?, graph.resolve()?);
    culprit.write(NodeHandle(0))?;
    outcome.write(0)?;
    executable.update(&graph).or_else(|(mismatch, node, error)| {
        culprit.write(NodeHandle(node.map_or(0, |node| node.0)))?;
        outcome.write(match mismatch {
            Mismatch::Topology => 2,
            Mismatch::Kind => 3,
            Mismatch::Parameters => 5,
            Mismatch::Device => 7,
        })?;
        // Programs try an update, and instantiate anew if it fails.
        Err(error.with_code(ErrorCode::GraphExecUpdateFailure).quiet())
    })
}
