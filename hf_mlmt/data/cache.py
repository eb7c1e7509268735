"""The cache of memory-mapped Arrow files and small JSON files. Each is named by the content that it was made from."""

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hf_mlmt.storage.atomic import PARTIAL, atomic, remove
from hf_mlmt.storage.digests import digest
from hf_mlmt.storage.versions import read_json, write_json

if TYPE_CHECKING:
    from datasets import Dataset, Features

# The version is part of every path. Raise it when reading, cleaning or encoding changes its result.
VERSION = 4
BATCH_ROWS = 2000
ABANDONED_AFTER_SECONDS = 24 * 3600

Facts = dict[str, Any]  # The values are whatever JSON can hold.
Columns = Mapping[str, object]  # Each column of a batch of rows is a list or an array.


def cache_path(name: str) -> Path:
    """Return where the cache keeps something of this name."""
    import datasets  # It is slow to import, and to read a plain file needs no cache.

    folder = Path(datasets.config.HF_DATASETS_CACHE, "hf_mlmt", f"v{VERSION}")
    _remove_abandoned_files(folder)
    return folder / name


def remembered(key: object, find: Callable[[], Facts]) -> Facts:
    """Return the facts that are stored under a key. `find` is called only if there are none yet."""
    path = cache_path(f"{digest(key)}.json")
    if not path.exists():
        write_json(path, find())
    return read_json(path)


def cached(key: str, features: "Features", batches: Callable[[], Iterable[Columns]]) -> "Dataset":
    """Return the dataset that is stored under a key. If there is none yet, `batches` is streamed to disk first."""
    from datasets import Dataset
    from datasets.arrow_writer import ArrowWriter

    path = cache_path(f"{key}.arrow")
    if not path.exists():
        with atomic(path) as partial, ArrowWriter(features=features, path=str(partial)) as writer:
            for batch in batches():
                writer.write_batch(batch)
            writer.finalize()
    return Dataset.from_file(str(path))


@cache  # Once in each process is enough.
def _remove_abandoned_files(folder: Path) -> None:
    """Remove what a killed job left half-written, if it is so old that no running job can still be writing it."""
    for partial in list(folder.rglob(f"{PARTIAL}*")):
        with suppress(OSError):
            if time.time() - partial.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                remove(partial)
