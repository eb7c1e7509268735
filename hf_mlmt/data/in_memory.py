"""A `Dataset` or a `DatasetDict` as a source."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq
from datasets import Dataset, DatasetDict

from hf_mlmt.data.cache import cache_path
from hf_mlmt.storage.atomic import atomic
from hf_mlmt.storage.digests import digest, file_digest


def stored(data: Dataset | DatasetDict, split: str = "train") -> Path:
    """Write the rows into the cache, in a folder that is named by their content. A lone `Dataset` is `split`."""
    with TemporaryDirectory() as name:
        files = []
        for key, dataset in (data if isinstance(data, DatasetDict) else {split: data}).items():
            files.append(Path(name, f"{key}.parquet"))
            pq.write_table(dataset.with_format("arrow")[:], files[-1])
        if not (folder := cache_path(f"dataset-{digest({file.name: file_digest(file) for file in files})}")).exists():
            with atomic(folder) as partial:
                shutil.copytree(name, partial)
    return folder
