"""Writing a model's files."""

import logging
from collections.abc import Callable
from pathlib import Path

import torch

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.opening import is_whole
from hf_mlmt.errors import UserError
from hf_mlmt.hardware import processes
from hf_mlmt.storage.atomic import atomic_files
from hf_mlmt.storage.digests import digest
from hf_mlmt.storage.fingerprints import weights_fingerprint
from hf_mlmt.storage.locks import claim
from hf_mlmt.storage.versions import read_json, write_json

log = logging.getLogger(__name__)

MARKER = "origin.json"


def write_model(checkpoint: Checkpoint, folder: Path) -> None:
    """Write a model and its tokenizer. Frozen weights that are held in a smaller type are written in the model's."""
    model, tokenizer = checkpoint
    weights = None
    if model.dtype != torch.bfloat16 and any(weight.dtype == torch.bfloat16 for weight in model.parameters()):
        weights = {name: weight.to(model.dtype) for name, weight in model.state_dict().items()}
    model.save_pretrained(folder, state_dict=weights)
    tokenizer.save_pretrained(folder)


def save_once(checkpoint: Checkpoint, out: Path, write: Callable[[Path], None], form: str = "") -> None:
    """Have `write` fill a folder that then becomes `out`, for a model that no training run made.

    The same command may be run again: it finishes a folder that was cut short, and leaves a whole one alone.
    `form` tells apart what `write` can make of one model.
    """
    if not processes().is_main_process:
        return
    origin = {"model": _identity(checkpoint, form)}
    with claim(out, MARKER):
        if (out / MARKER).exists() and read_json(out / MARKER) != origin:
            raise UserError(f"{out} holds a different model. Use a new folder.")
        if (out / MARKER).exists() and is_whole(out):
            log.info(f"{out} holds this model already.")
            return
        write_json(out / MARKER, origin)  # first, so that whatever follows is known to be ours
        with atomic_files(out, last="config.json") as folder:
            write(folder)


def _identity(checkpoint: Checkpoint, form: str) -> str:
    """Return a hash of the weights, and of which languages use them."""
    config = checkpoint.config
    languages = (config.sharing, config.language_groups, config.target_languages(), config.prefixes)
    values: list[object] = [weights_fingerprint(checkpoint.model), languages, form]
    if config.plan:
        values.append(config.plan)
    return digest(*values)
