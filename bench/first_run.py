"""What a run costs when the cache is empty, as CPU time with that of every process that it starts."""

import argparse
import ctypes
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import long_kernels
from first_run_hiprtc import measure_hiprtc
from harness import BUILT, CHECKOUT, COXA_RUN, ROOT, build_hip, print_table
from libraries import quantized_model

ROOTS = Path(os.environ.get("DEBIAN_ROOTS", Path.home() / ".cache/debian-roots"))
LIBRARIES = "usr/lib/x86_64-linux-gnu"
COXA = COXA_RUN[0]
RELEASED = "f5666b1"
LENGTH = 200
# Time that a kernel spends in one run counts in the next, so a cache takes a few runs to settle.
SETTLING_RUNS = 8
PR_SET_CHILD_SUBREAPER = 36


@dataclass
class Cost:
    seconds: float
    megabytes: float
    """The peak of the largest process."""


def cost(command: Sequence[str | Path], **variables: str) -> Cost:
    """It also waits for the compilers that the command leaves behind."""
    with tempfile.TemporaryFile() as log, tempfile.NamedTemporaryFile("r") as peak:
        # GNU time, because a child of Python starts with Python's peak memory.
        timed = ["time", "-f%M", "-o", peak.name, *command]
        process = subprocess.Popen(
            timed, env=os.environ | variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        seconds = 0.0
        try:
            while True:
                child, status, usage = os.wait4(-1, 0)
                seconds += usage.ru_utime + usage.ru_stime
                if child == process.pid:
                    process.returncode = os.waitstatus_to_exitcode(status)
        except ChildProcessError:
            pass
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{command} failed:\n{log.read()[-2000:].decode(errors='replace')}")
        return Cost(seconds, int(peak.read()) / 1000)


def cold_cost(rounds: int, command: Sequence[str | Path], **variables: str) -> Cost:
    costs = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as cache:
            costs.append(cost(command, COXA_CACHE=cache, **variables))
    return min(costs, key=lambda each: each.seconds)


def lengths(options: argparse.Namespace, folder: Path) -> None:
    clang = next(path for version in range(24, 18, -1) if (path := shutil.which(f"clang-{version}")))
    launch, rows = [*COXA_RUN, build_hip("launch_module.hip")], []
    for kind in [*long_kernels.KINDS, "kernels"]:
        files = [folder / "short.co", folder / "long.co"]
        for file, length in zip(files, [LENGTH, 10 * LENGTH], strict=True):
            long_kernels.write(clang, file, kind, length)
        rows.append([kind])
        for engine in ["interpret", "compile"]:
            short, long = (cold_cost(options.rounds, [*launch, file], COXA_ENGINE=engine) for file in files)
            ratios = [long.seconds / short.seconds, long.megabytes / short.megabytes]
            rows[-1] += [f"{long.seconds:.2f}", *(f"{ratio:.1f}" for ratio in ratios)]
    ratio_names = ["Time over a tenth's", "Memory over a tenth's"]
    print_table([f"{10 * LENGTH:,} of", "Interpreted, s", *ratio_names, "Compiled, s", *ratio_names], rows)

    long_kernels.write_long_loop(clang, folder / "loop.co", 20_000_000)
    first, later = (cost([*launch, folder / "loop.co"], COXA_CACHE=f"{folder}/loop") for _ in range(2))
    print_table(
        ["One long workgroup", "First run", "Second run"],
        [["s", f"{first.seconds:.2f}", f"{later.seconds:.2f}"]],
    )


def build_release(revision: str) -> Path:
    source = BUILT / revision
    if not (source / "target/release/coxa").exists():
        source.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "archive", revision], cwd=CHECKOUT)
        subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
        subprocess.check_call(["cargo", "build", "--release", "--target-dir", "target"], cwd=source)
    return source / "target/release/coxa"


def rocblas_command(folder: Path) -> list[str]:
    sample = f"{folder}/sample.data"
    sampler = ["env", "PYTHONPATH=tests/clients", "python3", "-B", "bench/rocblas_sample.py", sample]
    subprocess.check_call([ROOT, "rocm7", "librocblas5-tests", "--", *sampler])
    return ["/usr/libexec/rocm/librocblas5-tests/rocblas-test", "--data", sample, "--gtest_filter=*/record*"]


