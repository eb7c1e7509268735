"""The throughput and the memory of `mlmt serve`, against `mlmt translate` on a file. This works only on Linux.

python -m benchmarks.speed.serving MODEL FILE --from en --to de
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.common.measuring import Options, Result, hardware, measure_speeds, median_and_range, ratio, status_mib
from benchmarks.common.multi30k import PAIR, tiny_model, training_lines
from benchmarks.common.stock import T5_SMALL
from hf_mlmt.allocator import keep_freed_memory
from hf_mlmt.model.text.faults import Place, TranslationWarning
from hf_mlmt.model.text.segments import Segment
from hf_mlmt.serving.access import KEY_VARIABLE
from hf_mlmt.translation.opened import OpenedModel, Translating

CLIENTS = 32
SENTENCES = 1000  # in the file, and in each round of the clients
T5_SENTENCES = 256
SHARE_ONE_AT_A_TIME = 8  # A single client sends every eighth of them.
REQUESTS = 10_000
MEMORY_READINGS = 10


@dataclass
class _Clients:
    """Clients that each keep one connection, and send a sentence as soon as their last is answered.

    They write HTTP themselves, since a library would take much of the CPU that the server needs.
    """

    port: int
    source: str
    target: str
    errors: int = 0

    def send(self, sentences: Sequence[str], clients: int) -> float:
        async def run_all() -> None:
            remaining = iter(sentences)
            await asyncio.gather(*(self._run_one(remaining) for _ in range(clients)))

        asyncio.run(run_all())
        return _characters(sentences)

    async def _run_one(self, sentences: Iterator[str]) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        for sentence in sentences:
            body = json.dumps({"q": sentence, "source": self.source, "target": self.target}).encode()
            writer.write(
                b"POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
            )
            head = await reader.readuntil(b"\r\n\r\n")
            length = head.partition(b"content-length: ")[2].split()[0]
            answer = json.loads(await reader.readexactly(int(length)))
            self.errors += "translatedText" not in answer
        writer.close()


def run(options: Options) -> Result:
    lines = training_lines(options, PAIR.src)
    tiny = str(tiny_model(options))
    return {
        "t5-small": measure(T5_SMALL, lines, *PAIR, options.repeats, T5_SENTENCES, requests=0),
        "A tiny model from nothing": measure(tiny, lines, *PAIR, options.repeats, SENTENCES, REQUESTS),
    }


def measure(model: str, lines: list[str], source: str, target: str, repeats: int, size: int, requests: int) -> Result:
    """Time `size` lines in each round, and then follow the server's memory over a number of requests."""
    sentences = lines[:size]
    # This is the work of `mlmt translate --input`, without the start of the program and the opening of the model.
    translator = OpenedModel(model, Translating(), shows_progress=True).for_pair(source, target)
    segments = [Segment(line, translator.target, Place("Line", 1), translator.source) for line in sentences]

    def translate_file() -> float:
        list(translator.translate(segments))
        return _characters(sentences)

    with _serving(model) as (process, port):
        clients = _Clients(port, source, target)
        clients.send(sentences[:CLIENTS], CLIENTS)  # The first request opens the pair.
        turns = {
            "one at a time": lambda: clients.send(sentences[::SHARE_ONE_AT_A_TIME], 1),
            "clients": lambda: clients.send(sentences, CLIENTS),
            "file": translate_file,
        }
        speeds = measure_speeds(turns, repeats)
        memory = [status_mib("VmRSS", process)]
        further_lines = cycle(lines[size:] + sentences)
        for _ in range(MEMORY_READINGS):
            clients.send(list(islice(further_lines, requests // MEMORY_READINGS)), CLIENTS)
            memory.append(status_mib("VmRSS", process))
    return {
        "clients": CLIENTS,
        "sentences": len(sentences),
        "characters per second": {name: median_and_range(values) for name, values in speeds.items()},
        "times one at a time": ratio(speeds["clients"], speeds["one at a time"]),
        "share of a file's speed": ratio(speeds["clients"], speeds["file"]),
        "requests": requests,
        "MiB before them and after each tenth": memory,
        "memory at the end over the first tenth": round(memory[-1] / memory[1], 3),
        "errors": clients.errors,
    }


@contextmanager
def _serving(model: str) -> Iterator[tuple[int, int]]:
    """Run `mlmt serve`, and yield its process id and its port."""
    command = [sys.executable, "-m", "hf_mlmt", "serve", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | {KEY_VARIABLE: ""}) as server:
        try:
            for line in server.stderr or ():
                if address := re.search(r"http://127\.0\.0\.1:(\d+)", line):
                    yield server.pid, int(address[1])
                    return
                print(line, end="", file=sys.stderr)
            raise RuntimeError("mlmt serve did not start.")
        finally:
            server.terminate()


def _characters(sentences: Sequence[str]) -> int:
    return sum(map(len, sentences))


def main(
    model: str,
    file: Annotated[Path, typer.Argument(help="Sentences in the source language, one on each line.")],
    source: Annotated[str, typer.Option("--from")] = PAIR.src,
    target: Annotated[str, typer.Option("--to")] = PAIR.tgt,
    repeats: Annotated[int, typer.Option(min=1, help="The number of timed rounds.")] = 3,
    sentences: Annotated[int, typer.Option(min=1, help="The sentences in each round.")] = SENTENCES,
    requests: Annotated[int, typer.Option(min=0, help="The requests over which memory is followed.")] = REQUESTS,
) -> None:
    """Measure any model, and print the result. Nothing else should run on the machine meanwhile."""
    keep_freed_memory()
    warnings.simplefilter("ignore", TranslationWarning)
    lines = file.read_text(encoding="utf-8").splitlines()
    result = measure(model, lines, source, target, repeats, sentences, requests)
    print(json.dumps({"hardware": hardware(), **result}, indent=1))


if __name__ == "__main__":
    typer.run(main)
