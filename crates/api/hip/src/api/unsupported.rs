//! The calls that Coxa refuses.

use coxa_runtime::{Result, ensure, error};

use crate::Entry;
use crate::Support::Note;
use crate::api::stream::StreamHandle;
use crate::caller::Address;

pub const DISCARDING: &[Entry] = refused! {
    "discarding managed memory";
    hipDrvMemDiscardAndPrefetchBatchAsync "7.2",
    hipDrvMemDiscardBatchAsync "7.2",
    hipMemDiscardAndPrefetchBatchAsync "7.2",
    hipMemDiscardBatchAsync "7.2",
};

pub const EXECUTION_CONTEXTS: &[Entry] = refused! {
    "execution contexts, which divide a device";
    hipDevResourceGenerateDesc "7.14",
    hipDevSmResourceSplit "7.14",
    hipDevSmResourceSplitByCount "7.14",
    hipDeviceGetDevResource "7.14",
    hipDeviceGetExecutionCtx "7.14",
    hipExecutionCtxDestroy "7.14",
    hipExecutionCtxGetDevResource "7.14",
    hipExecutionCtxGetDevice "7.14",
    hipExecutionCtxGetId "7.14",
    hipExecutionCtxRecordEvent "7.14",
    hipExecutionCtxStreamCreate "7.14",
    hipExecutionCtxSynchronize "7.14",
    hipExecutionCtxWaitEvent "7.14",
    hipGreenCtxCreate "7.14",
    hipStreamGetDevResource "7.14",
};

pub const EXTENDED_BATCHES: &[Entry] = refused! {
    "AMD's extended batches of copies";
    hipExtMemcpyBatchAsync "7.18",
};

pub const PROFILER: &[Entry] = refused! {
    "profilers' records, or the IDs that those give to graphs";
    hipGraphExecGetId "7.18",
    hipGraphGetId "7.18",
    hipGraphNodeGetLocalId "7.18",
    hipGraphNodeGetToolsId "7.18",
    hipProfilerDisableExt "profiler_ext",
    hipProfilerEnableExt "profiler_ext",
    hipProfilerGetRecordsExt "profiler_ext",
    hipProfilerRegisterChunkCallbackExt "profiler_ext",
};

pub const EXTERNAL: &[Entry] = refused! {
    "external memory and semaphores";
    hipDestroyExternalMemory "4.3",
    hipDestroyExternalSemaphore "4.3",
    hipDeviceFlushGPUDirectRDMAWrites "7.18",
    hipExternalMemoryGetMappedBuffer "4.3",
    hipExternalMemoryGetMappedMipmappedArray "4.3",
    hipGraphAddExternalSemaphoresSignalNode "5.3",
    hipGraphAddExternalSemaphoresWaitNode "5.3",
    hipGraphExecExternalSemaphoresSignalNodeSetParams "5.3",
    hipGraphExecExternalSemaphoresWaitNodeSetParams "5.3",
    hipGraphExternalSemaphoresSignalNodeGetParams "5.3",
    hipGraphExternalSemaphoresSignalNodeSetParams "5.3",
    hipGraphExternalSemaphoresWaitNodeGetParams "5.3",
    hipGraphExternalSemaphoresWaitNodeSetParams "5.3",
    hipImportExternalMemory "4.3",
    hipImportExternalSemaphore "4.3",
    hipMemGetHandleForAddressRange "6.5",
};

const NO_SEMAPHORES: &str = "checked, and then refused: no external semaphore can be imported";

pub const SEMAPHORES: &[Entry] = &[
    api!(
        hipSignalExternalSemaphoresAsync,
        "4.3",
        Note(NO_SEMAPHORES),
        |semaphores: Address, parameters: Address, _count: u32, _stream: StreamHandle| refuse_semaphores(
            semaphores, parameters
        )
    ),
    api!(
        hipWaitExternalSemaphoresAsync,
        "4.3",
        Note(NO_SEMAPHORES),
        |semaphores: Address, parameters: Address, _count: u32, _stream: StreamHandle| refuse_semaphores(
            semaphores, parameters
        )
    ),
];

fn refuse_semaphores(semaphores: Address, parameters: Address) -> Result<()> {
    ensure!(semaphores != 0 && parameters != 0, InvalidValue, "a list is null");
    Err(error!(NotSupported, "Coxa does not support external memory and semaphores"))
}

pub const GRAPHICS: &[Entry] = refused! {
    "graphics interop";
    hipDeviceGetLuid "7.16",
    hipGLGetDevices "4.3",
    hipGraphicsGLRegisterBuffer "4.3",
    hipGraphicsGLRegisterImage "4.5",
    hipGraphicsMapResources "4.3",
    hipGraphicsResourceGetMappedPointer "4.3",
    hipGraphicsSubResourceGetMappedArray "4.5",
    hipGraphicsUnmapResources "4.3",
    hipGraphicsUnregisterResource "4.3",
};

pub const SPARSE_ARRAYS: &[Entry] = refused! {
    "sparse arrays and arrays whose memory is mapped later";
    hipMemMapArrayAsync "5.1",
    hipMipmappedArrayGetMemoryRequirements "7.2",
};
