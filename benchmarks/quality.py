"""Time to quality: gl:en test BLEU after so many minutes of training on gl, pt, es and it into English.

Each contestant's training and scores are kept, so the benchmark goes on where it stopped.
"""

import json
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean
from time import perf_counter
from typing import Any

import torch
from transformers import MarianMTModel

from benchmarks.measuring import DEVICE, PRECISIONS, Options, clock, rates
from benchmarks.stock import Learner, marian_like, translate_sorted
from benchmarks.toolkits.eole import Eole
from benchmarks.toolkits.joeynmt import JoeyNmt
from benchmarks.toolkits.toolkit import Setup
from benchmarks.training import stepping
from benchmarks.workload import ROMANCE, SCORED, Workload, target_tokens
from hf_mlmt.commands.train import train
from hf_mlmt.evaluation.metric import score
from hf_mlmt.settings.loading import load_recipe
from hf_mlmt.storage.atomic import write_text
from hf_mlmt.translation.translator import Translator

MINUTES, SNAPSHOTS = 20, 4
OUR_RUNS = [(2, 42), (4, 42), (4, 43), (6, 42), (20, 42)]  # minutes, seed
# Chosen on dev; docs/benchmarks.md has the alternatives.
STOCK = Setup(width=128, ffn=384, learning_rate=1.5e-3, dropout=0.0)
TOOLKIT = Setup(width=128, ffn=384, learning_rate=3e-3, dropout=0.0)
PROBE_STEPS = 100


class Contest:
    def __init__(self, options: Options) -> None:
        self.folder, self.workload = options.runs / "quality", Workload(options.data / "ted", ROMANCE, 4000)
        self.eole, self.joeynmt = Eole(options.runs, self.workload), JoeyNmt(options.runs, self.workload)

    def kept(self, name: str, measure: Callable[[], Any]) -> Any:
        if not (file := self.folder / f"{name}.json").exists():
            write_text(file, json.dumps(measure()))
        return json.loads(file.read_text())

    def scored(self, name: str, translate: Callable[[list[str]], list[str]]) -> dict[str, float]:
        def measure() -> dict[str, float]:
            sources, references = self.workload.texts("test")
            found = score(translate(sources), references, SCORED.tgt)
            return {metric: round(found[metric], 2) for metric in ("bleu", "chrf")}

        return self.kept(f"{name}.test", measure)

    # Ours: a run for each budget, with default settings

    def our_run(self, minutes: int, seed: int) -> dict[str, Any]:
        name = f"ours-{minutes}-{seed}"
        settings = [f"training.minutes={minutes}", f"training.seed={seed}"]
        recipe = load_recipe(None, settings, source=[str(self.workload.source)], pairs=ROMANCE)

        def measure() -> dict[str, Any]:
            started = perf_counter()
            summary = train(recipe, self.folder / name)
            point = {"minutes": (perf_counter() - started) / 60, "tokens": summary["target_tokens"]}
            return {"name": name, "budget": minutes, "steps": summary["steps"], **point}

        return self.kept(name, measure)

    def our_model(self, minutes: int) -> Path:
        return self.folder / self.our_run(minutes, 42)["name"]

    def ours(self) -> list[dict[str, Any]]:
        def translate(name: str, texts: list[str]) -> list[str]:
            return Translator.load(str(self.folder / name), DEVICE).translate(SCORED, texts, beams=5)

        runs = [self.our_run(*run) for run in OUR_RUNS]
        return [run | self.scored(run["name"], partial(translate, run["name"])) for run in runs]

    # Stock Marian: one run, whose rate follows the clock

    @cached_property
    def stock_probes(self) -> dict[str, int]:
        """Tokens per second in each precision. In a narrow model, bfloat16 can be the slower."""

        def measure() -> dict[str, int]:
            batches = partial(self.workload.bucketed, STOCK.batch_tokens)
            turns = {
                name: stepping(_learner(self.workload, replace(STOCK, bfloat16=on)), batches(), steps=PROBE_STEPS)
                for name, on in PRECISIONS.items()
            }
            return {name: round(found[0]) for name, found in rates(turns, 1).items()}

        return self.kept("stock-probe", measure)

    def stock_run(self) -> list[dict[str, Any]]:
        setup = replace(STOCK, bfloat16=PRECISIONS[max(self.stock_probes, key=self.stock_probes.__getitem__)])
        return self.kept("stock", lambda: train_stock(self.workload, setup, MINUTES, self.folder))

    def _stock_at(self, name: str) -> Any:
        model: Any = MarianMTModel.from_pretrained(self.folder / name)
        return model.to(DEVICE)

    def stock(self) -> list[dict[str, Any]]:
        def translate(name: str, texts: list[str]) -> list[str]:
            before = self.workload.config().marks(*SCORED).before_source
            return translate_sorted(self._stock_at(name), self.workload.tokenizer, before, 32, texts)

        return [point | self.scored(point["name"], partial(translate, point["name"])) for point in self.stock_run()]

    # The quicker of the other toolkits

    @cached_property
    def probes(self) -> dict[str, dict[str, float]]:
        def probe(toolkit: Any, precision: str) -> dict[str, float]:
            toolkit.prepare()
            setup = replace(TOOLKIT, bfloat16=PRECISIONS[precision])
            first, *rest = toolkit.train(setup, PROBE_STEPS, 1, self.folder / f"{toolkit.name}-{precision}")
            speed = round(fmean(report.tokens_per_second for report in rest))
            return {
                "tokens per second": speed,
                "seconds per step": (rest[-1].seconds - first.seconds) / (rest[-1].step - first.step),
            }

        entries = [(self.joeynmt, "float32"), *((self.eole, name) for name in PRECISIONS)]  # JoeyNMT has no bfloat16
        return {f"{kit.name} {p}": self.kept(f"{kit.name}-{p}", partial(probe, kit, p)) for kit, p in entries}

    def toolkit_run(self) -> list[dict[str, Any]]:
        quickest = max(self.probes, key=lambda name: self.probes[name]["tokens per second"])
        name, precision = quickest.split()
        if name != self.eole.name:
            raise RuntimeError(f"The long run is written for eole, and here it is not the quicker: {self.probes}.")
        every = round(60 * MINUTES / SNAPSHOTS / self.probes[quickest]["seconds per step"] / 10) * 10
        setup = replace(TOOLKIT, bfloat16=PRECISIONS[precision])

        def measure() -> list[dict[str, Any]]:
            reports = self.eole.train(setup, every * SNAPSHOTS, SNAPSHOTS, self.folder / "eole")
            return [{"steps": line.step, "minutes": line.seconds / 60} for line in reports if line.step % every == 0]

        return self.kept("eole", measure)

    def toolkit(self) -> list[dict[str, Any]]:
        translate = partial(self.eole.translate, self.folder / "eole")
        return [at | self.scored(f"eole-{at['steps']}", partial(translate, at["steps"])) for at in self.toolkit_run()]


