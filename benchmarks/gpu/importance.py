"""Head importance in float32. Stock models ignore `head_mask`, so there hooks give each sentence its own gates."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.common.learner import stock_inputs
from benchmarks.common.measuring import DEVICE
from benchmarks.common.workload import PAD_ID
from benchmarks.gpu.stopwatch import Stopwatch, Work
from benchmarks.gpu.workload import FIRST_LANGUAGE_ID, LABEL_SMOOTHING, PAIR, Workload, token_counts
from hf_mlmt import head_importance
from hf_mlmt.analysis.importance import GPU_BATCH_TOKENS, Scores, normalized
from hf_mlmt.checkpoints.stock.conversion import from_stock
from hf_mlmt.data.batching.batches import by_length
from hf_mlmt.data.batching.encoded import Example, collate

Measure = Callable[[list[str], list[str]], Scores]


def prepare(workload: Workload, folder: Path) -> Work:
    examples = workload.examples(workload.settings.batch_tokens // 4)
    sources = workload.texts([example.source for example in examples])
    targets = workload.texts([example.target for example in examples])
    measure = measure_with(workload)

    def lap() -> float:
        measure(sources, targets)
        return len(examples)

    flops = 2 * workload.forward_flops(*token_counts(examples)) / len(examples)
    return Work(partial(Stopwatch.repeat, lap=lap, warm_up_laps=1), "sentences", flops, {"precision": "float32"})


def measure_with(workload: Workload) -> Measure:
    """Return the row's way from sources and targets to the heads' scores. All rows have the same weights."""
    stock = workload.stock_model().eval().requires_grad_(False)
    if workload.row.is_stock:
        return _with_hooks(stock, workload)
    model = from_stock(stock, workload.tokenizer)
    return partial(head_importance, model, workload.tokenizer, pair=PAIR, label_smoothing=LABEL_SMOOTHING)


def _with_hooks(model: Any, workload: Workload) -> Measure:
    attentions = {
        "encoder": [layer.self_attn for layer in model.model.encoder.layers],
        "decoder_self": [layer.self_attn for layer in model.model.decoder.layers],
        "cross": [layer.encoder_attn for layer in model.model.decoder.layers],
    }
    heads = model.config.encoder_attention_heads
    gates: dict[str, Tensor] = {}  # each is [layers, sentences, heads]

    def gate(kind: str, layer: int, _: object, inputs: tuple[Tensor]) -> Tensor:
        return (inputs[0].unflatten(-1, (heads, -1)) * gates[kind][layer, :, None, :, None]).flatten(-2)

    for kind, modules in attentions.items():
        for layer, attention in enumerate(modules):
            attention.out_proj.register_forward_pre_hook(partial(gate, kind, layer))

    def summed_loss(labels: Tensor, **inputs: Tensor) -> Tensor:
        logits = model(**inputs, use_cache=False).logits
        return F.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="sum", label_smoothing=LABEL_SMOOTHING)

    loss = torch.compile(summed_loss, dynamic=True, backend=workload.compile_backend, disable=not workload.row.compiles)

    def measure(sources: list[str], targets: list[str]) -> Scores:
        encoded = zip(workload.tokenizer(sources)["input_ids"], workload.tokenizer(targets)["input_ids"], strict=True)
        examples = [Example([FIRST_LANGUAGE_ID, *source], target) for source, target in encoded]
        totals = {kind: torch.zeros(len(modules), heads, device=DEVICE) for kind, modules in attentions.items()}
        for rows in by_length(examples, GPU_BATCH_TOKENS):
            batch = stock_inputs(collate([examples[row] for row in rows], PAD_ID))
            batch["decoder_input_ids"] = model.prepare_decoder_input_ids_from_labels(batch["labels"])
            for kind, modules in attentions.items():
                gates[kind] = torch.ones(len(modules), len(rows), heads, device=DEVICE, requires_grad=True)
            for kind, gradient in zip(gates, torch.autograd.grad(loss(**batch), list(gates.values())), strict=True):
                totals[kind] += gradient.abs().sum(1)
        return normalized({kind: total.cpu().numpy() for kind, total in totals.items()})

    return measure
