//! Instantiating, launching and updating graphs.

use std::ops::Deref;
use std::sync::Arc;

use coxa_runtime::graph::{Executable, Mismatch};
use coxa_runtime::{ErrorCode, Handles, Result, ensure};

use super::{GraphHandle, NodeHandle, Nodes};
use crate::Entry;
use crate::Support::{Full, Note};
use crate::api::stream::StreamHandle;
use crate::caller::Pointer;
use crate::thread::current_context;

handle_type!(ExecutableHandle);

c_structs! {
    struct InstantiateParameters = "hipGraphInstantiateParams" {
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

c_numbers! {
    u64 {
        hipGraphInstantiateFlagAutoFreeOnLaunch = 0x1,
        hipGraphInstantiateFlagUpload = 0x2,
        hipGraphInstantiateFlagDeviceLaunch = 0x4,
        hipGraphInstantiateFlagUseNodePriority = 0x8,
    }
    u32 {
        hipGraphInstantiateSuccess = 0,
        hipGraphInstantiateError = 1,
    }
    u32 {
        hipGraphExecUpdateSuccess = 0,
        hipGraphExecUpdateErrorTopologyChanged = 2,
        hipGraphExecUpdateErrorNodeTypeChanged = 3,
        hipGraphExecUpdateErrorParametersChanged = 5,
        hipGraphExecUpdateErrorUnsupportedFunctionChange = 7,
    }
}

const IGNORED_FLAGS: &str =
    "only the flag that frees on launch has an effect, and no node is named after a failure";

pub const ENTRIES: &[Entry] = &[
    api!(
        hipGraphInstantiate,
        "4.3",
        Note("after a failure, no node is named and no log is written"),
        |result: Pointer<ExecutableHandle>, graph: GraphHandle| { instantiate(result, graph, 0, 0) }
    ),
    api!(
        hipGraphInstantiateWithFlags,
        "4.5",
        Note(IGNORED_FLAGS),
        |result: Pointer<ExecutableHandle>, graph: GraphHandle, flags: u64| {
            instantiate(
                result,
                graph,
                flags,
                hipGraphInstantiateFlagAutoFreeOnLaunch | hipGraphInstantiateFlagUseNodePriority,
            )
        }
    ),
    api!(hipGraphInstantiateWithParams, "6.1", Note(IGNORED_FLAGS), |result: Pointer<ExecutableHandle>,
                                                                     graph: GraphHandle,
                                                                     parameters: Pointer<
        InstantiateParameters,
    >| {
        let given = parameters.read()?;
        let report = |result_out| {
            parameters.write(InstantiateParameters { err_node_out: NodeHandle(0), result_out, ..given })
        };
        report(hipGraphInstantiateError)?;
        ensure!(given.flags.count_ones() <= 1, InvalidValue, "this call takes only one flag at a time");
        if given.flags & hipGraphInstantiateFlagUpload != 0 {
            given.upload_stream.resolve()?;
        }
        let allowed = hipGraphInstantiateFlagAutoFreeOnLaunch
            | hipGraphInstantiateFlagUpload
            | hipGraphInstantiateFlagDeviceLaunch
            | hipGraphInstantiateFlagUseNodePriority;
        instantiate(result, graph, given.flags, allowed)?;
        report(hipGraphInstantiateSuccess)
    }),
    api!(hipGraphExecDestroy, "4.3", Full, |executable: ExecutableHandle| EXECUTABLES
        .remove(executable.0)
        .map(drop)),
    api!(hipGraphExecGetFlags, "6.2", Full, |executable: ExecutableHandle, flags: Pointer<u64>| {
        flags.write(executable.resolve()?.flags)
    }),
    api!(hipGraphLaunch, "4.3", Full, spt = "5.3", |executable: ExecutableHandle, stream: StreamHandle| {
        executable.resolve()?.launch(&stream.resolve()?)
    }),
    api!(
        hipGraphUpload,
        "5.3",
        Note("checked; instantiating has done all that there is to do"),
        |executable: ExecutableHandle, stream: StreamHandle| {
            executable.resolve().and(stream.resolve()).map(drop)
        }
    ),
    api!(hipGraphExecUpdate, "4.5", Full, |executable: ExecutableHandle,
                                           graph: GraphHandle,
                                           error_node: Nodes,
                                           outcome: Pointer<u32>| {
        update(executable, graph, error_node, outcome)
    }),
    api!(hipGraphNodeSetEnabled, "5.3", Full, |executable: ExecutableHandle,
                                               node: NodeHandle,
                                               enabled: u32| {
        executable.resolve()?.set_enabled(node.id(), enabled != 0)
    }),
    api!(
        hipGraphNodeGetEnabled,
        "5.3",
        Full,
        |executable: ExecutableHandle, node: NodeHandle, enabled: Pointer<u32>| {
            enabled.write(executable.resolve()?.is_enabled(node.id())?.into())
        }
    ),
];

fn instantiate(
    result: Pointer<ExecutableHandle>,
    graph: GraphHandle,
    flags: u64,
    allowed: u64,
) -> Result<()> {
    ensure!(flags & !allowed == 0, InvalidValue, "{:#x} is not a flag of this call", flags & !allowed);
    result.write_with(|| {
        let executable = Executable::new(
            &graph.resolve()?,
            current_context()?,
            flags & hipGraphInstantiateFlagAutoFreeOnLaunch != 0,
        )?;
        Ok(ExecutableHandle(EXECUTABLES.insert(Arc::new(Instance { executable, flags }))))
    })
}

fn update(
    executable: ExecutableHandle,
    graph: GraphHandle,
    error_node: Nodes,
    outcome: Pointer<u32>,
) -> Result<()> {
    let executable = executable.resolve()?;
    let graph = graph.resolve()?;
    error_node.write(NodeHandle(0))?;
    outcome.write(hipGraphExecUpdateSuccess)?;
    executable.update(&graph).or_else(|(mismatch, node, error)| {
        error_node.write(NodeHandle(node.map_or(0, |node| node.0)))?;
        outcome.write(match mismatch {
            Mismatch::Topology => hipGraphExecUpdateErrorTopologyChanged,
            Mismatch::Kind => hipGraphExecUpdateErrorNodeTypeChanged,
            Mismatch::Parameters => hipGraphExecUpdateErrorParametersChanged,
            Mismatch::Device => hipGraphExecUpdateErrorUnsupportedFunctionChange,
        })?;
        // Programs try an update, and instantiate anew if it fails.
        Err(error.with_code(ErrorCode::GraphExecUpdateFailure).quiet())
    })
}
