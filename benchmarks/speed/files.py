"""Time and memory of `mlmt translate --input` as a file grows tenfold. This works only on Linux."""

import os
import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from time import perf_counter

import srt

from benchmarks.common.measuring import Options, Result
from benchmarks.common.multi30k import PAIR, tiny_model
from benchmarks.common.workload import write_lines
from hf_mlmt import load_corpus

SIZES = (2, 1000, 10_000)  # in cues or lines; the smallest times the start of the program


def run(options: Options) -> Result:
    model = tiny_model(options)
    sentences, _ = load_corpus(options.data / "multi30k", str(PAIR))["train"].texts(range(max(SIZES)))
    folder = options.runs / "files"
    folder.mkdir(parents=True, exist_ok=True)
    result = {}
    for size in SIZES:
        cues = _two_cues_each(sentences[: size // 2])
        file = folder / f"{size}.srt"
        file.write_text(srt.compose(cues))
        out = folder / "out.srt"
        result[f"{size} cues"] = _measure(model, file, out)
        if _timings(list(srt.parse(out.read_text()))) != _timings(cues):
            raise RuntimeError(f"The cues of {file} did not all come back.")
    for size in SIZES:
        file = folder / f"{size}.txt"
        write_lines(file, sentences[:size])
        result[f"{size} lines"] = _measure(model, file, folder / "out.txt")
    return result


def _two_cues_each(sentences: list[str]) -> list[srt.Subtitle]:
    halves = []
    for sentence in sentences:
        words = sentence.split()
        middle = len(words) // 2
        halves += [" ".join(words[:middle]), " ".join(words[middle:])]
    cues = []
    for number, text in enumerate(halves, 1):
        start = timedelta(seconds=2 * number)
        cues.append(srt.Subtitle(number, start, start + timedelta(seconds=1.8), text))
    return cues


def _timings(cues: list[srt.Subtitle]) -> list[tuple[int, timedelta, timedelta]]:
    return [(cue.index, cue.start, cue.end) for cue in cues if cue.content]


def _measure(model: Path, file: Path, out: Path) -> dict[str, float]:
    started = perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "hf_mlmt", "translate", model, "--input", file, "--output", out])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"mlmt translate failed on {file}.")
    return {"seconds": round(perf_counter() - started, 1), "peak MiB": usage.ru_maxrss // 1024}
