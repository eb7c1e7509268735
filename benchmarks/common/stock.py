"""Stock Transformers models to compare with."""

import re
from collections.abc import Sequence
from typing import Any

import torch
from transformers import MarianConfig, MarianMTModel

from benchmarks.common.measuring import DEVICE
from benchmarks.common.workload import PAD_ID
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.text.ids import one_line

T5_SMALL = "google-t5/t5-small"
BEAMS = 5
_MARIAN_FIELD = re.compile(r"vocab_size|d_model|(en|de)coder_(layers|ffn_dim|attention_heads)|\w*dropout|\w+_token_id")


def marian_like(config: MlmtConfig) -> Any:
    """Build a stock Marian of the same shape. It has ReLU, which is its fastest activation."""
    fields = {name: value for name, value in config.to_dict().items() if _MARIAN_FIELD.fullmatch(name)}
    marian_config = MarianConfig(**fields, activation_function="relu", scale_embedding=True, forced_eos_token_id=None)
    return MarianMTModel(marian_config).to(DEVICE)


def translate_sorted(
    model: Any, tokenizer: Any, prefix: Sequence[int], batch_size: int, texts: list[str], beams: int = BEAMS
) -> list[str]:
    """Translate with plain `generate`, in batches that are sorted by length, and with hf_mlmt's length limit.

    `prefix` is the ids of the tag or the task prefix that goes before each source.
    """
    sources = [[*prefix, *ids] for ids in tokenizer(texts)["input_ids"]]
    order = sorted(range(len(sources)), key=lambda index: len(sources[index]))
    translations = [""] * len(sources)
    for start in range(0, len(order), batch_size):
        indices = order[start : start + batch_size]
        rows = [torch.tensor(sources[index]) for index in indices]
        input_ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=PAD_ID).to(DEVICE)
        attention_mask = (input_ids != PAD_ID).long()
        max_length = 3 * input_ids.shape[1] + 21
        outputs = model.generate(input_ids, attention_mask=attention_mask, num_beams=beams, max_length=max_length)
        for index, ids in zip(indices, outputs.tolist(), strict=True):
            text = tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
            translations[index] = one_line(text)
    return translations
