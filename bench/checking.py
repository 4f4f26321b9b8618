"""What `coxa check` costs. A finding ends the benchmark, since its kernels are right."""

import argparse
import os
import statistics
from collections import defaultdict

from harness import COXA_RUN, TARGETS, Side, build_hip_kernels, print_table, take_turns
from scaling import COUNTS, print_growth

COXA_CHECK = [COXA_RUN[0], "check"]
# Below this, the compiler's own memory hides the shadow.
LEAST_MEASURED_BYTES = 30e6


def check(options: argparse.Namespace) -> None:
    cores = [str(core) for core in sorted(os.sched_getaffinity(0))]
    one, two = (["taskset", "--cpu-list", ",".join(cores[:count])] for count in (1, 2))
    slowdowns: dict[str, list[float]] = defaultdict(list)
    gains: dict[str, list[float]] = defaultdict(list)
    shadows: dict[str, float] = {}
    for target in TARGETS:
        program = build_hip_kernels("portable", target)
        plain = Side([*two, *COXA_RUN, program], COXA_ENGINE="compile")
        checked, alone = (
            Side([*pin, *COXA_CHECK, program, "--once"], COXA_ENGINE="compile") for pin in (two, one)
        )
        for name in (name for name in plain.names() if not name.startswith("launch_")):
            take_turns(options.rounds, [(plain, name), (checked, name), (alone, name)])
            before, after = plain.timings[name], checked.timings[name]
            slowdowns[name].append(after.best_ms / before.best_ms)
            gains[name].append(alone.timings[name].best_ms / after.best_ms)
            if before.bytes > LEAST_MEASURED_BYTES:
                shadows[name] = (after.peak_bytes - before.peak_bytes) / before.bytes
    for table in (slowdowns, gains):
        columns = zip(*table.values(), strict=True)
        table["geometric mean"] = [statistics.geometric_mean(column) for column in columns]
    rows = [
        [
            name,
            " / ".join(f"{ratio:.1f}" for ratio in ratios),
            " / ".join(f"{gain:.2f}" for gain in gains[name]),
            f"{shadows[name]:.1f}" if name in shadows else "",
        ]
        for name, ratios in slowdowns.items()
    ]
    titles = ["Checked time over plain", "Speed on two cores over one", "Memory added, over the memory moved"]
    print_table([" / ".join(TARGETS), *titles], rows)
    print_growth(COXA_CHECK, {kind: count // 5 for kind, count in COUNTS.items()}, options.rounds)
