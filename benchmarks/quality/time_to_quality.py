"""Time to quality: gl:en test BLEU after some minutes of training on gl, pt, es and it into English.

hf_mlmt competes with stock Marian and with the faster of two other toolkits. Each training and each score is cached,
so an interrupted benchmark resumes.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from time import perf_counter
from typing import Any

import torch
from transformers import MarianMTModel

from benchmarks.common.learner import Learner, training_turn
from benchmarks.common.measuring import DEVICE, PRECISIONS, Options, Result, cached, clock, measure_speeds
from benchmarks.common.stock import BEAMS, marian_like, translate_sorted
from benchmarks.common.workload import ROMANCE_PAIRS, SCORED_PAIR, Workload, target_tokens
from benchmarks.toolkits.eole import Eole
from benchmarks.toolkits.joeynmt import JoeyNmt
from benchmarks.toolkits.toolkit import Setup, Toolkit
from hf_mlmt.commands.train import train
from hf_mlmt.evaluation.metric import score
from hf_mlmt.settings.loading import load_recipe
from hf_mlmt.translation.translator import Translator

BASELINE_MINUTES = 20
SNAPSHOTS = 4  # A baseline is scored this many times along its one run.
SEED = 42
MLMT_RUNS = [(2, SEED), (4, SEED), (4, SEED + 1), (6, SEED), (20, SEED)]  # minutes and seed
# docs/results/quality/README.md says how these were chosen.
MARIAN_SETUP = Setup(width=128, ffn=384, learning_rate=1.5e-3, dropout=0.0)
TOOLKIT_SETUP = Setup(width=128, ffn=384, learning_rate=3e-3, dropout=0.0)
WARMUP_SHARE = 0.1
TIMED_STEPS = 100

Curve = list[Result]  # Each point has its minutes and its scores.


@dataclass(frozen=True)
class Contest:
    folder: Path
    workload: Workload

    @staticmethod
    def of(options: Options) -> "Contest":
        return Contest(options.runs / "quality", Workload(options.data / "ted", ROMANCE_PAIRS, 4000))

    def file(self, name: str) -> Path:
        return self.folder / f"{name}.json"

    def scores(self, name: str, translate: Callable[[list[str]], list[str]]) -> dict[str, float]:
        def measure() -> dict[str, float]:
            sources, references = self.workload.texts("test")
            scores = score(translate(sources), references, SCORED_PAIR.tgt)
            return {metric: round(scores[metric], 2) for metric in ("bleu", "chrf")}

        return cached(self.file(f"{name}.test"), measure)


def run(options: Options) -> Result:
    contest = Contest.of(options)
    marian_speeds = cached(contest.file("stock-probe"), partial(_time_marian, contest.workload))
    marian_curve = _marian_curve(contest, marian_speeds)

    eole = Eole(options.runs, contest.workload)
    candidates: list[tuple[Toolkit, str]] = [
        (JoeyNmt(options.runs, contest.workload), "float32")
    ]  # It has no bfloat16.
    candidates += [(eole, precision) for precision in PRECISIONS]
    timings = {}
    for toolkit, precision in candidates:
        name = f"{toolkit.name}-{precision}"
        measure = partial(_time_toolkit, toolkit, precision, contest.folder / name)
        timings[f"{toolkit.name} {precision}"] = cached(contest.file(name), measure)

    curves = {
        "stock Marian": marian_curve,
        "eole": _eole_curve(contest, eole, timings),
        "hf_mlmt": _mlmt_curve(contest),
    }
    for curve in curves.values():
        for point in curve:
            point.pop("name", None)
            point["minutes"] = round(point["minutes"], 2)
    speeds = {f"stock Marian {precision}": speed for precision, speed in marian_speeds.items()}
    speeds |= {name: timing["tokens per second"] for name, timing in timings.items()}
    return {
        "set-ups": {"stock Marian": _without_precision(MARIAN_SETUP), "eole": _without_precision(TOOLKIT_SETUP)},
        "tokens per second": speeds,
        "curves": curves,
    }


def mlmt_run(contest: Contest, minutes: int, seed: int = SEED) -> Result:
    """Train with default settings. The result's `name` is the model's folder inside the contest's."""
    name = f"ours-{minutes}-{seed}"
    settings = [f"training.minutes={minutes}", f"training.seed={seed}"]
    recipe = load_recipe(None, settings, source=[str(contest.workload.source)], pairs=ROMANCE_PAIRS)

    def measure() -> Result:
        started = perf_counter()
        summary = train(recipe, contest.folder / name)
        return {
            "name": name,
            "budget": minutes,
            "steps": summary["steps"],
            "minutes": (perf_counter() - started) / 60,
            "tokens": summary["target_tokens"],
        }

    return cached(contest.file(name), measure)


