"""Pair the columns of two tables, and decide what each one holds."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from heldout.datafiles.batches import Columns
from heldout.datafiles.cells import Decoders, choose_decoders, is_string
from heldout.datafiles.comparison import ColumnRoles
from heldout.datafiles.inputs import TableInput, UnreadableData
from heldout.detectors.columns import is_integral
from heldout.detectors.shingles import hash_texts
from heldout.errors import unknown
from heldout.findings import Problem
from heldout.phrases import format_name_list
from heldout.tables.adapters import FloatArray

_SAMPLED_TEXTS = 200
_MIN_DISTINCT_TEXT_FRACTION = 0.5
# The mean number of words from which texts, and not the other columns, identify a row.
_MIN_WORDS_BESIDE_MEASUREMENTS, _MIN_WORDS_BESIDE_MANY, _MIN_WORDS_BESIDE_FEW = 12, 5, 2


class Column(NamedTuple):
    name: str  # in the training table
    test_name: str | None  # None for a label that only the training table has
    decoders: Decoders


class Schema(NamedTuple):
    columns: list[Column]  # without the texts
    texts: list[Column]
    label: int | None  # these three are positions in `columns`
    group: int | None
    time: int | None
    problems: list[Problem]

    def decode_cells(self, columns: Columns, is_test: bool) -> FloatArray:
        cells = np.full((len(next(iter(columns.values()))), len(self.columns)), np.nan, order="F")
        for index, (name, test_name, decoders) in enumerate(self.columns):
            if (
                column := columns.get(test_name or "" if is_test else name)
            ) is not None and column.null_count < len(column):
                cells[:, index] = (decoders.test if is_test else decoders.train)(column)
        return cells

    def join_texts(self, columns: Columns, is_test: bool) -> list[str]:
        parts = [
            _read_texts(columns[column.test_name or "" if is_test else column.name]) for column in self.texts
        ]
        return parts[0] if len(parts) == 1 else list(map("\n".join, zip(*parts, strict=True)))


def _read_texts(column: Any) -> list[str]:
    cells = column.to_pylist()
    if is_string(column) and not column.null_count:
        return list(cells)
    return ["" if cell is None else str(cell) for cell in cells]


class _NameLookup:
    """Finds a column by its name, or else by its letters and digits in any case."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = dict.fromkeys(names)
        self._by_key: dict[str, list[str]] = {}
        for name in self._names:
            self._by_key.setdefault(self._get_key(name), []).append(name)

    @staticmethod
    def _get_key(name: str) -> str:
        return re.sub(r"[\W_]", "", name.casefold())

    def find_name(self, name: str) -> str | None:
        similar = self._by_key.get(self._get_key(name), [])
        return name if name in self._names else similar[0] if len(similar) == 1 else None


def build_schema(
    tables: tuple[TableInput, TableInput], firsts: tuple[Columns, Columns], roles: ColumnRoles
) -> Schema:
    """`firsts` holds the first rows of the training table and of the test table."""
    (train, test), (train_first, test_first) = tables, firsts
    train_lookup, test_lookup = map(_NameLookup, firsts)
    test_names = {name: test_name for name in train_first if (test_name := test_lookup.find_name(name))}
    if not test_names:
        raise UnreadableData(test.path, f"it has none of the columns of {train.path}")
    problems = []
    declared: dict[str, str] = {}
    for role, requested in roles._asdict().items():
        if requested is None:
            continue
        if (name := train_lookup.find_name(requested)) is None:
            problems.append(Problem(train.path, unknown(f"{role} column", requested, train_first)))
        elif name in test_names or role == "label":
            declared[role] = name
    for table, own, paired in (
        (test, train_first, test_names),
        (train, test_first, set(test_names.values())),
    ):
        if missing := [
            name for name, cells in own.items() if name not in paired and cells.null_count < len(cells)
        ]:
            problems.append(
                Problem(table.path, f"it lacks {format_name_list(missing)}; the other columns are compared")
            )

    decimal_commas = train.has_decimal_commas, test.has_decimal_commas
    columns = [
        Column(
            name,
            test_name,
            choose_decoders((cells, test_first[test_name] if test_name else cells), decimal_commas),
        )
        for name, cells in train_first.items()
        if (test_name := test_names.get(name)) or name == declared.get("label")
    ]
    if "text" in declared:
        texts = [column for column in columns if column.name == declared["text"]]
    else:
        texts = _find_text_columns(
            [column for column in columns if column.name not in declared.values()], train_first
        )
    columns = [column for column in columns if column not in texts]
    positions = {column.name: index for index, column in enumerate(columns)}
    label, group, time = (
        positions.get(declared.get(role, "")) if role in declared else None
        for role in ("label", "group", "time")
    )
    if time is not None and (kind := columns[time].decoders.kind) not in ("time", "number"):
        cause = (
            "may have the day or the month first" if kind == "ambiguous time" else "are no dates or numbers"
        )
        problems.append(
            Problem(train.path, f"the values of `{columns[time].name}` {cause}; write them as 2030-12-31")
        )
        time = None
    return Schema(columns, texts, label, group, time, problems)


def _find_text_columns(features: list[Column], first: Columns) -> list[Column]:
    word_counts = {}
    for column in features:
        if column.decoders.kind == "category" and is_string(cells := first[column.name]):
            if len(features) == 1:
                return features
            if len(cells.unique()) >= _MIN_DISTINCT_TEXT_FRACTION * len(cells):
                word_counts[column] = hash_texts(_read_texts(cells[:_SAMPLED_TEXTS])).word_counts.mean()
    texts = [column for column, word_count in word_counts.items() if word_count >= _MIN_WORDS_BESIDE_FEW]
    if not texts:
        return []
    has_measurements = any(
        column.decoders.kind == "number" and not is_integral(column.decoders.train(first[column.name]))
        for column in features
    )
    is_narrow = len(features) - len(texts) <= 2
    min_words = (
        _MIN_WORDS_BESIDE_MEASUREMENTS
        if has_measurements
        else _MIN_WORDS_BESIDE_FEW
        if is_narrow
        else _MIN_WORDS_BESIDE_MANY
    )
    return [column for column in texts if word_counts[column] >= min_words]
