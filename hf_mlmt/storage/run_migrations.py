"""The migrations of the files that mark a run, and of a checkpoint's manifest."""

from typing import Any

from hf_mlmt.settings.recipe import DECLARATIONS, without_defaults

Content = dict[str, Any]

# Before format version 3, a run left these out of its record if it had them turned off.
TURNED_OFF = {
    "training.subword_dropout": 0,
    "training.reversed_share": 0,
    "training.last_focus_share": 0,
    "training.softmax_samples": 0,
    "training.selection_sentences": 0,
    "training.tuning_sentences": 0,
    "training.copy_share": 0,
}
# A run from Python of format version 1 recorded nothing. It had these values where its user gave none.
TRAINER_RECORD_OF_VERSION_1: Content = {
    "request": {},
    "resolved": TURNED_OFF
    | {
        "data.reader_version": 1,
        "data.held_out_by": "row",
        "training.batch_tokens": 1536,
        "training.optimizer": "muon",
        "training.warmup_steps": 0.03,
        "training.adam_beta1": 0.8,
    },
    "inputs": {},
    "known": [],
}
_DATA_SETTINGS = ("temperature", "balanced", "max_length", "keep_noisy")


def request_2(content: Content) -> Content:
    """Add the settings that the run had turned off."""
    return content | {"resolved": TURNED_OFF | content["resolved"]}


def trainer_2(content: Content) -> Content:
    """Version 2 recorded only some of the arguments, and did not say which of them were automatic."""
    finished = content.get("finished", False)
    if content.get("began_in_version") == 1:
        return TRAINER_RECORD_OF_VERSION_1 | {"finished": finished}
    if "request" not in content:
        return {}
    recorded = {_with_todays_section(key): value for key, value in content["request"].items()}
    processes = recorded.pop("training.world_size")
    if recorded["training.max_steps"] == -1:
        recorded["training.max_steps"] = None
    resolved = {key: value for key, value in recorded.items() if value is not None}
    automatic = {key for key, declaration in DECLARATIONS.items() if declaration.automatic}
    # The tuning of the search does not change the weights, and was not recorded.
    turned_off = {key: value for key, value in TURNED_OFF.items() if key in recorded}
    return {
        "request": {key: value for key, value in without_defaults(resolved).items() if key not in automatic},
        "resolved": turned_off | resolved,
        "inputs": content["inputs"],
        "batches_per_step": processes * recorded["training.gradient_accumulation_steps"],
        "known": sorted(recorded),
        "finished": finished,
    }


def _with_todays_section(key: str) -> str:
    name = key.partition(".")[2]
    return f"data.{name}" if name in _DATA_SETTINGS and key.startswith("training.") else key


def manifest_2(content: Content) -> Content:
    """The earliest checkpoints have no clock, and their runs never changed their length."""
    clock = content.get("clock") or {"seconds": content["tally"]["train_seconds"]}
    return content | {"clock": clock, "replanned": content.get("replanned") or []}
