"""Triton's job as a test, for `pytest --coxa`."""

import triton_kernels


def test_triton() -> None:
    triton_kernels.main()
