"""A model to the Hub, with today's remote code and without its local paths."""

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
from hf_mlmt.publish.provenance import Provenance, public_recipe
from hf_mlmt.publish.uploading import Destination, upload
from hf_mlmt.settings.loading import dump_recipe
from hf_mlmt.settings.recipe import RECIPE, Recipe
from hf_mlmt.storage.old_uploads import may_have_unrecorded_upload
from hf_mlmt.storage.versions import read_json, write_json
from hf_mlmt.training.recipes import passed_through

log = logging.getLogger(__name__)

UPLOADS = "uploads.json"


def destination_of(recipe: Recipe, out: Path) -> Destination | None:
    """Return where a recipe wants its model uploaded, if anywhere. A missing token is found here."""
    asked = passed_through(recipe)
    if not asked.get("push_to_hub"):
        return None
    check_upload(repo_id := asked.get("hub_model_id") or out.resolve().name)
    return Destination(repo_id, asked.get("hub_private_repo"), asked.get("hub_revision"))


def push_folder(name: str | Path, to: Destination) -> CommitInfo:
    """Upload a folder, or a model on the Hub. Its card goes as it is, with whatever its owner added."""
    check_upload(to.repo_id, to.token)
    checkpoint, recipe, is_ours = open_model(name), stored_recipe(str(name)), is_stored_as_ours(name)
    with TemporaryDirectory() as staging:
        write_model(checkpoint, folder := Path(staging))
        if recipe:
            (folder / RECIPE).write_text(dump_recipe(public_recipe(recipe)), encoding="utf-8")
        if is_ours and (card := original(str(name), CARD)):
            (folder / CARD).write_bytes(_with_licence(card.read_bytes()))
        else:
            write_card(
                folder, checkpoint.model, Provenance.stored(str(name)) if is_ours else Provenance.of(None, str(name))
            )
        return upload(folder, to, retry=f"The model is safe. To try again: {_command(name, to)}")


def push_model(
    model: MlmtForConditionalGeneration, tokenizer: PreTrainedTokenizerBase, repo_id: str, **options: Any
) -> CommitInfo:
    """Upload a model from memory. It keeps the card that it was loaded with only if its weights are still those."""
    to = Destination(repo_id, **options)
    check_upload(to.repo_id, to.token)
    with TemporaryDirectory() as staging:
        write_model(Checkpoint(model, tokenizer), folder := Path(staging))
        weights, card = (original(model.name_or_path or "", file) for file in (WEIGHTS, CARD))
        if card and weights and (folder / WEIGHTS).exists() and filecmp.cmp(weights, folder / WEIGHTS, shallow=False):
            shutil.copyfile(card, folder / CARD)
        else:
            write_card(folder, model, Provenance.of(None, model.config.name_or_path))
        return upload(folder, to)


def push_once(run: Path, to: Destination) -> None:
    """Upload a finished run, unless it was sent there before: the repository may have been changed or deleted since."""
    place = [to.repo_id, to.revision]
    sent = read_json(run / UPLOADS)["sent"] if (run / UPLOADS).exists() else []
    if place in sent or (not sent and may_have_unrecorded_upload(run) and _exists(to)):
        log.info(f"It was uploaded to {to.repo_id} already. To upload it again: {_command(run, to)}")
        return
    log.info(f"Uploaded to {push_folder(run, to).repo_url}")
    write_json(run / UPLOADS, {"sent": [*sent, place]})


def _with_licence(card: bytes) -> bytes:
    """A card that was written offline may not know the licence of its parent, which can be read now."""
    unknown = f"\n{yaml.safe_dump(UNKNOWN_TERMS)}".encode()
    parent = ModelCard(card.decode()).data.get("base_model") if unknown in card else None
    terms = terms_of(parent) if parent else {}
    if not terms or terms == UNKNOWN_TERMS:
        return card
    name = terms.get("license_name") or terms.get("license")
    card = card.replace(b"whose terms apply too (unknown)", f"whose terms apply too ({name})".encode())
    return card.replace(unknown, f"\n{yaml.safe_dump(terms)}".encode(), 1)


def _exists(to: Destination) -> bool:
    api = HfApi(token=to.token)
    return api.repo_exists(to.repo_id if "/" in to.repo_id else api.get_full_repo_name(to.repo_id))


def _command(name: str | Path, to: Destination) -> str:
    visibility = {True: ["--private"], False: ["--public"], None: []}[to.private]
    return shlex.join(["mlmt", "push", str(name), to.repo_id, *visibility])
