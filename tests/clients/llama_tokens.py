"""llama.cpp's HIP backend under $COXA must choose the same first tokens as its CPU backend.

usage: llama_tokens.py MODEL
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from verdict import report

TOKENS = 16
# A prompt is multiplied as one batch, whose size decides between rocBLAS and llama.cpp's own kernels.
PROMPTS = [
    "The capital of France is",
    "The capital of France is Paris. The capital of Germany is Berlin. The capital of Italy is",
]


def complete(launcher: list[str], device: str, prompt: str) -> tuple[str, str]:
    """The likeliest tokens after a prompt, and llama.cpp's log."""
    command = [*launcher, "llama-completion", "--model", sys.argv[1], "--device", device, "--prompt", prompt]
    command += ["--n-predict", str(TOKENS), "--temp", "0", "--ignore-eos", "--no-conversation"]
    command += ["--ctx-size", "256", "--gpu-layers", "all", "--no-warmup", "--no-display-prompt", "--verbose"]
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=900
    )
    if done.returncode:
        report(False, f"llama-completion on {device} returned {done.returncode}:\n{done.stderr[-4000:]}")
    return done.stdout, done.stderr


def check(prompt: str) -> list[str]:
    """Returns the name of each kernel that ran."""
    wanted, _ = complete([], "none", prompt)
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        got, log = complete([os.environ["COXA"], "run", "--trace", str(trace)], "ROCm0", prompt)
        kernels = [event["name"] for event in json.loads(trace.read_text()) if event.get("cat") == "kernel"]
    layers = max(map(int, re.findall(r"offloaded (\d+)/\1 layers", log)), default=0)
    products = sum("mul_mat" in name for name in kernels)
    report(
        layers > 0 and products >= layers * (TOKENS - 1),
        f"all {layers} layers on the HIP backend: {len(kernels)} launches, {products} of its own products",
    )
    report(bool(wanted.strip()), f"the CPU backend continues {prompt!r} with {wanted!r}")
    report(got == wanted, f"the HIP backend continues it with {got!r}")
    return kernels


def main() -> None:
    kernels = [name for prompt in PROMPTS for name in check(prompt)]
    products = sum(name.startswith("Cijk_") for name in kernels)
    report(products > 0, f"{products} launches of rocBLAS's GEMM kernels")


if __name__ == "__main__":
    main()
