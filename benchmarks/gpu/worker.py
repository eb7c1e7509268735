"""The process that measures one row. `scheduler.py` says how it is talked to."""

import json
import os
import sys
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path

import torch

from benchmarks.common.measuring import DEVICE, Result
from benchmarks.gpu import decoding, importance, training
from benchmarks.gpu.rows import ROWS, Row, Settings
from benchmarks.gpu.scheduler import READY
from benchmarks.gpu.stopwatch import Stopwatch, Timed
from benchmarks.gpu.workload import Workload
from hf_mlmt.model.text.faults import TranslationWarning

JOBS = {"train": training, "fine-tune": training, "importance": importance, "decode": decoding}


def measure(row: Row, settings: Settings, folder: Path, wait_for_turn: Callable[[], None]) -> Result:
    """Prepare a row, warm it up, wait for its turn, and time it. It may write into `folder`."""
    work = JOBS[row.job.rpartition("-")[0]].prepare(Workload(row, settings), folder)
    stopwatch = Stopwatch(settings.timed_seconds, wait_for_turn)
    try:
        work.run(stopwatch)
    except Timed as timed:
        speed = timed.speed
    else:
        raise RuntimeError("The work ended before it was timed.")
    result = {"per second": speed, "unit": work.unit, "flops": speed * work.flops_per_unit, **work.details}
    if stopwatch.compiled_while_timed:
        result["compiled while timed"] = True
    if DEVICE.type == "cuda":
        result["peak MiB"] = torch.cuda.max_memory_reserved() // 2**20
    return result


def main(name: str, settings: str, folder: str) -> None:
    messages = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What a library prints goes to the log.

    def wait_for_turn() -> None:
        print(READY, file=messages)
        input()

    warnings.simplefilter("ignore", TranslationWarning)  # Random models make faulty translations.
    # hf_mlmt's model turns this off too. Otherwise stock's attention would plan again for each shape.
    torch.backends.cuda.enable_cudnn_sdp(False)
    [row] = [row for row in ROWS if row.name == name]
    try:
        result = measure(row, Settings(**json.loads(settings)), Path(folder), wait_for_turn)
    except Exception as error:
        traceback.print_exc()
        # The log's last line is shown as the reason, and torch's messages end with advice on debugging.
        print(f"{type(error).__name__}: {' '.join(str(error).split())}", file=sys.stderr, flush=True)
        os._exit(1)
    print(json.dumps(result), file=messages)


if __name__ == "__main__":
    main(*sys.argv[1:])
