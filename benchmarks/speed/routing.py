"""What weights per language cost: a plan and `key_query` against `full`, on the same batches."""

from typing import Any

from benchmarks.common.learner import BATCH_TOKENS, Learner, training_turn
from benchmarks.common.measuring import FAST_BFLOAT16, Options, Result, measure_speeds, median_and_range, ratio
from benchmarks.common.workload import Workload
from hf_mlmt.checkpoints.plans import uniform_plan
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.settings.defaults.size import shape_of
from hf_mlmt.settings.plans import DEFAULT_BUDGET

STAGE_UPDATES = {"forward and backward": False, "with Muon": True}  # whether a stage includes the optimizer's update
Groups = list[list[str]] | None  # With None, each language is a group.


def run(options: Options) -> Result:
    ted = Workload(options.data / "ted", "en:all", 8000)
    news = Workload(options.data / "ntrex", "en:all", 8000, split="test")
    five_groups = [list(news.corpus.targets[first::5]) for first in range(5)]
    news_groupings = {"copies": None, "5 groups": five_groups}
    return {
        f"{len(ted.corpus.targets)} languages": _compare(ted, {"copies": None}, options.repeats),
        f"{len(news.corpus.targets)} languages": _compare(news, news_groupings, options.repeats),
    }


def _compare(workload: Workload, groupings: dict[str, Groups], repeats: int) -> Result:
    # A uniform plan has a difference in every part, which makes it the slowest kind of plan.
    plan = uniform_plan(workload.config(**shape_of("small")), workload.corpus.targets, DEFAULT_BUDGET)
    variants: dict[str, dict[str, Any]] = {"full": {}, "plan": {"plan": plan}}
    for name, groups in groupings.items():
        variants[name] = {"sharing": "key_query", "language_groups": groups}

    turns = {}
    for name, sharing in variants.items():
        model = MlmtForConditionalGeneration(workload.config(**shape_of("small"), dropout=0.1, **sharing))
        learner = Learner(model, FAST_BFLOAT16, optimizer="muon")
        for stage, update in STAGE_UPDATES.items():
            turns[f"{name}, {stage}"] = training_turn(learner, workload.bucketed_batches(BATCH_TOKENS), update)
    speeds = measure_speeds(turns, repeats)

    share_of_full = {}
    for name in ("plan", *groupings):
        for stage in STAGE_UPDATES:
            share_of_full[f"{name}, {stage}"] = ratio(speeds[f"{name}, {stage}"], speeds[f"full, {stage}"])
    return {
        "tokens per second": {name: median_and_range(rounds) for name, rounds in speeds.items()},
        "share of full": share_of_full,
    }
