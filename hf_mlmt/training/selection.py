"""Which of a run's models is its result, and when to stop waiting for a better one.

On little text, dev loss rises while the translations still improve, because the model grows too sure of itself. So
before a run ends with an earlier model for its loss, both models translate some of dev.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from transformers import TrainerState

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.storage.versions import read_json, write_json
from hf_mlmt.training.arguments import MlmtTrainingArguments
from hf_mlmt.training.callbacks.pace import last_ending
from hf_mlmt.training.dev.scores import DevSet
from hf_mlmt.training.dev.search_tuning import LEAST_GAIN, translation_quality
from hf_mlmt.training.resume_points import load_result

# The quality of each model that was kept, by its step. A run that is killed after replacing one needs it to resume.
QUALITIES = "checkpoints/qualities.json"


def is_new_best(score: float, state: TrainerState, args: MlmtTrainingArguments) -> bool:
    """Return whether a dev score is better than that of the model that is kept."""
    return _sign(args) * score > (-inf if state.best_metric is None else _sign(args) * state.best_metric)


def is_out_of_patience(state: TrainerState, args: MlmtTrainingArguments) -> bool:
    """Return whether the last `patience` evaluations brought nothing better."""
    # Step 0 does not count here: fine-tuning often gets worse while the rate is high, and better afterwards.
    # For the same reason, a run that was given more time starts counting again.
    first = max(last_ending(args.replanned) + 1, state.best_global_step or 0)
    name = f"eval_{args.metric_for_best_model}"
    scores = {one["step"]: _sign(args) * one[name] for one in state.log_history if name in one and one["step"] >= first}
    best = max(scores, key=scores.__getitem__, default=0)
    return 0 < args.patience <= sum(step > best for step in scores)


def translates_better(checkpoint: Checkpoint, out: Path, kept_step: int, dev: DevSet, accelerator: Accelerator) -> bool:
    """Return whether the model clearly beats the one of `kept_step`, which is in `out`. All processes call this."""
    known = read_json(file) if (file := out / QUALITIES).exists() else {}
    if str(kept_step) not in known:
        with _with_kept_weights(checkpoint.model, out):
            known[str(kept_step)] = translation_quality(checkpoint, dev, accelerator, num_beams=1)
        if accelerator.is_main_process:
            write_json(file, known)
    return translation_quality(checkpoint, dev, accelerator, num_beams=1) >= known[str(kept_step)] + LEAST_GAIN


@contextmanager
def _with_kept_weights(model: Any, out: Path) -> Iterator[None]:
    own = {name: weight.to("cpu", copy=True) for name, weight in model.state_dict().items()}
    try:
        load_result(model, out)
        yield
    finally:
        model.load_state_dict(own)


def _sign(args: MlmtTrainingArguments) -> int:
    return 1 if args.greater_is_better else -1
