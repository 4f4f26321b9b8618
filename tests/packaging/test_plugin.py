"""`pytest --coxa`, as the wheel installs it."""

import re
import textwrap
from pathlib import Path

import pytest

PRELUDE = """
import ctypes, os, subprocess, sys, unittest
import pytest
hip = ctypes.CDLL(os.environ["LIBRARY"])
"""


@pytest.fixture(scope="module")
def library(project, run):
    (site,) = project.glob(".venv/lib/python*/site-packages")
    (site / "runner.pth").write_text(str(Path(pytest.__file__).parents[1]))
    source = Path(__file__).with_name("fill.hip")
    built = run("hipcc", "--offload-arch=gfx90a", "-g", "-shared", "-fPIC", source, "-o", project / "fill.so")
    assert built.returncode == 0, built
    return project / "fill.so"


@pytest.fixture
def session(project, library, run, tmp_path):
    """Runs pytest on a file of tests. The outcome also has each test's verdicts."""

    temporary = tmp_path / ("too long for a socket " * 5)
    temporary.mkdir()

    def session(tests, *options, start=("-m", "pytest")):
        (tmp_path / "test_it.py").write_text(PRELUDE + textwrap.dedent(tests))
        command = [project / ".venv/bin/python", *start, "-rA", *options]
        outcome = run(*command, cwd=tmp_path, LIBRARY=str(library), TMPDIR=str(temporary))
        found = re.findall(r"^([A-Z]+) test_it.py\S*::test_(\w+)", outcome.stdout, re.MULTILINE)
        outcome.verdicts = sorted(f"{name} {verdict}" for verdict, name in found)
        return outcome

    return session


def test_tests_run_on_coxa_only_when_asked(session):
    tests = "def test_served(): assert 'coxa' in os.environ.get('LD_AUDIT', '') and hip.launch(33) == 0"
    assert session(tests, "--coxa", "test_it.py").verdicts == ["served PASSED"]
    assert session(tests).verdicts == ["served FAILED"]


def test_options_come_from_the_configuration(session, tmp_path):
    (tmp_path / "pytest.ini").write_text(
        "[pytest]\naddopts = --coxa=check\ncoxa_options = --devices 3\ncoxa_check_options = --only races"
    )
    outcome = session("def test_it(): assert os.environ['COXA_DEVICES'] == '3' and hip.launch(33) == 0")
    assert (outcome.verdicts, outcome.returncode) == (["it PASSED"], 0)


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_finding_fails_the_test_that_had_it(session, workers):
    tests = """
        def test_a_clean(): hip.launch(32)
        def test_b_overrun(): hip.launch(33)
        def test_c_clean(): hip.launch(32)
        def test_d_again(): hip.launch(33)
        def test_e_child(): subprocess.run([sys.executable, "-c", "import test_it; test_it.hip.launch(33)"])
        def test_f_skips(): hip.launch(33), pytest.skip()
        @pytest.mark.xfail
        def test_g_expected(): hip.launch(33)
        def test_h_call(): hip.query_a_destroyed_stream()
        def test_i_call_again(): hip.query_a_destroyed_stream()
        @pytest.fixture
        def overrun(): hip.launch(33)
        def test_j_fixture(overrun): pass
        class Old(unittest.TestCase):
            def test_k_unittest(self): hip.launch(33), self.skipTest("")
    """
    outcome = session(tests, "--coxa=check", "-n", workers)
    verdicts = [verdict.split()[1] for verdict in outcome.verdicts]
    assert (
        verdicts == "PASSED FAILED PASSED FAILED FAILED FAILED FAILED FAILED FAILED ERROR FAILED".split()
    ), outcome
    assert "out-of-bounds: a 4-byte write" in outcome.stdout and "fill.hip:3 in fill" in outcome.stdout
    assert "out-of-bounds" not in outcome.stderr and outcome.returncode == 1


def test_a_finding_that_no_test_owns_fails_the_run(session):
    outcome = session("hip.launch(33)\ndef test_it(): pass", "--coxa=check")
    assert (outcome.verdicts, outcome.returncode) == (["it PASSED"], 1)
    assert "out-of-bounds" in outcome.stderr


def test_a_finding_is_printed_even_if_pytest_dies_later(session):
    outcome = session("def test_a(): hip.launch(33)\ndef test_b(): os._exit(0)", "--coxa=check")
    assert outcome.returncode == 1 and "out-of-bounds" in outcome.stderr


def test_a_finding_fails_the_run_even_if_another_plugin_excuses_its_test(session, tmp_path):
    excuse = "import pytest\n@pytest.hookimpl(tryfirst=True)\ndef pytest_runtest_logreport(report):"
    (tmp_path / "conftest.py").write_text(excuse + " report.outcome = 'passed'")
    outcome = session("def test_it(): hip.launch(33)", "--coxa=check")
    assert (outcome.verdicts, outcome.returncode) == (["it PASSED"], 1) and "out-of-bounds" in outcome.stderr


def test_files_in_the_configuration_are_beside_it(session, tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "root/known.txt").write_text("out-of-bounds fill\n")
    (tmp_path / "root/pytest.ini").write_text("[pytest]\ncoxa_check_options = --suppressions known.txt")
    outcome = session("def test_it(): hip.launch(33)", "--coxa=check", "-c", "root/pytest.ini", "test_it.py")
    assert outcome.returncode == 0 and "1 passed" in outcome.stdout, outcome


def test_a_program_that_calls_pytest_is_not_run_twice(session):
    script = "import pytest; print('once'); raise SystemExit(pytest.main())"
    outcome = session("", "--coxa", start=("-c", script))
    assert (outcome.stdout, outcome.returncode) == ("once\n", 4) and "use `coxa run`" in outcome.stderr