def _learner(workload: Workload, setup: Setup) -> Learner:
    torch.manual_seed(0)
    widths = {"d_model": setup.width, "encoder_ffn_dim": setup.ffn, "decoder_ffn_dim": setup.ffn}
    depths = {"encoder_layers": setup.encoder_layers, "decoder_layers": setup.decoder_layers}
    return Learner(marian_like(workload.config(**widths, **depths, dropout=setup.dropout)), setup.bfloat16)


def train_stock(workload: Workload, setup: Setup, minutes: float, folder: Path) -> list[dict[str, Any]]:
    """A tenth of the time warms up, and then the rate falls linearly. The clock stops for the snapshots."""
    learner, tokens, spent = _learner(workload, setup), 0, 0.0
    points: list[dict[str, Any]] = []
    for step, batch in enumerate(workload.bucketed(setup.batch_tokens), 1):
        started, done = clock(), spent / minutes
        for group in learner.optimizer.param_groups:
            group["lr"] = setup.learning_rate * min(done / 0.1, (1 - done) / 0.9)
        learner.step(batch)
        tokens, spent = tokens + target_tokens(batch), spent + (clock() - started) / 60
        if spent >= minutes * (len(points) + 1) / SNAPSHOTS:
            points.append({"name": f"stock-{len(points) + 1}", "steps": step, "minutes": spent, "tokens": tokens})
            learner.model.save_pretrained(folder / f"stock-{len(points)}")
        if len(points) == SNAPSHOTS:
            break
    return points


def _tuned(setup: Setup) -> dict[str, Any]:
    return {name: value for name, value in asdict(setup).items() if name != "bfloat16"}  # the probes choose that


def run(options: Options) -> dict[str, Any]:
    contest = Contest(options)
    curves = {"stock Marian": contest.stock(), "eole": contest.toolkit(), "hf_mlmt": contest.ours()}
    for points in curves.values():
        for point in points:
            point.pop("name", None)
            point["minutes"] = round(point["minutes"], 2)
    return {
        "set-ups": {"stock Marian": _tuned(STOCK), "eole": _tuned(TOOLKIT)},
        "tokens per second": {f"stock Marian {name}": speed for name, speed in contest.stock_probes.items()}
        | {name: probe["tokens per second"] for name, probe in contest.probes.items()},
        "curves": curves,
    }
