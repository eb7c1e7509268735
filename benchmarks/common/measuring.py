"""Timing side by side. The systems take turns, so that changes in the machine's speed affect all of them."""

import json
import platform
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any, TypeVar

import torch

from hf_mlmt.hardware import has_fast_bfloat16
from hf_mlmt.storage.atomic import write_text

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
FAST_BFLOAT16 = has_fast_bfloat16(DEVICE)
PRECISIONS = ["float32", "bfloat16"] if FAST_BFLOAT16 else ["float32"]

Turn = Callable[[], float]  # A turn does some work, and returns how much.
Result = dict[str, Any]  # What is written as JSON.
T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    data: Path  # the folder with the corpora
    runs: Path  # the folder for trained models
    repeats: int  # the number of rounds of a short comparison


def clock() -> float:
    """Return the time in seconds, once the device has finished its work."""
    if DEVICE.type != "cpu":
        torch.accelerator.synchronize()
    return perf_counter()


def measure_speeds(turns: Mapping[str, Turn], repeats: int) -> dict[str, list[float]]:
    """Return each system's work per second in each round."""
    speeds: dict[str, list[float]] = {name: [] for name in turns}
    for _ in range(repeats):
        for name, turn in turns.items():
            started = clock()
            work = turn()
            speeds[name].append(work / (clock() - started))
    return speeds


def median_and_range(values: list[float]) -> dict[str, float]:
    """Summarise the rounds, to four significant digits."""
    summary = {"median": median(values), "least": min(values), "most": max(values)}
    return {name: float(f"{value:.4g}") for name, value in summary.items()}


def ratio(numerators: list[float], denominators: list[float]) -> dict[str, float]:
    """Divide within each round, and summarise the rounds."""
    rounds = zip(numerators, denominators, strict=True)
    return median_and_range([numerator / denominator for numerator, denominator in rounds])


def cached(file: Path, measure: Callable[[], T]) -> T:
    """Measure only if the file has no result yet, so that an interrupted benchmark resumes."""
    if not file.exists():
        write_text(file, json.dumps(measure()))
    return json.loads(file.read_text())


def in_own_process(function: Callable[..., T], *arguments: object) -> T:
    """Call a function in a new process, so that the peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def peak_mib(process: int | str = "self") -> int:
    """Return the peak resident memory, including the pages of mapped files. This works only on Linux."""
    return status_mib("VmHWM", process)


def status_mib(name: str, process: int | str) -> int:
    """Return one of Linux's figures of a process's memory. A process that has ended has none, which gives 0."""
    status = Path(f"/proc/{process}/status").read_text()
    words = status.partition(f"{name}:")[2].split()
    return int(words[0]) // 1024 if words else 0


def hardware() -> Result:
    return {
        "cpu": _processor_name(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "threads": torch.get_num_threads(),
        "device": torch.cuda.get_device_name() if DEVICE.type == "cuda" else DEVICE.type,
        "native bfloat16": FAST_BFLOAT16,
        "versions": {package: version(package) for package in ("torch", "transformers")},
    }


def _processor_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    if cpuinfo.exists():
        for line in cpuinfo.read_text().splitlines():
            if "model name" in line:
                return line.partition(": ")[2]
    return platform.processor()
