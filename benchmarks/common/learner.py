"""Bare training steps, for stock Marian and for hf_mlmt's model. A trainer would add the same time to both."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch.nn import functional as F

from benchmarks.common.measuring import DEVICE, Turn
from benchmarks.common.workload import target_tokens
from hf_mlmt.data.batching.encoded import Batch
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.training import shards
from hf_mlmt.training.optim.muon import build_optimizer

BATCH_TOKENS = 2048
STEPS_PER_TURN = 3 if DEVICE.type == "cpu" else 50
LABEL_SMOOTHING = 0.1
WEIGHT_DECAY = 0.1


class Learner:
    """A model with its optimizer."""

    def __init__(self, model: Any, bfloat16: bool, optimizer: str = "adamw") -> None:
        self.model = model.to(DEVICE).train()
        self.bfloat16 = bfloat16
        self.optimizer = build_optimizer(model, optimizer, bfloat16, WEIGHT_DECAY, lr=1e-3, betas=(0.9, 0.98))

    def step(self, batch: Batch) -> None:
        self.backward(batch)
        self.update()

    def backward(self, batch: Batch) -> None:
        self.model.zero_grad()
        if not isinstance(self.model, MlmtForConditionalGeneration):
            self._stock_loss(batch).backward()
        elif DEVICE.type == "cpu":
            shards.backward(self.model, batch, partial(self._mlmt_loss, tokens=target_tokens(batch)))
        else:
            self._mlmt_loss(batch).backward()

    def update(self) -> None:
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()

    def _mlmt_loss(self, batch: Batch, tokens: int | None = None) -> torch.Tensor:
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=self.bfloat16):
            inputs = self.model.packed_inputs(**batch)
            return self.model(**inputs, num_items_in_batch=tokens, label_smoothing=LABEL_SMOOTHING).loss

    def _stock_loss(self, batch: Batch) -> torch.Tensor:
        inputs = stock_inputs(batch)
        labels = inputs.pop("labels")  # Given the labels, the model would compute a second, unsmoothed loss.
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=self.bfloat16):
            decoder_input_ids = self.model.prepare_decoder_input_ids_from_labels(labels)
            logits = self.model(**inputs, decoder_input_ids=decoder_input_ids, use_cache=False).logits
            return F.cross_entropy(logits.flatten(0, 1), labels.flatten(), label_smoothing=LABEL_SMOOTHING)


def stock_inputs(batch: Batch) -> Batch:
    """Return what a stock model takes of a batch, on the device."""
    return {name: tensor.to(DEVICE) for name, tensor in batch.items() if name != "language_ids"}


def training_turn(learner: Learner, batches: Iterator[Batch], update: bool = True, steps: int = STEPS_PER_TURN) -> Turn:
    """Warm up with one step, and return a turn that loads and trains on some batches and counts their target tokens."""

    def train(count: int) -> float:
        tokens = 0
        for batch in islice(batches, count):
            learner.backward(batch)
            if update:
                learner.update()
            tokens += target_tokens(batch)
        return tokens

    train(1)
    return partial(train, steps)
