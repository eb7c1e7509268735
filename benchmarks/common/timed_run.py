"""Timing the whole `mlmt` command of a run that may be interrupted and resumed."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from time import perf_counter

# With -P, the code in the working directory does not hide that in PYTHONPATH.
MLMT = [sys.executable, "-P", "-c", "from hf_mlmt.cli.main import main; main()"]


def seconds_file(run: Path) -> Path:
    """Return the file that adds up the seconds of all attempts at a run."""
    return run.with_name(f"{run.name}.seconds")


def is_finished(run: Path) -> bool:
    return (run / "summary.json").exists()


def time_mlmt(arguments: list[str], run: Path, environment: Mapping[str, str]) -> float:
    """Run the command with these further variables, and return its seconds together with those of earlier attempts."""
    file = seconds_file(run)
    seconds = float(file.read_text()) if file.exists() else 0.0
    if is_finished(run):
        return seconds
    started = perf_counter()
    try:
        subprocess.run([*MLMT, *arguments], check=True, env={**os.environ, **environment})
    finally:
        seconds += perf_counter() - started
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(str(seconds))
    return seconds
