"""Loops whose folds no splitter makes: numbered files, held-out subjects, and slices that move with a counter."""

import ast
import re

from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import Data
from heldout.static.domain.marks import TrainingLoop
from heldout.static.domain.rows import Bounds, Partition, Partitioning, SymbolicRows
from heldout.static.interpreter.provenance import Provenance, filter_marks
from heldout.static.interpreter.values import Value

_FOLD_VARIABLE = re.compile(r"((k|i|cv|test|val)_?)?fold_?(i|id|idx|index|no|num|number)?", re.IGNORECASE)
# The word is next to the part of a path that varies: `train_fold*.csv`, `cv_*/`, `*_fold/`.
_FOLD_PATH = re.compile(r"(fold|(?<![a-z])cv)[\W_]?\*|\*[\W_]?fold(?!er)", re.IGNORECASE)
MOVING_SLICE = "moving slice"


def find_varying_loop(context: DomainContext, provenance: Provenance) -> TrainingLoop | None:
    """Return the innermost running loop that a value varies with."""
    return next((loop for loop in reversed(context.loops) if loop in provenance), None)


def is_moving_cut(context: DomainContext, mask: Data) -> bool:
    """`dates >= start` in a loop over starts selects a walk-forward fold, whatever the program calls it."""
    operators = {test.key[0] if isinstance(test.key, tuple) else None for test in mask.mask} - {"BitAnd"}
    return (
        bool(operators)
        and operators <= {">", ">="}
        and find_varying_loop(context, mask.provenance) is not None
    )


def on_unrolled_cut(context: DomainContext, node: ast.AST, partitions: list[Partition]) -> None:
    """The same for a loop over constant dates: `node` cuts at another one in each iteration."""

    def list_limits(cut: list[Partition]) -> list[Bounds]:
        return [own.bounds for own in cut if own.bounds and own.bounds.low != own.bounds.high]

    if limits := list_limits(partitions):
        first = context.first_cuts.setdefault((node, limits[0].axis), partitions)
        for partition in (*first, *partitions) if list_limits(first) != limits else ():
            partition.split = partition.split and partition.split._replace(folds=True)


def _mark_fold_loop(context: DomainContext, loop: TrainingLoop, node: ast.AST, *, is_guessed: bool) -> None:
    if not loop.is_over_folds or (loop.fold_split and loop.fold_split.is_guessed and not is_guessed):
        loop.is_over_folds = True
        loop.fold_split = context.create_split(node, folds=True)._replace(is_guessed=is_guessed)


def on_bind(context: DomainContext, name: str, value: Value) -> None:
    """`for fold in range(5)`."""
    if _FOLD_VARIABLE.fullmatch(name) and context.loops[-1] in value.provenance:
        _mark_fold_loop(context, context.loops[-1], context.interpreter.statement, is_guessed=True)


def on_load(context: DomainContext, node: ast.AST, rows: SymbolicRows, arguments: Provenance) -> None:
    """`rows` are a new source, whose path or other arguments have the provenance `arguments`."""
    source = rows.first_source
    if loop := find_varying_loop(context, arguments):
        source.loop = loop
        loop.sources.append(rows)
        if _FOLD_PATH.search(source.path or ""):
            _mark_fold_loop(context, loop, node, is_guessed=True)


def on_equality_test(context: DomainContext, node: ast.AST, left: Value, right: Value) -> None:
    """`other != subject`, in two loops over the same items, leaves one of them out."""
    one, other = (find_varying_loop(context, operand.provenance) for operand in (left, right))
    if (
        one
        and other
        and one is not other
        and one.collection is not None
        and one.collection == other.collection
    ):
        _mark_fold_loop(context, min(one, other, key=lambda loop: loop.order), node, is_guessed=False)


def mark_fold_partitioning(partition: Partition, loop: TrainingLoop | None) -> None:
    """`partition` is the training side of a fold, so its sibling, taken before or after it, is held out."""
    assert partition.split is not None
    partition.split = partition.split._replace(folds=True)
    partition.is_by_splitter, partition.may_select_source = True, False
    partition.partitioning.kind, partition.partitioning.fold_split = "random", partition.split
    if loop is not None:
        loop.is_over_folds = True


def get_moving_slice(
    context: DomainContext, rows: SymbolicRows, low: Value | None, high: Value | None
) -> Partition:
    """Return the rows between bounds that move with a loop. Those outside them are the sibling partition."""
    key = MOVING_SLICE, rows.key, low and low.term, high and high.term
    return Partition(context.get_partitioning("unknown", key), int(bool(low and high)))


def join_around_fold(context: DomainContext, node: ast.AST, pieces: list[Data]) -> SymbolicRows | None:
    """Return the rows of `concatenate([X[:start], X[end:]])`, which are all but the fold `X[start:end]`."""
    lasts = [piece.rows.partitions[-1].partitioning for piece in pieces if piece.rows.partitions]
    if len(pieces) != 2 or len(lasts) != 2 or not context.loops or not all(map(_is_moving_slice, lasts)):
        return None
    head, tail = (partitioning.key for partitioning in lasts)
    assert isinstance(head, tuple) and isinstance(tail, tuple)
    (_, rows_key, first, start), (_, tail_rows_key, end, last) = head, tail
    if rows_key != tail_rows_key or first is not None or last is not None or start == end:
        return None
    partitioning = context.get_partitioning("unknown", (MOVING_SLICE, rows_key, start, end))
    partition = Partition(partitioning, 0, context.create_split(node))
    mark_fold_partitioning(partition, context.loops[-1])
    subsets = (subset._replace(partitions=subset.partitions[:-1]) for subset in pieces[0].rows.subsets)
    return SymbolicRows(tuple(subsets)).take(partition)


def _is_moving_slice(partitioning: Partitioning) -> bool:
    return isinstance(partitioning.key, tuple) and partitioning.key[0] == MOVING_SLICE


def find_redrawing_loop(
    context: DomainContext, data: Data, seed: Value | None, is_seeded: bool
) -> TrainingLoop | None:
    """Return the outermost loop in each iteration of which a random split divides `data` differently."""
    varying = filter_marks(seed.provenance, TrainingLoop) if seed else []
    loops = (loop for loop in context.loops if loop.order > data.created_at)
    return next((loop for loop in loops if not is_seeded or loop in varying), None)
