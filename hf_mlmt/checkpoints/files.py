"""The files beside a model, in a folder or on the Hub, and what it takes to write there."""

import logging
import re
from pathlib import Path
from typing import Any

from huggingface_hub import ModelCard, get_token
from huggingface_hub.utils import validate_repo_id
from transformers.utils import cached_file

from hf_mlmt.errors import UserError

log = logging.getLogger(__name__)

CARD = "README.md"
WEIGHTS = "model.safetensors"
UNKNOWN_TERMS = {"license": "unknown"}
# What their makers' cards say, for when no card can be read. OPUS-MT's licences differ from model to model.
_USUAL_LICENCES = {
    r"nllb-(200|moe)": "cc-by-nc-4.0",
    r"^facebook/m2m100": "mit",
    r"^google(-t5)?/(flan-|m|by)?t5-|/madlad400-": "apache-2.0",
}
_TERMS = ("license", "license_name", "license_link")


def card_metadata(model: str) -> dict[str, Any]:
    """Return the metadata in the card of a model in a folder or on the Hub. Empty if it has none that can be read."""
    try:
        card = original(model, CARD)
        return ModelCard.load(card, ignore_metadata_errors=True).data.to_dict() if card else {}
    except Exception:  # a card is edited by hand, and YAML's errors have no common base with the others
        return {}


def terms_of(model: str) -> dict[str, Any]:
    """Return the licence in a model's card, which also holds for what is made from it."""
    terms = {key: value for key, value in card_metadata(model).items() if key in _TERMS}
    if terms or (model and original(model, CARD)):
        return terms
    licence = next((name for pattern, name in _USUAL_LICENCES.items() if re.search(pattern, model.lower())), None)
    if licence is None and model and not is_local(model):
        log.warning(
            f"The licence of {model} cannot be read, so the card calls it unknown. mlmt push looks it up again."
        )
        return dict(UNKNOWN_TERMS)
    return {"license": licence} if licence else {}


def is_local(name: str) -> bool:
    """Return whether this is meant as a path, even if nothing is there, and not as an id on the Hub."""
    path = Path(name)
    cannot_be_an_id = path.is_absolute() or len(path.parts) > 2 or name.startswith((".", "~"))
    return cannot_be_an_id or Path(*path.parts[:1]).exists()


def original(model: str, name: str) -> Path | None:
    """Return a file of a model in a folder or on the Hub, if it has it."""
    if not model:
        return None
    if is_local(model):
        file = Path(model, name)
        return file if file.is_file() else None
    try:
        cached = cached_file(model, name)
    except (OSError, ValueError):
        return None
    return Path(cached) if cached else None


def check_upload(repo_id: str, token: str | bool | None = None) -> None:
    """Refuse an upload that is sure to fail, as far as that can be known without the network."""
    try:
        validate_repo_id(repo_id)
    except ValueError:
        raise UserError(f"'{repo_id}' cannot be a model's id on the Hub. Write it as NAME or OWNER/NAME.") from None
    is_token_given = isinstance(token, str) and token != ""
    if not is_token_given and not get_token():
        raise UserError("Uploading needs a Hugging Face token with write access. Run `hf auth login`, or set HF_TOKEN.")
