"""Read CSV and TSV files. Every cell is read as text, because its type depends on both files."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import csv as arrow_csv

from heldout.datafiles.inputs import (
    COLUMN_LIMIT_CAUSE,
    MAX_COLUMNS,
    MAX_ROW_BYTES,
    TableInput,
    UnreadableData,
    describe_skipped_rows,
)
from heldout.datafiles.streams import Head, open_bytes, read_head

_DELIMITERS = "\t;,|"
_SAMPLED_RECORDS = 100
_MAX_TITLE_RECORDS = 20
_MAX_RAGGED_ROWS = 10_000
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?\s*", re.IGNORECASE)
_NULL_VALUES = [*arrow_csv.ConvertOptions().null_values, "None", "?", "-"]


class Layout(NamedTuple):
    delimiter: str
    names: list[str]
    skipped_lines: int  # of titles and the header


def _parse_records(head: Head, delimiter: str) -> list[tuple[int, list[str]]]:
    """Return the first records that are not blank, each with the number of its last line."""
    reader, records = csv.reader(io.StringIO(head.text, newline=""), delimiter=delimiter), []
    with suppress(csv.Error):  # a very long field ends the sample
        for cells in islice((cells for cells in reader if "".join(cells).strip()), _SAMPLED_RECORDS):
            records.append((reader.line_num, cells))
    return records


def _find_layout(head: Head, path: Path) -> Layout:
    """Take the delimiter that gives most records one width, and the header that follows any title rows."""
    best_score, delimiter, width = 0.5, "\t" if ".tsv" in path.suffixes else ",", 1
    for candidate in _DELIMITERS:
        widths = Counter(len(cells) for _, cells in _parse_records(head, candidate))
        for common_width, count in widths.most_common(1):
            if common_width > 1 and count / widths.total() > best_score:
                best_score, delimiter, width = count / widths.total(), candidate, common_width
    records = _parse_records(head, delimiter)
    if not records:
        raise UnreadableData(str(path), "the file has no rows")
    if best_score == 0.5:
        width = len(records[0][1])
    if width > MAX_COLUMNS:
        raise UnreadableData(str(path), COLUMN_LIMIT_CAUSE)
    full_indices = (
        index
        for index, (_, cells) in enumerate(records[:_MAX_TITLE_RECORDS])
        if len(cells) == width and sum(map(bool, cells)) >= min(width, max(2, 0.6 * width))
    )
    # A title is narrower than the table, or padded with empty cells.
    top = records[0][1]
    is_title = (len(top) != width and not len(top) == width - 1 > 1) or not all(top[1:])
    first = next(full_indices, 0) if is_title else 0
    body = [cells for _, cells in records[first + 1 :] if len(cells) == width]
    last_line, cells = records[first]
    if not _is_header(cells, body):
        return Layout(delimiter, list(map(str, range(width))), records[first - 1][0] if first else 0)
    names = [cell.strip() or f"Unnamed: {index}" for index, cell in enumerate(cells)]
    # R writes no name above its row names.
    names = ["Unnamed: 0", *names] if len(names) == width - 1 else names
    counts: Counter[str] = Counter()
    for index, name in enumerate(names):
        names[index] = f"{name}.{counts[name]}" if counts[name] else name
        counts[name] += 1
    return Layout(delimiter, names, last_line)


def _is_header(cells: list[str], body: list[list[str]]) -> bool:
    columns = list(zip(*body, strict=True))
    above_numbers = [
        cell
        for cell, column in zip(cells, columns, strict=False)
        if 2 * sum(bool(_NUMBER.fullmatch(value)) for value in column) > len(column)
        and cell not in _NULL_VALUES
    ]
    if not above_numbers:
        return not any(cell and column.count(cell) > 1 for cell, column in zip(cells, columns, strict=False))
    if not all(map(_NUMBER.fullmatch, above_numbers)):
        return True
    # Names may count up, as positions or years do.
    numbers = [int(cell) for cell in above_numbers if cell.isdecimal() and len(cell) < 10]
    is_counting = len(numbers) == len(above_numbers) and all(
        right == left + 1 for left, right in pairwise(numbers)
    )
    return is_counting and (len(numbers) > 2 or numbers == [0, 1])


class _Reader:
    def __init__(self, path: Path) -> None:
        head = read_head(path)
        self._path, self._encoding, self.layout = path, head.encoding, _find_layout(head, path)
        self._ragged_rows: list[int] = []
        self._blank_line_count = 0

    def _skip_ragged_row(self, row: Any) -> str:
        if row.text.strip():
            self._ragged_rows.append(row.number - self.layout.skipped_lines - self._blank_line_count - 1)
        else:
            self._blank_line_count += 1
        return "skip" if len(self._ragged_rows) <= _MAX_RAGGED_ROWS else "error"

    def read_batches(self) -> Iterator[Any]:
        self._ragged_rows, self._blank_line_count, layout, position = [], 0, self.layout, 0
        with open_bytes(self._path) as stream:
            try:
                for batch in arrow_csv.open_csv(
                    stream,
                    arrow_csv.ReadOptions(
                        use_threads=False,
                        block_size=MAX_ROW_BYTES,
                        skip_rows=layout.skipped_lines,
                        column_names=layout.names,
                        encoding=self._encoding,
                    ),
                    arrow_csv.ParseOptions(
                        delimiter=layout.delimiter,
                        newlines_in_values=True,
                        invalid_row_handler=self._skip_ragged_row,
                    ),
                    arrow_csv.ConvertOptions(
                        column_types=dict.fromkeys(layout.names, pa.string()),
                        null_values=_NULL_VALUES,
                        strings_can_be_null=True,
                    ),
                ):
                    batch = self._restore_positions(batch, position)
                    position += len(batch)
                    yield batch
            except pa.ArrowInvalid as error:
                if len(self._ragged_rows) > _MAX_RAGGED_ROWS:
                    raise UnreadableData(str(self._path), self.list_problems()[0]) from error
                if not str(error).startswith(("Empty CSV", "Could not skip")):  # there is only a header
                    raise

    def _restore_positions(self, batch: Any, start: int) -> Any:
        """Insert an empty row for each ragged one, so that the later rows keep their numbers."""
        indices: list[int | None] = list(range(len(batch))) if self._ragged_rows else []
        for row in self._ragged_rows:
            if 0 <= row - start <= len(indices):
                indices.insert(row - start, None)
        return batch.take(pa.array(indices, pa.int64())) if len(indices) > len(batch) else batch

    def list_problems(self) -> list[str]:
        return describe_skipped_rows(self._ragged_rows, f"does not have {len(self.layout.names)} fields")


def open_delimited(path: Path) -> TableInput:
    reader = _Reader(path)
    return TableInput(str(path), reader.read_batches, reader.layout.delimiter == ";", reader.list_problems)
