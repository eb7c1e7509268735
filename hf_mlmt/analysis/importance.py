"""Head importance, as Michel et al. (2019) and Chiang et al. (2022) define it.

Every head's output is multiplied by a gate that equals 1. A head's importance is the mean, over sentences, of
|d(that sentence's loss) / d(gate)|, divided by the L2 norm of those means within its attention module.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from tqdm.auto import tqdm
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_mlmt.checkpoints.stock.conversion import as_checkpoint
from hf_mlmt.data.batching.batches import by_length
from hf_mlmt.data.batching.encoded import Example, collate
from hf_mlmt.errors import UserError
from hf_mlmt.model.decoding.batches import check_length
from hf_mlmt.model.tokenizer_check import check_tokenizer
from hf_mlmt.settings.pairs import parse_pair
from hf_mlmt.translation.translator import Translator, head_masks

Scores = dict[str, np.ndarray]  # kind of attention -> [..., layers, heads]
CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 2000, 8000
FULL_BATCH_ACTIVATIONS = 6144  # width times layers; the batches of a larger model shrink


def _batch_gradients(translator: Translator, examples: Sequence[Example], smoothing: float) -> Scores:
    """Each row has gates of its own, so the gradient of the summed loss holds every sentence's."""
    model = translator.checkpoint.model
    batch = {name: ids.to(model.device) for name, ids in collate(examples, model.config.pad_token_id).items()}
    dtype = torch.promote_types(model.dtype, torch.float32)
    gates = {
        kind: torch.ones(layers, len(examples), heads, dtype=dtype, device=model.device, requires_grad=True)
        for kind, (layers, heads) in translator.head_shapes().items()
    }
    loss = model(**batch, **head_masks(gates), label_smoothing=smoothing, num_items_in_batch=1, loss_only=True).loss
    gradients = torch.autograd.grad(loss, list(gates.values()))
    return {kind: d.abs().transpose(0, 1).cpu().double().numpy() for kind, d in zip(gates, gradients, strict=True)}


def normalized(totals: Scores) -> Scores:
    """Divide the scores of each attention module by their L2 norm."""
    return {kind: total / np.linalg.norm(total, axis=-1, keepdims=True) for kind, total in totals.items()}


def sentence_gradients(translator: Translator, examples: Sequence[Example], smoothing: float | None) -> Scores:
    """Return the absolute gradients of the gates, as `[sentences, layers, heads]`."""
    model, config = translator.checkpoint.model, translator.checkpoint.config
    smoothing = config.label_smoothing if smoothing is None else smoothing
    size = max(FULL_BATCH_ACTIVATIONS, config.d_model * (config.encoder_layers + config.decoder_layers))
    budget = (CPU_BATCH_TOKENS if model.device.type == "cpu" else GPU_BATCH_TOKENS) * FULL_BATCH_ACTIVATIONS // size
    found = {kind: np.empty((len(examples), *shape)) for kind, shape in translator.head_shapes().items()}
    with _held_still(model):
        for rows in tqdm(by_length(examples, budget), "Batches", leave=False, delay=3, disable=None):
            for kind, gradients in _batch_gradients(translator, [examples[row] for row in rows], smoothing).items():
                found[kind][rows] = gradients
    for kind, gradients in found.items():
        norms = np.linalg.norm(gradients.sum(0), axis=-1)
        if len(broken := np.flatnonzero(~(np.isfinite(norms) & (norms > 0)))):
            raise UserError(f"The gradients of {kind} layer {broken[0] + 1} are zero or not finite; check the model.")
    return found


@contextmanager
def _held_still(model: torch.nn.Module) -> Iterator[None]:
    """No dropout, and no gradients for the weights, until the block ends."""
    modes = [(module, module.training) for module in model.modules()]
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    try:
        model.eval().requires_grad_(False)
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        for module, training in modes:
            module.training = training
        for weight in trained:
            weight.requires_grad_(True)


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
    """Return a `[layers, heads]` array for each of `encoder`, `decoder_self` and `cross`. The model is left as it was.

    Args:
        model: One of hf_mlmt's own, or a Marian, M2M-100, NLLB, mBART, BART, T5, mT5 or ByT5 model.
        pair: The languages of `sources` and `targets`, as in `en:gl`.
        label_smoothing: By default what the model was trained with, or 0.1 if it does not say.
        prefix: Goes before each source, as in `translate English to {language}: `.
    """
    if isinstance(sources, str) or isinstance(targets, str) or not 0 < len(sources) == len(targets):
        raise UserError("sources and targets must be lists of equally many sentences, and not empty.")
    checkpoint, languages = as_checkpoint(model, tokenizer), parse_pair(pair)
    check_tokenizer(*checkpoint)
    translator = Translator(checkpoint, prefix)
    translator.prepare_for([languages])
    examples = translator.examples(languages, sources, targets)
    for number, example in enumerate(examples, 1):
        check_length(checkpoint.config, max(example.source, example.target, key=len), f"Sentence {number}")
    gradients = sentence_gradients(translator, examples, label_smoothing)
    return normalized({kind: each.mean(0) for kind, each in gradients.items()})
