"""Packages the command in $COXA as a wheel, and installs it by the recipe of docs/ci.md."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import recipes

# scripts/test has installed the packages. `scripts/test-long install` runs the real one, in clean roots.
APT_GET = """#!/bin/sh
[ "$1" = update ] || { shift 2 && dpkg -s "$@" >/dev/null; }
"""


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    variables = os.environ | {"CARGO_TARGET_DIR": str(tmp_path_factory.mktemp("target"))}
    command = [recipes.ROOT / "scripts/package", "wheel"]
    return Path(subprocess.check_output(command, env=variables, text=True).strip())


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """Runs a command for a new user."""
    home = tmp_path_factory.mktemp("home")
    (home / "apt-get").write_text(APT_GET)
    (home / "apt-get").chmod(0o755)

    def run(*command, cwd=home, **more):
        variables = {"HOME": str(home), "PATH": f"{home}:/usr/bin:/bin"} | more
        return subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True, timeout=300)

    return run


@pytest.fixture(scope="session")
def project(tmp_path_factory, wheel, run):
    """A folder in which the recipe has run."""
    folder = tmp_path_factory.mktemp("a project")
    shutil.copy(wheel, folder)
    shutil.copy(recipes.ROOT / "examples/nbody.hip", folder / "tests.hip")
    outcome = run("sh", "-c", recipes.shell(), cwd=folder)
    assert outcome.returncode == 0 and "PASS" in outcome.stdout, outcome
    return folder
