"""What the toolkits have in common: an environment, and text that is already cut into our pieces."""

import re
import subprocess
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar

import yaml

from benchmarks.workload import Workload


@dataclass(frozen=True)
class Setup:
    """A baseline's recipe."""

    width: int
    ffn: int
    learning_rate: float
    dropout: float
    encoder_layers: int = 3
    decoder_layers: int = 2
    batch_tokens: int = 1536
    bfloat16: bool = False


@dataclass(frozen=True)
class Report:
    """A line of a toolkit's log."""

    step: int
    seconds: float  # since training began
    tokens_per_second: float


class Toolkit(ABC):
    name: ClassVar[str]
    version: ClassVar[str]
    also: ClassVar[tuple[str, ...]]  # what it imports and does not declare

    def __init__(self, folder: Path, workload: Workload) -> None:
        self.environment, self.text, self.workload = (folder / self.name).resolve(), folder.resolve() / "text", workload

    def prepare(self) -> None:
        if not (installed := self.environment / ".installed").exists():
            subprocess.run([sys.executable, "-m", "venv", self.environment], check=True)
            wanted = [f"torch=={version('torch').partition('+')[0]}", f"{self.name}=={self.version}", *self.also]
            subprocess.run([self.environment / "bin/pip", "install", "--quiet", *wanted], check=True)
            installed.touch()
        self.text.mkdir(exist_ok=True)
        tokenizer = self.workload.tokenizer
        pieces = tokenizer.convert_ids_to_tokens(range(4, len(tokenizer)))  # each toolkit adds its special tokens
        write_lines(self.text / "vocabulary", pieces)
        for pair in self.workload.corpus.pairs:
            rows = zip(*map(self.cut, self.workload.texts("train", pair)), strict=True)
            kept = [row for row in rows if max(side.count(" ") for side in row) < 254]  # as data.max_length does
            for column, side in enumerate(("src", "tgt")):
                write_lines(self.text / f"{pair.src}.{side}", [row[column] for row in kept])

    def cut(self, texts: list[str]) -> list[str]:
        return [" ".join(self.workload.tokenizer.tokenize(text)) for text in texts]

    def call(self, *arguments: object, config: dict[str, Any], folder: Path) -> str:
        """Runs `python ARGUMENTS CONFIG_FILE` in the environment, and returns its log."""
        folder.mkdir(parents=True, exist_ok=True)
        file, log = folder / "settings.yaml", folder / "log.txt"
        file.write_text(yaml.safe_dump(config))
        with log.open("w") as output:
            command = [str(part) for part in (self.environment / "bin/python", *arguments, file)]
            if subprocess.run(command, stdout=output, stderr=subprocess.STDOUT).returncode:
                raise RuntimeError(f"{self.name} failed; see {log}.")
        return log.read_text()

    @abstractmethod
    def train(self, setup: Setup, steps: int, snapshots: int, out: Path) -> list[Report]: ...


def read_reports(log: str, start_line: re.Pattern[str], step_line: re.Pattern[str]) -> list[Report]:
    """`start_line` captures a time, and `step_line` a time, a step and tokens per second."""
    start = datetime.fromisoformat(start_line.findall(log)[0])
    return [
        Report(int(step), (datetime.fromisoformat(time) - start).total_seconds(), float(speed))
        for time, step, speed in step_line.findall(log)
    ]


def write_lines(path: Path, lines: list[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
