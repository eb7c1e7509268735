"""`python -m benchmarks.gpu`: training at `base` beside stock Marian at its best, on generated sentences."""

import gc
import random
from collections.abc import Iterator
from typing import Any

import torch

from benchmarks.measuring import DEVICE, hardware, rates
from benchmarks.stock import Learner, marian_like
from benchmarks.training import stepping
from hf_mlmt.data.batching.encoded import Batch, Example, collate
from hf_mlmt.hardware import has_fast_bfloat16
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.settings.defaults.size import shape_of

PIECES, TOKENS, TAG = 32_000, 8192, 4


def batches(pieces: int, tokens: int) -> Iterator[Batch]:
    """Each batch has sentences of about one length, as bucketing makes them, and so a shape of its own."""
    rng = random.Random(0)

    def sentence(length: int) -> list[int]:
        return [*rng.choices(range(TAG + 1, pieces), k=rng.randint(length * 3 // 4, length)), 3]

    lengths = [rng.randint(8, 60) for _ in range(150)]
    made = [collate([Example([TAG, *sentence(n)], sentence(n)) for _ in range(tokens // n)], 0) for n in lengths]
    while True:
        yield from made


def compare(config: MlmtConfig, tokens: int) -> dict[str, dict[str, float]]:
    """One model at a time, so that the peak memory is its own."""
    found = {}
    for name, is_ours, muon in [
        ("stock Marian", False, False),
        ("ours, AdamW", True, False),
        ("ours, Muon", True, True),
    ]:
        model: Any = MlmtForConditionalGeneration(config) if is_ours else marian_like(config)
        if DEVICE.type == "cuda":
            torch.cuda.reset_peak_memory_stats()
        turn = stepping(Learner(model, has_fast_bfloat16(DEVICE), muon), batches(config.vocab_size, tokens))
        speed = max(rates({name: turn}, 3)[name])
        found[name] = {"speed": speed, "MiB": torch.cuda.max_memory_allocated() >> 20 if DEVICE.type == "cuda" else 0}
        del model, turn
        gc.collect()
    return found


def main() -> None:
    if DEVICE.type != "cuda":
        print("There is no CUDA GPU, so nothing is measured.")
        return
    torch.backends.cuda.enable_cudnn_sdp(False)  # as in our model, or stock's attention would plan again for each shape
    found = compare(MlmtConfig(vocab_size=PIECES, language_tags={"de": TAG}, **shape_of("base")), TOKENS)  # type: ignore[arg-type]
    print(f"{hardware()['device']}, in {'bfloat16' if has_fast_bfloat16(DEVICE) else 'float32'}")
    for name, one in found.items():
        times = one["speed"] / found["stock Marian"]["speed"]
        print(f"{name:14}{one['speed']:10,.0f} target tokens per second ({times:.2f} times stock) {one['MiB']:7,} MiB")


if __name__ == "__main__":
    main()
