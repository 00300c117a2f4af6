"""Putting data together: below, beside and by merging."""

import ast
from collections.abc import Hashable
from dataclasses import replace
from itertools import combinations

from heldout.static.domain.coercion import select_row_source
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import OPAQUE, ROW, SUMMARY, TABLE, Data
from heldout.static.domain.folds import join_around_fold
from heldout.static.domain.marks import ALTERED, Column, ExportMark, ResampleMark, StepMark
from heldout.static.domain.rows import unite_rows
from heldout.static.domain.scoring import list_predictions
from heldout.static.interpreter.provenance import Provenance, filter_marks, remove_marks
from heldout.static.interpreter.values import Term, Value, collect_provenance

MAX_LAYOUT_LENGTH = 8
_ALTERATIONS = frozenset({"add", "sub", "mul", "neg", "clip", "flip", "fliplr", "flipud", "rot90"})


def concatenate_rows(context: DomainContext, node: ast.AST, pieces: list[Data]) -> Data:
    if (everything := _find_all_positions(pieces)) and everything.indexed_rows:
        return everything.derive(context.create_resample(node, context.quote(node), everything.indexed_rows))
    kind = max(piece.kind for piece in pieces)
    holders = [piece for piece in pieces if piece.kind >= min(kind, OPAQUE) and not piece.is_blank]
    if not holders or (kind <= SUMMARY and not all(piece.holds_positions for piece in pieces)):
        return Data(SUMMARY, collect_provenance(pieces))
    # The positions that pass a test are some of the rows.
    holders = [
        piece.derive(rows=context.create_unknown_subset(piece.rows, piece.mask[0]))
        if piece.holds_positions and piece.mask
        else piece
        for piece in holders
    ]
    if len(holders) == 2 and _is_look_back(*holders):
        return holders[1].derive(holders[0].provenance, holders[1].rows)
    joined = holders[0].derive(
        rows=join_around_fold(context, node, holders) or unite_rows(piece.rows for piece in holders)
    )
    joined.kind = kind
    for piece in holders[1:]:
        joined.has_known_columns &= (
            piece.has_known_columns and piece.has_source_columns == joined.has_source_columns
        )
        own, theirs = joined.columns or {}, piece.columns or {}
        joined.columns = {
            name: own.get(name, joined.provenance) | theirs.get(name, piece.provenance)
            for name in own | theirs
        } or None
        joined.provenance |= piece.provenance
        joined.remove_columns(piece.dropped)
        joined.variable = ""
    joined.layout = tuple(rows for piece in holders for rows in piece.layout or (piece.rows,))[
        :MAX_LAYOUT_LENGTH
    ]
    if repeated := _find_repeated_piece(holders) or _find_altered_row(node, holders):
        joined.add_provenance(context.create_resample(node, context.quote(node), repeated.rows))
    elif context.interpreter.observed and (repeated := _find_piece_with_repeated_rows(holders)):
        joined.add_provenance(create_possible_copies(context, node, repeated))
    return joined


def create_possible_copies(context: DomainContext, node: ast.AST, data: Data) -> Provenance:
    """Return a resampling that counts only if a run finds copies on both sides of a split."""
    marks = context.create_resample(node, context.quote(node), data.rows)
    for mark in filter_marks(marks, ResampleMark):
        mark.needs_confirmation = True
    return marks


def _find_all_positions(pieces: list[Data]) -> Data | None:
    """Return the piece that lists every row, if another one lists the rows that pass a test again."""
    if not any(piece.mask and piece.kind > SUMMARY for piece in pieces):
        return None
    complete = (
        one for one in pieces if one.holds_positions and not (one.rows.partitions or one.counter_range)
    )
    return next((piece for piece in complete if piece.kind == SUMMARY), None)


def _is_look_back(history: Data, following: Data) -> bool:
    """`concatenate([train[-n:], test])` gives the first test windows their inputs, and adds no scored row."""
    subset, origin = history.rows.subsets[0], following.rows.origin
    if not (subset.partitions and subset.partitions[-1].is_tail and len(history.rows.subsets) == 1):
        return False
    earlier = subset._replace(partitions=subset.partitions[:-1]).origin
    return (earlier.role, origin.role) in (("train", "validation"), ("train", "test"), ("validation", "test"))


def _find_piece_with_repeated_rows(pieces: list[Data]) -> Data | None:
    """The piece may hold altered copies, or other columns of the same rows. Only the values tell."""
    tables = [piece for piece in pieces if piece.kind == TABLE and not list_predictions(piece)]
    if any(filter_marks(piece.provenance, ResampleMark) for piece in tables):
        return None
    if len({frozenset(filter_marks(piece.provenance, ExportMark)) for piece in tables}) > 1:
        return None  # copies in two exports are a fault of the data
    return next(
        (later for earlier, later in combinations(tables, 2) if later.rows.within(earlier.rows)), None
    )


