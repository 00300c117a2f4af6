"""What the comparison of two data sets finds."""

import os
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from heldout.detectors import shift
from heldout.detectors.duplicates import Content, EqualRows, find_excess_duplicates
from heldout.detectors.evidence import RowNamer, cite_pairs, list_pairs, observe_near_duplicates
from heldout.detectors.matches import Matches, match_fingerprints
from heldout.findings import Example, Problem
from heldout.location import Location
from heldout.tables.arrays import Mask
from heldout.tables.fingerprints import Fingerprints
from heldout.trace import Evaluation, Features, Fit, Origin, Rows, Trace
from heldout.trace.observations import Duplicates, FewRows, RowPair, Unlikeness

EXACT_CODE, NEAR_CODE = "HO402", "HO407"
_PAIRS_PER_BATCH = 10_000


class ColumnRoles(NamedTuple):
    label: str | None = None
    group: str | None = None
    time: str | None = None
    text: str | None = None


class _DataRows(Rows):
    """The rows of one data set. Those of another are other rows, even where their contents are equal."""

    def __init__(self, origin: Origin, size: int) -> None:
        self._origin, self._size = origin, size

    def overlaps(self, other: Rows) -> bool:
        return other is self

    within = overlaps

    @property
    def origin(self) -> Origin:
        return self._origin

    @property
    def size(self) -> int:
        return self._size


class Comparison:
    """Collects a trace with one evaluation, which stands for any model that is trained and tested on the pair."""

    def __init__(self, train_path: str, train_count: int, test_path: str, test_count: int) -> None:
        self.train_count, self.test_count = train_count, test_count
        train_name, test_name = map(_shorten_path, (train_path, test_path))
        at = Location(test_path, 1)
        train_rows = _DataRows(Origin(name=train_name, role="train"), train_count)
        test_rows = _DataRows(Origin(at, name=test_name, role="test", set_aside=True), test_count)
        fit = Fit(at, 0, "the model", "", Features(train_rows, train_name))
        self.evaluation = Evaluation(at, 1, fit, Features(test_rows, test_name), "score")
        self.trace = Trace("data", evaluations=[self.evaluation])
        self.matches: dict[str, Matches] = {}  # by the code of their rule
        self.examples: dict[str, tuple[Example, ...]] = {}
        self.problems: list[Problem] = []
        self.notices = [
            f"Compared {test_count:,} rows of `{test_name}` with {train_count:,} of `{train_name}`."
        ]
        self.name_test_row: RowNamer = int
        self.name_train_row: RowNamer = int

    def add_duplicates(
        self,
        train: Fingerprints,
        test: Fingerprints,
        is_blank: Mask,
        content: Content,
        equal_rows: EqualRows | None = None,
    ) -> Mask:
        """Report the equal rows if chance does not explain them. Return the test rows that have an equal."""
        first_matches = match_fingerprints(train, test, limit=1)
        is_repeated = np.bincount(first_matches.query_rows, minlength=len(test)) > 0
        is_counted = is_repeated & ~is_blank
        if is_counted.any() and (
            excess := find_excess_duplicates(train, test, is_counted, content, equal_rows)
        ):
            matches = match_fingerprints(train, test)
            self.report_duplicates(matches.select(is_counted[matches.query_rows]), *excess)
        return is_repeated

    def report_duplicates(self, matches: Matches, distinct_count: int, chance_count: float) -> None:
        self.matches[EXACT_CODE] = matches
        pairs = cite_pairs(matches, self.name_test_row, self.name_train_row)
        row_count = len(np.unique(matches.query_rows))
        self.trace.observations.append(
            Duplicates(self.evaluation, row_count, distinct_count, chance_count, pairs)
        )

    def add_near_duplicates(self, matches: Matches, is_repeated: Mask) -> None:
        """`matches` may include the test rows in `is_repeated`, which are exact copies."""
        is_exact = is_repeated[matches.query_rows]
        near = matches.select(~is_exact)
        pairs = cite_pairs(near, self.name_test_row, self.name_train_row)
        if observation := observe_near_duplicates(self.evaluation, near, self.test_count, pairs):
            self.trace.observations.append(observation)
            self.matches[NEAR_CODE] = near
            # Exact copies that are too few for a finding of their own must still be dropped with the others.
            self.matches.setdefault(EXACT_CODE, matches.select(is_exact))

    def iterate_pairs(self, code: str) -> Iterator[RowPair]:
        matches = self.matches[code]
        order = np.argsort(matches.query_rows, kind="stable")
        for start in range(0, len(order), _PAIRS_PER_BATCH):
            batch = matches.select(order[start : start + _PAIRS_PER_BATCH])
            yield from list_pairs(batch, self.name_test_row, self.name_train_row)

    def add_distributions[K: Hashable](
        self,
        train_classes: Mapping[K, int],
        test_classes: Mapping[K, int],
        largest_shift: tuple[int | str, float] = (0, 0.0),
    ) -> None:
        """The class counts are empty without a label, or for a continuous one."""
        has_classes = train_classes and test_classes
        missing_counts = shift.count_missing_classes(train_classes, test_classes) if has_classes else (0, 0)
        self.trace.observations.append(Unlikeness(self.evaluation, *largest_shift, *missing_counts))
        minority_count = shift.count_minority_rows(test_classes)
        if shift.is_too_small(self.test_count, minority_count):
            self.trace.observations.append(FewRows(self.evaluation, minority_count, lambda: None))


def _shorten_path(path: str) -> str:
    return path.removeprefix(os.path.join(os.getcwd(), ""))
