"""What turns the content of a stored file into that of the next format version. Most files need nothing."""

from collections.abc import Callable
from typing import Any

from hf_mlmt.storage import run_migrations

Content = dict[str, Any]

# What a run of version 1 needs to keep its data. A run that has begun decides these, whatever is asked.
DATA_IN_VERSION_1 = {"reader_version": 1, "held_out_by": "row"}
_DEFAULTS_IN_VERSION_1 = {
    "data.temperature": 2.0,
    "data.balanced": False,
    "data.max_length": 256,
    "data.detokenize": "auto",
    "model.architecture": "transformer",
    "model.sharing": "full",
    "model.positions": "rotary",
    "training.optimizer": "muon",
    "training.label_smoothing": 0.1,
    "training.patience": 5,
    "training.precision": "auto",
    "training.seed": 42,
    "training.load": "both",
    "training.freeze": "none",
}


def _request_1(content: Content) -> Content:
    """Version 1 recorded the defaults as if they had been asked for."""
    defaults = _DEFAULTS_IN_VERSION_1.items()
    return {
        "request": {key: value for key, value in content["request"].items() if (key, value) not in defaults},
        "resolved": content["resolved"] | {f"data.{key}": value for key, value in DATA_IN_VERSION_1.items()},
        "inputs": content["inputs"],
        "batches_per_step": content["batches_a_step"],
    }


def _study_1(content: Content) -> Content:
    """Version 1 had only one way to read a corpus, and did not record it."""
    return content | {"data": DATA_IN_VERSION_1}


def _analysis_1(content: Content) -> Content:
    """Version 1 said whether the model was one of ours, which no longer makes a difference."""
    scope = {key: value for key, value in content["subject"].items() if key != "is_ours"}
    return {key: value for key, value in content.items() if key != "subject"} | {"scope": scope}


def _summary_1(content: Content) -> Content:
    """Version 1 did not record where a run was uploaded."""
    return content | {"uploads_unrecorded": True}


# By the file's name and the version that it has.
MIGRATIONS: dict[tuple[str, int], Callable[[Content], Content]] = {
    ("request.json", 1): _request_1,
    ("study.json", 1): _study_1,
    ("analysis.json", 1): _analysis_1,
    ("summary.json", 1): _summary_1,
    ("request.json", 2): run_migrations.request_2,
    ("trainer.json", 2): run_migrations.trainer_2,
    ("manifest.json", 2): run_migrations.manifest_2,
}
