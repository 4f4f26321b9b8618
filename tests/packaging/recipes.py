"""Prints the recipes of docs/ci.md as shell scripts.

usage: recipes.py shell | recipes.py action [WHEEL]

The second plays the runner for the page's GitHub job: it runs the steps of action.yml, and passes their
variables on. Nothing restores a cache, but each cache's folder must be there at the end.
"""

import re
import shlex
import sys
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]

RUNNER = """set -euo pipefail
files=$(mktemp -d)
export GITHUB_ENV=$files/env GITHUB_PATH=$files/path GITHUB_OUTPUT=$files/output GITHUB_JOB=test
step() {
    : >"$GITHUB_ENV" && : >"$GITHUB_PATH"
    env "${@:2}" bash --noprofile --norc -eo pipefail -c "$1"
    while IFS= read -r line; do export "$line"; done <"$GITHUB_ENV"
    while IFS= read -r line; do PATH=$line:$PATH; done <"$GITHUB_PATH"
}
"""


def block(language: str) -> str:
    return (ROOT / "docs/ci.md").read_text().split(f"```{language}\n")[1].split("```")[0]


def shell() -> str:
    return "set -e\n" + block("sh")


def action(wheel: str = "") -> str:
    definition = yaml.safe_load((ROOT / "action.yml").read_text())
    _checkout, setup, test = yaml.safe_load(block("yaml"))["jobs"]["test"]["steps"]
    defaults = {name: it["default"] for name, it in definition["inputs"].items()}
    inputs = defaults | setup["with"] | {"wheel": wheel}
    assert inputs.keys() == defaults.keys()

    lines, checks = [RUNNER], []
    for step in definition["runs"]["steps"]:
        if "if" in step:
            name, value = re.findall(r"^inputs\.(\w+) == '(\w*)'$", step["if"])[0]
            if inputs[name] != value:
                continue
        if "uses" in step:
            checks.append(f"[ -d {step['with']['path']} ]")
            checks += [
                f'grep -q "^{it}=." "$GITHUB_OUTPUT"' for it in re.findall(r"outputs\.(\w+)", str(step))
            ]
            continue
        values = {
            name: inputs[text.split("inputs.")[1].split()[0]] for name, text in step.get("env", {}).items()
        }
        variables = [f"{name}={value}" for name, value in (values | {"GITHUB_ACTION_PATH": ROOT}).items()]
        lines.append(shlex.join(["step", step["run"], *variables]))
    return "\n".join([*lines, shlex.join(["step", test["run"]]), "coxa info", *checks]) + "\n"


if __name__ == "__main__":
    print(shell() if sys.argv[1] == "shell" else action(*sys.argv[2:]))
