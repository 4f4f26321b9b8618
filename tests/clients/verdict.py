"""What every job shares: how it calls a C library, and how it reports."""

import sys
from collections.abc import Callable
from typing import Any

HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2


def call(function: Callable[..., int], *arguments: Any) -> None:
    if status := function(*arguments):
        sys.exit(f"FAIL {function.__name__} returned {status}")


def report(is_right: bool, text: str) -> None:
    """Prints one result, and ends the job if it is wrong."""
    print("PASS" if is_right else "FAIL", text, flush=True)
    if not is_right:
        sys.exit(1)


def compare(name: str, got: Any, wanted: Any, limit: float) -> None:
    """Reports whether two NumPy arrays differ by at most `limit`."""
    error = abs(got - wanted).max()
    report(got.shape == wanted.shape and error <= limit, f"{name}: error {error:.1e}")
