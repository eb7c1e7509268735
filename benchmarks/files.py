"""Time and memory of `mlmt translate --input` as a file grows tenfold. Linux only."""

import os
import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from time import perf_counter
from typing import Any

import srt

from benchmarks.measuring import Options
from benchmarks.real_text import PAIR, SEED, own_model
from hf_mlmt import load_corpus

CUES, LINES = (2, 1000, 10_000), (2, 1000, 10_000)  # the first times the start of the program


def run(options: Options) -> dict[str, Any]:
    model, folder = own_model(options, SEED), options.runs / "files"
    sentences = load_corpus(options.data / "multi30k", str(PAIR))["train"].texts(range(max(LINES)))[0]
    folder.mkdir(parents=True, exist_ok=True)
    found: dict[str, Any] = {}
    for count in CUES:
        (file := folder / f"{count}.srt").write_text(srt.compose(cues := _cues(sentences[: count // 2])))
        found[f"{count} cues"] = _translate(model, file, out := folder / "out.srt")
        translated = list(srt.parse(out.read_text()))
        if [(cue.index, cue.start, cue.end) for cue in cues] != [
            (c.index, c.start, c.end) for c in translated if c.content
        ]:
            raise RuntimeError(f"The cues of {file} did not all come back.")
    for count in LINES:
        (file := folder / f"{count}.txt").write_text("".join(f"{line}\n" for line in sentences[:count]))
        found[f"{count} lines"] = _translate(model, file, folder / "out.txt")
    return found


def _cues(sentences: list[str]) -> list[srt.Subtitle]:
    """Each sentence spans two cues."""
    halves = [
        " ".join(half)
        for words in map(str.split, sentences)
        for half in (words[: len(words) // 2], words[len(words) // 2 :])
    ]
    return [
        srt.Subtitle(n, timedelta(seconds=2 * n), timedelta(seconds=2 * n + 1.8), text)
        for n, text in enumerate(halves, 1)
    ]


def _translate(model: Path, file: Path, out: Path) -> dict[str, float]:
    started = perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "hf_mlmt", "translate", model, "--input", file, "--output", out])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"mlmt translate failed on {file}.")
    return {"seconds": round(perf_counter() - started, 1), "peak MiB": usage.ru_maxrss >> 10}
