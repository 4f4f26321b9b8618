"""What hiprtc takes to compile a new small kernel, on Coxa and in AMD's own library.

Both run in the Debian root that has ROCm 7, so they compile the same version of HIP's headers.
"""

import shutil
import statistics
import subprocess
import tempfile
from dataclasses import dataclass

from harness import BENCH, COXA_RUN, build

IN_ROOT = [str(BENCH.parent / "scripts/debian-root"), "rocm7", "hipcc", "--"]


@dataclass
class CompileTimes:
    """CPU time, with that of child processes."""

    first_ms: float
    """Of the first kernel in a process whose cache is empty."""
    second_ms: float
    """Of another kernel after it."""


def measure_hiprtc(rounds: int) -> tuple[CompileTimes, CompileTimes]:
    """Returns Coxa's and then AMD's medians. They take turns, to meet the same background load."""
    built = build("c++", BENCH / "hiprtc.cpp", "-ldl")

    def run(*prefix: str) -> list[float]:
        # The root shares /tmp, but not every folder that a build may be in.
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            caches = [f"COXA_CACHE={folder}/coxa", f"AMD_COMGR_CACHE_DIR={folder}/comgr"]
            command = [*IN_ROOT, "env", *caches, *prefix, shutil.copy(built, folder), "libhiprtc.so.7", "2"]
            return [float(line) for line in subprocess.check_output(command).split()]

    def medians(runs: tuple[list[float], ...]) -> CompileTimes:
        return CompileTimes(*(statistics.median(column) for column in zip(*runs, strict=True)))

    ours, theirs = zip(*[(run(*COXA_RUN), run()) for _ in range(rounds)], strict=True)
    return medians(ours), medians(theirs)
