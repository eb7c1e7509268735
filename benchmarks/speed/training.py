"""Training tokens per second, against stock Marian and against the machine's peak."""

from collections.abc import Iterator
from itertools import islice

import torch

from benchmarks.common.learner import BATCH_TOKENS, Learner, training_turn
from benchmarks.common.measuring import (
    DEVICE,
    PRECISIONS,
    Options,
    Result,
    Turn,
    measure_speeds,
    median_and_range,
    ratio,
)
from benchmarks.common.stock import marian_like
from benchmarks.common.workload import ROMANCE_PAIRS, Workload, target_tokens
from hf_mlmt.data.batching.encoded import Batch
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.settings.defaults.size import shape_of


def run(options: Options) -> Result:
    workload = Workload(options.data / "ted", ROMANCE_PAIRS, 8000)
    config = workload.config(**shape_of("small"), dropout=0.1)
    usual_learner = Learner(marian_like(config), bfloat16=False)
    turns = {"usual": training_turn(usual_learner, workload.random_batches(BATCH_TOKENS))}
    for precision in PRECISIONS:
        models = {"stock": marian_like(config), "ours": MlmtForConditionalGeneration(config)}
        for system, model in models.items():
            learner = Learner(model, bfloat16=precision == "bfloat16")
            turns[f"{system} {precision}"] = training_turn(learner, workload.bucketed_batches(BATCH_TOKENS))
        turns[f"peak {precision}"] = _matrix_product_turn(getattr(torch, precision))
    turns["loading alone"] = _loading_turn(config, workload.bucketed_batches(BATCH_TOKENS))
    speeds = measure_speeds(turns, options.repeats)

    sample_batches = list(islice(workload.bucketed_batches(BATCH_TOKENS), 100))
    gigaflops_per_token = _gigaflops_per_token(config, sample_batches)
    peaks = {}
    over_stock = {}
    share_of_peak = {}
    for precision in PRECISIONS:
        ours = speeds[f"ours {precision}"]
        peak = speeds.pop(f"peak {precision}")
        peaks[precision] = median_and_range(peak)
        over_stock[precision] = ratio(ours, speeds[f"stock {precision}"])
        share_of_peak[precision] = ratio([gigaflops_per_token * speed for speed in ours], peak)
    return {
        "tokens per second": {name: median_and_range(rounds) for name, rounds in speeds.items()},
        "peak GFLOP/s": peaks,
        "ours over the usual set-up": ratio(speeds[f"ours {PRECISIONS[-1]}"], speeds["usual"]),
        "ours over stock at its best": over_stock,
        "our share of the peak": share_of_peak,
    }


def _matrix_product_turn(dtype: torch.dtype) -> Turn:
    """Return a turn whose speed is the machine's peak, in GFLOP/s."""
    size = 1536 if DEVICE.type == "cpu" else 8192
    products = 10 if DEVICE.type == "cpu" else 20
    left = torch.randn(size, size, dtype=dtype, device=DEVICE)
    right = torch.randn_like(left)
    out = torch.empty_like(left)

    def turn() -> float:
        for _ in range(products):
            torch.mm(left, right, out=out)
        return products * 2 * size**3 / 1e9

    turn()
    return turn


def _loading_turn(config: MlmtConfig, batches: Iterator[Batch]) -> Turn:
    """Return a turn that loads and packs batches without training on them."""
    model = MlmtForConditionalGeneration(config)
    model.to(DEVICE)

    def turn() -> float:
        tokens = 0
        for batch in islice(batches, 100):
            model.packed_inputs(**batch)
            tokens += target_tokens(batch)
        return tokens

    return turn


def _gigaflops_per_token(config: MlmtConfig, batches: list[Batch]) -> float:
    """Count the forward and backward passes through the weight matrices, without padding or attention scores."""
    width = config.d_model
    encoder_weights = config.encoder_layers * width * (4 * width + 2 * config.encoder_ffn_dim)
    cross_key_value_weights = config.decoder_layers * width * 2 * width  # Source tokens pass through these.
    decoder_weights = config.decoder_layers * width * (6 * width + 2 * config.decoder_ffn_dim)
    output_weights = width * config.vocab_size

    source_tokens = sum(int(batch["attention_mask"].sum()) for batch in batches)
    sources_per_target = source_tokens / sum(map(target_tokens, batches))
    weights = sources_per_target * (encoder_weights + cross_key_value_weights) + decoder_weights + output_weights
    return 6 * weights / 1e9  # A weight costs two operations forward and four backward.
