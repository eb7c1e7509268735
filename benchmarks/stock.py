"""Stock Marian, and a training step for it and for our model."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch.nn import functional as F
from transformers import MarianConfig, MarianMTModel

from benchmarks.measuring import DEVICE
from benchmarks.workload import Batch, target_tokens
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.model.text.ids import one_line
from hf_mlmt.training import shards
from hf_mlmt.training.optim.muon import build_optimizer

_SAME = re.compile(r"vocab_size|d_model|(en|de)coder_(layers|ffn_dim|attention_heads)|\w*dropout|\w+_token_id")


def marian_like(config: MlmtConfig) -> Any:
    """Stock Marian of the same shape, with ReLU, which is its quickest activation."""
    same = {name: value for name, value in config.to_dict().items() if _SAME.fullmatch(name)}
    stock = MarianConfig(**same, activation_function="relu", scale_embedding=True, forced_eos_token_id=None)
    return MarianMTModel(stock).to(DEVICE)


class Learner:
    """A bare loop's step: what a trainer adds would be the same for both models."""

    def __init__(self, model: Any, bfloat16: bool, muon: bool = False) -> None:
        self.model, self.bfloat16 = model.to(DEVICE).train(), bfloat16
        self.optimizer = build_optimizer(model, "muon" if muon else "adamw", bfloat16, 0.1, lr=1e-3, betas=(0.9, 0.98))

    def backward(self, batch: Batch) -> None:
        self.model.zero_grad()
        if isinstance(self.model, MlmtForConditionalGeneration) and DEVICE.type == "cpu":
            shards.backward(self.model, batch, partial(self._loss, tokens=target_tokens(batch)))
        else:
            self._loss(batch).backward()

    def _loss(self, batch: Batch, tokens: int | None = None) -> torch.Tensor:
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=self.bfloat16):
            if isinstance(self.model, MlmtForConditionalGeneration):
                return self.model(
                    **self.model.packed_inputs(**batch), num_items_in_batch=tokens, label_smoothing=0.1
                ).loss
            inputs = {name: tensor.to(DEVICE) for name, tensor in batch.items() if name != "language_ids"}
            labels = inputs.pop("labels")  # given to the model, they would cost a second, unsmoothed loss
            shifted = self.model.prepare_decoder_input_ids_from_labels(labels)
            logits = self.model(**inputs, decoder_input_ids=shifted, use_cache=False).logits
            return F.cross_entropy(logits.flatten(0, 1), labels.flatten(), label_smoothing=0.1)

    def update(self) -> None:
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()

    def step(self, batch: Batch) -> None:
        self.backward(batch)
        self.update()


def translate_sorted(model: Any, tokenizer: Any, before: Sequence[int], size: int, texts: list[str]) -> list[str]:
    """Plain `generate` at beam 5 on batches of `size` sentences, sorted by length, with our limit on the output.

    `before` is the tag or the prefix.
    """
    sources = [[*before, *ids] for ids in tokenizer(texts)["input_ids"]]
    order = sorted(range(len(sources)), key=lambda index: len(sources[index]))
    outputs: dict[int, list[int]] = {}
    for start in range(0, len(order), size):
        rows = [torch.tensor(sources[index]) for index in order[start : start + size]]
        ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True).to(DEVICE)
        found = model.generate(ids, attention_mask=(ids != 0).long(), num_beams=5, max_length=3 * ids.shape[1] + 21)
        outputs |= dict(zip(order[start : start + size], found.tolist(), strict=True))
    as_written = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
    return [one_line(tokenizer.decode(outputs[index], **as_written)) for index in range(len(sources))]
