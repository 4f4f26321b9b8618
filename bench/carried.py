"""Compares the LLVM that the wheel and the tarball carry with the machine's."""

import argparse
import statistics
import subprocess
import tempfile

from harness import CHECKOUT, COXA_RUN, TARGETS, Side, build_hip_kernels, print_table, take_turns
from tools import KERNEL_SETS


def carried(options: argparse.Namespace) -> None:
    tarball = subprocess.check_output([CHECKOUT / "scripts/package", "tarball"], text=True).strip()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        subprocess.check_call(["tar", "--extract", "--strip-components=1", "-f", tarball, "-C", folder])
        for target in TARGETS:
            best, first = [], []
            for kernels in KERNEL_SETS:
                program = build_hip_kernels(kernels, target)
                packed, plain = (
                    Side([coxa, "run", program], COXA_ENGINE="compile")
                    for coxa in (f"{folder}/bin/coxa", COXA_RUN[0])
                )
                for name in (name for name in plain.names() if not name.startswith("launch_")):
                    take_turns(options.rounds, [(packed, name), (plain, name)])
                    best.append(packed.timings[name].best_ms / plain.timings[name].best_ms)
                    first.append(packed.timings[name].first_ms / plain.timings[name].first_ms)
            figures = (statistics.geometric_mean(best), max(best), statistics.geometric_mean(first))
            rows.append([target, *(f"{figure:.2f}" for figure in figures)])
    print_table(["Carried LLVM over the machine's", "Kernel time, mean", "Most", "First result, mean"], rows)
