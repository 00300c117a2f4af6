"""Compare two tables. The test table is held in memory, and the training table is streamed."""

from typing import NamedTuple

import numpy as np

from heldout.datafiles.batches import Columns, read_columns
from heldout.datafiles.column_checks import ColumnChecks
from heldout.datafiles.comparison import EXACT_CODE, ColumnRoles, Comparison
from heldout.datafiles.inputs import TableInput, UnreadableData
from heldout.datafiles.progress import track_progress
from heldout.datafiles.scanning import TestRows, TrainingScan, read_test_rows
from heldout.datafiles.schema import Schema, build_schema
from heldout.detectors.columns import find_identifiers
from heldout.detectors.duplicates import Content, EqualRows
from heldout.detectors.evidence import list_pairs, select_typical_matches
from heldout.detectors.matches import Indices, Matches, match_fingerprints
from heldout.detectors.rows import RowMatcher, RowMatches
from heldout.detectors.texts import TextMatcher
from heldout.detectors.threads import map_in_threads
from heldout.findings import Example, Problem
from heldout.phrases import format_name_list
from heldout.tables.adapters import FloatArray
from heldout.tables.arrays import Mask
from heldout.tables.fingerprints import Fingerprints, fingerprint_block
from heldout.tables.labels import hash_labels
from heldout.tables.table import compute_ranks, get_sample_positions

_MIN_EQUAL_SHARE_OF_SHARED_IDS, _MIN_SHARED_IDS = 0.9, 3
_MAX_EXAMPLE_COLUMNS, _MAX_EXAMPLE_CHARACTERS = 40, 2000


def compare_tables(
    tables: tuple[TableInput, TableInput],
    firsts: tuple[Columns, Columns],
    roles: ColumnRoles,
    example_count: int,
) -> Comparison:
    schema = build_schema(tables, firsts, roles)
    test = read_test_rows(tables[1], schema)
    scan = TrainingScan(tables[0], schema, firsts[0], test)
    comparison = Comparison(tables[0].path, scan.row_count, tables[1].path, len(test.cells))
    comparison.problems += schema.problems
    comparison.problems += [Problem(table.path, text) for table in tables for text in table.list_problems()]

    is_categorical = np.array([column.decoders.kind != "number" for column in schema.columns], bool)
    is_eligible = np.arange(len(schema.columns)) != schema.label
    is_identifier = is_eligible & find_identifiers(
        scan.sample, test.cells, is_categorical, scan.row_count + len(test.cells)
    )
    if not schema.texts and not (is_eligible & ~is_identifier).any():
        is_identifier[:] = False
        if not is_eligible.any():
            raise UnreadableData(tables[1].path, "the tables share no column besides the label")
    is_feature = is_eligible & ~is_identifier
    checks = ColumnChecks(schema, scan.sample, test.cells, is_feature)
    if scan.text_matcher:
        _compare_texts(comparison, scan.text_matcher, test)
        for _, cells in scan.read_chunks() if schema.columns else ():
            checks.add_chunk(cells)
        comparison.notices.append(
            f"Rows were matched by their text in {format_name_list([column.name for column in schema.texts])}."
        )
    else:
        _RowComparison(scan, test.cells, schema.label, is_feature, is_identifier, is_categorical).run(
            comparison, checks
        )
        if names := [schema.columns[column].name for column in np.flatnonzero(is_identifier)]:
            comparison.notices.append(f"Left out as row identifiers: {format_name_list(names)}.")
    checks.add_observations(comparison)
    if roles.label is None and schema.columns:
        comparison.notices.append("Labels were not checked: name their column with `--label-column`.")
    if example_count:
        for code, matches in comparison.matches.items():
            comparison.examples[code] = _create_examples(
                tables, schema, select_typical_matches(matches, example_count)
            )
    return comparison


def _compare_texts(comparison: Comparison, matcher: TextMatcher, test: TestRows) -> None:
    fingerprints = matcher.test_exact
    content = Content(short_texts=np.sort(fingerprints[test.is_short]))
    is_repeated = comparison.add_duplicates(
        matcher.get_train_exact(), fingerprints, matcher.get_blank_mask(), content
    )
    comparison.add_near_duplicates(matcher.select_copies(), is_repeated)


class _ChunkResult(NamedTuple):
    cells: FloatArray
    fingerprints: Fingerprints
    matches: RowMatches


