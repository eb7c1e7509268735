"""The `checkpoints/` folder of a run. A checkpoint gets its name only when it is whole."""

import logging
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file
from transformers.trainer import TRAINER_STATE_NAME

from hf_mlmt.checkpoints.files import CARD, WEIGHTS
from hf_mlmt.checkpoints.opening import is_whole
from hf_mlmt.errors import UserError
from hf_mlmt.storage.atomic import NO_ROOM, PARTIAL, DiskFull, atomic_files, flush, needing_room, remove
from hf_mlmt.storage.digests import file_digest
from hf_mlmt.storage.versions import read_json, write_json
from hf_mlmt.training.callbacks.average import FILE as AVERAGE
from hf_mlmt.training.dev.search_tuning import Search, store_search

log = logging.getLogger(__name__)

MANIFEST = "manifest.json"


def staging(folder: Path) -> Path:
    """Return the folder in which a checkpoint is written until it is whole."""
    return folder / PARTIAL


@contextmanager
def saving(folder: Path, cleans: bool) -> Iterator[None]:
    """Empty the staging folder before and after, so that a failed save gives its room back. One process `cleans`."""
    try:
        if cleans:
            remove(staging(folder))
        with needing_room(folder):
            yield
    except DiskFull:
        raise DiskFull(f"Cannot write a checkpoint in {folder}: {NO_ROOM}") from None
    finally:
        if cleans:
            remove(staging(folder))


def publish(staged: Path, folder: Path, keep: int | None, **facts: object) -> None:
    """Move a finished checkpoint out of staging, and delete those before the last `keep`."""
    digests = {file.name: file_digest(file) for file in sorted(staged.iterdir())}
    write_json(staged / MANIFEST, {**facts, "files": digests})
    flush(staged)
    remove(folder / staged.name)  # a damaged one of the same step
    staged.rename(folder / staged.name)
    up_to_now = [path for path in by_step(folder) if step_of(path) <= step_of(staged)]
    for old in up_to_now[:-keep] if keep else []:
        old.rename(staging(folder) / old.name)  # so that half a checkpoint never has a checkpoint's name


def latest(folder: Path, quiet: bool = False) -> Path | None:
    """Return the newest checkpoint whose files are as they were written."""
    for path in reversed(by_step(folder)):
        if (damaged := _damaged(path)) is None:
            return path
        if not quiet:
            log.warning(f"Passing over {path}: {damaged} is damaged or missing.")
    return None


def has_ended(folder: Path) -> bool:
    """Return whether the newest checkpoint is the last of its run."""
    return (last := latest(folder, quiet=True)) is not None and read_json(last / MANIFEST)["finished"]


def restore_result(out: Path, best_step: int | None, search: Search | None = None) -> None:
    """Make sure that a finished run still has its model, which the checkpoint of the best step can give back.

    No checkpoint has the settings of the `search`, which are chosen after the last one.
    """
    if is_whole(out):
        return
    checkpoint = out / "checkpoints" / f"checkpoint-{best_step}"
    if (checkpoint / AVERAGE).exists() or _damaged(checkpoint):
        others = (
            f"Each folder in {out / 'checkpoints'} is a model too; or train"
            if by_step(out / "checkpoints")
            else "Train"
        )
        raise UserError(
            f"The run in {out} has ended, but its model is damaged or missing. {others} again in a new folder."
        )
    log.warning(f"The model in {out} was damaged or missing, and is restored from {checkpoint}.")
    with atomic_files(out, last="config.json") as folder:
        for file in checkpoint.iterdir():
            is_state = file.suffix in (".pt", ".pth") or file.name in (MANIFEST, TRAINER_STATE_NAME)
            if not is_state and not (file.name == CARD and (out / CARD).exists()):
                shutil.copyfile(file, folder / file.name)
        if search:
            store_search(search, folder)


def load_result(model: Any, out: Path) -> None:
    """Give the model, or its adapter if it has one, the weights of the result."""
    try:
        if hasattr(model, "get_base_model"):
            model.load_adapter(out, model.active_adapter, is_trainable=True)
        else:
            # Not safetensors' `load_model`, which refuses an LSTM whose weights cuDNN has joined into one buffer.
            model.load_state_dict(load_file(out / WEIGHTS))
    except (OSError, SafetensorError):
        raise UserError(
            f"{out / WEIGHTS}, the best model on dev, is damaged or missing. Each folder in {out / 'checkpoints'} is a "
            "model too; or train again in a new folder."
        ) from None


def _damaged(checkpoint: Path) -> str | None:
    """The name of a file that is missing, or not as it was written."""
    try:
        files = read_json(checkpoint / MANIFEST)["files"]
        return next((name for name, digest in files.items() if file_digest(checkpoint / name) != digest), None)
    except (OSError, UserError) as error:
        return Path(getattr(error, "filename", None) or MANIFEST).name


def step_of(checkpoint: Path) -> int:
    """Return the step in a checkpoint's name."""
    return int(checkpoint.name.rpartition("-")[2])


def by_step(folder: Path) -> list[Path]:
    """List the checkpoints in a folder, the oldest first."""
    return sorted((path for path in folder.glob("*") if re.fullmatch(r"checkpoint-\d+", path.name)), key=step_of)
