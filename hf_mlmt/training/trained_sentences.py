"""A record, beside a model, of a few pairs that it was trained on, so that they are never scored as held out."""

from pathlib import Path

from hf_mlmt.data.held_out import next_in_line, was_trained_on
from hf_mlmt.data.split import Split
from hf_mlmt.errors import UserError
from hf_mlmt.storage.versions import is_ours, read_json, write_json

FILE = "trained.json"


def record_trained(folder: Path, train: Split | None, parent: str | None) -> None:
    """Record a few of the pairs that a model, or its parent, was trained on."""
    if keys := sorted({*(next_in_line(train) if train else []), *(_recorded(parent) if parent else [])}):
        write_json(folder / FILE, {"next_in_line": keys})


def refuse_if_trained(model: str, dev: Split) -> None:
    """Refuse a dev split that was just held out of text which the model was trained on."""
    recorded = _recorded(model)
    if used := next((bitext for bitext in dev.bitexts if was_trained_on(bitext, recorded)), None):
        raise UserError(
            f"{used.sentences.name} has no dev split, and {model} was trained on the sentences that would be held out "
            "as one. Give the dev text that the training had."
        )


def _recorded(model: str) -> list[int]:
    folder = Path(model).parent.parent if Path(model).parent.name == "checkpoints" else Path(model)
    return read_json(folder / FILE)["next_in_line"] if is_ours(folder / FILE) else []
