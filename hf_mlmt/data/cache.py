"""Memory-mapped Arrow files, named by the content they were made from."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import datasets
from datasets import Dataset, Features
from datasets.arrow_writer import ArrowWriter

from hf_mlmt.storage.atomic import PARTIAL, atomic, remove
from hf_mlmt.storage.digests import digest
from hf_mlmt.storage.versions import read_json, write_json

# Part of every path: raise it when reading, cleaning or encoding changes its result.
VERSION = 4
BATCH_ROWS = 2000
ABANDONED_SECONDS = 24 * 3600


def cache_path(name: str) -> Path:
    """Return where the cache keeps something of this name."""
    return _swept(Path(datasets.config.HF_DATASETS_CACHE, "hf_mlmt", f"v{VERSION}")) / name


@cache
def _swept(folder: Path) -> Path:
    """What a killed job left half-written goes, once no living job can still be at it."""
    for partial in folder.glob(f"{PARTIAL}*"):
        with suppress(OSError):
            if time.time() - partial.stat().st_mtime > ABANDONED_SECONDS:
                remove(partial)
    return folder


def remembered(key: object, find: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Return the facts with this key, which `find` gives the first time."""
    if not (path := cache_path(f"{digest(key)}.json")).exists():
        write_json(path, find())
    return read_json(path)


def cached(key: str, features: Features, batches: Callable[[], Iterable[dict[str, Any]]]) -> Dataset:
    """Return the dataset with this key, streamed to disk from `batches` the first time."""
    path = cache_path(f"{key}.arrow")
    if not path.exists():
        with atomic(path) as partial, ArrowWriter(features=features, path=str(partial)) as writer:
            for batch in batches():
                writer.write_batch(batch)
            writer.finalize()
    return Dataset.from_file(str(path))
