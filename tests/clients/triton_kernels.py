"""Triton's AMD backend without PyTorch, against NumPy.

Triton only asks PyTorch for the current device and stream, so a small driver
subclass answers instead; its compiler and launcher are unchanged.
"""

import ctypes

import numpy as np
import triton
import triton.language as tl
from triton.backends.amd import driver as amd
from verdict import DEVICE_TO_HOST, HOST_TO_DEVICE, call, compare

# What was computed, what was wanted, and how far apart they may be.
Result = tuple[np.ndarray, np.ndarray, float]

hip = ctypes.CDLL(amd._get_path_to_hip_runtime_dylib())


class TorchlessDriver(amd.HIPDriver):
    def __init__(self) -> None:
        self.utils, self.launcher_cls = amd.HIPUtils(), amd.HIPLauncher
        self.get_current_device = lambda: 0
        self.get_current_stream = lambda device: 0


class Buffer:
    """All that Triton wants of a tensor: data_ptr() and dtype."""

    def __init__(self, array: np.ndarray) -> None:
        self.host, self.dtype = array.copy(), getattr(tl, array.dtype.name)
        self.address, self.size = ctypes.c_void_p(), ctypes.c_size_t(array.nbytes)
        call(hip.hipMalloc, ctypes.byref(self.address), self.size)
        call(hip.hipMemcpy, self.address, self.host.ctypes, self.size, HOST_TO_DEVICE)

    def __del__(self) -> None:
        call(hip.hipFree, self.address)

    def data_ptr(self) -> int | None:
        return self.address.value

    def read(self) -> np.ndarray:
        call(hip.hipMemcpy, self.host.ctypes, self.address, self.size, DEVICE_TO_HOST)
        return self.host


@triton.jit
def axpy_kernel(x: tl.tensor, y: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, 3 * tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n), mask=i < n)


@triton.jit
def logsumexp_kernel(x: tl.tensor, out: tl.tensor, WIDTH: tl.constexpr) -> None:
    row = tl.load(x + tl.program_id(0) * WIDTH + tl.arange(0, WIDTH))
    top = tl.max(row, 0)
    tl.store(out + tl.program_id(0), top + tl.log(tl.sum(tl.exp(row - top), 0)))


@triton.jit
def dot_kernel(a: tl.tensor, b: tl.tensor, c: tl.tensor, N: tl.constexpr) -> None:
    tile = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(c + tile, tl.dot(tl.load(a + tile), tl.load(b + tile)))


def axpy(rng: np.random.Generator) -> Result:
    x, y = rng.integers(-99, 99, (2, 1024)).astype(np.float32)
    out = Buffer(y)
    axpy_kernel[(4,)](Buffer(x), out, 1001, BLOCK=256)
    return out.read(), np.where(np.arange(1024) < 1001, 3 * x + y, y), 0


def logsumexp(rng: np.random.Generator) -> Result:
    x = rng.normal(size=(5, 512)).astype(np.float32)
    out = Buffer(np.zeros(5, np.float32))
    logsumexp_kernel[(5,)](Buffer(x), out, WIDTH=512)
    return out.read(), np.log(np.exp(x.astype(np.float64)).sum(1)), 1e-5


def dot(rng: np.random.Generator) -> Result:
    a, b = rng.integers(-4, 5, (2, 32, 32))
    out = Buffer(np.zeros((32, 32), np.float32))
    dot_kernel[(1,)](Buffer(a.astype(np.float16)), Buffer(b.astype(np.float16)), out, N=32)
    return out.read(), a @ b, 0


def main() -> None:
    triton.runtime.driver.set_active(TorchlessDriver())
    for check in axpy, logsumexp, dot:
        compare(f"triton {check.__name__}", *check(np.random.default_rng(3)))


if __name__ == "__main__":
    main()
