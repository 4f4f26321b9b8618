"""rocBLAS's GEMMs, which run Tensile's assembly kernels, on whole numbers whose sums are exact."""

import ctypes
import itertools

import numpy as np
from verdict import DEVICE_TO_HOST, HOST_TO_DEVICE, call, compare

AS_IS, TRANSPOSED = 111, 112
# With an odd K, a half-precision kernel loads the two halves of a register apart.
SHAPES = [(1, 1, 1), (33, 17, 65), (128, 96, 64), (250, 130, 70), (64, 48, 31)]
# Each type's function, and the largest element that keeps every sum exact.
GEMMS = {"float16": ("rocblas_hgemm", 3), "float32": ("rocblas_sgemm", 8), "float64": ("rocblas_dgemm", 8)}

hip, rocblas = ctypes.CDLL("libamdhip64.so.6"), ctypes.CDLL("librocblas.so.4")
rng = np.random.default_rng(5)


class Matrix:
    """Random whole numbers, in column-major order on the device."""

    def __init__(self, rows: int, columns: int, dtype: str) -> None:
        most = GEMMS[dtype][1]
        self.host = np.asfortranarray(rng.integers(-most, most + 1, (rows, columns)), dtype)
        self.address, self.size = ctypes.c_void_p(), ctypes.c_size_t(self.host.nbytes)
        self.arguments = self.address, rows
        call(hip.hipMalloc, ctypes.byref(self.address), self.size)
        call(hip.hipMemcpy, self.address, self.host.ctypes, self.size, HOST_TO_DEVICE)

    def read(self) -> np.ndarray:
        copy = np.empty_like(self.host)
        call(hip.hipMemcpy, copy.ctypes, self.address, self.size, DEVICE_TO_HOST)
        return copy


def check(handle: ctypes.c_void_p, dtype: str, shape: tuple[int, int, int], flips: tuple[bool, ...]) -> None:
    m, n, k = shape
    a = Matrix(k, m, dtype) if flips[0] else Matrix(m, k, dtype)
    b = Matrix(n, k, dtype) if flips[1] else Matrix(k, n, dtype)
    c = Matrix(m, n, dtype)
    alpha, beta = np.array([0.5], dtype), np.array([-2], dtype)
    gemm = rocblas[GEMMS[dtype][0]]
    operations = [TRANSPOSED if flip else AS_IS for flip in flips]
    call(
        gemm,
        handle,
        *operations,
        m,
        n,
        k,
        alpha.ctypes,
        *a.arguments,
        *b.arguments,
        beta.ctypes,
        *c.arguments,
    )
    wanted = alpha * (a.host.T if flips[0] else a.host) @ (b.host.T if flips[1] else b.host) + beta * c.host
    compare(f"{gemm.__name__} {shape}, transposed {flips}", c.read(), wanted, 0)


def main() -> None:
    handle = ctypes.c_void_p()
    call(rocblas.rocblas_create_handle, ctypes.byref(handle))
    for dtype, shape in itertools.product(GEMMS, SHAPES):
        for flips in itertools.product([False, True], repeat=2):
            check(handle, dtype, shape, flips)
    call(rocblas.rocblas_destroy_handle, handle)


if __name__ == "__main__":
    main()
