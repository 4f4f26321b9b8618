"""Coxa's benchmark. `scripts/bench` starts it, and docs/performance.md has the method."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from carried import carried
from chart import bars
from checking import check
from first_run import first_run
from harness import (
    BENCH,
    COXA_RUN,
    TARGETS,
    Side,
    Timing,
    build,
    build_hip,
    build_hip_kernels,
    build_kernels,
    print_table,
    take_turns,
)
from libraries import libraries
from scaling import scaling
from tools import tools


def coxa_sides(kernels: str) -> dict[str, Side]:
    return {target: Side([*COXA_RUN, build_hip_kernels(kernels, target)]) for target in TARGETS}


def native_peaks(*prefix: str) -> tuple[float, float]:
    program = build("c++", BENCH / "peak.cpp", "-march=native", "-ffp-contract=fast", "-pthread")
    runs = [subprocess.check_output([*prefix, program]).split() for _ in range(3)]
    bandwidth, arithmetic = (max(float(run[column]) for run in runs) for column in (0, 1))
    return bandwidth, arithmetic


def measure_peaks() -> tuple[float, float]:
    bandwidth, arithmetic = native_peaks()
    print(f"\nNative code reaches {bandwidth / 1e9:.1f} GB/s and {arithmetic / 1e9:.0f} GFLOP/s.")
    return bandwidth, arithmetic


def share(timing: Timing, peaks: tuple[float, float]) -> str:
    """Of whichever peak it comes nearer to."""
    shares = [(timing.bytes / peaks[0], "bandwidth"), (timing.flops / peaks[1], "arithmetic")]
    seconds, limit = max(shares)
    return f"{1000 * seconds / timing.best_ms:.0%} of {limit}" if seconds else ""


def opencl_sides(kernels: str) -> dict[str, Side]:
    program = build_kernels(kernels, "c++", "-DBENCH_OPENCL", "-lOpenCL")
    pocl, intel = (Path(os.environ[variable]) for variable in ("POCL_PREFIX", "INTEL_OPENCL_PREFIX"))
    return {
        "PoCL": Side([program], OCL_ICD_VENDORS=f"{pocl}/etc/OpenCL/vendors/pocl.icd"),
        "Intel": Side(
            [program],
            OCL_ICD_VENDORS=f"{intel}/etc/OpenCL/vendors/intel-ocl-cpu.icd",
            LD_LIBRARY_PATH=f"{intel}/lib",
        ),
    }


def peers(options: argparse.Namespace) -> None:
    for side in opencl_sides("portable").values():
        subprocess.check_call([*side.command, "--device"], env=os.environ | side.variables)
    peaks, rows = measure_peaks(), []
    ratios: dict[str, dict[str, float]] = {target: {} for target in TARGETS}

    def add_mean(title: str, names: list[str]) -> None:
        means = [statistics.geometric_mean(ratios[target][name] for name in names) for target in TARGETS]
        rows.append([f"**{title}**", "", "", *(f"**{mean:.2f}**" for mean in means), "", ""])

    all_kernels: list[str] = []
    for kernel_set in ("portable", "irregular"):
        coxa, others = coxa_sides(kernel_set), opencl_sides(kernel_set)
        names, sides = others["PoCL"].names(), [*coxa.values(), *others.values()]
        take_turns(options.rounds, [(side, name) for name in names for side in sides])
        for name in names:
            theirs = [side.timings[name].best_ms for side in others.values()]
            for target, side in coxa.items():
                ratios[target][name] = side.timings[name].best_ms / min(theirs)
            firsts = " / ".join(f"{side.timings[name].first_ms:.0f}" for side in sides)
            figures = [f"{figure:.2f}" for figure in [*theirs, *(ratios[target][name] for target in TARGETS)]]
            rows.append([name, *figures, share(sides[0].timings[name], peaks), firsts])
        kernels = [name for name in names if not name.startswith("launch_")]
        add_mean(f"{kernel_set} kernels", kernels)
        all_kernels += kernels
    add_mean("all kernels", all_kernels)
    first = f"First result, ms ({' / '.join(TARGETS)} / PoCL / Intel)"
    print_table(["Kernel", "PoCL, ms", "Intel, ms", *TARGETS, f"Share of peak ({TARGETS[0]})", first], rows)
    if options.chart:
        options.chart.write_text(bars("Coxa's time over the faster peer's; shorter is better", ratios))


def waves(options: argparse.Namespace) -> None:
    plain = {"reduce_shuffle": "reduce", "gemm_matrix": "sgemm_tiled", "radix_sort": "std_sort"}
    portable, peaks, rows = coxa_sides("portable"), measure_peaks(), []
    for target, side in coxa_sides("waves").items():
        # The sort's kernels take longer to compile than its case runs.
        side.variables["COXA_ENGINE"] = "compile"
        for name, peer in plain.items():
            other = side if peer in side.names() else portable[target]
            take_turns(options.rounds, [(side, name), (other, peer)])
            timing = side.timings[name]
            ratio = f"{timing.best_ms / other.timings[peer].best_ms:.2f} of {peer}"
            rows.append([name, target, f"{timing.best_ms:.2f}", ratio, share(timing, peaks)])
    print_table(["Kernel", "Target", "ms", "Against", "Share of peak"], rows)


def cores(options: argparse.Namespace) -> None:
    rows = []
    for target in TARGETS:
        sides = [
            Side([*COXA_RUN, build_hip_kernels("portable", target)], COXA_THREADS=count) for count in "12"
        ]
        take_turns(options.rounds, [(side, "nbody") for side in sides])
        one, two = (side.timings["nbody"].best_ms for side in sides)
        rows.append([f"nbody, {target}", f"{one / two:.2f}"])
    allowed = [str(core) for core in sorted(os.sched_getaffinity(0))]
    one, two = (native_peaks("taskset", "--cpu-list", ",".join(allowed[:count]))[1] for count in (1, 2))
    rows.append(["native arithmetic, for comparison", f"{two / one:.2f}"])
    print_table(["What", "Speed on two cores over one"], rows)


def startup(_: argparse.Namespace) -> None:
    def cost(command: list[str]) -> tuple[float, float]:
        # GNU time, because a child of Python starts with Python's peak memory.
        start = time.perf_counter()
        report = subprocess.run(["time", "-f%M", *command], check=True, capture_output=True).stderr
        return 1000 * (time.perf_counter() - start), int(report) * 1024 / 1e6

    with tempfile.TemporaryDirectory() as folder:
        empty = Path(folder) / "empty.cpp"
        empty.write_text("#include <iostream>\nint main() {}\n")
        subprocess.check_call(["c++", empty, "-o", f"{folder}/empty"])
        commands = [[f"{folder}/empty"], [*COXA_RUN, build_hip("trivial.hip")]]
        runs = [[cost(command) for command in commands] for _ in range(21)]
    added = [statistics.median(ours[column] - alone[column] for alone, ours in runs) for column in (0, 1)]
    print_table(
        ["A program with one launch, over an empty one", "ms", "MB"],
        [["added", *(f"{x:.1f}" for x in added)]],
    )


def retarget(_: argparse.Namespace) -> None:
    def instructions(file: str) -> dict[str, int]:
        counts: dict[str, int] = {}
        for line in subprocess.check_output(
            [COXA_RUN[0], "inspect", "--emit", "asm", file], text=True
        ).splitlines():
            if line.startswith("; "):
                name = line[2:]
            elif line.startswith("  0x") and name != "empty":
                counts[name] = counts.get(name, 0) + 1
        return counts

    rows = []
    for source, target in [("gfx90a", "gfx1100"), ("gfx1100", "gfx90a"), ("gfx1030", "gfx803")]:
        with tempfile.NamedTemporaryFile() as made:
            program = build_hip_kernels("portable", source)
            subprocess.check_call([COXA_RUN[0], "retarget", "--to", target, program, "-o", made.name])
            ours, native = instructions(made.name), instructions(build_hip_kernels("portable", target))
        ratios = {name: ours[name] / native[name] for name in native}
        worst = max(ratios, key=ratios.__getitem__)
        mean = statistics.geometric_mean(ratios.values())
        rows.append(
            [f"{source} to {target}", str(len(ratios)), f"{mean:.2f}", f"{ratios[worst]:.2f} ({worst})"]
        )
    print_table(["Instructions over a native build's", "Kernels", "Geometric mean", "Most"], rows)


def main() -> None:
    parts = {
        part.__name__.replace("_", "-"): part
        for part in (
            peers,
            libraries,
            first_run,
            waves,
            cores,
            startup,
            scaling,
            check,
            tools,
            retarget,
            carried,
        )
    }
    parser = argparse.ArgumentParser(prog="scripts/bench", description="Measures Coxa on the CPU.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each side, of which the best counts")
    parser.add_argument("--chart", type=Path, help="where to write the ratios to the peers as SVG")
    parser.add_argument("--against", type=Path, help="an older `coxa` for first-run, instead of building one")
    options = parser.parse_args()
    if options.rounds < 1 or not set(options.parts) <= set(parts):
        parser.error(f"it needs a round or more, and parts among {', '.join(parts)}")
    for name in options.parts or parts:
        parts[name](options)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(str(error))
