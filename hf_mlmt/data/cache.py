"""Memory-mapped Arrow files, named by the content they were made from."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import datasets
from datasets import Dataset, Features
from datasets.arrow_writer import ArrowWriter

from hf_mlmt.storage import atomic

# Part of every path: raise it when reading, cleaning or encoding changes its result.
VERSION = 1
BATCH_ROWS = 2000


def cache_path(name: str) -> Path:
    return Path(datasets.config.HF_DATASETS_CACHE, "hf_mlmt", f"v{VERSION}", name)


def cached(key: str, features: Features, batches: Callable[[], Iterable[dict[str, Any]]]) -> Dataset:
    """The dataset with this key, streamed to disk from `batches` the first time."""
    path = cache_path(f"{key}.arrow")
    if not path.exists():
        with atomic(path) as partial, ArrowWriter(features=features, path=str(partial)) as writer:
            for batch in batches():
                writer.write_batch(batch)
            writer.finalize()
    return Dataset.from_file(str(path))
