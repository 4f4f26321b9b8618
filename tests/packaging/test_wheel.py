"""The wheel's command and LLVM, and the action that installs it."""

import os
import shutil

import recipes


def test_kernels_are_compiled_by_the_llvm_in_the_wheel(project, run):
    coxa = project / ".venv/bin/coxa"
    report = run(coxa, "info").stdout
    assert f"LLVM 22 ({project}/.venv/libexec/coxa/clang)" in report
    assert "clang version 22." in run(project / ".venv/libexec/coxa/clang", "--version").stdout
    outcome = run(coxa, "run", "--engine", "compile", project / "tests", COXA_CACHE=str(project / "cache"))
    assert "PASS" in outcome.stdout and outcome.stderr == ""


def test_a_kept_cache_serves_a_new_installation(project, run):
    def entries():
        command = [project / ".venv/bin/coxa", "precompile", project / "tests"]
        assert run(*command, COXA_CACHE=str(project / "kept")).returncode == 0
        return {file: file.stat().st_ino for file in (project / "kept").glob("*.code")}

    before = entries()
    for file in (project / ".venv/libexec/coxa").iterdir():
        os.utime(file, (0, 0))
    assert before and entries() == before


def test_the_wheels_llvm_retargets(project, run):
    build = ["hipcc", "--offload-arch=gfx90a", "--genco", "tests.hip", "-o", "from.co"]
    retarget = [".venv/bin/coxa", "retarget", "--to", "gfx1100", "from.co", "-o", "to.co"]
    for command in build, retarget:
        outcome = run(*command, cwd=project)
        assert outcome.returncode == 0, outcome
    assert "gfx1100: 1 of 1" in run(".venv/bin/coxa", "inspect", "to.co", cwd=project).stdout


def test_the_actions_steps_let_a_job_build_and_run_hip(wheel, run, tmp_path):
    shutil.copy(recipes.ROOT / "examples/nbody.hip", tmp_path / "tests.hip")
    outcome = run("bash", "-c", recipes.action(str(wheel)), cwd=tmp_path)
    assert outcome.returncode == 0 and "PASS" in outcome.stdout, outcome
