"""How time and memory grow with the numbers of things that a program makes."""

import argparse
import subprocess

from harness import COXA_RUN, build_hip, print_table

COUNTS = {
    "graph-nodes": 200_000,
    "streams": 100_000,
    "short-streams": 100_000,
    "allocations": 200_000,
    "launches": 1_000_000,
}


def print_growth(launcher: list[str], counts: dict[str, int], rounds: int) -> None:
    def cost(kind: str, count: int) -> list[float]:
        command = [*launcher, build_hip("scaling.hip"), kind, str(count)]
        runs = [subprocess.check_output(command).split() for _ in range(rounds)]
        return [min(float(run[column]) for run in runs) for column in (0, 1)]

    rows = []
    for kind, count in counts.items():
        (small_seconds, small_bytes), (seconds, grown) = cost(kind, count // 10), cost(kind, count)
        ratios = [f"{seconds / small_seconds:.1f}", f"{grown / max(small_bytes, 4096):.1f}"]
        rows.append([kind, f"{count:,}", f"{seconds:.2f}", f"{grown / 1e6:.1f}", *ratios])
    print_table(["What", "Count", "Seconds", "MB", "Time over a tenth's", "Memory over a tenth's"], rows)


def scaling(options: argparse.Namespace) -> None:
    print_growth(COXA_RUN, COUNTS, options.rounds)
