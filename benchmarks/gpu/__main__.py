"""`python -m benchmarks.gpu [ROW]...`"""

import json
import os
import signal
import sys
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Annotated

import typer

from benchmarks.gpu.rows import BATCH_TOKENS, ROWS, Row, Settings, in_starting_order
from benchmarks.gpu.scheduler import Limits, Task, run_all

SECONDS_TO_END = 10  # for ending the processes, and for Python's own start and exit
# A row that hangs must leave time for the others.
EAGER_SHARE = 0.35
COMPILING_SHARE = 0.75
TURN_SHARE = 0.1
CORES_PER_ROW = 2
USABLE_MEMORY = 0.9
TINY = Settings(batch_tokens=128, timed_seconds=0.1, is_tiny=True)


def main(
    names: Annotated[
        list[str] | None, typer.Argument(help="Only the rows whose names contain one of these, as in train-base/ours.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder for gpu.json and each row's log.")] = Path(
        "runs/benchmarks/gpu"
    ),
    seconds: Annotated[float, typer.Option(min=2 * SECONDS_TO_END, help="The time for all, with compiling.")] = 300,
    batch_tokens: Annotated[
        int, typer.Option(min=512, help="Lower it on a card with less than 40 GiB.")
    ] = BATCH_TOKENS,
    tiny: Annotated[bool, typer.Option("--tiny", help="Try the code with tiny models, also on a CPU.")] = False,
) -> None:
    """Measure one GPU beside stock Transformers. Nothing else should run on the machine meanwhile."""
    deadline = monotonic() + seconds - SECONDS_TO_END
    for name in names or []:
        if not any(name in row.name for row in ROWS):
            raise typer.BadParameter(f"No row has '{name}'. The rows are: {', '.join(row.name for row in ROWS)}.")
    rows = {row.name: row for row in ROWS if not names or any(name in row.name for name in names)}
    settings = TINY if tiny else Settings(batch_tokens)

    # These load torch, which counts towards the deadline.
    from benchmarks.common.measuring import DEVICE, hardware
    from benchmarks.gpu.peak import peak_of
    from benchmarks.gpu.report import Report
    from hf_mlmt.hardware import free_memory

    if DEVICE.type != "cuda" and not tiny:
        print("There is no CUDA GPU, so nothing is measured. --tiny tries the code on a CPU.")
        return
    machine = hardware()
    peak = peak_of(machine["device"])
    print(f"{machine['device']}: the peak is {peak.flops / 1e12:.4g} teraflops, {peak.source}.", flush=True)
    out.mkdir(parents=True, exist_ok=True)
    report = Report(out / "gpu.json", {"hardware": machine, "seconds": seconds, "settings": asdict(settings)}, peak)

    processes = max(1, len(os.sched_getaffinity(0)) // CORES_PER_ROW)
    limits = Limits(deadline, processes, USABLE_MEMORY * free_memory(DEVICE) / 2**30, TURN_SHARE * seconds)
    # By default each row would start a compiler for every core.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(2 * CORES_PER_ROW))
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # This ends the rows' processes too.
    with TemporaryDirectory() as scratch:
        ordered = in_starting_order(list(rows.values()), processes)
        tasks = [_task(row, settings, seconds, Path(scratch), out) for row in ordered]
        with closing(run_all(tasks, limits)) as outcomes:
            for name, outcome in outcomes:
                report.add(rows[name], outcome)
    report.print_ratios()
    print(f"The results are in {report.file}.")
    errors = [outcome["error"] for outcome in report.rows.values() if "error" in outcome]
    if len(errors) == len(rows) or any(error.startswith("failed") for error in errors):
        raise typer.Exit(1)


def _task(row: Row, settings: Settings, seconds: float, scratch: Path, out: Path) -> Task:
    file_name = row.name.replace("/", ".")
    command = [sys.executable, "-m", "benchmarks.gpu.worker", row.name, json.dumps(asdict(settings))]
    gibibytes = 1 if settings.is_tiny else row.gibibytes * max(1, settings.batch_tokens / BATCH_TOKENS)
    own_seconds = seconds * (COMPILING_SHARE if row.compiles else EAGER_SHARE)
    return Task(row.name, [*command, str(scratch / file_name)], gibibytes, own_seconds, out / f"{file_name}.log")


if __name__ == "__main__":
    typer.run(main)
