"""Head importance with gates for each row of a batch, against one sentence at a time."""

import numpy as np
import torch

from benchmarks.common.measuring import DEVICE, Options, Result, measure_speeds, median_and_range, ratio
from benchmarks.common.workload import SCORED_PAIR
from benchmarks.quality.time_to_quality import Contest, mlmt_run
from hf_mlmt.analysis.importance import head_importance, normalized
from hf_mlmt.model.modeling import HEAD_MASKS
from hf_mlmt.translation.translator import Translator

SENTENCES = 1000
MOST_ROUNDS = 3


def run(options: Options) -> Result:
    contest = Contest.of(options)
    model = contest.folder / mlmt_run(contest, minutes=20)["name"]
    translator = Translator.load(str(model), DEVICE)
    sources, targets = contest.workload.texts("train")
    sources = sources[:SENTENCES]
    targets = targets[:SENTENCES]
    scores = {}

    def batched() -> float:
        scores["batched"] = head_importance(*translator.checkpoint, sources, targets, str(SCORED_PAIR))
        return len(sources)

    def loop() -> float:
        scores["loop"] = _one_at_a_time(translator, sources, targets)
        return len(sources)

    speeds = measure_speeds({"batched": batched, "loop": loop}, min(MOST_ROUNDS, options.repeats))
    differences = [abs(scores["loop"][kind] - scores["batched"][kind]).max() for kind in translator.head_shapes()]
    return {
        "sentences per second": {name: median_and_range(rounds) for name, rounds in speeds.items()},
        "batched over the loop": ratio(speeds["batched"], speeds["loop"]),
        "largest difference": float(max(differences)),
    }


def _one_at_a_time(translator: Translator, sources: list[str], targets: list[str]) -> dict[str, np.ndarray]:
    """Score the heads as the paper's code does, with a forward and a backward pass for each sentence."""
    shapes = translator.head_shapes()
    gates = [torch.ones(shape, device=DEVICE, requires_grad=True) for shape in shapes.values()]
    masks = dict(zip(HEAD_MASKS, gates, strict=True))
    totals = [torch.zeros_like(gate) for gate in gates]
    for example in translator.examples(SCORED_PAIR, sources, targets):
        input_ids = torch.tensor([example.source], device=DEVICE)
        labels = torch.tensor([example.target], device=DEVICE)
        output = translator.checkpoint.model(
            input_ids, labels=labels, num_items_in_batch=1, label_smoothing=0.1, **masks
        )
        for total, gradient in zip(totals, torch.autograd.grad(output.loss, gates), strict=True):
            total += gradient.abs()
    return normalized({kind: total.cpu().numpy() for kind, total in zip(shapes, totals, strict=True)})
