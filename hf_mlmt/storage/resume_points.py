"""The `checkpoints/` folder of a run. A checkpoint gets its name only when it is whole."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Any

from hf_mlmt.errors import UserError
from hf_mlmt.storage.atomic import NO_ROOM, PARTIAL, DiskFull, flush, needing_room, remove
from hf_mlmt.storage.digests import file_digest
from hf_mlmt.storage.versions import read_json, write_json

log = logging.getLogger(__name__)

CHECKPOINTS = "checkpoints"
MANIFEST = "manifest.json"  # in each checkpoint: the digests of its files, and how far the run is
AVERAGE = "average.safetensors"
LOW_RANK = "low_rank.safetensors"  # the trained weights of a low-rank fine-tuning, before they are merged


class Unfinished(StrEnum):
    """What a signal has cut short at a checkpoint's step, and the resumed run does first."""

    EVALUATION = "evaluation"
    LAST_EVALUATION = "last evaluation"  # The run ends after it.


def staging_folder(run: Path) -> Path:
    """Return the folder in which a run's checkpoint is written until it is whole."""
    return run / CHECKPOINTS / PARTIAL


@contextmanager
def staging(run: Path, cleans: bool) -> Iterator[None]:
    """Empty the staging folder before and after the block, so that a failed save gives its disk space back.

    Only one of several processes `cleans`.
    """
    try:
        if cleans:
            remove(staging_folder(run))
        with needing_room(run / CHECKPOINTS):
            yield
    except DiskFull:
        raise DiskFull(f"Cannot write a checkpoint in {run / CHECKPOINTS}: {NO_ROOM}") from None
    finally:
        if cleans:
            remove(staging_folder(run))


def publish(staged: Path, run: Path, keep: int | None, progress: dict[str, Any]) -> None:
    """Move a whole checkpoint out of staging, and delete all but the last `keep`."""
    digests = {file.name: file_digest(file) for file in sorted(staged.iterdir())}
    write_json(staged / MANIFEST, progress | {"files": digests})
    flush(staged)
    destination = run / CHECKPOINTS / staged.name
    remove(destination)  # There may be a damaged checkpoint of the same step.
    staged.rename(destination)
    up_to_now = [checkpoint for checkpoint in by_step(run) if step_of(checkpoint) <= step_of(staged)]
    for old in up_to_now[:-keep] if keep else []:
        # It is deleted in staging, so that half a checkpoint never has a checkpoint's name.
        old.rename(staging_folder(run) / old.name)


def latest(run: Path, warns: bool = False) -> Path | None:
    """Return the newest checkpoint whose files are as they were written."""
    for checkpoint in reversed(by_step(run)):
        damaged = damaged_file(checkpoint)
        if damaged is None:
            return checkpoint
        if warns:
            log.warning(f"Passing over {checkpoint}: {damaged} is damaged or missing.")
    return None


def is_final(checkpoint: Path) -> bool:
    """Return whether a run ended with this checkpoint."""
    return read_json(checkpoint / MANIFEST)["finished"]


def unfinished_at(checkpoint: Path) -> Unfinished | None:
    """Return what is left to do of a checkpoint's step. The manifest has this entry only if there is something."""
    unfinished = read_json(checkpoint / MANIFEST).get("unfinished")
    return Unfinished(unfinished) if unfinished else None


def damaged_file(checkpoint: Path) -> str | None:
    """Return the name of a file that is missing or not as it was written, if a checkpoint has one."""
    try:
        digests = read_json(checkpoint / MANIFEST)["files"]
        return next((name for name, digest in digests.items() if file_digest(checkpoint / name) != digest), None)
    except (OSError, UserError) as error:
        return Path(getattr(error, "filename", None) or MANIFEST).name


def name_of(step: int) -> str:
    """Return the name of a step's checkpoint."""
    return f"checkpoint-{step}"


def step_of(checkpoint: Path) -> int:
    """Return the step in a checkpoint's name."""
    return int(checkpoint.name.rpartition("-")[2])


def by_step(run: Path) -> list[Path]:
    """List a run's checkpoints, the oldest first."""
    checkpoints = [path for path in (run / CHECKPOINTS).glob("*") if re.fullmatch(r"checkpoint-\d+", path.name)]
    return sorted(checkpoints, key=step_of)


def run_of(model: str | Path) -> Path:
    """Return the folder of the run that a model belongs to. That is its own folder, unless it is a checkpoint."""
    folder = Path(model)
    return folder.parent.parent if folder.parent.name == CHECKPOINTS else folder