class _RowComparison:
    """The second pass over the training table, which matches its rows."""

    def __init__(
        self,
        scan: TrainingScan,
        test: FloatArray,
        label: int | None,
        is_feature: Mask,
        is_identifier: Mask,
        is_categorical: Mask,
    ) -> None:
        self._scan, self._test, self._label = scan, test, label
        self._features, self._identifiers = np.flatnonzero(is_feature), np.flatnonzero(is_identifier)[:1]
        self._sample, self._test_features = self._select_features(scan.sample), self._select_features(test)
        self._matcher = RowMatcher(
            self._sample, scan.sample_rows, self._test_features, is_categorical[is_feature]
        )

    def _select_features(self, cells: FloatArray) -> FloatArray:
        return cells.T[self._features].T

    def _match_chunk(self, chunk: tuple[int, FloatArray]) -> _ChunkResult:
        start, cells = chunk
        features = self._select_features(cells)
        return _ChunkResult(cells, _fingerprint_rows(features), self._matcher.match_chunk(features, start))

    def run(self, comparison: Comparison, checks: ColumnChecks) -> None:
        parts, label_parts, identifier_parts = [], [], []
        with track_progress("Comparing", "rows", self._scan.row_count) as advance:
            for cells, fingerprints, matches in map_in_threads(self._match_chunk, self._scan.read_chunks()):
                self._matcher.add_matches(matches)
                checks.add_chunk(cells)
                parts.append(fingerprints)
                label_parts += [] if self._label is None else [hash_labels(cells[:, self._label])]
                identifier_parts += (
                    [_fingerprint_rows(cells[:, self._identifiers])] if len(self._identifiers) else []
                )
                advance(len(cells))
        train, test = np.concatenate(parts), _fingerprint_rows(self._test_features)
        equal_rows = EqualRows(train, np.concatenate(label_parts)) if label_parts else None
        content = Content(
            compute_ranks(self._sample[get_sample_positions(len(self._sample))]), rows=self._sample
        )
        is_blank = np.isnan(self._test_features).all(axis=1)
        is_repeated = comparison.add_duplicates(train, test, is_blank, content, equal_rows)
        if identifier_parts and EXACT_CODE not in comparison.matches:
            self._match_identifiers(comparison, np.concatenate(identifier_parts), train, test)
        comparison.add_near_duplicates(self._matcher.select_copies(len(train), is_repeated), is_repeated)

    def _match_identifiers(
        self, comparison: Comparison, identifiers: Fingerprints, train: Fingerprints, test: Fingerprints
    ) -> None:
        """Coarse rows are equal by chance, but not nearly all those that have the same identifier."""
        shared = match_fingerprints(identifiers, _fingerprint_rows(self._test[:, self._identifiers]), limit=1)
        shared = shared.select(~np.isnan(self._test[shared.query_rows, self._identifiers[0]]))
        equal = shared.select(train[shared.train_rows] == test[shared.query_rows])
        distinct_count = len(np.unique(test[equal.query_rows]))
        is_frequent = len(equal.scores) >= _MIN_EQUAL_SHARE_OF_SHARED_IDS * len(shared.scores)
        if is_frequent and distinct_count >= _MIN_SHARED_IDS:
            comparison.report_duplicates(equal, len(equal.scores), 0)


def _fingerprint_rows(cells: FloatArray) -> Fingerprints:
    with np.errstate(all="ignore"):
        return fingerprint_block(cells)[0]


def _read_rows(table: TableInput, positions: Indices) -> dict[int, dict[str, str]]:
    rows, start = {}, 0
    for columns in read_columns(table):
        end = start + len(next(iter(columns.values())))
        for position in positions[(start <= positions) & (positions < end)].tolist():
            cells = {name: column[position - start].as_py() for name, column in columns.items()}
            rows[position] = {
                name: "" if cell is None else " ".join(str(cell)[:_MAX_EXAMPLE_CHARACTERS].splitlines())
                for name, cell in cells.items()
            }
        if (start := end) > positions.max(initial=0):
            break
    return rows


def _create_examples(
    tables: tuple[TableInput, TableInput], schema: Schema, matches: Matches
) -> tuple[Example, ...]:
    train_rows, test_rows = (
        _read_rows(tables[0], matches.train_rows),
        _read_rows(tables[1], matches.query_rows),
    )
    columns = [*schema.texts, *schema.columns][:_MAX_EXAMPLE_COLUMNS]
    return tuple(
        Example(
            pair.describe(),
            tuple(
                (
                    name,
                    test_rows[int(pair.test_row)].get(test_name or "", ""),
                    train_rows[int(pair.train_row)].get(name, ""),
                )
                for name, test_name, _ in columns
            ),
        )
        for pair in list_pairs(matches)
    )
