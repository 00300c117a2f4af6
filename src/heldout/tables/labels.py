"""Summarise a label column, and find a feature that duplicates it."""

import re
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from heldout.tables.adapters import FloatArray, create_view
from heldout.tables.fingerprints import canonicalize, get_column_weights, mix_bits
from heldout.tables.table import MIN_ROWS_FOR_COLUMNS, ColumnFingerprints, read_sample

_MAX_CLASSES = 50
_MAX_COMPARED_ROWS = 20_000
_MAX_CANDIDATES = 4
_LOG_TOLERANCE = 1e-6
_PREFIX = re.compile(r".+?[\W_]")


class Labels(NamedTuple):
    name: str | None
    columns: ColumnFingerprints
    class_counts: dict[int, int] | None  # by the hash of the class; None for a continuous target
    codes: NDArray[np.uint8]  # a short hash of each label


class Column(NamedTuple):
    """`name` may hold a cell value, as after `get_dummies` or `pivot`, so a report must not simply print it."""

    position: int
    name: str | None
    is_header: bool  # an input file declares the name


def summarize_labels(data: Any) -> Labels | None:
    view = create_view(data)
    if view is None or view.width != 1 or view.is_sparse or not view.size:
        return None
    with np.errstate(all="ignore"):
        sample, _ = read_sample(view)
        cells, classes = canonicalize(view.read_rows(slice(None)))[:, 0], None
        if (
            sample is not None
            and (sample == np.round(sample)).all()
            and 2 * len(np.unique(sample)) <= len(sample)
        ):
            values, counts = np.unique(cells, return_counts=True)
            if len(values) <= _MAX_CLASSES:
                classes = dict(zip(mix_bits(values.view(np.uint64)).tolist(), counts.tolist(), strict=True))
        name = view.column_names[0] if view.column_names and isinstance(view.column_names[0], str) else None
        return Labels(
            name or None, ColumnFingerprints.from_sample(sample, view.size), classes, hash_labels(cells)
        )


def hash_labels(cells: FloatArray) -> NDArray[np.uint8]:
    return (cells.view(np.uint64) * get_column_weights(1) >> np.uint64(56)).astype(np.uint8)


def find_label_feature(features: Any, labels: Any, header_names: Container[str]) -> Column | None:
    """Return a feature that equals `labels`, their logarithm or their exponential or, for classes, is an affine function of them."""
    view, label_view = create_view(features), create_view(labels)
    if not view or not label_view or view.is_sparse or label_view.is_sparse or label_view.width != 1:
        return None
    if view.size != label_view.size or view.size < MIN_ROWS_FOR_COLUMNS or view.width < 2:
        return None
    with np.errstate(all="ignore"):
        sample, label_sample = read_sample(view)[0], read_sample(label_view)[0]
        if sample is None or label_sample is None:
            return None
        candidates = np.flatnonzero(_match_label(sample, label_sample))[:_MAX_CANDIDATES]
        if len(candidates):
            rows = slice(0, None, -(-view.size // min(_MAX_COMPARED_ROWS, 1 + 2_000_000 // view.width)))
            candidates = candidates[
                _match_label(
                    canonicalize(view.read_rows(rows)[:, candidates]),
                    canonicalize(label_view.read_rows(rows)),
                )
            ]
    return (
        describe_column(view.column_names, sample, int(candidates[0]), header_names)
        if len(candidates)
        else None
    )


def _match_label(columns: FloatArray, label: FloatArray) -> Any:
    low, high = label.argmin(), label.argmax()
    if not label[low] < label[high]:
        return np.zeros(columns.shape[1], bool)
    if (label != np.round(label)).any():  # a continuous target may really be a multiple of a feature
        is_match = (columns == label).all(axis=0)
        for logarithm in (np.log, np.log1p, np.log10):  # the target on another scale
            for scaled, other in ((logarithm(columns), label), (logarithm(label), columns)):
                is_match |= (np.abs(scaled - other) <= _LOG_TOLERANCE * np.abs(other)).all(axis=0)
        return is_match
    scaled = (columns - columns[low]) / (columns[high] - columns[low])
    return (np.abs(scaled - (label - label[low]) / (label[high] - label[low])) < 1e-6).all(axis=0)


def describe_column(
    column_names: Sequence[object], sample: FloatArray, position: int, header_names: Container[str]
) -> Column:
    if not column_names or not isinstance(name := column_names[position], str):
        return Column(position, None, False)
    # An earlier stage may have saved one-hot columns: those are binary and share a prefix.
    prefix = _PREFIX.match(name)
    is_one_hot = prefix is not None and any(
        index != position and str(other).startswith(prefix[0]) and len(np.unique(values)) <= 2
        for index, (other, values) in enumerate(zip(column_names, sample.T, strict=False))
    )
    return Column(position, name, name in header_names and not is_one_hot)
