"""Read JSON Lines."""

import json
from collections.abc import Iterator
from itertools import batched, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import json as arrow_json

from heldout.datafiles.inputs import MAX_ROW_BYTES, TableInput, UnreadableData, describe_skipped_rows
from heldout.datafiles.objects import convert_column
from heldout.datafiles.streams import open_bytes, read_head, read_lines

_RECORDS_PER_BATCH = 4096


class _Reader:
    def __init__(self, path: Path) -> None:
        head = read_head(path)
        if not head.text.lstrip().startswith("{"):
            raise UnreadableData(str(path), "not JSON Lines: each line must be one object")
        self._path, self._encoding = path, head.encoding
        self._invalid_rows: list[int] = []

    def read_batches(self) -> Iterator[Any]:
        self._invalid_rows, row_count = [], 0
        try:
            with open_bytes(self._path) as stream:
                source = pa.transcoding_input_stream(pa.input_stream(stream), self._encoding, "utf-8")
                for batch in arrow_json.open_json(source, arrow_json.ReadOptions(block_size=MAX_ROW_BYTES)):
                    row_count += len(batch)
                    yield batch
        except pa.ArrowInvalid:
            # Arrow refuses NaN, which Python writes, and a key whose type varies, and it names no line.
            for records in batched(self._parse_records(row_count), _RECORDS_PER_BATCH, strict=False):
                keys = dict.fromkeys(key for record in records for key in record)
                yield pa.record_batch(
                    {key: convert_column([record.get(key) for record in records]) for key in keys}
                )

    def _parse_records(self, start: int) -> Iterator[dict[str, Any]]:
        lines = filter(str.strip, read_lines(self._path, self._encoding))
        for row, line in islice(enumerate(lines), start, None):
            try:
                record = json.loads(line)
            except ValueError, RecursionError:
                record = None
            if not isinstance(record, dict):
                self._invalid_rows.append(row)
            yield record if isinstance(record, dict) else {}

    def list_problems(self) -> list[str]:
        return describe_skipped_rows(self._invalid_rows, "is no JSON object")


def open_json_lines(path: Path) -> TableInput:
    reader = _Reader(path)
    return TableInput(str(path), reader.read_batches, list_problems=reader.list_problems)
