"""A checkpoint's folder to the Hub, with today's remote code and without its local paths."""

import logging
import shlex
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import HfApi

from hf_mlmt.model.loading import load_checkpoint
from hf_mlmt.model.uploading import CARD, check_upload, original, upload
from hf_mlmt.publish.card import write_card
from hf_mlmt.publish.provenance import Provenance, public_recipe, stored_recipe
from hf_mlmt.settings.loading import dump_recipe
from hf_mlmt.settings.recipe import RECIPE
from hf_mlmt.storage import read_json, read_versioned, write_json

log = logging.getLogger(__name__)

UPLOADS = "uploads.json"


def push_folder(name: str | Path, repo_id: str, **options: Any) -> Any:
    """`name` is a folder, or a model on the Hub. The card goes as it is, with whatever its owner added."""
    check_upload(repo_id, options.get("token"))
    model, tokenizer = load_checkpoint(name, gnmt=True)
    card, recipe = original(str(name), CARD), stored_recipe(str(name))
    with TemporaryDirectory() as staging:
        model.save_pretrained(folder := Path(staging))
        tokenizer.save_pretrained(folder)
        if recipe:
            (folder / RECIPE).write_text(dump_recipe(public_recipe(recipe)), encoding="utf-8")
        if card:
            (folder / CARD).write_bytes(card.read_bytes())
        else:
            write_card(folder, model, Provenance.stored(str(name)))
        return upload(
            folder, repo_id, retry=f"The model is safe. To try again: {_command(name, repo_id, options)}", **options
        )


def push_once(run: Path, repo_id: str, **options: Any) -> None:
    """Upload a finished run, unless it was sent there before: the repository may have been changed or deleted since."""
    destination = [repo_id, options.get("revision")]
    sent = read_json(run / UPLOADS)["sent"] if (run / UPLOADS).exists() else []
    if destination in sent or (not sent and _was_sent_unrecorded(run, repo_id, options.get("token"))):
        log.info(f"It was uploaded to {repo_id} already. To upload it again: {_command(run, repo_id, options)}")
        return
    log.info(f"Uploaded to {push_folder(run, repo_id, **options).repo_url}")
    write_json(run / UPLOADS, {"sent": [*sent, destination]})


def _was_sent_unrecorded(run: Path, repo_id: str, token: Any) -> bool:
    """A run of format version 1 kept no record of its uploads."""
    if not (run / "summary.json").exists() or read_versioned(run / "summary.json")[0] > 1:
        return False
    api = HfApi(token=token)
    return api.repo_exists(repo_id if "/" in repo_id else api.get_full_repo_name(repo_id))


def _command(name: str | Path, repo_id: str, options: dict[str, Any]) -> str:
    visibility = {True: ["--private"], False: ["--public"], None: []}[options.get("private")]
    return shlex.join(["mlmt", "push", str(name), repo_id, *visibility])
