"""Apply the detectors of near-duplicates and of label proxies to the samples that a run has kept."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from heldout.detectors.columns import find_identifiers
from heldout.detectors.matches import NO_MATCHES, Indices, Matches
from heldout.tables.adapters import FloatArray
from heldout.tables.arrays import Mask
from heldout.tables.fingerprints import hash_array
from heldout.tables.labels import Column, describe_column
from heldout.tables.samples import MIN_SAMPLED_ROWS, LabeledSample, RowSample, find_categorical_columns
from heldout.tables.table import Table
from heldout.trace import Evaluation
from heldout.trace.observations import LabelProxies, Proxy

_MAX_STEP_FRACTION = 0.05
_MIN_RECURRENCE_RATIO = 0.2
_MAX_CACHED_RESULTS = 64


class SampledRows(NamedTuple):
    """The rows of a table that are in the sample of the table that it was selected from."""

    sample: RowSample
    positions: Indices  # in the table
    indices: Indices  # in the sample

    @classmethod
    def from_table(cls, table: Table) -> SampledRows | None:
        if (sample := table.sample) is None:
            return None
        parents = np.arange(table.size) if table.positions is None else table.positions
        is_sampled = np.zeros(len(table.fingerprints[0]), bool)
        is_sampled[sample.positions] = True
        positions = np.flatnonzero(is_sampled[parents])
        return (
            cls(sample, positions, sample.positions.searchsorted(parents[positions]))
            if len(positions)
            else None
        )


def match_samples(train: SampledRows, test: SampledRows, is_repeated: Mask) -> Matches | None:
    """Return the altered copies, by their positions in the tables, or None if the samples cannot be compared.

    `is_repeated` marks the rows of the test table that have an exact copy.
    """
    is_repeated, sides = is_repeated[test.positions], (train, test)
    cells = [
        np.asfortranarray(side.sample.cells[side.indices]) for side in sides if side.sample.cells is not None
    ]
    texts = [[side.sample.texts[index] for index in side.indices] for side in sides if side.sample.texts]
    images = [side.sample.images[side.indices] for side in sides if side.sample.images is not None]
    if len(train.positions) < MIN_SAMPLED_ROWS:
        return None
    if len(cells) == 2:
        matches = _match_cells(cells[0], cells[1], is_repeated)
    elif len(texts) == 2:
        matches = _match_texts(*texts)
    elif len(images) == 2:
        matches = _match_images(*images)
    else:
        return None
    matches = matches.select(~is_repeated[matches.query_rows])
    return matches._replace(
        query_rows=test.positions[matches.query_rows], train_rows=train.positions[matches.train_rows]
    )


def is_serial_similarity(train: SampledRows, test: SampledRows, matches: Matches) -> bool:
    """Whether `matches` are not much closer than consecutive rows, or the training rows recur about as often."""
    best, consecutive = matches.keep_best(1), np.flatnonzero(np.diff(train.positions) == 1)
    if train.sample.cells is None or test.sample.cells is None or not len(consecutive):
        return True
    cells, test_cells = train.sample.cells[train.indices], test.sample.cells[test.indices]
    copies = test_cells[test.positions.searchsorted(best.query_rows)]
    with np.errstate(all="ignore"):
        copy_distances, step_distances = (
            np.median(np.nan_to_num(np.abs(differences)), axis=0)
            for differences in (
                copies - cells[train.positions.searchsorted(best.train_rows)],
                cells[consecutive + 1] - cells[consecutive],
            )
        )
    if (copy_distances > _MAX_STEP_FRACTION * step_distances).any():
        return True
    boundary = 2 * len(train.positions) // 3
    earlier, later = (
        train._replace(positions=train.positions[part], indices=train.indices[part])
        for part in (slice(boundary), slice(boundary, None))
    )
    recurring = match_samples(earlier, later, np.zeros(train.positions[-1] + 1, bool))
    if recurring is None:
        return True
    recurrence_rate = len(recurring.keep_best(1).scores) / len(later.positions)
    return recurrence_rate >= _MIN_RECURRENCE_RATIO * len(best.scores) / len(test.positions)


def _cache_by_content[T](function: Callable[..., T]) -> Callable[..., T]:
    """Tests and notebook cells often use the same rows. The arguments are arrays, of which only a hash is kept."""
    results: dict[object, T] = {}

    def call(*arrays: NDArray[Any]) -> T:
        key = tuple((array.shape, hash_array(array)) for array in arrays)
        if key not in results:
            if len(results) >= _MAX_CACHED_RESULTS:
                results.clear()
            results[key] = function(*arrays)
        return results[key]

    return call


@_cache_by_content
def _match_cells(train: FloatArray, test: FloatArray, is_repeated: Mask) -> Matches:
    from heldout.detectors.rows import RowMatcher

    is_categorical = find_categorical_columns(train)
    is_feature = ~find_identifiers(train, test, is_categorical, len(train) + len(test))
    if not is_feature.any():
        return NO_MATCHES
    train, test = train.T[is_feature].T, test.T[is_feature].T
    matcher = RowMatcher(train, np.arange(len(train)), test, is_categorical[is_feature])
    matcher.add_matches(matcher.match_chunk(train, 0))
    return matcher.select_copies(len(train), is_repeated)


def _match_texts(train: list[str], test: list[str]) -> Matches:
    from heldout.detectors.shingles import hash_texts
    from heldout.detectors.texts import TextMatcher

    matcher = TextMatcher([hash_texts(test)], train)
    matcher.add_matches(matcher.match_chunk(train))
    return matcher.select_copies()


def _match_images(train: Any, test: Any) -> Matches:
    from heldout.detectors.images import find_image_copies
    from heldout.detectors.thumbnails import convert_to_rgb, create_thumbnail

    thumbnails = (
        np.array([create_thumbnail(convert_to_rgb(image)) for image in side]) for side in (train, test)
    )
    return find_image_copies(next(thumbnails), next(thumbnails), lambda count: None)


@_cache_by_content
def _find_proxies(features: FloatArray, labels: FloatArray) -> tuple[list[Proxy], bool, int]:
    """Also return whether `labels` are classes, and the count of the rows that were used."""
    from heldout.detectors.predictors import Target, has_classes
    from heldout.detectors.proxies import find_label_proxies

    target = Target.from_labels(labels, bool(find_categorical_columns(labels)) or has_classes(labels))
    if target is None:
        return [], False, 0
    proxies = find_label_proxies(features, find_categorical_columns(features), target)
    return proxies, bool(target.class_count), len(target.rows)


def observe_label_proxies(
    evaluation: Evaluation, sample: LabeledSample, get_public_name: Callable[[Column], str]
) -> LabelProxies | None:
    features = sample.features
    row_count = sum(side.features.rows.size or 0 for side in (evaluation, evaluation.fit) if side)
    is_identifier = find_identifiers(features, features, find_categorical_columns(features), row_count)
    columns = np.flatnonzero(sample.is_used & ~is_identifier)
    proxies, is_class, used_row_count = _find_proxies(features[:, columns], sample.labels)
    if not proxies:
        return None
    named = []
    for proxy in proxies:
        column = describe_column(
            sample.column_names, features, int(columns[proxy.position]), sample.header_names
        )
        name = column.name if get_public_name(column) == column.name else None
        named.append(proxy._replace(position=column.position, name=name))
    return LabelProxies(evaluation, tuple(named), is_class, used_row_count)
