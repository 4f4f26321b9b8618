"""rocSPARSE's SpMV and triangular solve, on a random matrix whose answers are exact."""

import contextlib
import ctypes
import random
from typing import Any

from verdict import call, report

ROWS = 3000
NO_TRANSPOSE = 111
hip, sparse = ctypes.CDLL("libamdhip64.so.5"), ctypes.CDLL("librocsparse.so.0")
releases = contextlib.ExitStack()


def create(kind: str) -> ctypes.c_void_p:
    handle = ctypes.c_void_p()
    call(getattr(sparse, f"rocsparse_create_{kind}"), ctypes.byref(handle))
    releases.callback(call, getattr(sparse, f"rocsparse_destroy_{kind}"), handle)
    return handle


def upload(element: Any, values: list[int]) -> ctypes.c_void_p:
    host, device = (element * len(values))(*values), ctypes.c_void_p()
    call(hip.hipMalloc, ctypes.byref(device), ctypes.c_size_t(ctypes.sizeof(host)))
    releases.callback(call, hip.hipFree, device)
    call(hip.hipMemcpyHtoD, device, host, ctypes.c_size_t(ctypes.sizeof(host)))
    return device


def download(device: ctypes.c_void_p) -> list[float]:
    host = (ctypes.c_double * ROWS)()
    call(hip.hipMemcpyDtoH, host, device, ctypes.c_size_t(ctypes.sizeof(host)))
    return list(host)


def main() -> None:
    draw = random.Random(1)
    # Lower triangular, with a few long rows, and with chains of rows that wait for each other.
    lengths = [min(row, 300 if row % 500 == 499 else 6) for row in range(ROWS)]
    rows = [
        {column: draw.randint(-3, 3) for column in sorted(draw.sample(range(row), length))} | {row: 2}
        for row, length in enumerate(lengths)
    ]
    x = [draw.randint(-9, 9) for _ in rows]
    y = [sum(value * x[column] for column, value in row.items()) for row in rows]
    starts = [0]
    for row in rows:
        starts.append(starts[-1] + len(row))

    handle, description, info = create("handle"), create("mat_descr"), create("mat_info")
    matrix = [
        description,
        upload(ctypes.c_double, [value for row in rows for value in row.values()]),
        upload(ctypes.c_int, starts),
        upload(ctypes.c_int, [column for row in rows for column in row]),
    ]
    one, zero = ctypes.byref(ctypes.c_double(1)), ctypes.byref(ctypes.c_double(0))
    shape = [handle, NO_TRANSPOSE, ROWS, ROWS, starts[-1]]
    call(sparse.rocsparse_dcsrmv_analysis, *shape, *matrix, info)
    for analysis in (None, info):
        product = upload(ctypes.c_double, [7] * ROWS)
        call(
            sparse.rocsparse_dcsrmv, *shape, one, *matrix, analysis, upload(ctypes.c_double, x), zero, product
        )
        report(download(product) == y, f"rocSPARSE SpMV {'with' if analysis else 'without'} analysis")

    shape, size = [handle, NO_TRANSPOSE, ROWS, starts[-1]], ctypes.c_size_t()
    call(sparse.rocsparse_dcsrsv_buffer_size, *shape, *matrix, info, ctypes.byref(size))
    storage, solution = upload(ctypes.c_byte, [0] * size.value), upload(ctypes.c_double, [7] * ROWS)
    call(sparse.rocsparse_dcsrsv_analysis, *shape, *matrix, info, 0, 0, storage)
    call(sparse.rocsparse_dcsrsv_solve, *shape, one, *matrix, info, product, solution, 0, storage)
    report(download(solution) == x, "rocSPARSE triangular solve")


if __name__ == "__main__":
    with releases:
        main()
