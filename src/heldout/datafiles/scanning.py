"""The first pass over the training table: it counts the rows, samples them and matches the texts."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from heldout.datafiles.batches import Columns, read_columns
from heldout.datafiles.inputs import TableInput, UnreadableData, translate_read_errors
from heldout.datafiles.progress import track_progress
from heldout.datafiles.schema import Schema
from heldout.detectors.matches import Indices
from heldout.detectors.shingles import HashedTexts, hash_texts
from heldout.detectors.texts import MAX_PROBES, TextChunk, TextMatcher
from heldout.detectors.threads import map_in_threads
from heldout.tables.adapters import FloatArray
from heldout.tables.arrays import Mask
from heldout.tables.fingerprints import mix_bits
from heldout.tables.table import is_short_text

_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS = 16_384, 4_000_000
_MAX_CACHED_BYTES = 100_000_000  # a larger training table is read a second time


class TestRows(NamedTuple):
    cells: FloatArray
    texts: list[HashedTexts]
    is_short: Mask  # for each text


def read_test_rows(table: TableInput, schema: Schema) -> TestRows:
    def decode_chunk(columns: Columns) -> tuple[FloatArray, list[HashedTexts], Mask]:
        with translate_read_errors(table.path):
            texts = _join_texts(table, schema, columns, is_test=True)
            is_short = np.fromiter(map(is_short_text, texts), bool, len(texts))
            return schema.decode_cells(columns, is_test=True), [hash_texts(texts)] if texts else [], is_short

    chunks = []
    with track_progress("Reading the test rows", "rows") as advance:
        for chunk in map_in_threads(decode_chunk, read_columns(table)):
            chunks.append(chunk)
            advance(len(chunk[0]))
    cells, texts, is_short = zip(*chunks, strict=True)
    return TestRows(np.asfortranarray(np.concatenate(cells)), list(chain(*texts)), np.concatenate(is_short))


def _join_texts(table: TableInput, schema: Schema, columns: Columns, is_test: bool) -> list[str]:
    try:
        return schema.join_texts(columns, is_test) if schema.texts else []
    except KeyError as error:
        raise UnreadableData(table.path, f"a part of it lacks the column `{error.args[0]}`") from error


class TrainingScan:
    def __init__(self, table: TableInput, schema: Schema, first: Columns, test: TestRows) -> None:
        self._table, self._schema = table, schema
        self.text_matcher = None
        if schema.texts:
            probes = schema.join_texts(
                {name: cells[:MAX_PROBES] for name, cells in first.items()}, is_test=False
            )
            self.text_matcher = TextMatcher(test.texts, probes)
            test.texts.clear()  # the matcher has indexed them
        self.row_count = 0
        self.sample = np.empty(
            (0, len(schema.columns)), order="F"
        )  # uniformly random, in the order of the file
        self.sample_rows: Indices = np.empty(0, np.int64)
        self._cache: list[FloatArray] | None = []
        with track_progress("Reading the training rows", "rows") as advance:
            for cells, text_chunk in map_in_threads(self._process_chunk, read_columns(table)):
                if self.text_matcher and text_chunk:
                    self.text_matcher.add_matches(text_chunk)
                self._add_cells(cells)
                advance(len(cells))

    def _decode_cells(self, columns: Columns) -> FloatArray:
        with translate_read_errors(self._table.path):
            return self._schema.decode_cells(columns, is_test=False)

    def _process_chunk(self, columns: Columns) -> tuple[FloatArray, TextChunk | None]:
        texts = _join_texts(self._table, self._schema, columns, is_test=False)
        return self._decode_cells(columns), self.text_matcher.match_chunk(
            texts
        ) if self.text_matcher else None

    def _add_cells(self, cells: FloatArray) -> None:
        """Keep the rows whose positions have the smallest hashes."""
        rows = np.append(self.sample_rows, np.arange(self.row_count, self.row_count + len(cells)))
        size = min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // max(cells.shape[1], 1), len(rows))
        hashes = mix_bits(rows)
        kept = np.flatnonzero(hashes <= np.partition(hashes, size - 1)[size - 1])
        old, new = np.split(kept, [kept.searchsorted(len(self.sample))])
        parts = self.sample.T.take(old, axis=1), cells.T.take(new - len(self.sample), axis=1)
        self.sample, self.sample_rows = np.concatenate(parts, axis=1).T, rows[kept]
        self.row_count += len(cells)
        if self._cache is not None:
            self._cache.append(cells)
            if self.row_count * cells.shape[1] * cells.itemsize > _MAX_CACHED_BYTES:
                self._cache = None

    def read_chunks(self) -> Iterator[tuple[int, FloatArray]]:
        """Yield the cells of all training rows again, each chunk with the position of its first row."""
        start = 0
        for cells in self._cache or map_in_threads(self._decode_cells, read_columns(self._table)):
            yield start, cells
            start += len(cells)
