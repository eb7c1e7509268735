"""Head importance, as Michel et al. (2019) and Chiang et al. (2022) define it.

Every head's output is multiplied by a gate that equals 1. A head's importance is the mean, over sentences, of
|d(that sentence's loss) / d(gate)|, divided by the L2 norm of those means within its attention module.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F
from tqdm.auto import tqdm

from hf_mlmt.data.batches import by_length
from hf_mlmt.data.encoded import Example, collate
from hf_mlmt.errors import UserError
from hf_mlmt.evaluation.gates import gated
from hf_mlmt.evaluation.system import System
from hf_mlmt.model.decoding import check_length
from hf_mlmt.settings.pairs import parse_pair

Scores = dict[str, np.ndarray]  # kind of attention -> [..., layers, heads]
DEFAULT_SMOOTHING = 0.1
CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 2000, 8000
LOGITS_A_TOKEN = 20_000  # beyond this many, the batches of a stock model shrink


def _batch_gradients(system: System, examples: Sequence[Example], smoothing: float) -> Scores:
    """One gate for each row: the gradient of the summed loss then holds every sentence's own."""
    model = system.model
    batch = {name: ids.to(model.device) for name, ids in collate(examples, model.config.pad_token_id).items()}
    dtype = torch.promote_types(model.dtype, torch.float32)
    gates = {
        kind: torch.ones(layers, len(examples), heads, dtype=dtype, device=model.device, requires_grad=True)
        for kind, (layers, heads) in system.heads.items()
    }
    with gated(model, system.family, gates) as masks:
        if system.is_ours:
            loss = model(**batch, **masks, label_smoothing=smoothing, num_items_in_batch=1, loss_only=True).loss
        else:
            logits = model(**batch, use_cache=False).logits.flatten(0, 1).to(dtype)
            loss = F.cross_entropy(logits, batch["labels"].flatten(), reduction="sum", label_smoothing=smoothing)
        gradients = torch.autograd.grad(loss, list(gates.values()))
    return {kind: d.abs().transpose(0, 1).cpu().double().numpy() for kind, d in zip(gates, gradients, strict=True)}


def normalized(totals: Scores) -> Scores:
    return {kind: total / np.linalg.norm(total, axis=-1, keepdims=True) for kind, total in totals.items()}


def sentence_gradients(system: System, examples: Sequence[Example], smoothing: float | None) -> Scores:
    """The absolute gradients, as `[sentences, layers, heads]`."""
    config = system.model.config
    smoothing = getattr(config, "label_smoothing", DEFAULT_SMOOTHING) if smoothing is None else smoothing
    budget = CPU_BATCH_TOKENS if system.model.device.type == "cpu" else GPU_BATCH_TOKENS
    if not system.is_ours:
        budget = budget * LOGITS_A_TOKEN // max(LOGITS_A_TOKEN, config.vocab_size)
    found = {kind: np.empty((len(examples), *shape)) for kind, shape in system.heads.items()}
    with _held_still(system.model):
        for rows in tqdm(by_length(examples, budget), "Batches", leave=False, delay=3, disable=None):
            for kind, gradients in _batch_gradients(system, [examples[row] for row in rows], smoothing).items():
                found[kind][rows] = gradients
    for kind, gradients in found.items():
        norms = np.linalg.norm(gradients.sum(0), axis=-1)
        if len(broken := np.flatnonzero(~(np.isfinite(norms) & (norms > 0)))):
            raise UserError(f"The gradients of {kind} layer {broken[0] + 1} are zero or not finite; check the model.")
    return found


@contextmanager
def _held_still(model: Any) -> Iterator[None]:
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
    model: Any,
    tokenizer: Any,
    sources: Sequence[str],
    targets: Sequence[str],
    pair: str,
    *,
    label_smoothing: float | None = None,
    prefix: str | None = None,
) -> Scores:
    """`{"encoder", "decoder_self", "cross"}`, each a `[layers, heads]` array. The model is left as it was.

    Args:
        model: One of hf_mlmt's own, or a Marian, M2M-100, NLLB, mBART, BART, T5, mT5 or ByT5 model.
        pair: The languages of `sources` and `targets`, as in `en:gl`.
        label_smoothing: By default what the model was trained with, or 0.1 if it does not say.
        prefix: Goes before each source, as in `translate English to {language}: `.
    """
    if isinstance(sources, str) or isinstance(targets, str) or not 0 < len(sources) == len(targets):
        raise UserError("sources and targets must be lists of equally many sentences, and not empty.")
    system, languages = System(model, tokenizer, prefix), parse_pair(pair)
    examples = list(zip(system.sources(languages, sources), system.targets(languages, targets), strict=True))
    for number, example in enumerate(examples, 1):
        check_length(model, max(example, key=len), f"Sentence {number}")
    gradients = sentence_gradients(system, examples, label_smoothing)
    return normalized({kind: each.mean(0) for kind, each in gradients.items()})
