"""Parquet files, and the Arrow files that `save_to_disk` writes."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from hf_mlmt.data.files import uncompressed
from hf_mlmt.data.readers.records.tables import read_records
from hf_mlmt.data.readers.table import ReadOptions, Table, file_fingerprint
from hf_mlmt.data.unpacking import UnpackingLimit
from hf_mlmt.errors import UserError

_BATCH_ROWS = 500


def read_parquet(path: Path, options: ReadOptions) -> list[Table]:
    """Read a Parquet file."""
    return read_records(str(path), partial(parquet_records, path), options, file_fingerprint(path), "row")


def read_arrow(path: Path, options: ReadOptions) -> list[Table]:
    """Read an Arrow file, as Datasets saves one."""
    return read_records(str(path), partial(_records, path, _arrow_batches), options, file_fingerprint(path), "row")


def parquet_records(path: Path) -> Iterator[tuple[int, object]]:
    """Yield each row of a Parquet file, with its number."""
    return _records(path, _parquet_batches)


def _parquet_batches(path: Path) -> Iterable[pa.RecordBatch]:
    file = pq.ParquetFile(uncompressed(path))
    row_groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    UnpackingLimit.of(path).spend(sum(row_group.total_byte_size for row_group in row_groups))
    return file.iter_batches(_BATCH_ROWS)


def _arrow_batches(path: Path) -> Iterable[pa.RecordBatch]:
    return pa.ipc.open_stream(pa.memory_map(str(uncompressed(path))))


def _records(path: Path, read_batches: Callable[[Path], Iterable[pa.RecordBatch]]) -> Iterator[tuple[int, object]]:
    try:
        records = chain.from_iterable(batch.to_pylist() for batch in read_batches(path))
        yield from enumerate(records, 1)
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"Cannot read {path}: {error}") from None
