"""Turning a `Dataset` or a `DatasetDict` into files, so that it can be a source like any other."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq
from datasets import Dataset, DatasetDict

from hf_mlmt.data.cache import cache_path
from hf_mlmt.storage.atomic import atomic
from hf_mlmt.storage.digests import digest, file_digest


def stored(data: Dataset | DatasetDict, split: str = "train") -> Path:
    """Write a Parquet file for each split into the cache, and return their folder, which is named by their content.

    A `Dataset` has no splits of its own, and is stored as `split`.
    """
    splits = data if isinstance(data, DatasetDict) else {split: data}
    with TemporaryDirectory() as scratch:
        digests = {}
        for name, dataset in splits.items():
            file = Path(scratch, f"{name}.parquet")
            pq.write_table(dataset.with_format("arrow")[:], file)
            digests[file.name] = file_digest(file)
        folder = cache_path(f"dataset-{digest(digests)}")
        if not folder.exists():
            with atomic(folder) as partial_folder:
                shutil.copytree(scratch, partial_folder)
    return folder
