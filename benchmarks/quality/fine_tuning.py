"""Fine-tuning t5-small on Multi30k: `mlmt train` with default settings against a tuned `Seq2SeqTrainer` script.

Czech is new to the model, and badly covered by its vocabulary. Both sides are timed from opening the model to having
saved the result, and are scored by the same engine.
"""

from collections.abc import Callable
from functools import partial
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
    TrainerControl,
    TrainerState,
    TrainingArguments,
)

from benchmarks.common.measuring import DEVICE, FAST_BFLOAT16, Options, Result, cached
from benchmarks.common.stock import T5_SMALL
from hf_mlmt.commands.train import train
from hf_mlmt.data.corpus import load_corpus
from hf_mlmt.evaluation.scored_set import ScoredSet, Scoring
from hf_mlmt.settings.languages import language_name
from hf_mlmt.settings.loading import data_settings, load_recipe

PAIRS = "en:de,en:fr,en:cs"
MINUTES = 12
PREPARATION_MINUTES = 0.3  # `training.minutes` does not count these.
# These were chosen on dev. docs/results/quality/README.md has the alternatives.
SCRIPT_SETTINGS: dict[str, Any] = {
    "learning_rate": 1e-3,
    "per_device_train_batch_size": 16,
    "train_sampling_strategy": "group_by_length",
}
WARMUP_SHARE = 0.03


def run(options: Options) -> Result:
    data = options.data / "multi30k"
    folder = options.runs / "fine_tuning"

    def measure(name: str, fine_tune: Callable[[Path, Path], int]) -> Result:
        return cached(folder / f"{name}.json", partial(_time_and_score, fine_tune, data, folder / name))

    load_corpus(data, PAIRS)["train"]  # Fill the cache, so that neither side pays for it.
    return {
        "the script's settings": SCRIPT_SETTINGS,
        "ours, a third of the time": measure("third", partial(train_with_mlmt, minutes=MINUTES / 3)),
        "the script": measure("stock", train_with_script),
        "ours, equal time": measure("equal", partial(train_with_mlmt, minutes=MINUTES)),
    }


def train_with_mlmt(data: Path, out: Path, minutes: float) -> int:
    """Train with no setting but the budget, and return the number of steps."""
    settings = [f"training.init_from={T5_SMALL}", f"training.minutes={minutes - PREPARATION_MINUTES}"]
    recipe = load_recipe(None, settings, source=[str(data)], pairs=PAIRS)
    return train(recipe, out)["steps"]


def train_with_script(data: Path, out: Path) -> int:
    """Train as a user's own script would, with length-grouped batches and no dropout. Return the number of steps."""
    deadline = perf_counter() + 60 * MINUTES
    rows = list(load_corpus(data, PAIRS)["train"])
    tokenizer = AutoTokenizer.from_pretrained(T5_SMALL)
    model = AutoModelForSeq2SeqLM.from_pretrained(T5_SMALL, dropout_rate=0.0)
    sources = [f"translate English to {language_name(row['tgt_lang'])}: {row['src']}" for row in rows]
    encoded = tokenizer(sources, text_target=[row["tgt"] for row in rows])
    dataset = Dataset.from_dict({**encoded, "length": [len(ids) for ids in encoded["labels"]]})
    args = Seq2SeqTrainingArguments(
        str(out),
        num_train_epochs=1000,
        save_strategy="no",
        disable_tqdm=True,
        use_cpu=DEVICE.type == "cpu",
        bf16=FAST_BFLOAT16,
        # Without the column `length`, the sampler would group by the source, and batches would be half padding.
        remove_unused_columns=False,
        **SCRIPT_SETTINGS,
    )
    pad = DataCollatorForSeq2Seq(tokenizer, model)

    def collate(batch: list[dict[str, Any]]) -> Any:
        return pad([{column: row[column] for column in encoded} for row in batch])

    trainer = Seq2SeqTrainer(model, args, collate, dataset, processing_class=tokenizer, callbacks=[_Deadline(deadline)])
    steps = trainer.train().global_step
    model.config.task_specific_params["translation_en_to_cs"] = {"prefix": "translate English to Czech: "}
    trainer.save_model()
    return steps


class _Deadline(TrainerCallback):
    """Raises and then lowers the learning rate linearly with the time, and stops training when the time is up."""

    def __init__(self, deadline: float) -> None:
        self.deadline = deadline
        self.started = perf_counter()

    def on_step_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        progress = (perf_counter() - self.started) / (self.deadline - self.started)
        rising = progress / WARMUP_SHARE
        falling = (1 - progress) / (1 - WARMUP_SHARE)
        for group in kwargs["optimizer"].param_groups:
            group["lr"] = args.learning_rate * max(0, min(rising, falling))

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        control.should_training_stop = perf_counter() >= self.deadline


def _time_and_score(fine_tune: Callable[[Path, Path], int], data: Path, out: Path) -> Result:
    started = perf_counter()
    steps = fine_tune(data, out)
    minutes = (perf_counter() - started) / 60

    test = ScoredSet(data_settings(source=data, pairs=PAIRS), Scoring(beams=1, engine="ctranslate2"))
    system = test.system(str(out))
    by_language = {pair.tgt: test.score(pair, system.translate(pair)) for pair in test.pairs}
    return {
        "minutes": round(minutes, 1),
        "steps": steps,
        "chrf": {language: round(scores["chrf"], 1) for language, scores in by_language.items()},
        "bleu": {language: round(scores["bleu"], 1) for language, scores in by_language.items()},
        "mean chrf": round(fmean(scores["chrf"] for scores in by_language.values()), 1),
    }
