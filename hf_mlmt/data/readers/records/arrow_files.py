"""Parquet files, and the Arrow files that `save_to_disk` writes."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from hf_mlmt.data.files import Allowance, plain
from hf_mlmt.data.readers.records.tables import read_records
from hf_mlmt.data.readers.table import ReadOptions, Table, whole_file
from hf_mlmt.errors import UserError


def read_parquet(path: Path, options: ReadOptions) -> list[Table]:
    """Read a Parquet file."""
    return read_records(str(path), partial(parquet_rows, path), options, whole_file(path), "row")


def read_arrow(path: Path, options: ReadOptions) -> list[Table]:
    """Read an Arrow file, as Datasets saves one."""
    records = partial(_rows, path, lambda: pa.ipc.open_stream(pa.memory_map(str(plain(path)))))
    return read_records(str(path), records, options, whole_file(path), "row")


def parquet_rows(path: Path) -> Iterator[tuple[int, object]]:
    """Yield each row of a Parquet file, with its number."""

    def batches() -> Iterable[pa.RecordBatch]:
        file = pq.ParquetFile(plain(path))
        Allowance(path).spend(sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups)))
        return file.iter_batches(500)

    return _rows(path, batches)


def _rows(path: Path, batches: Callable[[], Iterable[pa.RecordBatch]]) -> Iterator[tuple[int, object]]:
    try:
        yield from enumerate((record for batch in batches() for record in batch.to_pylist()), 1)
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"Cannot read {path}: {error}") from None