def llama_command(folder: Path) -> list[str]:
    command = [
        "llama-completion",
        "--model",
        quantized_model(folder),
        "--prompt",
        "The capital of France is",
        "--n-predict",
        "9",
    ]
    command += ["--device", "ROCm0", "--gpu-layers", "all", "--ctx-size", "256", "--temp", "0"]
    return [*command, "--ignore-eos", "--no-conversation", "--no-warmup"]


def clients(options: argparse.Namespace, folder: Path) -> None:
    sides = [COXA, str(options.against or build_release(RELEASED))]
    rows = []
    for name, root, command in [
        ("rocBLAS", "rocm7", rocblas_command(folder)),
        ("llama.cpp", "rocm6", llama_command(folder)),
    ]:

        def turn(cache: str, root: str = root, command: list[str] = command) -> list[float]:
            # The host's reference needs no threads for such small problems.
            variables = {"COXA_CACHE": f"{folder}/{root}-{cache}", "OMP_NUM_THREADS": "1"}
            runs = ([ROOT, root, "--", coxa, "run", "--gfx", "gfx90a", *command] for coxa in sides)
            return [cost(run, COXA=coxa, **variables).seconds for run, coxa in zip(runs, sides, strict=True)]

        cold = [turn(str(number)) for number in range(options.rounds)]
        warm = [turn("0") for _ in range(SETTLING_RUNS if root == "rocm6" else 1)]
        stages = {"empty cache": cold, "second run": warm[:1], "settled cache": warm[SETTLING_RUNS // 2 :]}
        for stage, turns in stages.items():
            if turns:
                ours, theirs = (min(column) for column in zip(*turns, strict=True))
                rows.append([f"{name}, {stage}", f"{ours:.1f}", f"{ours / theirs:.2f}"])
    print_table(["Client", "CPU, s", f"Over {RELEASED}"], rows)


def starts(_: argparse.Namespace, __: Path) -> None:
    subprocess.check_call([ROOT, "rocm7", "librocblas5-tests", "libhipblaslt1-tests"])
    subprocess.check_call([ROOT, "rocm6", "libggml0-backend-hip"])
    rocm6, rocm7 = (ROOTS / root / LIBRARIES for root in ["rocm6", "rocm7"])
    groups = [
        rocm7.glob("rocblas/*/library/*.co"),
        rocm7.glob("hipblaslt/library/*.co"),
        rocm6.rglob("libggml-hip.so"),
    ]
    example = ["cargo", "run", "--quiet", "--release", "-p", "coxa-cpu", "--example", "start_times", "--"]
    rows = []
    for name, count, files in zip(
        ["rocBLAS", "hipBLASLt", "llama.cpp"], [700, 700, 600], groups, strict=True
    ):
        output = subprocess.check_output([*example, str(count), *sorted(files)], cwd=CHECKOUT, text=True)
        kernels = [[float(word) for word in line.split()] for line in output.splitlines()]
        share = max(ms / (3 * size / 1024 + 10) for size, ms in kernels)
        rows.append([name, str(len(kernels)), f"{max(ms for _, ms in kernels):.0f}", f"{share:.2f}"])
    print_table(["Kernels of", "Count", "Slowest start, ms", "Greatest share of 3 ms/KB + 10 ms"], rows)


def hiprtc(options: argparse.Namespace, _: Path) -> None:
    ours, theirs = measure_hiprtc(3 * options.rounds)
    pairs = {"first": (ours.first_ms, theirs.first_ms), "second": (ours.second_ms, theirs.second_ms)}
    rows = [[name, f"{ms:.0f}", f"{ms / amd:.2f}"] for name, (ms, amd) in pairs.items()]
    print_table(["hiprtc's kernel", "CPU, ms", "Over AMD's"], rows)


def first_run(options: argparse.Namespace) -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for table in (lengths, clients, starts, hiprtc):
        # The Debian roots share /tmp.
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            table(options, Path(folder))
