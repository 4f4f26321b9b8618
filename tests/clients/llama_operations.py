"""Runs a seeded sample of llama.cpp's `test-backend-ops` under $COXA, against its CPU backend."""

import argparse
import csv
import random
import re
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from launcher import coxa
from verdict import report

PROGRAM = "/usr/libexec/x86_64-linux-gnu/llama.cpp-tests/test-backend-ops"
# The cases of a batch are one argument, which Linux limits to 128 KiB.
BATCH = 100
COLOUR = re.compile(r"\x1b\[[\d;]*m")
OUTCOMES = {"OK": "passed", "not supported [CPU]": "with no reference"}
VERDICT = re.compile(r"  (\w+\(.*\)): (OK|FAIL|not supported \[CPU\] *$|not supported)")


def command(target: str, *arguments: str) -> list[str]:
    return [*coxa(target), PROGRAM, *arguments, "-b", "ROCm0"]


def supported_cases(target: str) -> list[str]:
    """In the order in which the program runs them."""
    table = subprocess.run(command(target, "support", "--output", "csv"), capture_output=True, check=True)
    rows = csv.DictReader(table.stdout.decode().splitlines())
    return list(
        dict.fromkeys(f"{row['op_name']}({row['op_params']})" for row in rows if row["supported"] == "1")
    )


def is_huge(case: str) -> bool:
    """Whether a tensor has a side of over four million. Such a case takes up to 19 GB before any shadow."""
    return any(int(number) > 4_000_000 for number in re.findall(r"[=,\[](\d+)\b", case))


def outcomes(target: str, cases: list[str]) -> Iterator[str]:
    """Gives what became of each case, and prints each failure. After a crash it goes on from the next."""
    while cases:
        done = subprocess.run(
            command(target, "test", "-o", ",".join(cases)),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        lines = COLOUR.sub("", done.stdout).splitlines()
        ended: dict[str, str] = {}
        for found in filter(None, map(VERDICT.search, lines)):
            # The program lists some cases twice.
            if ended.get(found[1]) != "failed":
                ended[found[1]] = OUTCOMES.get(found[2].strip(), "failed")
            if found[2].strip() not in OUTCOMES:
                print(f"FAILED on {target}: {found.string.strip()}", flush=True)
        yield from ended.values()
        cases = [case for case in cases if case not in ended]
        if cases:
            print(
                f"FAILED on {target} with status {done.returncode}: {cases.pop(0)}",
                *lines[-10:],
                sep="\n    ",
            )
            yield "failed"
        elif done.returncode and "failed" not in ended.values():
            reports = [line for line in lines if line.startswith(("coxa: ", "    at "))]
            print(f"FAILED on {target} with status {done.returncode}", *reports, sep="\n    ")
            yield "failed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", type=int, default=3000, help="how many to compare on each target")
    parser.add_argument("--target", nargs="+", default=["gfx90a", "gfx1100"])
    parser.add_argument("--no-huge", action="store_true", help="leave out the cases that take most memory")
    options = parser.parse_args()
    for target in options.target:
        start, cases = time.monotonic(), supported_cases(target)
        shuffled = random.Random(f"{options.seed} {target}").sample(cases, len(cases))
        drawn = (case for case in shuffled if not (options.no_huge and is_huge(case)))
        counts: Counter[str] = Counter()
        # A case that the CPU backend cannot do is made up for.
        while more := set(islice(drawn, options.cases - counts["passed"] - counts["failed"])):
            # In the program's order, neighbours share their kernels.
            ordered = [case for case in cases if case in more]
            for first in range(0, len(ordered), BATCH):
                counts.update(outcomes(target, ordered[first : first + BATCH]))
        summary = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
        report(
            not counts["failed"], f"{target}: {summary}, of {len(cases)}, in {time.monotonic() - start:.0f} s"
        )


if __name__ == "__main__":
    main()
