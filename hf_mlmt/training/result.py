"""A run's result: the model in its folder, which is the best on dev, or without dev the last."""

import logging
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file
from transformers import TrainerState
from transformers.trainer import TRAINER_STATE_NAME

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.files import CARD, WEIGHTS
from hf_mlmt.checkpoints.low_rank import LowRank
from hf_mlmt.checkpoints.opening import is_whole
from hf_mlmt.checkpoints.saving import write_model
from hf_mlmt.errors import UserError
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.storage import resume_points
from hf_mlmt.storage.atomic import atomic_files
from hf_mlmt.storage.resume_points import AVERAGE, CHECKPOINTS, LOW_RANK, MANIFEST
from hf_mlmt.training.adapter import has_adapter, save_adapter
from hf_mlmt.training.dev.entries import store_entries
from hf_mlmt.training.dev.scores import DevScores, scores_in
from hf_mlmt.training.protocol import Trainer

log = logging.getLogger(__name__)


def result_step(state: TrainerState) -> int:
    """Return the step whose weights are the result."""
    return state.global_step if state.best_global_step is None else state.best_global_step


def dev_scores_at(trainer: Trainer, step: int) -> DevScores:
    """Return each pair's scores at a step, or none if that step was not evaluated."""
    logged: dict[str, float] = {}
    for entry in trainer.state.log_history:
        if entry["step"] == step:
            logged |= entry
    return scores_in(logged, trainer.setup.data.dev_set)


def write_card(
    trainer: Trainer, model: MlmtForConditionalGeneration, staging: Path, out: Path, scores: DevScores
) -> None:
    """Write the card that goes from `staging` to `out` with the model."""
    losses = {str(pair): pair_scores["loss"] for pair, pair_scores in scores.items()}
    trainer.publisher.write_card(staging, out, model, losses)


def save(trainer: Trainer, out: Path, step: int, scores: DevScores) -> None:
    """Save the model whole or not at all, and with no pickle. Its weights are those of `step`, with these scores."""
    setup = trainer.setup
    if not setup.args.should_save:
        return
    setup.before.write_to(setup.checkpoint.model, step, setup.data.train)
    with atomic_files(out, last="config.json") as staging:
        if setup.has_adapter:
            save_adapter(setup.model, setup.adapter_tables, staging)
            setup.checkpoint.tokenizer.save_pretrained(staging)
        else:
            low_rank = LowRank.of(setup.model)
            model = low_rank.merged() if low_rank else setup.checkpoint.model
            write_model(Checkpoint(model, setup.checkpoint.tokenizer), staging)
            write_card(trainer, model, staging, out, scores)


def load_result(model: Any, out: Path) -> None:
    """Give the model, or its adapter if it has one, the weights of the result."""
    low_rank = LowRank.of(model)
    try:
        if has_adapter(model):
            model.load_adapter(out, model.active_adapter, is_trainable=True)
        elif low_rank:
            low_rank.load_merged(load_file(out / WEIGHTS))
        else:
            # safetensors' `load_model` would refuse an LSTM whose weights cuDNN has joined into one buffer.
            model.load_state_dict(load_file(out / WEIGHTS))
    except (OSError, SafetensorError):
        raise UserError(
            f"{out / WEIGHTS}, the best model on dev, is damaged or missing. Each folder in {out / CHECKPOINTS} is a "
            "model too; or train again in a new folder."
        ) from None


def restore_result(out: Path, step: int, entries: Mapping[str, object] | None = None) -> None:
    """Make sure that a finished run still has its model, which the checkpoint of that step can give back.

    No checkpoint has the `entries` of its generation config that were chosen on dev after the last one was written.
    """
    if is_whole(out):
        return
    checkpoint = out / CHECKPOINTS / resume_points.name_of(step)
    has_other_weights = (checkpoint / AVERAGE).exists()  # The result was the moving average.
    if has_other_weights or resume_points.damaged_file(checkpoint):
        advice = "Train again in a new folder."
        if resume_points.by_step(out):
            advice = f"Each folder in {out / CHECKPOINTS} is a model too; or train again in a new folder."
        raise UserError(f"The run in {out} has ended, but its model is damaged or missing. {advice}")
    log.warning(f"The model in {out} was damaged or missing, and is restored from {checkpoint}.")
    with atomic_files(out, last="config.json") as staging:
        for file in checkpoint.iterdir():
            is_only_for_resuming = file.suffix in (".pt", ".pth") or file.name in (
                MANIFEST,
                TRAINER_STATE_NAME,
                LOW_RANK,
            )
            would_replace_card = file.name == CARD and (out / CARD).exists()
            if not is_only_for_resuming and not would_replace_card:
                shutil.copyfile(file, staging / file.name)
        if entries:
            store_entries(entries, staging)
