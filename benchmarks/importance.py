"""Head importance with one gate for each row of a batch, against one sentence at a time."""

from typing import Any

import numpy as np
import torch

from benchmarks.measuring import DEVICE, Options, rates, ratio, spread
from benchmarks.quality import Contest
from benchmarks.workload import SCORED
from hf_mlmt.analysis.importance import head_importance, normalized
from hf_mlmt.model.modeling import HEAD_MASKS
from hf_mlmt.translation.translator import Translator

SENTENCES = 1000


def run(options: Options) -> dict[str, Any]:
    contest = Contest(options)
    translator = Translator.load(str(contest.our_model(20)), DEVICE)
    sources, targets = (texts[:SENTENCES] for texts in contest.workload.texts("train"))
    scores = {}

    def batched() -> float:
        scores["batched"] = head_importance(*translator.checkpoint, sources, targets, str(SCORED))
        return len(sources)

    def loop() -> float:
        scores["loop"] = _one_at_a_time(translator, sources, targets)
        return len(sources)

    found = rates({"batched": batched, "loop": loop}, min(3, options.repeats))
    return {
        "sentences per second": {name: spread(values) for name, values in found.items()},
        "batched over the loop": ratio(found["batched"], found["loop"]),
        "largest difference": max(
            float(abs(scores["loop"][k] - scores["batched"][k]).max()) for k in translator.head_shapes()
        ),
    }


def _one_at_a_time(translator: Translator, sources: list[str], targets: list[str]) -> dict[str, np.ndarray]:
    """As in the paper's code: a forward and a backward pass for each sentence."""
    gates = [torch.ones(shape, device=DEVICE, requires_grad=True) for shape in translator.head_shapes().values()]
    totals = [torch.zeros_like(gate) for gate in gates]
    for source, target, _ in translator.examples(SCORED, sources, targets):
        ids, labels = (torch.tensor([side], device=DEVICE) for side in (source, target))
        masks = dict(zip(HEAD_MASKS, gates, strict=True))
        loss = translator.checkpoint.model(ids, labels=labels, num_items_in_batch=1, label_smoothing=0.1, **masks).loss
        for total, gradient in zip(totals, torch.autograd.grad(loss, gates), strict=True):
            total += gradient.abs()
    return normalized({kind: total.cpu().numpy() for kind, total in zip(translator.head_shapes(), totals, strict=True)})
