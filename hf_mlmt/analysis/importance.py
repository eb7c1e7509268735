"""Head importance, as Michel et al. (2019) and Chiang et al. (2022) define it.

Every head's output is multiplied by a gate that equals 1. A head's importance is the mean, over sentences, of
|d(that sentence's loss) / d(gate)|, divided by the L2 norm of those means within its attention module.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

import numpy as np
import torch
from tqdm.auto import tqdm
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_mlmt.analysis.parts.gates import gated_parts, part_shapes
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.cutting import SIDES
from hf_mlmt.checkpoints.stock.conversion import as_checkpoint
from hf_mlmt.data.batching.batches import by_length
from hf_mlmt.data.batching.encoded import Example, collate
from hf_mlmt.errors import UserError
from hf_mlmt.model.decoding.lengths import check_length
from hf_mlmt.model.tokenizer_check import check_tokenizer
from hf_mlmt.settings.pairs import parse_pair
from hf_mlmt.translation.translator import Translator, head_masks

Scores = dict[str, np.ndarray]  # for each kind of attention, [..., layers, heads]

CPU_BATCH_TOKENS = 2000
GPU_BATCH_TOKENS = 8000
FULL_BATCH_ACTIVATIONS = 6144  # A model whose width times its layers is more than this gets smaller batches.


def head_importance(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    sources: Sequence[str],
    targets: Sequence[str],
    pair: str,
    *,
    label_smoothing: float | None = None,
    prefix: str | None = None,
) -> Scores:
    """Measure how much a pair's sentences rely on each attention head. The model is left as it was.

    Args:
        model: One of hf_mlmt's own, or a Marian, M2M-100, NLLB, mBART, BART, T5, mT5 or ByT5 model.
        tokenizer: The model's tokenizer.
        sources: The source sentences.
        targets: A reference translation of each source.
        pair: The languages of `sources` and `targets`, as in `en:gl`.
        label_smoothing: By default what the model was trained with, or 0.1 if it does not say.
        prefix: A template for the text before each source, as in `translate English to {language}: `.

    Returns:
        A `[layers, heads]` array for each of `encoder`, `decoder_self` and `cross`. Each row has an L2 norm of 1.
    """
    if isinstance(sources, str) or isinstance(targets, str) or not 0 < len(sources) == len(targets):
        raise UserError("sources and targets must be lists of equally many sentences, and not empty.")
    checkpoint = as_checkpoint(model, tokenizer)
    languages = parse_pair(pair)
    check_tokenizer(*checkpoint)
    translator = Translator(checkpoint, prefix)
    translator.prepare_for([languages])

    examples = translator.examples(languages, sources, targets)
    for number, example in enumerate(examples, 1):
        longer_side = max(example.source, example.target, key=len)
        check_length(checkpoint.config, longer_side, f"Sentence {number}")
    gradients = gate_gradients(translator, examples, label_smoothing, with_others=False).heads
    return normalized({kind: by_sentence.mean(0) for kind, by_sentence in gradients.items()})


def normalized(totals: Scores) -> Scores:
    """Divide the scores of each attention module by their L2 norm."""
    return {kind: total / np.linalg.norm(total, axis=-1, keepdims=True) for kind, total in totals.items()}


class GateGradients(NamedTuple):
    """The absolute gradients of each sentence's loss by the gates."""

    heads: Scores  # [sentences, layers, heads]
    others: Scores  # [layers, gates] for the kinds in `part_shapes`, summed over the sentences


def gate_gradients(
    translator: Translator, examples: Sequence[Example], smoothing: float | None, with_others: bool = True
) -> GateGradients:
    """Measure the heads on examples of one pair, and in the same backward pass the feed-forward units and layers."""
    config = translator.checkpoint.config
    if smoothing is None:
        smoothing = config.label_smoothing
    head_shapes = translator.head_shapes()
    other_shapes = part_shapes(config) if with_others else {}
    heads = {kind: np.empty((len(examples), *shape)) for kind, shape in head_shapes.items()}
    others = {kind: np.zeros(shape) for kind, shape in other_shapes.items()}
    batches = by_length(examples, _batch_tokens(translator.checkpoint))
    with _frozen(translator.checkpoint.model):
        for rows in tqdm(batches, "Batches", leave=False, delay=3, disable=None):
            batch = [examples[row] for row in rows]
            of_batch = _batch_gradients(translator, batch, smoothing, other_shapes)
            for kind in heads:
                heads[kind][rows] = of_batch[kind].cpu().numpy()
            for kind in others:
                others[kind] += of_batch[kind].sum(0).cpu().numpy()
    _check_gradients(heads)
    return GateGradients(heads, others)


def _batch_tokens(checkpoint: Checkpoint) -> int:
    config = checkpoint.config
    tokens = CPU_BATCH_TOKENS if checkpoint.model.device.type == "cpu" else GPU_BATCH_TOKENS
    activations = sum(shape.d_model * len(shape.layers) for shape in map(config.stack, SIDES))
    return tokens * FULL_BATCH_ACTIVATIONS // max(FULL_BATCH_ACTIVATIONS, activations)


def _batch_gradients(
    translator: Translator, examples: Sequence[Example], smoothing: float, other_shapes: dict[str, tuple[int, int]]
) -> dict[str, torch.Tensor]:
    """Give each row gates of its own, so that the gradient of the summed loss holds every sentence's gradient."""
    model = translator.checkpoint.model
    batch = {name: ids.to(model.device) for name, ids in collate(examples, model.config.pad_token_id).items()}
    dtype = torch.promote_types(model.dtype, torch.float32)
    gates = {
        kind: torch.ones(layers, len(examples), count, dtype=dtype, device=model.device, requires_grad=True)
        for kind, (layers, count) in (translator.head_shapes() | other_shapes).items()
    }
    with gated_parts(model, gates) if other_shapes else nullcontext():
        loss = model(**batch, **head_masks(gates), label_smoothing=smoothing, num_items_in_batch=1, loss_only=True).loss
    gradients = torch.autograd.grad(loss, list(gates.values()))  # each is [layers, sentences, gates]
    return {kind: gradient.abs().transpose(0, 1) for kind, gradient in zip(gates, gradients, strict=True)}


def _check_gradients(gradients: Scores) -> None:
    """Refuse a layer whose scores cannot be normalised."""
    for kind, by_sentence in gradients.items():
        norms = np.linalg.norm(by_sentence.sum(0), axis=-1)
        for layer, norm in enumerate(norms, 1):
            if not 0 < norm < np.inf:
                raise UserError(f"The gradients of {kind} layer {layer} are zero or not finite; check the model.")


@contextmanager
def _frozen(model: torch.nn.Module) -> Iterator[None]:
    """Turn off dropout and the weights' gradients until the block ends."""
    was_training = {module: module.training for module in model.modules()}
    trainable = [weight for weight in model.parameters() if weight.requires_grad]
    try:
        model.eval().requires_grad_(False)
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        for module, training in was_training.items():
            module.training = training
        for weight in trainable:
            weight.requires_grad_(True)