def _mlmt_curve(contest: Contest) -> Curve:
    def translate(name: str, texts: list[str]) -> list[str]:
        return Translator.load(str(contest.folder / name), DEVICE).translate(SCORED_PAIR, texts, beams=BEAMS)

    points = [mlmt_run(contest, minutes, seed) for minutes, seed in MLMT_RUNS]
    return [point | contest.scores(point["name"], partial(translate, point["name"])) for point in points]


def _marian_learner(workload: Workload, setup: Setup) -> Learner:
    torch.manual_seed(0)
    config = workload.config(
        d_model=setup.width,
        encoder_ffn_dim=setup.ffn,
        decoder_ffn_dim=setup.ffn,
        encoder_layers=setup.encoder_layers,
        decoder_layers=setup.decoder_layers,
        dropout=setup.dropout,
    )
    return Learner(marian_like(config), setup.bfloat16)


def _time_marian(workload: Workload) -> dict[str, int]:
    """Return the tokens per second in each precision. In a narrow model, bfloat16 can be the slower one."""
    turns = {}
    for precision in PRECISIONS:
        learner = _marian_learner(workload, replace(MARIAN_SETUP, bfloat16=precision == "bfloat16"))
        batches = workload.bucketed_batches(MARIAN_SETUP.batch_tokens)
        turns[precision] = training_turn(learner, batches, steps=TIMED_STEPS)
    return {precision: round(speeds[0]) for precision, speeds in measure_speeds(turns, 1).items()}


def _train_marian(contest: Contest, setup: Setup) -> Curve:
    """Train with a learning rate that rises and then falls linearly with the time. Snapshots are not timed."""
    learner = _marian_learner(contest.workload, setup)
    tokens = 0
    minutes = 0.0
    points: Curve = []
    for step, batch in enumerate(contest.workload.bucketed_batches(setup.batch_tokens), 1):
        started = clock()
        progress = minutes / BASELINE_MINUTES
        for group in learner.optimizer.param_groups:
            group["lr"] = setup.learning_rate * min(progress / WARMUP_SHARE, (1 - progress) / (1 - WARMUP_SHARE))
        learner.step(batch)
        tokens += target_tokens(batch)
        minutes += (clock() - started) / 60

        snapshot = len(points) + 1
        if minutes >= BASELINE_MINUTES * snapshot / SNAPSHOTS:
            name = f"stock-{snapshot}"
            learner.model.save_pretrained(contest.folder / name)
            points.append({"name": name, "steps": step, "minutes": minutes, "tokens": tokens})
            if snapshot == SNAPSHOTS:
                break
    return points


def _marian_curve(contest: Contest, speeds: dict[str, int]) -> Curve:
    def translate(name: str, texts: list[str]) -> list[str]:
        model: Any = MarianMTModel.from_pretrained(contest.folder / name)
        tag = contest.workload.config().marks(*SCORED_PAIR).before_source
        return translate_sorted(model.to(DEVICE), contest.workload.tokenizer, tag, 32, texts)

    fastest = max(speeds, key=lambda precision: speeds[precision])
    setup = replace(MARIAN_SETUP, bfloat16=fastest == "bfloat16")
    points = cached(contest.file("stock"), partial(_train_marian, contest, setup))
    return [point | contest.scores(point["name"], partial(translate, point["name"])) for point in points]


def _time_toolkit(toolkit: Toolkit, precision: str, out: Path) -> Result:
    toolkit.prepare()
    setup = replace(TOOLKIT_SETUP, bfloat16=precision == "bfloat16")
    warmup, *reports = toolkit.train(setup, TIMED_STEPS, 1, out)
    last = reports[-1]
    return {
        "tokens per second": round(fmean(report.tokens_per_second for report in reports)),
        "seconds per step": (last.seconds - warmup.seconds) / (last.step - warmup.step),
    }


def _eole_curve(contest: Contest, eole: Eole, timings: dict[str, Result]) -> Curve:
    fastest = max(timings, key=lambda name: timings[name]["tokens per second"])
    toolkit_name, precision = fastest.split()
    if toolkit_name != eole.name:
        raise RuntimeError(f"The long run is written for eole, which is not the fastest toolkit here: {timings}.")
    setup = replace(TOOLKIT_SETUP, bfloat16=precision == "bfloat16")
    out = contest.folder / "eole"
    snapshot_seconds = 60 * BASELINE_MINUTES / SNAPSHOTS
    snapshot_steps = round(snapshot_seconds / timings[fastest]["seconds per step"] / 10) * 10  # eole logs every 10.

    def measure() -> Curve:
        reports = eole.train(setup, snapshot_steps * SNAPSHOTS, SNAPSHOTS, out)
        snapshots = [report for report in reports if report.step % snapshot_steps == 0]
        return [{"steps": report.step, "minutes": report.seconds / 60} for report in snapshots]

    curve = []
    for point in cached(contest.file("eole"), measure):
        step = point["steps"]
        curve.append(point | contest.scores(f"eole-{step}", partial(eole.translate, out, step)))
    return curve


def _without_precision(setup: Setup) -> Result:
    return {name: value for name, value in asdict(setup).items() if name != "bfloat16"}
