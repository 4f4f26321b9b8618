"""Real libraries on Coxa, against the CPU's own code for the same work."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

from harness import CHECKOUT, COXA_RUN, ROOT, TARGETS, print_table

SGEMM_SIZE = 1024
# Trials of widths, and code for known arguments, take this many runs to be over.
SETTLING_RUNS = 3


def quantized_model(folder: Path) -> str:
    script = 'source scripts/common.sh && need_llama_model && cp "$llama_model" "$0"'
    subprocess.check_call(["bash", "-c", script, folder / "f16.gguf"], cwd=CHECKOUT)
    model = f"{folder}/q8.gguf"
    quantize = ["llama-quantize", f"{folder}/f16.gguf", model, "Q8_0"]
    packages = ["libggml0-backend-hip", "llama.cpp-tools"]
    subprocess.run([ROOT, "rocm6", *packages, "--", *quantize], capture_output=True, check=True)
    return model


def output_in_root(root: str, target: str, folder: Path, *command: str) -> str:
    variables = os.environ | {"COXA_CACHE": f"{folder}/{root}"}
    run = [ROOT, root, "--", *COXA_RUN, "--gfx", target, *command]
    return subprocess.run(run, env=variables, capture_output=True, check=True, text=True).stdout


def token_seconds(model: str, target: str, folder: Path, rounds: int) -> list[float]:
    def turn(*options: str) -> float:
        command = ["llama-bench", "-m", model, "-t", str(len(os.sched_getaffinity(0))), "-o", "json"]
        output = output_in_root("rocm6", target, folder, *command, "-p", "0", *options)
        return 1 / float(json.loads(output)[0]["avg_ts"])

    for _ in range(SETTLING_RUNS):
        turn()
    turns = [(turn(), turn("-dev", "none", "-ngl", "0")) for _ in range(rounds)]
    return [min(side) for side in zip(*turns, strict=True)]


def sgemm_seconds(target: str, folder: Path, rounds: int) -> list[float]:
    subprocess.check_call([ROOT, "rocm7", "librocblas5", "libopenblas0-pthread"])
    command = ["python3", "-B", "bench/sgemm.py", str(SGEMM_SIZE), str(rounds)]
    return [float(word) for word in output_in_root("rocm7", target, folder, *command).split()]


def libraries(options: argparse.Namespace) -> None:
    rows = []
    # The Debian roots share /tmp.
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        model = quantized_model(folder)
        for target in TARGETS:
            pairs = {
                "llama.cpp's token, against its CPU backend": token_seconds(
                    model, target, folder, options.rounds
                ),
                "rocBLAS's SGEMM, against OpenBLAS": sgemm_seconds(target, folder, options.rounds),
            }
            for work, (ours, theirs) in pairs.items():
                rows.append(
                    [work, target, f"{1000 * ours:.1f}", f"{1000 * theirs:.1f}", f"{ours / theirs:.2f}"]
                )
    print_table(["Work", "Target", "Coxa, ms", "Native, ms", "Ratio"], sorted(rows))
