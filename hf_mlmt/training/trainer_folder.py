"""The folder of a run from Python, which gets the same checks and the same lock as that of `mlmt train`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from transformers import PreTrainedConfig

from hf_mlmt.errors import UserError
from hf_mlmt.hardware import claim_for_all, processes
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.storage.run_folder import REQUEST, SENTENCES, check_same_run, different_run
from hf_mlmt.storage.versions import is_ours, read_json, read_versioned, write_json
from hf_mlmt.training import resume_points
from hf_mlmt.training.arguments import MlmtTrainingArguments

MARKER = "trainer.json"
# The arguments that decide what is trained.
_DECISIVE = (
    *("max_steps", "epochs", "minutes", "batch_tokens", "gradient_accumulation_steps", "world_size", "seed"),
    *("temperature", "balanced", "max_length", "optimizer", "learning_rate", "copy_learning_rate", "noam_factor"),
    *("warmup_steps", "lr_scheduler_type", "lr_scheduler_kwargs", "weight_decay", "adam_beta1", "adam_beta2"),
    *("adam_epsilon", "max_grad_norm", "ema_decay", "metric_for_best_model", "focus", "focus_share", "copy_share"),
    *("keep_noisy", "last_focus_share", "subword_dropout", "reversed_share", "softmax_samples"),
)
_DESCRIPTIVE = (
    "source_languages",
    "untrained_targets",
    "untrained_pieces",
    "language_spellings",
    "trained_pairs",
    "length_ratio",
    "plain_punctuation",
    "format_version",
    "use_cache",
)  # of the model's config


def decisive_settings(args: MlmtTrainingArguments, config: MlmtConfig) -> dict[str, Any]:
    """Return the arguments and the model's configuration, as they are stored."""
    own = {field.name for field in fields(config)} - {field.name for field in fields(PreTrainedConfig)}
    model = {f"model.{name}": getattr(config, name) for name in own.difference(_DESCRIPTIVE)}
    return json.loads(json.dumps({f"training.{name}": getattr(args, name) for name in _DECISIVE} | model))


@dataclass(frozen=True)
class TrainerFolder:
    path: Path

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder, which must be new, empty, or that of an earlier run from Python."""
        unmarked = self._unmarked_checkpoint()
        with claim_for_all(
            self.path, str((unmarked / resume_points.MANIFEST).relative_to(self.path)) if unmarked else MARKER
        ):
            processes().wait_for_everyone()
            yield

    def is_version_1(self) -> bool:
        """Return whether the run began in format version 1, and so read its corpus in that way."""
        if is_ours(self.path / MARKER):
            return read_json(self.path / MARKER).get("began_in_version") == 1
        return self._unmarked_checkpoint() is not None

    def check(self, settings: dict[str, Any], inputs: dict[str, str]) -> None:
        """Refuse to go on from this folder's checkpoints with other settings or other data."""
        if is_ours(self.path / MARKER) and "request" in (before := read_json(self.path / MARKER)):
            check_same_run(self.path, before, settings, inputs)
        elif is_ours(self.path / REQUEST):
            sentences = read_json(self.path / REQUEST)["inputs"][SENTENCES]
            if sentences != inputs[SENTENCES]:
                raise different_run(self.path, "its pairs and sentences were not the same")

    def sentences(self) -> str | None:
        """Return the fingerprint of the sentences that the run began with, if it is recorded."""
        files = filter(is_ours, [self.path / MARKER, self.path / REQUEST])
        return next((facts["inputs"][SENTENCES] for facts in map(read_json, files) if "inputs" in facts), None)

    def check_unused(self) -> None:
        """Refuse to start again over an earlier result."""
        if self.has_progress():
            raise UserError(
                f"{self.path} holds an earlier run, which training would overwrite. Go on with "
                "train(resume_from_checkpoint=True), or use a new output_dir."
            )

    def begin(self, settings: dict[str, Any], inputs: dict[str, str]) -> None:
        """Record what a run is asked to do, unless it is under way and has a record."""
        if not (self.has_progress() and is_ours(self.path / MARKER) and "request" in read_json(self.path / MARKER)):
            self.record(request=settings, resolved=settings, inputs=inputs)

    def record(self, **facts: object) -> None:
        """Mark the folder as a trainer's, and add these facts to what it records."""
        if processes().is_main_process:
            before = read_json(self.path / MARKER) if is_ours(self.path / MARKER) else {}
            write_json(self.path / MARKER, before | ({"began_in_version": 1} if self.is_version_1() else {}) | facts)

    def has_progress(self) -> bool:
        """Return whether a run here got as far as a checkpoint, or to its end."""
        is_finished = is_ours(self.path / MARKER) and read_json(self.path / MARKER).get("finished", False)
        return is_finished or bool(resume_points.by_step(self.path / "checkpoints"))

    def _unmarked_checkpoint(self) -> Path | None:
        """In format version 1 the trainer left no marker, so its folder is known by a checkpoint."""
        if (self.path / MARKER).exists() or (self.path / REQUEST).exists():
            return None
        manifests = (path / resume_points.MANIFEST for path in resume_points.by_step(self.path / "checkpoints"))
        return next((file.parent for file in manifests if is_ours(file) and read_versioned(file)[0] == 1), None)
