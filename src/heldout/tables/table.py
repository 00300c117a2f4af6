"""The stored form of a table: fingerprints of its rows and columns, and statistics of a sample."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from heldout.tables.adapters import FloatArray, Index, Positions, TableView
from heldout.tables.fingerprints import (
    Fingerprints,
    canonicalize,
    fingerprint_block,
    fingerprint_cells,
    fingerprint_view,
    get_column_weights,
    hash_array,
)
from heldout.tables.samples import RowSample, select_positions

SAMPLED_ROWS = 64
MIN_ROWS_FOR_COLUMNS = 24  # with fewer rows, unrelated columns could match by chance
_MAX_SAMPLE_WIDTH = 2048
_MAX_STORED_COLUMNS = 128
_MIN_STEPS_PER_DIRECTION = 8
_MAX_RANKED_COLUMNS = 512
_SHORT_TEXT_LENGTH, _SHORT_TEXT_WORDS = 40, 5


@lru_cache(maxsize=64)
def get_sample_positions(size: int) -> Positions:
    return select_positions(size, SAMPLED_ROWS)


def read_sample(view: TableView) -> tuple[FloatArray | None, int]:
    """Return the sampled rows (None for a wide sparse matrix) and their checksum."""
    block = view.read_rows(get_sample_positions(view.size))
    if view.is_sparse and view.width > _MAX_SAMPLE_WIDTH:
        return None, hash((view.size, view.width, hash_array(fingerprint_block(block)[0])))
    sample = canonicalize(block.toarray() if view.is_sparse else block)
    return sample[:, :_MAX_SAMPLE_WIDTH], hash((view.size, view.width, hash_array(sample)))


class ColumnFingerprints(NamedTuple):
    """Fingerprints of the sampled cells of each column that is irregular enough to identify its rows."""

    values: Fingerprints
    trends: Fingerprints  # of the signs of successive differences, which monotonic transforms preserve

    @classmethod
    def from_sample(cls, sample: FloatArray | None, size: int) -> ColumnFingerprints:
        if sample is None or size < MIN_ROWS_FOR_COLUMNS:
            return NO_COLUMNS
        signs = (sample[1:] > sample[:-1]).astype(np.int8) - (sample[1:] < sample[:-1])
        is_informative = (
            np.minimum((signs > 0).sum(axis=0), (signs < 0).sum(axis=0)) >= _MIN_STEPS_PER_DIRECTION
        )
        salt = np.uint64(size)
        trends = get_column_weights(len(signs)) @ (signs[:, is_informative] + 2).astype(np.uint64) + salt
        values = fingerprint_block(sample.T)[1][is_informative] + salt
        kept = np.argsort(trends)[:_MAX_STORED_COLUMNS]
        return cls(values[kept], trends[kept])


NO_COLUMNS = ColumnFingerprints(np.empty(0, np.uint64), np.empty(0, np.uint64))


class Profile(NamedTuple):
    """Statistics of the sampled rows."""

    means: FloatArray
    standard_deviations: FloatArray
    ranks: NDArray[np.uint8]  # of each cell in its column, for the columns that vary
    short_texts: Fingerprints | None  # of a text column: the rows short enough to recur by chance


def _compute_moments(sample: FloatArray) -> tuple[FloatArray, FloatArray]:
    kept = sample[:, :_MAX_STORED_COLUMNS]
    return kept.mean(axis=0), kept.std(axis=0)


def compute_ranks(sample: FloatArray) -> NDArray[np.uint8]:
    """Return dense ranks from 0. Equal cells share a rank, as do NaNs."""
    order, columns = sample.argsort(axis=0), np.arange(sample.shape[1])
    ordered = sample.view(np.int64)[order, columns]
    ranks = np.zeros(sample.shape, np.uint8)
    ranks[order[1:], columns] = (ordered[1:] != ordered[:-1]).cumsum(axis=0)
    return ranks


def is_short_text(text: object) -> bool:
    if isinstance(text, str):
        return len(text) < _SHORT_TEXT_LENGTH and text.count(" ") < _SHORT_TEXT_WORDS
    return not isinstance(text, list | tuple | dict | np.ndarray) or len(text) <= _SHORT_TEXT_WORDS


def _find_short_texts(view: TableView) -> NDArray[np.bool_]:
    flags = [
        (type(cell) is not str or len(cell) < _SHORT_TEXT_LENGTH) and is_short_text(cell)
        for cell in view.read_cells()
    ]
    return np.array(flags, bool)


@dataclass(eq=False)
class Table:
    size: int
    width: int
    fingerprints: tuple[Fingerprints, ...]  # exact, coarse, key columns; the parent's if `positions`
    positions: Positions | None = None
    has_float32: bool = False
    columns: ColumnFingerprints = NO_COLUMNS
    profile: Profile | None = None
    index: tuple[Hashable, Index] | None = None
    sketches: tuple[Fingerprints, ...] = ()
    is_integer_column: bool = False  # a single integer column, which does not identify its rows
    sample: RowSample | None = None  # like `fingerprints`, the parent's if `positions`
    content_hash: int = field(init=False)

    def __post_init__(self) -> None:
        self.content_hash = hash((self.size, self.width, hash_array(self.exact)))

    @classmethod
    def from_view(cls, view: TableView, sample: FloatArray | None) -> tuple[Table, FloatArray | None]:
        """Also return the cells of the first key column, which the table does not keep."""
        keys: list[int] = []
        ranks = compute_ranks(sample) if sample is not None and view.size >= MIN_ROWS_FOR_COLUMNS else None
        if sample is not None and ranks is not None and not view.is_sparse:
            # The first and last continuous columns identify the rows when other columns are added or dropped.
            is_unique = ranks.max(axis=0) == len(sample) - 1
            continuous = np.flatnonzero(is_unique & (sample != np.round(sample)).any(axis=0))
            keys = sorted({*continuous[:1].tolist(), *continuous[-1:].tolist()})
        exact, coarse, key_cells = fingerprint_view(view, keys)
        first_key_cells = key_cells[0].copy() if key_cells else None
        profile = None
        if sample is not None and ranks is not None:
            varying = np.flatnonzero(ranks.any(axis=0))[:_MAX_RANKED_COLUMNS]
            is_text = view.is_text and view.width == 1
            short_texts = exact[_find_short_texts(view)] if is_text else None
            profile = Profile(*_compute_moments(sample), ranks[:, varying], short_texts)
        columns = ColumnFingerprints.from_sample(sample, view.size)
        is_integer_column = (
            view.width == 1
            and not view.is_text
            and sample is not None
            and bool((sample == np.round(sample)).all())
        )
        fingerprints = exact, coarse, *map(fingerprint_cells, key_cells)
        table = cls(
            view.size,
            view.width,
            fingerprints,
            None,
            view.has_float32,
            columns,
            profile,
            is_integer_column=is_integer_column,
        )
        return table, first_key_cells

    def select_rows(self, positions: Positions, sample: FloatArray | None = None) -> Table:
        """Return the rows at `positions`, without copying their fingerprints."""
        parent_positions = positions if self.positions is None else self.positions[positions]
        size, profile = len(positions), self.profile
        if profile and sample is not None and size >= MIN_ROWS_FOR_COLUMNS:
            profile = Profile(*_compute_moments(sample), profile.ranks, profile.short_texts)
        columns = ColumnFingerprints.from_sample(sample, size)
        return Table(
            size,
            self.width,
            self.fingerprints,
            parent_positions.astype(np.int32),
            self.has_float32,
            columns,
            profile,
            sample=self.sample,
        )

    def get_fingerprints(self, kind: int) -> Fingerprints:
        return (
            self.fingerprints[kind]
            if self.positions is None
            else self.fingerprints[kind].take(self.positions)
        )

    def get_exact_at(self, positions: Positions) -> Fingerprints:
        return self.fingerprints[0][positions if self.positions is None else self.positions[positions]]

    @property
    def exact(self) -> Fingerprints:
        return self.get_fingerprints(0)

    @property
    def coarse(self) -> Fingerprints:
        return self.get_fingerprints(1)

    @property
    def keys(self) -> list[Fingerprints]:
        return [self.get_fingerprints(kind) for kind in range(2, len(self.fingerprints))]

    @property
    def index_labels(self) -> Positions | None:
        if self.index is None:
            return None
        labels = self.index[1]
        return np.arange(labels.start, labels.stop, labels.step) if isinstance(labels, range) else labels
