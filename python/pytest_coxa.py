"""Runs tests on Coxa: `pytest --coxa`, or `pytest --coxa=check` to fail the tests that have findings.

Every pytest in the environment imports this, so it does nothing unless it is asked to.
"""

from __future__ import annotations

import os
import shutil
import socket
import sys
from collections.abc import Generator
from importlib import metadata
from typing import Any

import pytest

# Holds the subcommand that pytest was started again under. Its workers inherit it.
STARTED_UNDER = "_COXA_PYTEST"
CHECK_FOLDER = "COXA_CHECK_FOLDER"
CHECK_GROUP = "COXA_CHECK_GROUP"
FILE_OPTIONS = ("--report", "--suppressions", "--trace")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("coxa", "HIP without an AMD GPU")
    # These are separate flags, since one with an optional value would take the path in `--coxa tests`.
    for flags, subcommand, text in [
        (["--coxa", "--coxa=run"], "run", "run the tests on Coxa"),
        (["--coxa=check"], "check", "also fail each test that has a memory error or a race"),
    ]:
        group.addoption(*flags, action="store_const", dest="coxa", const=subcommand, help=text)
    parser.addini("coxa_options", "options for `coxa run` and `coxa check`", type="args")
    parser.addini("coxa_check_options", "more options for `coxa check`", type="args")


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, Any, None]:
    """This comes before any conftest can load HIP, and before pytest captures the output."""
    subcommand = early_config.known_args_namespace.coxa
    if subcommand:
        start_under(subcommand, early_config)
    if subcommand == "check":
        early_config.pluginmanager.register(Findings(os.environ[CHECK_FOLDER]))
    yield


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("coxa") and STARTED_UNDER not in os.environ:
        raise pytest.UsageError("--coxa came too late; load its plugin with `-p pytest_coxa`")


def pytest_report_header(config: pytest.Config) -> list[str]:
    subcommand = config.getoption("coxa")
    return [f"coxa: HIP runs under `coxa {subcommand}`"] if subcommand else []


def start_under(subcommand: str, config: pytest.Config) -> None:
    """The dynamic loader reads its variables only when a process starts, so pytest is started again."""
    is_checked = CHECK_FOLDER in os.environ
    is_served = subcommand == "run" and "libcoxa_audit.so" in os.environ.get("LD_AUDIT", "")
    was_started = STARTED_UNDER in os.environ
    # A program of the user's that calls `pytest.main` must not run twice.
    is_pytest = f"/{sys.argv[0]}".endswith(("/pytest", "/py.test", "/pytest/__main__.py"))
    can_restart = is_pytest and list(config.invocation_params.args) == sys.argv[1:]
    os.environ[STARTED_UNDER] = subcommand
    if is_checked or is_served and (was_started or not can_restart):
        return
    if not can_restart:
        raise pytest.UsageError(f"--coxa cannot restart a program that calls pytest; use `coxa {subcommand}`")

    options = config.getini("coxa_options")
    if subcommand == "check":
        options = options + config.getini("coxa_check_options")
    with open("/proc/self/cmdline", "rb") as file:
        arguments = [os.fsdecode(argument) for argument in file.read().split(b"\0")[1:-1]]
    options = with_files_in(str(config.rootpath), options)
    coxa = find_command()
    sys.stdout.flush()
    os.execv(coxa, [coxa, subcommand, *options, "--", sys.executable, *arguments])


def with_files_in(folder: str, options: list[str]) -> list[str]:
    """A path in the configuration means the same from whichever folder pytest is started."""
    words: list[str] = []
    for option in options:
        name, equals, value = option.partition("=")
        if name in FILE_OPTIONS and equals:
            words += [name, os.path.join(folder, value)]
        else:
            words.append(os.path.join(folder, option) if words and words[-1] in FILE_OPTIONS else option)
    return words


def find_command() -> str:
    """The one that was installed with this file, whose folder may not be on the path."""
    installed = [file for package in metadata.distributions(name="coxa") for file in package.files or []]
    own = [str(file.locate()) for file in installed if file.parts[-2:] == ("bin", "coxa")]
    for command in [*own, "coxa"]:
        if found := shutil.which(command):
            return found
    raise pytest.UsageError("--coxa needs the `coxa` command, which is not on the path")


class Findings:
    """Asks `coxa check` what this process and its children have found. See service.rs in coxa-cli."""

    def __init__(self, folder: str) -> None:
        # Each of xdist's workers has a group of its own.
        self.group = os.environ[CHECK_GROUP] = str(os.getpid())
        self.folder = folder
        self.failures: list[pytest.TestReport] = []
        try:
            self.ask("skip")
        except OSError as error:
            raise pytest.UsageError(f"cannot reach `coxa check` in {folder}: {error}") from None

    def ask(self, verb: str) -> str:
        with socket.socket(socket.AF_UNIX) as connection:
            # The folder's own path may be too long for a socket.
            folder = os.open(self.folder, os.O_PATH)
            try:
                connection.connect(f"/proc/self/fd/{folder}/findings.socket")
            finally:
                os.close(folder)
            connection.sendall(f"{verb} {self.group}\n".encode())
            with connection.makefile(encoding="utf-8") as answer:
                return answer.read()

    def pytest_collection_finish(self) -> None:
        """What importing has found is no test's doing. `coxa check` reports it at the end."""
        self.ask("skip")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        text = self.ask("take")
        if not text:
            return
        if report.failed and hasattr(report.longrepr, "addsection"):
            report.longrepr.addsection("coxa check", text)
        else:
            report.longrepr = f"{report.longrepr}\n{text}" if report.failed else text
        report.outcome = "failed"
        # The mark is about the test's own result. A known finding belongs in a suppressions file.
        vars(report).pop("wasxfail", None)
        self.failures.append(report)

    def pytest_unconfigure(self) -> None:
        """Another plugin may have excused a failure, as one that runs flaky tests again does."""
        if all(report.failed for report in self.failures):
            self.ask("shown")
