"""Uploading a model to the Hub, with the installed version's remote code and without local paths."""

import filecmp
import logging
import shlex
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml
from huggingface_hub import CommitInfo, HfApi, ModelCard
from transformers import PreTrainedTokenizerBase

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.files import CARD, UNKNOWN_TERMS, WEIGHTS, check_upload, original, terms_of
from hf_mlmt.checkpoints.opening import is_stored_as_ours, open_model
from hf_mlmt.checkpoints.recipes import stored_recipe
from hf_mlmt.checkpoints.saving import write_model
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.publish.card import write_card
from hf_mlmt.publish.provenance import Provenance, licence_name, public_recipe
from hf_mlmt.publish.uploading import Destination, upload
from hf_mlmt.settings.loading import dump_recipe
from hf_mlmt.settings.recipe import RECIPE, Recipe
from hf_mlmt.storage.old_uploads import may_have_unrecorded_upload
from hf_mlmt.storage.versions import read_json, write_json

log = logging.getLogger(__name__)

# This file in a run's folder lists where the run was uploaded.
UPLOADS = "uploads.json"


def destination_of(recipe: Recipe, out: Path) -> Destination | None:
    """Return where a recipe wants its model uploaded, if anywhere. A missing token fails here, before training."""
    from hf_mlmt.training.recipes import passed_through  # `mlmt push` needs nothing of training.

    asked = passed_through(recipe)
    if not asked.get("push_to_hub"):
        return None
    repo_id = asked.get("hub_model_id") or out.resolve().name
    check_upload(repo_id)
    return Destination(repo_id, asked.get("hub_private_repo"), asked.get("hub_revision"))


def push_folder(name: str | Path, to: Destination) -> CommitInfo:
    """Upload a folder, or a model on the Hub. Its card is sent with whatever its owner has added."""
    check_upload(to.repo_id, to.token)
    name = str(name)
    checkpoint = open_model(name)
    recipe = stored_recipe(name)
    is_ours = is_stored_as_ours(name)
    # A stock model's own card describes another class, and is not sent.
    card = original(name, CARD) if is_ours else None
    with TemporaryDirectory() as staging:
        folder = Path(staging)
        write_model(checkpoint, folder)
        if recipe:
            (folder / RECIPE).write_text(dump_recipe(public_recipe(recipe)), encoding="utf-8")
        if card:
            (folder / CARD).write_bytes(_with_licence(card.read_bytes()))
        else:
            provenance = Provenance.stored(name) if is_ours else Provenance.of(None, name)
            write_card(folder, checkpoint.model, provenance)
        return upload(folder, to, retry=f"The model is safe. To try again: {_push_command(name, to)}")


def push_model(
    model: MlmtForConditionalGeneration, tokenizer: PreTrainedTokenizerBase, repo_id: str, **options: Any
) -> CommitInfo:
    """Upload a model from memory. It keeps the card that it was loaded with only if its weights are still those."""
    to = Destination(repo_id, **options)
    check_upload(to.repo_id, to.token)
    with TemporaryDirectory() as staging:
        folder = Path(staging)
        write_model(Checkpoint(model, tokenizer), folder)
        loaded_from = model.name_or_path or ""
        loaded_weights = original(loaded_from, WEIGHTS)
        card = original(loaded_from, CARD)
        if card and loaded_weights and _has_same_content(folder / WEIGHTS, loaded_weights):
            shutil.copyfile(card, folder / CARD)
        else:
            write_card(folder, model, Provenance.of(None, model.config.name_or_path))
        return upload(folder, to)


def push_once(run: Path, to: Destination) -> None:
    """Upload a finished run, unless it was sent there before: the repository may have been changed or deleted since."""
    place = [to.repo_id, to.revision]
    record = run / UPLOADS
    sent = read_json(record)["sent"] if record.exists() else []
    was_sent_unrecorded = not sent and may_have_unrecorded_upload(run) and _repository_exists(to)
    if place in sent or was_sent_unrecorded:
        log.info(f"It was uploaded to {to.repo_id} already. To upload it again: {_push_command(run, to)}")
        return
    commit = push_folder(run, to)
    log.info(f"Uploaded to {commit.repo_url}")
    write_json(record, {"sent": [*sent, place]})


def _with_licence(card: bytes) -> bytes:
    """Fill in the licence of the model's parent, which a card that was written offline calls unknown."""
    unknown_terms = f"\n{yaml.safe_dump(UNKNOWN_TERMS)}".encode()
    if unknown_terms not in card:
        return card
    parent = ModelCard(card.decode()).data.get("base_model")
    terms = terms_of(parent) if parent else {}
    if not terms or terms == UNKNOWN_TERMS:
        return card
    card = card.replace(b"whose terms apply too (unknown)", f"whose terms apply too ({licence_name(terms)})".encode())
    return card.replace(unknown_terms, f"\n{yaml.safe_dump(terms)}".encode(), 1)


def _has_same_content(written: Path, original_file: Path) -> bool:
    return written.exists() and filecmp.cmp(original_file, written, shallow=False)


def _repository_exists(to: Destination) -> bool:
    api = HfApi(token=to.token)
    full_name = to.repo_id if "/" in to.repo_id else api.get_full_repo_name(to.repo_id)
    return api.repo_exists(full_name)


def _push_command(name: str | Path, to: Destination) -> str:
    words = ["mlmt", "push", str(name), to.repo_id]
    if to.private is not None:
        words.append("--private" if to.private else "--public")
    return shlex.join(words)
