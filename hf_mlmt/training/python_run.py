"""Opening the run of a trainer that was made in Python, which has arguments and a model in place of a recipe."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from transformers import PreTrainedConfig

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.opening import open_model
from hf_mlmt.data.split import Split
from hf_mlmt.errors import UserError
from hf_mlmt.hardware import processes
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.settings.declaration import OnResume
from hf_mlmt.settings.recipe import on_resume, without_defaults
from hf_mlmt.storage import resume_points
from hf_mlmt.storage.digests import digest
from hf_mlmt.storage.old_runs import UNRECORDED_READER_VERSIONS, trains_on_noise
from hf_mlmt.storage.run_folder import COMMAND_MARKER, TRAINER_MARKER, RunFolder
from hf_mlmt.storage.run_record import SENTENCES, VOCABULARY, RunRecord
from hf_mlmt.training.inputs.training_data import Data, TrainingData
from hf_mlmt.training.run import Origin, Request, Run, claimed
from hf_mlmt.training.setup import Setup

# The fields of a model's config that say what it has learned or how it is used, and so change within a run.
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
)
Splits = tuple[Data | None, Data | None]  # train and dev


@contextmanager
def open_run(setup: Setup, splits: Splits, resume: str | Path | bool | None) -> Iterator[tuple[Run, Setup]]:
    """Open the run in `output_dir`, and yield it with the setup that it goes on with.

    Args:
        resume: True for the folder's latest checkpoint, if it has one, or the path of any checkpoint.
    """
    folder = RunFolder(setup.out, TRAINER_MARKER)
    origin = _origin_at(Path(resume)) if resume and resume is not True else None
    record = origin.record if origin else folder.record()
    asked = without_defaults(_settings_of(setup))
    asked = {key: value for key, value in asked.items() if key not in setup.automatic}
    if resume and record:
        setup = _as_recorded(setup, splits, record, origin.folder if origin else folder.path)
    inputs = {
        SENTENCES: setup.data.fingerprint,
        VOCABULARY: digest(sorted(setup.checkpoint.tokenizer.get_vocab().items())),
    }
    goes_on_in_own_folder = resume and (origin is None or origin.folder.resolve() == folder.path.resolve())
    request = Request(asked, inputs, setup.args.batches_per_step)
    with Run.open(folder, request, origin, refuses_progress=not goes_on_in_own_folder) as run:
        yield run, setup


def resolved_settings(run: Run, setup: Setup) -> dict[str, Any]:
    """Return what the run records as its settings."""
    return _kept_settings(run) | _settings_of(setup)


@contextmanager
def claimed_for_saving(setup: Setup, has_trained: bool) -> Iterator[None]:
    """Lock `output_dir` for a model that is saved outside a run. An untrained model never replaces a run's result."""
    folder = RunFolder(setup.out, TRAINER_MARKER)
    with claimed(folder, refuses_progress=not has_trained):
        if processes().is_main_process and not (folder.path / folder.marker).exists():
            folder.write(folder.record())
        yield


def _settings_of(setup: Setup) -> dict[str, Any]:
    return setup.args.as_settings() | _model_settings(setup.checkpoint.config)


def _model_settings(config: MlmtConfig) -> dict[str, Any]:
    names = {field.name for field in fields(config)} - {field.name for field in fields(PreTrainedConfig)}
    values = {f"model.{name}": getattr(config, name) for name in sorted(names.difference(_DESCRIPTIVE))}
    return json.loads(json.dumps({key: value for key, value in values.items() if value is not None}))


def _kept_settings(run: Run) -> dict[str, Any]:
    recorded = run.origin.record.resolved if run.origin.record else {}
    return {key: value for key, value in recorded.items() if on_resume(key) is OnResume.KEPT}


def _origin_at(checkpoint: Path) -> Origin:
    damaged = resume_points.damaged_file(checkpoint)
    if damaged:
        raise UserError(f"{checkpoint} is no whole checkpoint of a run: {damaged} is damaged or missing.")
    folder = RunFolder.found_at(checkpoint.parent.parent)
    record = folder.record()
    if record and folder.marker == COMMAND_MARKER:
        # A recipe does not describe a model as a config does, so only the sentences can be compared.
        record = replace(record, inputs={SENTENCES: record.inputs[SENTENCES]}, known=[])
    return Origin(folder.path, record, checkpoint)


def _as_recorded(setup: Setup, splits: Splits, record: RunRecord, run: Path) -> Setup:
    """Return the setup with the automatic defaults and the sentences that a run began with, in place of today's."""
    recorded = {key: value for key, value in record.resolved.items() if key in setup.automatic}
    setup = replace(setup, args=setup.args.with_settings(recorded))
    reader_version = record.resolved.get("data.reader_version")
    if reader_version:
        return _read_in_version(setup, splits, reader_version, run)
    sentences = record.inputs.get(SENTENCES)
    if sentences != setup.data.fingerprint:
        for version in UNRECORDED_READER_VERSIONS:
            earlier = _read_in_version(setup, splits, version, run)
            if earlier.data.fingerprint == sentences:
                return earlier
    return setup


def _read_in_version(setup: Setup, splits: Splits, version: int, run: Path) -> Setup:
    """The run keeps its own vocabulary too, since other sentences would have given another."""
    train, dev = (_in_version(split, version) for split in splits)
    checkpoint = setup.checkpoint
    resume_point = resume_points.latest(run)
    if resume_point and not setup.has_adapter:
        checkpoint = Checkpoint(checkpoint.model, open_model(resume_point).tokenizer)
    args = setup.args.with_settings({"data.keep_noisy": True} if trains_on_noise(version) else {})
    data = TrainingData.of(train, dev, checkpoint, args)
    return replace(setup, checkpoint=checkpoint, data=data)


def _in_version(data: Data | None, version: int) -> Data | None:
    return data.in_version(version) if isinstance(data, Split) and data.in_version else data
