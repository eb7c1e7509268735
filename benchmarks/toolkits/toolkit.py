"""What the toolkits have in common: an environment, and text that is already split into hf_mlmt's subwords."""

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

from benchmarks.common.workload import Workload, write_lines

SPECIAL_TOKENS = 4  # The vocabulary begins with these, and each toolkit adds its own instead.
MOST_SUBWORDS = 254  # With the tag and `</s>`, this is the default of `data.max_length`.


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
    undeclared_dependencies: ClassVar[tuple[str, ...]]

    def __init__(self, folder: Path, workload: Workload) -> None:
        self.environment = (folder / self.name).resolve()
        self.text = folder.resolve() / "text"
        self.workload = workload

    def prepare(self) -> None:
        self._install()
        self._write_text()

    def _install(self) -> None:
        marker = self.environment / ".installed"
        if marker.exists():
            return
        torch_version = version("torch").partition("+")[0]
        packages = [f"torch=={torch_version}", f"{self.name}=={self.version}", *self.undeclared_dependencies]
        subprocess.run([sys.executable, "-m", "venv", self.environment], check=True)
        subprocess.run([self.environment / "bin/pip", "install", "--quiet", *packages], check=True)
        marker.touch()

    def _write_text(self) -> None:
        self.text.mkdir(exist_ok=True)
        tokenizer = self.workload.tokenizer
        subwords = tokenizer.convert_ids_to_tokens(range(SPECIAL_TOKENS, len(tokenizer)))
        write_lines(self.text / "vocabulary", subwords)
        for pair in self.workload.corpus.pairs:
            sources, targets = self.workload.texts("train", pair)
            rows = zip(self.tokenize(sources), self.tokenize(targets), strict=True)
            kept_rows = [row for row in rows if all(len(side.split(" ")) <= MOST_SUBWORDS for side in row)]
            write_lines(self.text / f"{pair.src}.src", [source for source, _ in kept_rows])
            write_lines(self.text / f"{pair.src}.tgt", [target for _, target in kept_rows])

    def tokenize(self, texts: list[str]) -> list[str]:
        """Return each text as its subwords, with spaces between them."""
        return [" ".join(self.workload.tokenizer.tokenize(text)) for text in texts]

    def call(self, *arguments: object, config: dict[str, Any], folder: Path) -> str:
        """Run `python ARGUMENTS CONFIG_FILE` in the environment, and return its log."""
        folder.mkdir(parents=True, exist_ok=True)
        file = folder / "settings.yaml"
        log = folder / "log.txt"
        file.write_text(yaml.safe_dump(config))
        with log.open("w") as output:
            command = [str(part) for part in (self.environment / "bin/python", *arguments, file)]
            if subprocess.run(command, stdout=output, stderr=subprocess.STDOUT).returncode:
                raise RuntimeError(f"{self.name} failed; see {log}.")
        return log.read_text()

    @abstractmethod
    def train(self, setup: Setup, steps: int, snapshots: int, out: Path) -> list[Report]: ...


def read_reports(log: str, start_line: re.Pattern[str], step_line: re.Pattern[str]) -> list[Report]:
    """Parse a log. `start_line` captures a time, and `step_line` a time, a step and the tokens per second."""
    start = datetime.fromisoformat(start_line.findall(log)[0])
    return [
        Report(int(step), (datetime.fromisoformat(time) - start).total_seconds(), float(speed))
        for time, step, speed in step_line.findall(log)
    ]
