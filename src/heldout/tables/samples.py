"""The few values that a run keeps of a table, for the detectors that fingerprints cannot serve."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from heldout.tables.adapters import FloatArray, Positions, TableView, create_view
from heldout.tables.arrays import Mask, is_image_shape
from heldout.tables.fingerprints import canonicalize, mix_bits

MIN_SAMPLED_ROWS = 20
_MAX_ROWS, _MAX_CELLS, _MAX_COLUMNS = 4000, 100_000, 32
_MAX_TEXT_CHARACTERS = 600_000
_MAX_IMAGES, _MAX_IMAGE_CELLS = 500, 500_000
_MAX_READ_CELLS = 400_000
_MAX_LABELED_ROWS, _MAX_LABELED_CELLS, _MAX_LABELED_COLUMNS = 1000, 40_000, 256
_MIN_HASH = 2.0**40  # the adapters encode a category as a hash of 53 bits


class RowSample(NamedTuple):
    """Exactly one of `cells`, `texts` and `images` is set."""

    positions: Positions
    cells: FloatArray | None = None
    texts: list[str] | None = None
    images: NDArray[Any] | None = None

    @property
    def byte_count(self) -> int:
        arrays = (array for array in (self.cells, self.images) if array is not None)
        return sum(array.nbytes for array in arrays) + sum(map(len, self.texts or ()))


@dataclass(eq=False)
class LabeledSample:
    features: FloatArray
    labels: FloatArray
    column_names: tuple[str | None, ...]
    is_used: Mask  # whether the model certainly receives each column
    header_names: frozenset[str]  # the column names that an input file declares


def find_categorical_columns(cells: FloatArray) -> Mask:
    is_hash: Mask = (np.abs(cells) >= _MIN_HASH).any(axis=0)
    return is_hash


def select_positions(size: int, count: int) -> Positions:
    """Select a position from each of `count` equal strata, at pseudorandom offsets to avoid aliasing with a period."""
    edges = np.linspace(0, size, min(size, count) + 1).astype(np.int64)
    return edges[:-1] + (mix_bits(edges[1:]) % np.diff(edges).astype(np.uint64)).astype(np.int64)


def sample_rows(data: Any, view: TableView, key_cells: FloatArray | None) -> RowSample | None:
    """`key_cells` is a continuous column of `view`. Call it under `np.errstate`."""
    if view.is_sparse or view.width * MIN_SAMPLED_ROWS > _MAX_READ_CELLS:
        return None
    if is_image_shape(shape := tuple(getattr(data, "shape", ()))[1:]):
        positions = select_positions(view.size, min(_MAX_IMAGES, _MAX_IMAGE_CELLS // view.width))
        return RowSample(positions, images=view.read_rows(positions).astype(np.float32).reshape(-1, *shape))
    if view.is_text and view.width == 1:
        cells = list(view.read_cells())
        positions = select_positions(view.size, _MAX_ROWS)
        texts = [cell if isinstance(cell := cells[position], str) else "" for position in positions.tolist()]
        step = 1 + sum(map(len, texts)) // _MAX_TEXT_CHARACTERS
        return RowSample(positions[::step], texts=texts[::step])
    if view.width < 2:
        return None
    columns = slice(0, None, -(-view.width // _MAX_COLUMNS))
    count = min(_MAX_ROWS, _MAX_CELLS // min(view.width, _MAX_COLUMNS), _MAX_READ_CELLS // view.width)
    if key_cells is not None and count < view.size:
        # A row and its copy have nearly the same key, so both are among the lowest, even in two tables.
        positions = np.sort(np.argpartition(key_cells, count)[:count])
    else:
        positions = select_positions(view.size, count)
    return RowSample(positions, cells=np.asfortranarray(canonicalize(view.read_rows(positions)[:, columns])))


def sample_labeled_rows(
    view: TableView, labels: Any, is_used: Mask, header_names: Container[str]
) -> LabeledSample | None:
    """Call it under `np.errstate`."""
    label_view = create_view(labels)
    if not label_view or label_view.is_sparse or (label_view.size, label_view.width) != (view.size, 1):
        return None
    if view.is_sparse or not 1 < view.width <= _MAX_LABELED_COLUMNS or not view.size:
        return None
    positions = select_positions(view.size, min(_MAX_LABELED_ROWS, _MAX_LABELED_CELLS // view.width))
    features, label_cells = (canonicalize(side.read_rows(positions)) for side in (view, label_view))
    names = tuple(name if isinstance(name, str) else None for name in view.column_names)
    declared = frozenset(name for name in names if name and name in header_names)
    return LabeledSample(features, label_cells[:, 0], names, is_used, declared)
