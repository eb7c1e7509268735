"""Running a model over given translations, for its attention or for their log-probabilities."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..sharing.packing import IGNORE
from .batches import encoder_inputs
from .halving import Halving
from .hypotheses import Attend, Source, Weigh
from .lengths import length_batches

FORCED_BATCH_TOKENS = 1000

_Forced = TypeVar("_Forced")


def attention_of(model: Any) -> Attend | None:
    """Return the function that gives a torch model's attention. The GNMT baseline has none."""
    return None if model.config.is_recurrent else partial(_in_batches, _cross_attention, model)


def log_probabilities_of(model: Any) -> Weigh:
    """Return the function that gives a torch model's log-probability of each label."""
    return partial(_in_batches, _log_probabilities, model)


@torch.inference_mode()
def _in_batches(
    run: Callable[[Any, dict[str, Any], Tensor], list[_Forced]],
    model: Any,
    sources: list[Source],
    labels: list[list[int]],
) -> list[_Forced]:
    def run_batch(batch: list[int]) -> list[_Forced]:
        rows = [torch.tensor(labels[index]) for index in batch]
        targets = pad_sequence(rows, batch_first=True, padding_value=IGNORE).to(model.device)
        return run(model, encoder_inputs(model, [sources[index] for index in batch]), targets)

    lengths = [len(source.ids) + len(ids) for source, ids in zip(sources, labels, strict=True)]
    halving = Halving([source.ids for source in sources])
    results: dict[int, _Forced] = {}
    for batch in length_batches(lengths, FORCED_BATCH_TOKENS):
        results.update(zip(batch, halving.run(run_batch, batch), strict=True))
    return [results[index] for index in range(len(sources))]


def _cross_attention(model: Any, inputs: dict[str, Any], targets: Tensor) -> list[list[list[float]]]:
    """Return the last layer's attention, which says best which word is being translated."""
    layers = model(**inputs, labels=targets, loss_only=True, output_attentions=True).cross_attentions
    attentions = layers[-1].mean(1).float().cpu()
    target_lengths = (targets != IGNORE).sum(1).tolist()
    source_lengths = inputs["attention_mask"].sum(1).tolist()
    sentences = zip(attentions, target_lengths, source_lengths, strict=True)
    return [attention[:rows, :columns].tolist() for attention, rows, columns in sentences]


def _log_probabilities(model: Any, inputs: dict[str, Any], targets: Tensor) -> list[list[float]]:
    decoder_input_ids = model.prepare_decoder_input_ids_from_labels(targets)
    logits = model(**inputs, decoder_input_ids=decoder_input_ids, use_cache=False).logits.float()
    chosen = logits.gather(2, targets.clamp(min=0)[:, :, None])[:, :, 0] - logits.logsumexp(2)
    lengths = (targets != IGNORE).sum(1).tolist()
    return [row[:length] for row, length in zip(chosen.tolist(), lengths, strict=True)]
