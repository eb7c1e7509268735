"""`python -m benchmarks.gpu`: training at the base size beside a tuned stock Marian, on generated sentences."""

import gc
import random
from collections.abc import Iterator
from itertools import cycle
from typing import Any

import torch

from benchmarks.common.learner import Learner, training_turn
from benchmarks.common.measuring import DEVICE, FAST_BFLOAT16, PRECISIONS, hardware, measure_speeds
from benchmarks.common.stock import marian_like
from benchmarks.common.workload import PAD_ID
from hf_mlmt.data.batching.encoded import Batch, Example, collate
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.settings.defaults.size import shape_of

VOCAB_SIZE = 32_000
BATCH_TOKENS = 8192
EOS_ID = 3
TAG_ID = 4
ROUNDS = 3
# Each system is a way to build the model, and an optimizer.
SYSTEMS = {
    "stock Marian": (marian_like, "adamw"),
    "ours, AdamW": (MlmtForConditionalGeneration, "adamw"),
    "ours, Muon": (MlmtForConditionalGeneration, "muon"),
}


def main() -> None:
    if DEVICE.type != "cuda":
        print("There is no CUDA GPU, so nothing is measured.")
        return
    # hf_mlmt's model turns this off too. Otherwise stock's attention would plan again for each shape.
    torch.backends.cuda.enable_cudnn_sdp(False)
    shape: dict[str, Any] = shape_of("base")
    result = compare(MlmtConfig(vocab_size=VOCAB_SIZE, language_tags={"de": TAG_ID}, **shape), BATCH_TOKENS)
    print(f"{hardware()['device']}, in {PRECISIONS[-1]}")
    for name, figures in result.items():
        speed = figures["speed"]
        over_stock = speed / result["stock Marian"]["speed"]
        print(
            f"{name:14}{speed:10,.0f} target tokens per second ({over_stock:.2f} times stock) {figures['MiB']:7,} MiB"
        )


def compare(config: MlmtConfig, batch_tokens: int) -> dict[str, dict[str, float]]:
    """Return each system's speed and peak GPU memory. They run one at a time, so that each peak is its own."""
    result = {}
    for name, (build_model, optimizer) in SYSTEMS.items():
        model = build_model(config)
        if DEVICE.type == "cuda":
            torch.cuda.reset_peak_memory_stats()
        learner = Learner(model, FAST_BFLOAT16, optimizer)
        turn = training_turn(learner, generated_batches(config.vocab_size, batch_tokens))
        speed = max(measure_speeds({name: turn}, ROUNDS)[name])
        peak = torch.cuda.max_memory_allocated() // 2**20 if DEVICE.type == "cuda" else 0
        result[name] = {"speed": speed, "MiB": peak}
        del model, learner, turn
        gc.collect()
    return result


def generated_batches(vocab_size: int, batch_tokens: int) -> Iterator[Batch]:
    """Return endless batches. Each has sentences of about one length, as bucketing makes them, so their shapes vary."""
    rng = random.Random(0)

    def sentence(longest: int) -> list[int]:
        length = rng.randint(longest * 3 // 4, longest)
        return [*rng.choices(range(TAG_ID + 1, vocab_size), k=length), EOS_ID]

    lengths = [rng.randint(8, 60) for _ in range(150)]
    batches = []
    for length in lengths:
        examples = [Example([TAG_ID, *sentence(length)], sentence(length)) for _ in range(batch_tokens // length)]
        batches.append(collate(examples, PAD_ID))
    return cycle(batches)


if __name__ == "__main__":
    main()