def _find_repeated_piece(pieces: list[Data]) -> Data | None:
    """Return a piece that is given twice, or that repeats a filtered part of another."""
    if any(
        list_predictions(piece) or filter_marks(piece.provenance, ResampleMark) or not _is_table(piece)
        for piece in pieces
    ):
        return None
    for index, piece in enumerate(pieces):
        partitions = piece.rows.partitions
        for other in pieces[:index]:
            has_same_rows = piece.rows.key == other.rows.key
            is_filtered = (
                bool(partitions) and partitions[-1].partitioning.kind == "mask" and not has_same_rows
            )
            is_same_file = (
                not partitions and has_same_rows and _is_whole_file(piece) and _is_whole_file(other)
            )
            is_part = is_filtered and piece.rows.within(other.rows) and piece.column is other.column is None
            is_variant = has_same_rows and (
                piece.is_augmented > other.is_augmented
                or not _list_operands(piece).isdisjoint(_list_operands(other))
            )
            if piece is other or is_same_file or is_part or is_variant:
                return piece
    return None


def is_altered_copy(item: Value, original: Value) -> bool:
    """Whether `item` is computed from a noisy or flipped version of the row `original`."""
    if not (isinstance(item, Data) and isinstance(original, Data) and item.kind == original.kind == ROW):
        return False
    is_altered_alone = ALTERED in item.provenance and ALTERED not in original.provenance
    return is_altered_alone and item.rows.key == original.rows.key and not list_predictions(item)


def _find_altered_row(node: ast.AST, pieces: list[Data]) -> Data | None:
    """Only `vstack` makes two rows of two vectors. `concatenate` makes a longer one."""
    if getattr(getattr(node, "func", None), "attr", "") != "vstack":
        return None
    return next((piece for piece in pieces[1:] if is_altered_copy(piece, pieces[0])), None)


def _is_table(data: Data) -> bool:
    """An array of random numbers that a program generates is a table too."""
    return data.kind == TABLE or (
        data.kind == OPAQUE and all(source.is_loaded and not source.is_file for source in data.rows.sources)
    )


def is_altered(data: Data) -> bool:
    """Whether `data` is a noisy, flipped or rotated version of other rows."""
    return data.is_augmented or len(_list_operands(data)) > 1


def _list_operands(data: Data) -> set[Hashable]:
    """Return the term of a table, and those of the tables that it alters element by element."""
    operands: set[Hashable] = set()
    term = data.term
    while data.column is None and term not in operands:
        operands.add(term)
        if type(term) is Term and term.operator in _ALTERATIONS and term.operands:
            first, last = term.operands[0], term.operands[-1]
            term = last if isinstance(first, (int, float)) else first
    return operands


def _is_whole_file(data: Data) -> bool:
    has_all_columns = data.has_source_columns or (
        data.has_known_columns and data.columns is None and data.column is None
    )
    return has_all_columns and all(source.is_file or source.path for source in data.rows.sources)


def concatenate_columns(pieces: list[Data]) -> Data:
    main = select_row_source(pieces)
    assert main is not None
    joined = main.derive()
    if main.column:
        joined.columns = {main.column: main.provenance}
        joined.provenance = frozenset(filter_marks(main.provenance, ResampleMark))
    joined.column = None
    for piece in pieces:
        if piece is not main:
            _add_columns(joined, align_steps(piece, main))
    joined.last_column = pieces[-1].column or None
    return joined


def align_steps(piece: Data, main: Data) -> Data:
    """Arrays that are put side by side hold the same rows, so a statistic of all of `piece` is one of `main`."""
    if (
        piece.kind < OPAQUE
        or piece.columns
        or piece.rows.partitions
        or piece.rows.origin.role
        or not piece.rows.sources.isdisjoint(main.rows.sources)
    ):
        return piece
    steps = [step for step in filter_marks(piece.provenance, StepMark) if step.rows is piece.rows]
    aligned = piece.copy()
    aligned.provenance = piece.provenance.difference(steps).union(
        replace(step, rows=main.rows) for step in steps
    )
    return aligned


def _add_columns(frame: Data, added: Data) -> None:
    if frame.kind <= SUMMARY or added.kind <= SUMMARY:
        frame.provenance |= remove_marks(added.collect_provenance(), Column)
    elif added.column:
        frame.write_column(added.column, added.provenance)
    else:
        frame.provenance |= remove_marks(added.provenance, Column)
        frame.columns = (added.columns or {}) | (frame.columns or {}) or None
        frame.has_known_columns &= added.has_known_columns or not added.columns


def merge_frames(left: Data, right: Data) -> Data:
    """A merge keeps the left rows, and the steps of both sides."""
    if left.kind <= SUMMARY < right.kind:
        left, right = right, left
    merged = left.derive()
    merged.column = merged.last_column = None
    if columns := right.columns:  # the rows that are joined on may be others, as for a lag
        right = right.derive()
        right.columns = {name: remove_marks(own, Column) for name, own in columns.items()}
    _add_columns(merged, right)
    return merged
