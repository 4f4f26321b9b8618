"""Times a HIP build of the benchmark against the nvcc build, for `scripts/test-nvidia`."""

import statistics
import subprocess
import sys

from harness import COXA_RUN, TARGETS, Side, build_kernels, print_table, take_turns

ROUNDS = 2


def compare(kernels: str) -> None:
    cuda = Side([build_kernels(kernels, "nvcc", "-w", "-arch=native", "-x", "cu"), "--size", "gpu"])
    print("\n" + subprocess.check_output([*cuda.command, "--device"], text=True).strip())
    program = f"{sys.argv[1]}/bench-{kernels}"
    sides = [
        Side([*COXA_RUN, "--device", "nvidia", "--gfx", target, program, "--size", "gpu"])
        for target in TARGETS
    ]
    names = cuda.names()
    take_turns(ROUNDS, [(side, name) for name in names for side in [*sides, cuda]])
    ratios = {
        name: [side.timings[name].best_ms / cuda.timings[name].best_ms for side in sides] for name in names
    }
    rows = [
        [name, f"{cuda.timings[name].best_ms:.3f}", *(f"{ratio:.2f}" for ratio in ratios[name])]
        for name in names
    ]
    columns = zip(*(ratios[name] for name in names if not name.startswith("launch_")), strict=True)
    rows.append(["geometric mean", "", *(f"{statistics.geometric_mean(column):.2f}" for column in columns)])
    print_table(["Kernel", "nvcc, ms", *TARGETS], rows)


if __name__ == "__main__":
    for kernel_set in ("portable", "irregular", "waves"):
        compare(kernel_set)
