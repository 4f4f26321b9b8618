"""Runs a seeded sample of the tests of MIOpen, rocFFT, rocSOLVER, rocSPARSE or rocRAND under $COXA."""

import argparse
import math
import random
import re
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from amd_records import ROCSPARSE
from amd_runner import Test, outcome, run_named
from launcher import coxa
from verdict import report

PROGRAMS = Path("/usr/libexec/rocm")
TARGETS = ("gfx90a", "gfx1100")
SHOWN_LINES = 12
# The solvers that Debian's MIOpen leaves out, the models that tune them, and a fusion that has no other.
ABSENT_FROM_MIOPEN = re.compile(r"(?i:asm|wino|implicitgemm|igemm|tuningnet|tunanet|mlir)|C[Kk]|BiasResAdd")

T = TypeVar("T")


@dataclass(frozen=True)
class Listed:
    program: Path
    name: str
    # What Google Test prints of its parameters.
    parameters: str


@dataclass(frozen=True)
class Library:
    programs: str
    # How many tests each target gets.
    count: int
    is_cheap: Callable[[Listed], bool]
    options: tuple[str, ...] = ()


def numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"-?\d+", text)]


def is_cheap_transform(test: Listed) -> bool:
    found = re.search(r"accuracy_test.*_len_([\d_]+)_\D.*_batch_(\d+)", test.name)
    return bool(found and math.prod(numbers(found[1] + "_" + found[2])) <= 1 << 20)


def is_cheap_in_miopen(test: Listed) -> bool:
    return bool(re.match(r"(Smoke|Unit)\w*/GPU_", test.name)) and not ABSENT_FROM_MIOPEN.search(test.name)


def is_cheap_in_rocsolver(test: Listed) -> bool:
    # A size that is 0 or negative only tests the checks of the arguments.
    sizes = numbers(test.parameters)
    # Debian leaves out the matrices that the CSRRF tests read.
    is_usable = test.name.startswith("checkin_lapack/") and "CSRRF" not in test.name
    return is_usable and bool(sizes) and sizes[0] > 0 and min(sizes) >= 0 and max(sizes) <= 200


def is_cheap_in_rocrand(test: Listed) -> bool:
    # Seeding MT19937 takes minutes. Some tests name it by its number.
    return not re.search(r"mt19937|= 407$", test.name + test.parameters)


LIBRARIES = {
    "miopen": Library("libmiopen1-tests/miopen_gtest", 150, is_cheap_in_miopen),
    "rocfft": Library("librocfft0-tests/rocfft-test", 60, is_cheap_transform, ("--seed", "1")),
    "rocsolver": Library("librocsolver0-tests/rocsolver-test", 1000, is_cheap_in_rocsolver),
    "rocsparse": Library("librocsparse1-tests/rocsparse-test", 1000, lambda test: True),
    "rocrand": Library("librocrand1-tests/test_*", 150, is_cheap_in_rocrand),
}


def spread(groups: dict[str, list[T]], count: int, generator: random.Random) -> list[T]:
    """Takes one from each group in turn, so that a function with few tests is as likely as one with many."""
    shuffled = [generator.sample(group, len(group)) for group in groups.values()]
    generator.shuffle(shuffled)
    turns = (group[turn] for turn in range(count) for group in shuffled if turn < len(group))
    return [item for item, _ in zip(turns, range(count), strict=False)]


def write_sparse_records(path: Path, count: int, generator: random.Random) -> None:
    """rocSPARSE reads its whole data file for each function, so it gets a file of the sample alone."""
    records = ROCSPARSE.records
    sizes = records["sizes"]
    # Debian leaves out the matrices that some tests read from files.
    is_cheap = (records["file"] == b"*") & (sizes[:, :2] > 0).all(axis=1) & (sizes[:, :3] <= 4000).all(axis=1)
    is_cheap &= np.isin(records["category"], [b"quick", b"pre_checkin"])
    groups = defaultdict(list)
    for number in map(int, np.flatnonzero(is_cheap)):
        groups[records["function"][number].decode()].append(number)
    wanted = {name: group for name, group in groups.items() if not name.endswith(("bad_arg", "extra"))}
    ROCSPARSE.write(path, spread(wanted, count, generator), rename=False)


def listed(command: Sequence[str], program: Path) -> Iterator[Listed]:
    listing = subprocess.run(
        [*command, "--gtest_list_tests"], capture_output=True, errors="replace", check=True
    )
    group = types = ""
    for line in listing.stdout.splitlines():
        name, _, parameters = line.partition("  # ")
        if not line.startswith("  "):
            group, types = name, parameters
        elif group.endswith(".") and "DISABLED_" not in group + name:
            yield Listed(program, group + name.strip(), types + parameters)


def run_sample(name: str, target: str, options: argparse.Namespace) -> list[Test]:
    library, generator = LIBRARIES[name], random.Random(f"{options.seed} {name} {target}")
    count = math.ceil(library.count * options.scale)
    with tempfile.TemporaryDirectory() as folder:
        variables = []
        if name == "rocsparse":
            write_sparse_records(Path(folder, ROCSPARSE.data.name), count, generator)
            variables.append(f"ROCSPARSE_CLIENTS_TEST_DATA_DIR={folder}/")

        def command(program: Path) -> list[str]:
            return ["env", *variables, *coxa(target), str(program), *library.options]

        groups = defaultdict(list)
        for program in sorted(PROGRAMS.glob(library.programs)):
            for test in filter(library.is_cheap, listed(command(program), program)):
                if re.search(options.only, test.name):
                    groups[test.name.split(".")[0]].append(test)
        by_program = defaultdict(list)
        for test in spread(groups, count, generator):
            by_program[test.program].append(test.name)
        runs = (run_named(command(program), names, options.timeout) for program, names in by_program.items())
        return [test for tests in runs for test in tests]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("library", choices=LIBRARIES)
    add("--seed", type=int, default=1, help="chooses the sample (1)")
    add("--scale", type=float, default=1, help="multiplies the number of tests (1)")
    add("--target", nargs="+", default=TARGETS)
    add("--only", default="", help="draws only tests whose names match this pattern")
    add("--timeout", type=float, default=300, help="the seconds that one test may take (300)")
    add("--verbose", action="store_true", help="lists every test, with its time")
    options = parser.parse_args()
    start = time.monotonic()
    with ThreadPoolExecutor() as pool:
        samples = list(pool.map(lambda target: run_sample(options.library, target, options), options.target))
    is_right = True
    for target, tests in zip(options.target, samples, strict=True):
        for test in tests:
            if (verdict := outcome(test)) == "failed" or options.verbose:
                print(f"{verdict.upper()} on {target} in {test.seconds:.1f} s: {test.name}")
            if verdict == "failed":
                print("".join(f"    {line[:300]}\n" for line in test.output[-SHOWN_LINES:]), end="")
        counts = Counter(outcome(test) for test in tests)
        print(f"{target}: " + ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
        # A sample in which little ran would show nothing.
        is_right &= counts["failed"] == 0 and counts["passed"] > len(tests) // 3
    report(is_right, f"{options.library}'s sample, in {time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main()
