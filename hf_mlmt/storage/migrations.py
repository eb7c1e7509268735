"""What turns the content of a stored file into that of the next format version. Most files need nothing."""

from collections.abc import Callable
from typing import Any

from hf_mlmt.storage import run_migrations

Content = dict[str, Any]

# What a run of version 1 needs to keep its data. A run that has begun decides these, whatever is asked.
DATA_IN_VERSION_1 = {"reader_version": 1, "held_out_by": "row"}
_DEFAULTS_IN_VERSION_1 = {
    "data": {"temperature": 2.0, "balanced": False, "max_length": 256, "detokenize": "auto"},
    "model": {"architecture": "transformer", "sharing": "full", "positions": "rotary"},
    "training": {"optimizer": "muon", "label_smoothing": 0.1, "patience": 5, "precision": "auto", "seed": 42}
    | {"load": "both", "freeze": "none"},
}


def _request_1(content: Content) -> Content:
    """Version 1 recorded the defaults as if they had been asked for."""
    defaults = {f"{name}.{key}": value for name, part in _DEFAULTS_IN_VERSION_1.items() for key, value in part.items()}  # type: ignore[attr-defined]
    return {
        "request": {key: value for key, value in content["request"].items() if defaults.get(key, ...) != value},
        "resolved": content["resolved"] | {f"data.{key}": value for key, value in DATA_IN_VERSION_1.items()},
        "inputs": content["inputs"],
        "batches_per_step": content["batches_a_step"],
    }


def _study_1(content: Content) -> Content:
    return content | {"data": DATA_IN_VERSION_1}


def _analysis_1(content: Content) -> Content:
    """Version 1 said whether the model was one of ours, which no longer makes a difference."""
    scope = {key: value for key, value in content["subject"].items() if key != "is_ours"}
    return {key: value for key, value in content.items() if key != "subject"} | {"scope": scope}


def _summary_1(content: Content) -> Content:
    return content | {"uploads_unrecorded": True}


_SEARCH = ("length_penalty", "no_repeat_ngram_size")
_TUNED_IN_VERSION_2 = [(1.0, 0), (1.0, 4), (1.25, 4), (1.5, 3), (2.0, 3)]


def search_changes(generation: Content, is_pretrained: bool, chosen: Content | None = None) -> Content:
    """Return the changes to stored generation settings that have a tuned search among the ordinary ones.

    There, its ban on repeats would hold for every translation.

    Args:
        chosen: The search that the model's run has recorded, if that is known. It is empty if the run tuned none.
    """
    stored = {name: generation.get(name) for name in _SEARCH}
    if chosen is None:  # a pretrained model has its makers' settings
        is_tuned = not is_pretrained and tuple(stored.values()) in _TUNED_IN_VERSION_2
    else:
        is_tuned = stored == chosen
    return dict.fromkeys(_SEARCH) | {"tuned_search": stored} if is_tuned and "tuned_search" not in generation else {}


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
