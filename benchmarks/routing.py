"""What weights per language cost: plans and `key_query` against `full`, on the same batches."""

from typing import Any

from benchmarks.measuring import DEVICE, Options, rates, ratio, spread
from benchmarks.stock import Learner
from benchmarks.training import TOKENS, stepping
from benchmarks.workload import Workload
from hf_mlmt.checkpoints.plans import uniform_plan
from hf_mlmt.hardware import has_fast_bfloat16
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.settings.defaults.size import shape_of
from hf_mlmt.settings.plans import DEFAULT_BUDGET


def run(options: Options) -> dict[str, Any]:
    ted, news = Workload(options.data / "ted", "en:all", 8000), Workload(options.data / "ntrex", "en:all", 8000, "test")
    fifths = [news.corpus.targets[first::5] for first in range(5)]
    return {
        f"{len(ted.corpus.targets)} languages": _compare(ted, {"copies": None}, options.repeats),
        f"{len(news.corpus.targets)} languages": _compare(news, {"copies": None, "5 groups": fifths}, options.repeats),
    }


def _compare(workload: Workload, groupings: dict[str, Any], repeats: int) -> dict[str, Any]:
    # A uniform plan has a difference in every part, which is the slowest that a plan can be.
    plan = uniform_plan(workload.config(**shape_of("small")), workload.corpus.targets, DEFAULT_BUDGET)
    plans: dict[str, Any] = {"full": {}, "plan": {"plan": plan}}
    plans |= {name: {"sharing": "key_query", "language_groups": g} for name, g in groupings.items()}
    stages, turns = {"forward and backward": False, "with Muon": True}, {}
    for name, plan in plans.items():
        model = MlmtForConditionalGeneration(workload.config(**shape_of("small"), dropout=0.1, **plan))
        learner = Learner(model, has_fast_bfloat16(DEVICE), muon=True)
        for stage, update in stages.items():
            turns[f"{name}, {stage}"] = stepping(learner, workload.bucketed(TOKENS), update)
    found = rates(turns, repeats)
    return {
        "tokens per second": {name: spread(values) for name, values in found.items()},
        "share of full": {
            f"{name}, {stage}": ratio(found[f"{name}, {stage}"], found[f"full, {stage}"])
            for name in list(plans)[1:]
            for stage in stages
        },
    }
