"""Fine-tuning t5-small on Multi30k: `mlmt train` with default settings against a tuned `Seq2SeqTrainer` script.

Czech is new to the model, and badly covered by its vocabulary. Both sides are timed from opening the model to having
saved the result, and are scored by the same engine.
"""

import json
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from time import perf_counter
from typing import Any

from datasets import Dataset
from transformers import (
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    TrainerCallback,
)

from benchmarks.measuring import DEVICE, PRECISIONS, Options
from hf_mlmt.commands.train import train
from hf_mlmt.data.corpus import load_corpus
from hf_mlmt.evaluation.scored_set import ScoredSet, Scoring
from hf_mlmt.settings.languages import language_name
from hf_mlmt.settings.loading import data_settings, load_recipe
from hf_mlmt.storage.atomic import write_text

MODEL, PAIRS = "google-t5/t5-small", "en:de,en:fr,en:cs"
MINUTES = 12
PREPARATION_MINUTES = 0.3  # which `training.minutes` does not count
# Chosen on dev; docs/benchmarks.md has the alternatives.
STOCK = {"learning_rate": 1e-3, "per_device_train_batch_size": 16, "train_sampling_strategy": "group_by_length"}
WARM_UP_SHARE = 0.03


class _ByTheClock(TrainerCallback):
    """Makes the rate rise and then fall linearly with the time, and stops when that is up."""

    def __init__(self, deadline: float) -> None:
        self.deadline, self.started = deadline, perf_counter()

    def on_step_begin(self, args: Any, state: Any, control: Any, optimizer: Any = None, **_: Any) -> None:
        done = (perf_counter() - self.started) / (self.deadline - self.started)
        for group in optimizer.param_groups:
            group["lr"] = args.learning_rate * max(0, min(done / WARM_UP_SHARE, (1 - done) / (1 - WARM_UP_SHARE)))

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        control.should_training_stop = perf_counter() >= self.deadline


def train_stock(data: Path, out: Path) -> int:
    """Train as a user's own script would, with length-grouped batches and no dropout. Returns the steps."""
    deadline, rows = perf_counter() + 60 * MINUTES, list(load_corpus(data, PAIRS)["train"])
    tokenizer, model = (
        AutoTokenizer.from_pretrained(MODEL),
        AutoModelForSeq2SeqLM.from_pretrained(MODEL, dropout_rate=0.0),
    )
    sources = [f"translate English to {language_name(row['tgt_lang'])}: {row['src']}" for row in rows]
    encoded = tokenizer(sources, text_target=[row["tgt"] for row in rows])
    dataset = Dataset.from_dict({**encoded, "length": [len(ids) for ids in encoded["labels"]]})
    settings: dict[str, Any] = STOCK | {"use_cpu": DEVICE.type == "cpu", "bf16": "bfloat16" in PRECISIONS}
    args = Seq2SeqTrainingArguments(str(out), num_train_epochs=1000, save_strategy="no", disable_tqdm=True, **settings)
    args.remove_unused_columns = False  # or the sampler would go by the source's length, and batches be half padding
    pad = DataCollatorForSeq2Seq(tokenizer, model)

    def collator(batch: list[dict[str, Any]]) -> Any:
        return pad([{name: row[name] for name in encoded} for row in batch])

    trainer = Seq2SeqTrainer(
        model, args, collator, dataset, processing_class=tokenizer, callbacks=[_ByTheClock(deadline)]
    )
    steps = trainer.train().global_step
    model.config.task_specific_params["translation_en_to_cs"] = {"prefix": "translate English to Czech: "}
    trainer.save_model()
    return steps


def train_ours(data: Path, out: Path, minutes: float) -> int:
    """Train with no setting but the budget. Returns the steps."""
    settings = [f"training.init_from={MODEL}", f"training.minutes={minutes - PREPARATION_MINUTES}"]
    return train(load_recipe(None, settings, source=[str(data)], pairs=PAIRS), out)["steps"]


def run(options: Options) -> dict[str, Any]:
    data, folder = options.data / "multi30k", options.runs / "fine_tuning"

    def measured(name: str, fit: Callable[[Path], int]) -> dict[str, Any]:
        """Each result is kept, so the benchmark goes on where it stopped."""
        if not (file := folder / f"{name}.json").exists():
            started, steps = perf_counter(), fit(folder / name)
            minutes = round((perf_counter() - started) / 60, 1)
            write_text(file, json.dumps({"minutes": minutes, "steps": steps, **_scores(folder / name, data)}))
        return json.loads(file.read_text())

    load_corpus(data, PAIRS)["train"]  # into the cache, for both sides
    return {
        "the script's settings": STOCK,
        "ours, a third of the time": measured("third", lambda out: train_ours(data, out, MINUTES / 3)),
        "the script": measured("stock", lambda out: train_stock(data, out)),
        "ours, equal time": measured("equal", lambda out: train_ours(data, out, MINUTES)),
    }


def _scores(model: Path, data: Path) -> dict[str, Any]:
    test = ScoredSet(data_settings(source=data, pairs=PAIRS), Scoring(beams=1, engine="ctranslate2"))
    system = test.system(str(model))
    found = {pair.tgt: test.score(pair, system.translate(pair)) for pair in test.pairs}
    each = {metric: {name: round(found[name][metric], 1) for name in found} for metric in ("chrf", "bleu")}
    return each | {"mean chrf": round(fmean(scores["chrf"] for scores in found.values()), 1)}
