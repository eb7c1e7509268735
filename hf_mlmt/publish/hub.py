"""A checkpoint's folder to the Hub, with today's remote code and without its local paths."""

import shlex
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hf_mlmt.model.loading import load_checkpoint
from hf_mlmt.model.uploading import CARD, check_upload, original, upload
from hf_mlmt.publish.card import Provenance, public_recipe, write_card
from hf_mlmt.settings.loading import dump_recipe, load_recipe
from hf_mlmt.settings.recipe import RECIPE


def push_folder(name: str | Path, repo_id: str, **options: Any) -> Any:
    """`name` is a folder, or a model on the Hub. The card goes as it is, with whatever its owner added."""
    check_upload(repo_id, options.get("token"))
    model, tokenizer = load_checkpoint(name, gnmt=True)
    card, recipe_file = (original(str(name), file) for file in (CARD, RECIPE))
    recipe = load_recipe(recipe_file) if recipe_file else None
    with TemporaryDirectory() as staging:
        model.save_pretrained(folder := Path(staging))
        tokenizer.save_pretrained(folder)
        if recipe:
            (folder / RECIPE).write_text(dump_recipe(public_recipe(recipe)), encoding="utf-8")
        if card:
            (folder / CARD).write_bytes(card.read_bytes())
        else:
            write_card(folder, model, Provenance(recipe))
        command = shlex.join(["mlmt", "push", str(name), repo_id, *(["--private"] if options.get("private") else [])])
        return upload(folder, repo_id, retry=f"The model is safe. To try again: {command}", **options)
