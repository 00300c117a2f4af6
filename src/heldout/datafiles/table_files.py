"""Readers of table files. Each yields record batches, so that a file need not fit in memory."""

from collections.abc import Callable, Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from heldout.datafiles.inputs import (
    DataInput,
    TableInput,
    UnreadableData,
    translate_read_errors,
)
from heldout.datafiles.streams import read_head, read_lines

_BATCH_BYTES = 8_000_000
_MAX_BATCH_ROWS = 32_768
_LINES_PER_BATCH = 2048


def _open_delimited(path: Path) -> TableInput:
    from heldout.datafiles.delimited import open_delimited

    return open_delimited(path)


def _open_parquet(path: Path) -> TableInput:
    from pyarrow.parquet import ParquetFile

    def read_batches() -> Iterator[Any]:
        with ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            metadata = file.metadata
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            row_bytes = 1 + sum(group.total_byte_size for group in groups) // max(metadata.num_rows, 1)
            yield from file.iter_batches(min(_MAX_BATCH_ROWS, 1 + _BATCH_BYTES // row_bytes))

    return TableInput(str(path), read_batches)


def open_parquet_directory(directory: Path, paths: Sequence[Path]) -> TableInput:
    from pyarrow.dataset import dataset

    parts = dataset(
        list(map(str, paths)), format="parquet", partitioning="hive", partition_base_dir=str(directory)
    )
    # Without threads, the scanner reads no further ahead than its consumer.
    return TableInput(str(directory), lambda: parts.to_batches(batch_size=_MAX_BATCH_ROWS, use_threads=False))


def open_shards(directory: Path, shards: Sequence[DataInput]) -> TableInput:
    tables = [shard for shard in shards if isinstance(shard, TableInput)]

    def read_batches() -> Iterator[Any]:
        for table in tables:
            with translate_read_errors(table.path):
                yield from table.read_batches()

    def list_problems() -> list[str]:
        return [
            f"in {Path(table.path).name}, {problem}" for table in tables for problem in table.list_problems()
        ]

    return TableInput(str(directory), read_batches, tables[0].has_decimal_commas, list_problems)


def _open_arrow(path: Path) -> TableInput:
    def read_batches() -> Iterator[Any]:
        with pa.OSFile(str(path)) as file:
            is_random_access = file.read(6) == b"ARROW1"
            file.seek(0)
            if is_random_access:
                reader = pa.ipc.open_file(file)
                yield from map(reader.get_batch, range(reader.num_record_batches))
            else:
                yield from pa.ipc.open_stream(file)

    return TableInput(str(path), read_batches)


def _open_json_lines(path: Path) -> TableInput:
    from heldout.datafiles.json_lines import open_json_lines

    return open_json_lines(path)


def _open_lines(path: Path) -> TableInput:
    """A spreadsheet saves tab-separated text as .txt too."""
    head = read_head(path)
    if all("\t" in line for line in head.text.splitlines()[:2]):
        return _open_delimited(path)

    def read_batches() -> Iterator[Any]:
        for lines in batched(read_lines(path, head.encoding), _LINES_PER_BATCH, strict=False):
            yield pa.record_batch({"text": lines})

    return TableInput(str(path), read_batches)


def _open_numpy(path: Path) -> DataInput:
    from zipfile import BadZipFile

    from heldout.datafiles.objects import open_arrays

    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return open_arrays({"": loaded}, str(path))
        with loaded:
            return open_arrays(dict(loaded), str(path))
    except (ValueError, BadZipFile) as error:
        if "pickle" in str(error) or "Python objects" in str(error):
            raise UnreadableData(
                str(path), "not a plain NumPy array; a pickle can run code, so it is not read"
            ) from error
        raise UnreadableData(str(path), f"cannot be read: {error}") from error


OPENERS: dict[str, Callable[[Path], DataInput]] = {
    "delimited": _open_delimited,
    "parquet": _open_parquet,
    "json": _open_json_lines,
    "arrow": _open_arrow,
    "numpy": _open_numpy,
    "lines": _open_lines,
}
