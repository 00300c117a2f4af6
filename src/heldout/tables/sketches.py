"""MinHash sketches, which estimate the similarity of sets without revealing their members."""

import numpy as np

from heldout.tables.adapters import FloatArray, TableView
from heldout.tables.fingerprints import Fingerprints, canonicalize, mix_bits

BUCKET_COUNT = 64
_MAX_COLUMNS = 4
_EMPTY = np.iinfo(np.uint64).max


def compute_sketch(members: Fingerprints) -> Fingerprints:
    """Return the minimum hash of each bucket (one-permutation MinHash) in 8 bits, or 0 for an empty bucket."""
    hashes = mix_bits(members)
    minima = np.full(BUCKET_COUNT, _EMPTY, np.uint64)
    np.minimum.at(minima, (hashes % np.uint64(BUCKET_COUNT)).astype(np.intp), hashes)
    return np.where(minima == _EMPTY, np.uint64(0), mix_bits(minima) % np.uint64(255) + np.uint64(1))


def compute_column_sketches(view: TableView, sample: FloatArray | None) -> tuple[Fingerprints, ...]:
    """Sketch the first and last columns whose cells are nearly all distinct, except for row numbers."""
    if sample is None or view.is_sparse or view.width == 1:
        return ()
    is_distinct = (np.diff(np.sort(sample, axis=0), axis=0) > 0).mean(axis=0) > 0.9
    is_row_number = (sample == np.round(sample)).all(axis=0) & (np.ptp(sample, axis=0) < 4 * view.size)
    columns = np.flatnonzero(is_distinct & ~is_row_number).tolist()
    if len(columns) > _MAX_COLUMNS:
        columns = columns[: _MAX_COLUMNS // 2] + columns[-_MAX_COLUMNS // 2 :]
    if not columns:
        return ()
    step = max(1, 500_000 // view.width)
    blocks = [view.read_rows(slice(start, start + step))[:, columns] for start in range(0, view.size, step)]
    cells = canonicalize(np.concatenate(blocks)).view(np.uint64)
    return tuple(compute_sketch(column) for column in cells.T if 10 * len(np.unique(column)) > 7 * view.size)
