"""pyhip-interface: compile with hiprtc, load, launch with packed arguments.

The int before the double checks the padding of the argument buffer.
"""

import ctypes
from collections.abc import Iterable

from pyhip import hip, hiprtc
from verdict import report

SOURCE = """
extern "C" __global__ void axpy(int n, double a, const double *x, double *y) {
    int i = blockIdx.x*blockDim.x + threadIdx.x;
    if (i < n) y[i] += a*x[i];
}
"""
SIZE, USED = 1024, 1000


class Arguments(ctypes.Structure):
    _fields_ = [("n", ctypes.c_int), ("a", ctypes.c_double), ("x", ctypes.c_void_p), ("y", ctypes.c_void_p)]


def code_object() -> bytes:
    program = hiprtc.hiprtcCreateProgram(SOURCE, "axpy", [], [])
    hiprtc.hiprtcCompileProgram(program, [f"--offload-arch={hip.hipGetDeviceProperties(0).gcnArchName}"])
    return hiprtc.hiprtcGetCode(program)


def upload(values: Iterable[float]) -> ctypes.c_void_p:
    host = (ctypes.c_double * SIZE)(*values)
    device = hip.hipMalloc(ctypes.sizeof(host))
    hip.hipMemcpy_htod(device, ctypes.byref(host), ctypes.sizeof(host))
    return device


def main() -> None:
    kernel = hip.hipModuleGetFunction(hip.hipModuleLoadData(code_object()), "axpy")
    x, y = upload(range(SIZE)), upload([1] * SIZE)
    hip.hipModuleLaunchKernel(kernel, SIZE // 128, 1, 1, 128, 1, 1, 0, 0, Arguments(USED, 2.5, x, y))
    got = (ctypes.c_double * SIZE)()
    hip.hipMemcpy_dtoh(ctypes.byref(got), y, ctypes.sizeof(got))
    wrong = sum(got[i] != (1 + 2.5 * i if i < USED else 1) for i in range(SIZE))
    report(wrong == 0, f"pyhip axpy: {wrong} wrong of {SIZE}")


if __name__ == "__main__":
    main()
