"""hip-python: a templated kernel from hiprtc, captured into a graph that is launched twice."""

import ctypes
import sys
from typing import Any

import numpy as np
from hip import hip, hiprtc
from verdict import compare

BINS, COUNT = 16, 5000
KERNEL = f"histogram<{BINS}>".encode()
SOURCE = b"""
template <int Bins> __global__ void histogram(const int* values, int count, int* totals) {
    __shared__ int own[Bins];
    if (threadIdx.x < Bins) own[threadIdx.x] = 0;
    __syncthreads();
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) atomicAdd(&own[values[i] % Bins], 1);
    __syncthreads();
    if (threadIdx.x < Bins) atomicAdd(&totals[threadIdx.x], own[threadIdx.x]);
}
"""


def checked(results: tuple[Any, ...]) -> Any:
    """Every call returns its status and then its outputs."""
    if int(results[0]):
        sys.exit(f"FAIL {results[0]!r}")
    return results[-1]


def compiled_kernel() -> Any:
    program = checked(hiprtc.hiprtcCreateProgram(SOURCE, b"histogram.hip", 0, [], []))
    checked(hiprtc.hiprtcAddNameExpression(program, KERNEL))
    checked(hiprtc.hiprtcCompileProgram(program, 1, [b"-O2"]))
    code = bytearray(checked(hiprtc.hiprtcGetCodeSize(program)))
    checked(hiprtc.hiprtcGetCode(program, code))
    name = checked(hiprtc.hiprtcGetLoweredName(program, KERNEL))
    return checked(hip.hipModuleGetFunction(checked(hip.hipModuleLoadData(code)), name))


def upload(array: np.ndarray) -> Any:
    device = checked(hip.hipMalloc(array.nbytes))
    checked(hip.hipMemcpy(device, array, array.nbytes, hip.hipMemcpyKind.hipMemcpyHostToDevice))
    return device


def main() -> None:
    kernel, stream = compiled_kernel(), checked(hip.hipStreamCreate())
    values, totals = np.random.default_rng(1).integers(0, 1000, COUNT, np.int32), np.zeros(BINS, np.int32)
    arguments = upload(values), ctypes.c_int(COUNT), upload(totals)

    checked(hip.hipStreamBeginCapture(stream, hip.hipStreamCaptureMode.hipStreamCaptureModeGlobal))
    checked(hip.hipModuleLaunchKernel(kernel, COUNT // 256 + 1, 1, 1, 256, 1, 1, 0, stream, None, arguments))
    graph = checked(hip.hipGraphInstantiateWithFlags(checked(hip.hipStreamEndCapture(stream)), 0))
    for _ in range(2):
        checked(hip.hipGraphLaunch(graph, stream))
    checked(hip.hipStreamSynchronize(stream))

    checked(hip.hipMemcpy(totals, arguments[2], totals.nbytes, hip.hipMemcpyKind.hipMemcpyDeviceToHost))
    compare("hip-python histogram", totals, 2 * np.bincount(values % BINS), 0)


if __name__ == "__main__":
    main()
