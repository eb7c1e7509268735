"""Peak memory of training at the base size, against stock Marian."""

import resource
import sys
from collections import defaultdict
from itertools import islice

import torch

from benchmarks.common.learner import BATCH_TOKENS, Learner
from benchmarks.common.measuring import (
    DEVICE,
    FAST_BFLOAT16,
    Options,
    Result,
    in_own_process,
    median_and_range,
    peak_mib,
    ratio,
)
from benchmarks.common.stock import marian_like
from benchmarks.common.workload import ROMANCE_PAIRS, Workload
from hf_mlmt.data.batching.encoded import Batch
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.settings.defaults.size import shape_of

STEPS = 3
ROUNDS = 2
MODELS = {"stock": marian_like, "ours": MlmtForConditionalGeneration}


def run(options: Options) -> Result:
    workload = Workload(options.data / "ted", ROMANCE_PAIRS, 8000)
    config = workload.config(**shape_of("base"), dropout=0.1)
    config.vocab_size = 32000  # Memory depends on the vocabulary's size, and not on which ids occur.
    batches = workload.bucketed_batches(BATCH_TOKENS)
    whole_process = defaultdict(list)
    above_libraries = defaultdict(list)
    for _ in range(ROUNDS):
        round_batches = list(islice(batches, STEPS))
        for system in MODELS:
            before, after = in_own_process(_train, system, config, round_batches)
            whole_process[system].append(after)
            above_libraries[system].append(after - before)
    return {"MiB of the process": _compare(whole_process), "MiB above the loaded libraries": _compare(above_libraries)}


def _compare(peaks: dict[str, list[float]]) -> Result:
    return {
        "stock": median_and_range(peaks["stock"]),
        "ours": median_and_range(peaks["ours"]),
        "ours over stock": ratio(peaks["ours"], peaks["stock"]),
    }


def _train(system: str, config: MlmtConfig, batches: list[Batch]) -> tuple[float, float]:
    """Return the peak memory before the model is built, and after it is trained."""
    before = _peak_mib()
    learner = Learner(MODELS[system](config), FAST_BFLOAT16)
    for batch in batches:
        learner.step(batch)
    return before, _peak_mib()


def _peak_mib() -> float:
    if DEVICE.type != "cpu":
        return torch.accelerator.max_memory_allocated() / 2**20
    if sys.platform == "linux":
        return peak_mib()  # On Linux, getrusage starts at the peak of the parent process.
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
