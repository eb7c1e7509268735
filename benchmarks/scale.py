"""Time to the first step and peak memory on a corpus of the full TED's size, and `translate` on a million lines."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep
from typing import Any

from benchmarks.measuring import Options, peak_mib
from benchmarks.synthetic import write_corpus

SHARES = {"a tenth": 0.1, "all": 1.0}
LINES = (10_000, 100_000, 1_000_000)
SMALL_MODEL = ["model.d_model=32", "model.encoder_layers=1", "model.decoder_layers=1", "model.vocab_size=500"]


def run(options: Options) -> dict[str, Any]:
    options.runs.mkdir(parents=True, exist_ok=True)
    found: dict[str, Any] = {}
    for name, share in SHARES.items():
        with TemporaryDirectory(dir=options.runs) as folder:
            found[name] = {"pairs per direction": write_corpus(Path(folder, "corpus"), share)}
            found[name] |= {start: _start(Path(folder), start) for start in ("first start", "second start")}
    with TemporaryDirectory(dir=options.runs) as folder:
        return found | {"translate": _translate(Path(folder))}


@contextmanager
def _mlmt(folder: Path, *arguments: str, **streams: Any) -> Iterator[Any]:
    environment = os.environ | {"HF_DATASETS_CACHE": str((folder / "cache").resolve())}
    with subprocess.Popen([sys.executable, "-m", "hf_mlmt", *arguments], env=environment, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def _start(folder: Path, name: str) -> dict[str, float]:
    """With default settings, in both directions. The peak includes a step and a checkpoint."""
    out, started, said = folder / name, perf_counter(), b""
    command = ["train", "--data", str(folder / "corpus"), "--pairs", "all:en,en:all", "--out", str(out)]
    with _mlmt(folder, *command, "training.save_steps=1", stderr=subprocess.PIPE) as process:
        while b"step 0/" not in said and (more := process.stderr.read1()):
            said += more
        seconds = perf_counter() - started
        while not any(out.glob("checkpoints/checkpoint-*")):
            if process.poll() is not None:
                raise RuntimeError((said + process.stderr.read()).decode())
            sleep(0.2)
        return {"seconds to the first step": round(seconds, 1), "peak MiB": round(peak_mib(process.pid))}


def _translate(folder: Path) -> dict[str, Any]:
    model, text = str(folder / "model"), folder / "text"
    data = ["--data", "phrasebook", "--pairs", "en:de"]
    with _mlmt(folder, "train", *data, "--out", model, *SMALL_MODEL, "training.max_steps=400") as training:
        training.wait()
    # No line comes twice, and some more keep the process alive for the last reading.
    with text.open("w") as file:
        file.writelines(f"in {number} hours\n" for number in range(LINES[-1] + 20_000))
    started, found = perf_counter(), {}
    with (
        text.open() as lines,
        _mlmt(folder, "translate", model, "--beams", "1", stdin=lines, stdout=subprocess.PIPE) as process,
    ):
        for count, _ in enumerate(process.stdout, 1):
            if count in LINES:
                found[f"{count} lines"] = {
                    "seconds": round(perf_counter() - started),
                    "peak MiB": peak_mib(process.pid),
                }
        if process.wait() or count != LINES[-1] + 20_000:
            raise RuntimeError(f"translate failed after {count} lines.")
    return found
