"""Saving a model that was made from another without a training run."""

from pathlib import Path

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.files import CARD
from hf_mlmt.checkpoints.saving import save_once, write_model
from hf_mlmt.publish.card import write_card
from hf_mlmt.publish.provenance import Provenance
from hf_mlmt.settings.loading import dump_recipe
from hf_mlmt.settings.recipe import RECIPE
from hf_mlmt.storage.atomic import write_text
from hf_mlmt.training.corpora.trained_sentences import record_trained


def save_derived(checkpoint: Checkpoint, out: Path, provenance: Provenance) -> None:
    """Save a model with its card, and with what is recorded of its parent's training."""

    def write(folder: Path) -> None:
        write_model(checkpoint, folder)
        record_trained(folder, None, provenance.parent)
        if provenance.recipe:
            write_text(folder / RECIPE, dump_recipe(provenance.recipe))
        if not (out / CARD).exists():
            write_card(folder, checkpoint.model, provenance)

    save_once(checkpoint, out, write)
