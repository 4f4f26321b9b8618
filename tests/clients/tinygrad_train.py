"""tinygrad kernels and a short training run against NumPy. Run with DEV=HIP."""

import sys

import numpy as np
from tinygrad import Device, Tensor
from verdict import compare

# What was computed, what was wanted, and how far apart they may be.
Result = tuple[np.ndarray, np.ndarray, float]

rng = np.random.default_rng(7)


def whole(*shape: int) -> np.ndarray:
    return rng.integers(-4, 5, shape).astype(np.float32)


def integers() -> Result:
    a = rng.integers(1, 1000, 1001).astype(np.int32)
    return (Tensor(a) * 3 + Tensor(a) // 7).cumsum().numpy(), np.cumsum(a * 3 + a // 7), 0


def matmul() -> Result:
    a, b = whole(33, 65), whole(65, 17)
    return (Tensor(a) @ Tensor(b)).numpy(), a @ b, 0


def half_matmul() -> Result:
    """Uses the matrix instructions (WMMA or MFMA) on targets that have them."""
    a, b = whole(32, 32), whole(32, 32)
    x, y = Tensor(a.astype(np.float16)), Tensor(b.astype(np.float16))
    return x.matmul(y, dtype="float").numpy(), a @ b, 0


def softmax() -> Result:
    a = rng.normal(size=(8, 256)).astype(np.float32)
    e = np.exp(a.astype(np.float64))
    return Tensor(a).softmax().numpy(), e / e.sum(1, keepdims=True), 1e-6


def training() -> Result:
    """Gradient descent must recover the weights that made the data."""
    data, want = rng.normal(size=(64, 4)).astype(np.float32), np.array([[1.5], [-2], [0.25], [3]], np.float32)
    x, y, w = Tensor(data), Tensor(data @ want), Tensor(np.zeros_like(want))
    for _ in range(30):
        (slope,) = (x @ w - y).square().mean().gradient(w)
        w = (w - 0.4 * slope).realize()
    return w.numpy(), want, 1e-3


def main() -> None:
    if Device.DEFAULT != "HIP":
        sys.exit(f"tinygrad chose {Device.DEFAULT}, not HIP")
    for check in integers, matmul, half_matmul, softmax, training:
        compare(f"tinygrad {check.__name__}", *check())


if __name__ == "__main__":
    main()
