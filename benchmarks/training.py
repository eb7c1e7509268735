"""Training tokens per second, against stock Marian and against the machine's peak."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import torch

from benchmarks.measuring import DEVICE, PRECISIONS, Options, Turn, matrix_product, rates, ratio, spread
from benchmarks.stock import Learner, marian_like
from benchmarks.workload import ROMANCE, Batch, Workload, target_tokens
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.settings.defaults.size import shape_of

TOKENS = 2048
STEPS = 3 if DEVICE.type == "cpu" else 50  # a turn


def stepping(learner: Learner, batches: Iterator[Batch], update: bool = True, steps: int = STEPS) -> Turn:
    """A turn of steps, with the loading of their batches."""

    def turn(steps: int = steps) -> float:
        tokens = 0
        for batch in islice(batches, steps):
            learner.backward(batch)
            if update:
                learner.update()
            tokens += target_tokens(batch)
        return tokens

    turn(1)
    return turn


def run(options: Options) -> dict[str, Any]:
    workload = Workload(options.data / "ted", ROMANCE, 8000)
    config = workload.config(**shape_of("small"), dropout=0.1)
    turns = {"usual": stepping(Learner(marian_like(config), False), workload.random(TOKENS))}
    for name, bfloat16 in PRECISIONS.items():
        for side, model in {"stock": marian_like(config), "ours": MlmtForConditionalGeneration(config)}.items():
            turns[f"{side} {name}"] = stepping(Learner(model, bfloat16), workload.bucketed(TOKENS))
        turns[f"peak {name}"] = matrix_product(getattr(torch, name))
    turns["loading alone"] = _loading(MlmtForConditionalGeneration(config).to(DEVICE), workload.bucketed(TOKENS))
    found, quickest = rates(turns, options.repeats), list(PRECISIONS)[-1]
    per_token = _gigaflops_per_token(config, list(islice(workload.bucketed(TOKENS), 100)))
    return {
        "tokens per second": {name: spread(values) for name, values in found.items() if "peak" not in name},
        "peak GFLOP/s": {name: spread(found[f"peak {name}"]) for name in PRECISIONS},
        "ours over the usual set-up": ratio(found[f"ours {quickest}"], found["usual"]),
        "ours over stock at its best": {n: ratio(found[f"ours {n}"], found[f"stock {n}"]) for n in PRECISIONS},
        "our share of the peak": {
            name: ratio([per_token * rate for rate in found[f"ours {name}"]], found[f"peak {name}"])
            for name in PRECISIONS
        },
    }


def _loading(model: Any, batches: Iterator[Batch]) -> Turn:
    def turn() -> float:
        tokens = 0
        for batch in islice(batches, 100):
            model.packed_inputs(**batch)
            tokens += target_tokens(batch)
        return tokens

    return turn


def _gigaflops_per_token(config: MlmtConfig, batches: list[Batch]) -> float:
    """Forward and backward through the weight matrices, for real tokens: no padding, and no attention scores."""
    width = config.d_model
    sources = sum(int(batch["attention_mask"].sum()) for batch in batches) / sum(map(target_tokens, batches))
    source = config.encoder_layers * (4 * width + 2 * config.encoder_ffn_dim) + config.decoder_layers * 2 * width
    target = config.decoder_layers * (6 * width + 2 * config.decoder_ffn_dim) + config.vocab_size
    return 6 * width * (sources * source + target) / 1e9
