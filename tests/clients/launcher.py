"""How a job starts a program under Coxa."""

import os
from pathlib import Path

KNOWN_FINDINGS = Path(__file__).resolve().with_name("known-findings.txt")


def coxa(target: str) -> list[str]:
    """$COXA names the command, and $SUBCOMMAND replaces its `run`."""
    subcommand = os.environ.get("SUBCOMMAND", "run")
    known = ["--suppressions", str(KNOWN_FINDINGS)] if subcommand == "check" else []
    return [os.environ["COXA"], subcommand, *known, "--gfx", target]
