"""Peak memory of training at the base size, each measurement in a process of its own."""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from typing import Any

import torch

from benchmarks.measuring import DEVICE, Options, peak_mib, ratio, spread
from benchmarks.stock import Learner, marian_like
from benchmarks.training import TOKENS
from benchmarks.workload import ROMANCE, Batch, Workload
from hf_mlmt.hardware import has_fast_bfloat16
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.settings.defaults.size import shape_of

STEPS, REPEATS = 3, 2
MODELS = {"stock": marian_like, "ours": MlmtForConditionalGeneration}


def run(options: Options) -> dict[str, Any]:
    workload = Workload(options.data / "ted", ROMANCE, 8000)
    config, batches = workload.config(**shape_of("base"), dropout=0.1), workload.bucketed(TOKENS)
    config.vocab_size = 32000  # the ids do not matter to memory
    whole: dict[str, list[float]] = {name: [] for name in MODELS}
    added: dict[str, list[float]] = {name: [] for name in MODELS}
    for _ in range(REPEATS):
        same = list(islice(batches, STEPS))
        for name in MODELS:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                before, after = process.submit(_train, name, config, same).result()
            whole[name].append(after)
            added[name].append(after - before)
    return {
        title: {name: spread(found[name]) for name in MODELS}
        | {"ours over stock": ratio(found["ours"], found["stock"])}
        for title, found in {"MiB of the process": whole, "MiB above the loaded libraries": added}.items()
    }


def _train(name: str, config: MlmtConfig, batches: list[Batch]) -> tuple[float, float]:
    before = _peak()
    learner = Learner(MODELS[name](config), has_fast_bfloat16(DEVICE))
    for batch in batches:
        learner.step(batch)
    return before, _peak()


def _peak() -> float:
    if DEVICE.type != "cpu":
        return torch.accelerator.max_memory_allocated() / 2**20
    if sys.platform == "linux":  # there, getrusage starts at the peak of the parent process
        return peak_mib()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
