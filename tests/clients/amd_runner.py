"""Runs tests of a suite under Coxa, and starts the program again after a test that crashes or hangs."""

import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from threading import Timer

from amd_records import Suite
from launcher import coxa

SETTINGS = {
    # Coxa's log of calls shows which tests launch a kernel.
    "AMD_LOG_LEVEL": "3",
    "GTEST_LISTENER": "PASS_LINE_IN_LOG",
    "GTEST_COLOR": "no",
    # A crash should end the process, rather than jump out of Coxa with its locks held.
    "ROCBLAS_TEST_NO_SIGACTION": "1",
    # The suites' own alarms are off, since this file keeps the time.
    "ROCBLAS_TEST_TIMEOUT": "0",
    "HIPBLASLT_TEST_TIMEOUT": "0",
    # On problems this small, the threads of the host's reference would only spin.
    "OMP_NUM_THREADS": "1",
}
LAUNCHES = (
    "hipLaunchKernel",
    "hipModuleLaunchKernel",
    "hipExtLaunchKernel",
    "hipExtModuleLaunchKernel",
    "hipGraphLaunch",
)
START = re.compile(r"\[ RUN      \] (\S+/record(\d+)_\S*|\S+)")
END = re.compile(r"\[ +(OK|FAILED|SKIPPED) +\] .* \((\d+) ms\)$")
CALL = re.compile(r"coxa: \[\d+\] (\w+)\(.*\n")
# Tensile asks each of its modules in turn for a kernel, and the log has every miss.
MISS = re.compile(r"coxa: error: hipModuleGetFunction\(.* has no kernel named ")


@dataclass
class Test:
    name: str
    # Its record, if it has one.
    number: int | None = None
    # OK, FAILED or SKIPPED
    verdict: str = "FAILED"
    seconds: float = 0
    launches: int = 0
    output: list[str] = field(default_factory=list)


def outcome(test: Test) -> str:
    """A test that only checks arguments or copies says nothing about kernels, so it is counted apart."""
    if test.verdict == "OK":
        return "passed" if test.launches else "no kernel"
    return test.verdict.lower()


def lines_of(command: Sequence[str | Path], timeout: float) -> Iterator[str]:
    """A program's output, and then how it ended. It is stopped if `timeout` passes with no new test."""
    with subprocess.Popen(
        command,
        env=os.environ | SETTINGS,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        assert process.stdout
        started, timer = time.monotonic(), Timer(timeout, process.kill)
        timer.start()
        try:
            for line in process.stdout:
                if START.search(line):
                    timer.cancel()
                    started, timer = time.monotonic(), Timer(timeout, process.kill)
                    timer.start()
                yield line
            status = process.wait()
            if status == -signal.SIGINT:
                raise KeyboardInterrupt
            if time.monotonic() - started >= timeout:
                yield f"stopped after {timeout:g} seconds"
            else:
                yield f"ended by {signal.Signals(-status).name}" if status < 0 else f"exit status {status}"
        finally:
            timer.cancel()
            process.kill()


def run_once(
    name: str, command: Sequence[str | Path], launches: Sequence[str], timeout: float
) -> tuple[list[Test], bool]:
    """The tests that one process started, and whether it died in the last of them."""
    tests: list[Test] = []
    current = outside = Test(f"{name}, outside its tests")
    for line in lines_of(command, timeout):
        if call := CALL.search(line):
            current.launches += call[1] in launches
            line = line[: call.start()]
        if start := START.search(line):
            tests.append(current := Test(start[1], int(start[2]) if start[2] else None))
        elif (end := END.search(line)) and current is not outside:
            current.verdict, current.seconds = end[1], int(end[2]) / 1000
            current = outside
        elif line.strip() and not MISS.match(line):
            current.output.append(line.rstrip())
    if current is not outside:
        return tests, True
    # Google Test's status is 1 if any test failed.
    status = int(any(test.verdict == "FAILED" for test in tests))
    if outside.output[-1] != f"exit status {status}":
        tests.append(outside)
    return tests, False


def run(suite: Suite, target: str, numbers: Sequence[int], timeout: float) -> list[Test]:
    """A suite leaves out the records that it has no test for, and some records make several tests."""
    tests: list[Test] = []
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "sample.data")
        command = [*coxa(target), str(suite.program), "--data", str(data)]
        while numbers:
            suite.write(data, numbers)
            started, has_died = run_once(
                suite.program.name, [*command, "--gtest_filter=*/record*"], suite.launches, timeout
            )
            tests += started
            done = {test.number for test in started}
            is_cut_short = has_died or (None in done and len(done) > 1)
            numbers = [number for number in numbers if number not in done] if is_cut_short else []
    return tests


def run_named(command: Sequence[str], names: Sequence[str], timeout: float) -> list[Test]:
    """For a suite whose tests are chosen by name."""
    tests: list[Test] = []
    with tempfile.NamedTemporaryFile("w") as flags:
        while names:
            Path(flags.name).write_text(f"--gtest_filter={':'.join(names)}\n")
            started, has_died = run_once(
                names[0], [*command, f"--gtest_flagfile={flags.name}"], LAUNCHES, timeout
            )
            tests += started
            done = {test.name for test in started}
            names = [name for name in names if name not in done]
            if not has_died:
                return tests + [Test(name, output=["it did not start"]) for name in names]
    return tests
