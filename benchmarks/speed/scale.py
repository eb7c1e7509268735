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

from benchmarks.common.measuring import Options, Result, peak_mib
from benchmarks.common.synthetic import write_corpus

CORPUS_SHARES = {"a tenth": 0.1, "all": 1.0}
LINE_COUNTS = (10_000, 100_000, 1_000_000)
EXTRA_LINES = 20_000  # These keep the process alive while its memory is read for the last time.
SMALL_MODEL = ["model.d_model=32", "model.encoder_layers=1", "model.decoder_layers=1", "model.vocab_size=500"]


def run(options: Options) -> Result:
    options.runs.mkdir(parents=True, exist_ok=True)
    result = {}
    for name, share in CORPUS_SHARES.items():
        with TemporaryDirectory(dir=options.runs) as folder:
            result[name] = {
                "pairs per direction": write_corpus(Path(folder, "corpus"), share),
                "first start": _start_training(Path(folder), "first start"),
                "second start": _start_training(Path(folder), "second start"),
            }
    with TemporaryDirectory(dir=options.runs) as folder:
        result["translate"] = _translate_many_lines(Path(folder))
    return result


@contextmanager
def _mlmt(folder: Path, *arguments: str, **streams: Any) -> Iterator[Any]:
    """Start the command with a cache of its own in the folder, and kill it when the block ends."""
    environment = os.environ | {"HF_DATASETS_CACHE": str((folder / "cache").resolve())}
    with subprocess.Popen([sys.executable, "-m", "hf_mlmt", *arguments], env=environment, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def _start_training(folder: Path, name: str) -> dict[str, float]:
    """Train in both directions with default settings, until one step and its checkpoint are done."""
    out = folder / name
    command = ["train", "--data", str(folder / "corpus"), "--pairs", "all:en,en:all", "--out", str(out)]
    started = perf_counter()
    with _mlmt(folder, *command, "training.save_steps=1", stderr=subprocess.PIPE) as process:
        messages = b""
        while b"step 0/" not in messages:
            chunk = process.stderr.read1()
            if not chunk:
                break
            messages += chunk
        seconds = perf_counter() - started
        while not any(out.glob("checkpoints/checkpoint-*")):
            if process.poll() is not None:
                raise RuntimeError((messages + process.stderr.read()).decode())
            sleep(0.2)
        return {"seconds to the first step": round(seconds, 1), "peak MiB": peak_mib(process.pid)}


def _translate_many_lines(folder: Path) -> Result:
    model = str(folder / "model")
    command = ["train", "--data", "phrasebook", "--pairs", "en:de", "--out", model]
    with _mlmt(folder, *command, *SMALL_MODEL, "training.max_steps=400") as training:
        training.wait()

    text = folder / "text"
    total_lines = LINE_COUNTS[-1] + EXTRA_LINES
    with text.open("w") as file:
        file.writelines(f"in {number} hours\n" for number in range(total_lines))  # No line occurs twice.

    result = {}
    translated = 0
    started = perf_counter()
    with (
        text.open() as lines,
        _mlmt(folder, "translate", model, "--beams", "1", stdin=lines, stdout=subprocess.PIPE) as process,
    ):
        for _ in process.stdout:
            translated += 1
            if translated in LINE_COUNTS:
                seconds = round(perf_counter() - started)
                result[f"{translated} lines"] = {"seconds": seconds, "peak MiB": peak_mib(process.pid)}
        if process.wait() or translated != total_lines:
            raise RuntimeError(f"mlmt translate failed after {translated} lines.")
    return result
