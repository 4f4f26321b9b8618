"""Prints the best seconds of rocBLAS's SGEMM and of OpenBLAS's, which take turns. It runs in the Debian root.

usage: sgemm.py SIZE ROUNDS
"""

import ctypes
import sys
import time
from collections.abc import Callable
from ctypes import byref, c_float, c_size_t, c_void_p

import numpy as np

NO_TRANSPOSE, COLUMN_MAJOR, INFER_DIRECTION = 111, 102, 4
SECONDS_PER_TURN = 2
size, rounds = (int(word) for word in sys.argv[1:])
rocblas, hip, openblas = map(ctypes.CDLL, ["librocblas.so.5", "libamdhip64.so.7", "libopenblas.so.0"])
a, b, ours, theirs = np.random.default_rng(1).random((4, size, size), np.float32)
host = [c_void_p(matrix.ctypes.data) for matrix in (a, b, ours, theirs)]
handle, device, length = c_void_p(), [c_void_p() for _ in range(3)], c_size_t(a.nbytes)
one, zero, shape = c_float(1), c_float(0), [NO_TRANSPOSE, NO_TRANSPOSE, size, size, size]


def ok(status: int) -> None:
    if status:
        sys.exit(f"a call gave the status {status}")


def on_device() -> None:
    left, right, result = device
    ok(rocblas.rocblas_sgemm(handle, *shape, byref(one), left, size, right, size, byref(zero), result, size))
    ok(hip.hipDeviceSynchronize())


def on_host() -> None:
    openblas.cblas_sgemm(COLUMN_MAJOR, *shape, one, host[0], size, host[1], size, zero, host[3], size)


def best_of_turn(work: Callable[[], None]) -> float:
    times: list[float] = []
    while sum(times) < SECONDS_PER_TURN or len(times) < 3:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


ok(rocblas.rocblas_create_handle(byref(handle)))
for pointer, source in zip(device, host, strict=False):
    ok(hip.hipMalloc(byref(pointer), length))
    ok(hip.hipMemcpy(pointer, source, length, INFER_DIRECTION))
turns = [(best_of_turn(on_device), best_of_turn(on_host)) for _ in range(rounds)]
ok(hip.hipMemcpy(host[2], device[2], length, INFER_DIRECTION))
np.testing.assert_allclose(ours, theirs, rtol=1e-4)
print(*(min(side) for side in zip(*turns, strict=True)))
