"""Timing side by side: the contestants take turns, so that a machine's moods fall on all of them."""

import platform
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import torch

from hf_mlmt.hardware import has_fast_bfloat16

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
PRECISIONS = {"float32": False} | ({"bfloat16": True} if has_fast_bfloat16(DEVICE) else {})  # is it bfloat16?
Turn = Callable[[], float]  # does some work, and says how much


@dataclass(frozen=True)
class Options:
    data: Path
    runs: Path
    repeats: int


def clock() -> float:
    if DEVICE.type != "cpu":
        torch.accelerator.synchronize()
    return perf_counter()


def rates(turns: dict[str, Turn], repeats: int) -> dict[str, list[float]]:
    """Each contestant's work per second, in each round."""
    found: dict[str, list[float]] = {name: [] for name in turns}
    for _ in range(repeats):
        for name, turn in turns.items():
            started = clock()
            work = turn()
            found[name].append(work / (clock() - started))
    return found


def spread(values: list[float]) -> dict[str, float]:
    summary = {"median": median(values), "least": min(values), "most": max(values)}
    return {name: float(f"{value:.4g}") for name, value in summary.items()}


def ratio(ours: list[float], theirs: list[float]) -> dict[str, float]:
    """Taken within each round."""
    return spread([a / b for a, b in zip(ours, theirs, strict=True)])


def matrix_product(dtype: torch.dtype) -> Turn:
    """Its rate is the machine's peak, in GFLOP/s."""
    size, times = (1536, 10) if DEVICE.type == "cpu" else (8192, 20)
    a, b, out = (torch.randn(size, size, dtype=dtype, device=DEVICE) for _ in range(3))

    def turn() -> float:
        for _ in range(times):
            torch.mm(a, b, out=out)
        return times * 2 * size**3 / 1e9

    turn()
    return turn


def peak_mib(process: int | str = "self") -> int:
    """Resident memory, with the pages of mapped files. Linux only."""
    return int(Path(f"/proc/{process}/status").read_text().partition("VmHWM:")[2].split()[0]) >> 10


def hardware() -> dict[str, Any]:
    name, info = platform.processor(), Path("/proc/cpuinfo")
    if info.exists():
        name = next((line.partition(": ")[2] for line in info.read_text().splitlines() if "model name" in line), name)
    return {
        "cpu": name,
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "threads": torch.get_num_threads(),
        "device": torch.cuda.get_device_name() if DEVICE.type == "cuda" else DEVICE.type,
        "native bfloat16": has_fast_bfloat16(DEVICE),
        "versions": {package: version(package) for package in ("torch", "transformers")},
    }
