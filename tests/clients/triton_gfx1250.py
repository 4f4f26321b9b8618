"""What Triton's compiler makes of gfx1250, against NumPy: a witness for layouts and descriptors."""

import numpy as np
import triton
import triton.language as tl
from triton_kernels import Buffer, Result, TorchlessDriver, axpy, axpy_kernel, dot, logsumexp
from verdict import compare

FP4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])


@triton.jit
def masked_kernel(a: tl.tensor, b: tl.tensor, c: tl.tensor, rows: tl.tensor, N: tl.constexpr) -> None:
    line, k = tl.arange(0, N), tl.arange(0, 64)
    is_row = line[:, None] < rows
    total = tl.zeros((N, N), c.dtype.element_ty)
    for first in range(0, 192, 64):
        left = tl.load(a + line[:, None] * 192 + first + k[None, :], mask=is_row, other=0)
        right = tl.load(b + (first + k[:, None]) * N + line[None, :])
        total = tl.dot(left, right, total, out_dtype=total.dtype)
    tl.store(c + line[:, None] * N + line[None, :], total, mask=is_row)


@triton.jit
def tiled_kernel(a: tl.tensor, b: tl.tensor, c: tl.tensor, n: tl.tensor) -> None:
    left = tl.make_tensor_descriptor(a, [n, n], [n, 1], [64, 64])
    right = tl.make_tensor_descriptor(b, [n, n], [n, 1], [64, 64])
    row, column = tl.program_id(0) * 64, tl.program_id(1) * 64
    total = tl.zeros((64, 64), tl.float32)
    for first in range(0, n, 64):
        total = tl.dot(left.load([row, first]), right.load([first, column]), total)
    tl.make_tensor_descriptor(c, [n, n], [n, 1], [64, 64]).store([row, column], total)


@triton.jit
def scaled_kernel(a: tl.tensor, scales: tl.tensor, b: tl.tensor, c: tl.tensor, BOTH: tl.constexpr) -> None:
    line = tl.arange(0, 64)
    left = tl.load(a + line[:, None] * 64 + line[None, :])
    scale = tl.load(scales + line[:, None] * 4 + tl.arange(0, 4)[None, :])
    if BOTH:
        total = tl.dot_scaled(left, scale, "e2m1", left.T, scale, "e2m1")
    else:
        right = tl.load(b + tl.arange(0, 128)[:, None] * 64 + line[None, :])
        total = tl.dot_scaled(left, scale, "e2m1", right, None, "fp16")
    tl.store(c + line[:, None] * 64 + line[None, :], total)


def masked(rng: np.random.Generator, factor: type, total: type, size: int) -> Result:
    a, b = rng.integers(-4, 5, (size - 16, 192)), rng.integers(-4, 5, (192, size))
    out = Buffer(np.zeros((len(a), size), total))
    masked_kernel[(1,)](Buffer(a.astype(factor)), Buffer(b.astype(factor)), out, len(a), N=size)
    return out.read(), a @ b, 0


def tiled(rng: np.random.Generator) -> Result:
    a, b = rng.integers(-4, 5, (2, 112, 112))
    out = Buffer(np.zeros((112, 112), np.float32))
    tiled_kernel[(2, 2)](Buffer(a.astype(np.float16)), Buffer(b.astype(np.float16)), out, 112)
    return out.read(), a @ b, 0


def scaled(rng: np.random.Generator, both: bool) -> Result:
    codes, scales = rng.integers(0, 16, (64, 128), np.uint8), rng.integers(126, 129, (64, 4), np.uint8)
    a = FP4[codes] * np.repeat(2.0 ** (scales - 127.0), 32, 1)
    b = rng.integers(-4, 5, (128, 64)).astype(np.float16)
    out = Buffer(np.zeros((64, 64), np.float32))
    scaled_kernel[(1,)](Buffer(codes[:, ::2] | codes[:, 1::2] << 4), Buffer(scales), Buffer(b), out, both)
    return out.read(), a @ (a.T if both else b), 0


def clustered(rng: np.random.Generator) -> Result:
    x, y = rng.integers(-99, 99, (2, 4096)).astype(np.float32)
    out = Buffer(y)
    axpy_kernel[(2,)](Buffer(x), out, 4096, BLOCK=2048, num_ctas=4)
    return out.read(), 3 * x + y, 0


def main() -> None:
    triton.runtime.driver.set_active(TorchlessDriver())
    rng = np.random.default_rng(3)
    for check in axpy, logsumexp, dot, tiled, clustered:
        compare(f"triton {check.__name__}", *check(rng))
    compare("triton, with over 256 registers", *masked(rng, np.float16, np.float32, 256))
    compare("triton, with bytes", *masked(rng, np.int8, np.int32, 64))
    compare("triton, with scaled factors", *scaled(rng, both=True))
    compare("triton, with a scaled conversion", *scaled(rng, both=False))


if __name__ == "__main__":
    main()
