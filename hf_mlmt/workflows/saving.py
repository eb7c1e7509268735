"""Saving a model that no training run made."""

import logging
from pathlib import Path
from typing import Any

from hf_mlmt.errors import UserError
from hf_mlmt.hardware import processes
from hf_mlmt.model.loading import is_whole
from hf_mlmt.model.uploading import CARD
from hf_mlmt.publish.card import write_card
from hf_mlmt.publish.provenance import Provenance
from hf_mlmt.settings.loading import dump_recipe
from hf_mlmt.settings.recipe import RECIPE
from hf_mlmt.storage import atomic_files, claim, digest, read_json, write_json, write_text
from hf_mlmt.training.trained_sentences import record_trained
from hf_mlmt.workflows.fingerprint import weights_fingerprint

log = logging.getLogger(__name__)

MARKER = "origin.json"


def save_model(model: Any, tokenizer: Any, out: Path, provenance: Provenance) -> None:
    """The same command may be run again: it finishes a folder that was cut short, and leaves a whole one alone."""
    if not processes().is_main_process:
        return
    origin = {"model": digest(weights_fingerprint(model), model.config.sharing, model.config.language_groups)}
    with claim(out, MARKER):
        if (out / MARKER).exists() and read_json(out / MARKER) != origin:
            raise UserError(f"{out} holds a different model. Use a new folder.")
        if (out / MARKER).exists() and is_whole(out):
            log.info(f"{out} holds this model already.")
            return
        write_json(out / MARKER, origin)  # first, so that whatever follows is known to be ours
        with atomic_files(out, last="config.json") as folder:
            model.save_pretrained(folder)
            tokenizer.save_pretrained(folder)
            record_trained(folder, None, provenance.parent)
            if provenance.recipe:
                write_text(folder / RECIPE, dump_recipe(provenance.recipe))
            if not (out / CARD).exists():
                write_card(folder, model, provenance)
