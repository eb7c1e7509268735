"""The `checkpoints/` folder of a run. A checkpoint gets its name only when it is whole."""

import logging
import re
from pathlib import Path
from typing import Any

from hf_mlmt.errors import UserError
from hf_mlmt.storage import PARTIAL, file_digest, flush, read_json, remove, write_json

log = logging.getLogger(__name__)

MANIFEST = "manifest.json"


def staging(folder: Path) -> Path:
    return folder / PARTIAL


def publish(staged: Path, folder: Path, keep: int | None, **facts: Any) -> None:
    """Move a finished checkpoint out of staging, and delete those before the last `keep`."""
    digests = {file.name: file_digest(file) for file in sorted(staged.iterdir())}
    write_json(staged / MANIFEST, {**facts, "files": digests})
    flush(staged)
    remove(folder / staged.name)  # a damaged one of the same step
    staged.rename(folder / staged.name)
    up_to_now = [path for path in _by_step(folder) if step_of(path) <= step_of(staged)]
    for old in up_to_now[:-keep] if keep else []:
        old.rename(staging(folder) / old.name)  # so that half a checkpoint never has a checkpoint's name
    remove(staging(folder))


def latest(folder: Path, quiet: bool = False) -> Path | None:
    """The newest checkpoint whose files are as they were written."""
    for path in reversed(_by_step(folder)):
        try:
            files = read_json(path / MANIFEST)["files"]
            damaged = next((name for name, digest in files.items() if file_digest(path / name) != digest), None)
        except (OSError, UserError) as error:
            damaged = Path(getattr(error, "filename", None) or MANIFEST).name
        if damaged is None:
            return path
        if not quiet:
            log.warning(f"Passing over {path}: {damaged} is damaged or missing.")
    return None


def step_of(checkpoint: Path) -> int:
    return int(checkpoint.name.rpartition("-")[2])


def _by_step(folder: Path) -> list[Path]:
    return sorted((path for path in folder.glob("*") if re.fullmatch(r"checkpoint-\d+", path.name)), key=step_of)
