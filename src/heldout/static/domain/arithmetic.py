"""Arithmetic and comparisons on rows, masks and scores."""

import ast
from collections.abc import Hashable
from itertools import permutations

from heldout.static.domain import folds, implicit_scores, polynomials, scoring, thresholds, windows
from heldout.static.domain.coercion import combine_values, is_dataset, to_data
from heldout.static.domain.concatenation import concatenate_rows
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import OPAQUE, ROW, SCALAR, SUMMARY, TABLE, Data, MaskTest, create_scalar
from heldout.static.domain.marks import F_SCORE, Column, StepMark, get_column_mark, remove_counts
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.rows import Bounds, unite_rows
from heldout.static.domain.scores import Residual, Score, ScoreComparison
from heldout.static.domain.selection import remove_rows, select_weighted_rows
from heldout.static.domain.views import ColumnNames, get_column_names
from heldout.static.interpreter.containers import Dictionary, Sequence
from heldout.static.interpreter.paths import OptionValue
from heldout.static.interpreter.provenance import NO_PROVENANCE, filter_marks, remove_marks
from heldout.static.interpreter.values import (
    Constant,
    External,
    PartialString,
    Term,
    Value,
    collect_provenance,
    get_constant,
)
from heldout.trace import role_in_name

MAX_MASK_TESTS = 8
# Each test, and which outcome of it an operator selects.
_TESTS: dict[type, tuple[str, int]] = {
    ast.Eq: ("==", 1), ast.NotEq: ("==", 0), ast.GtE: (">=", 1), ast.Lt: (">=", 0), ast.Gt: (">", 1), ast.LtE: (">", 0),
}  # fmt: skip
_ORDERINGS = ast.Lt | ast.LtE | ast.Gt | ast.GtE


def _combine_operands(left: Value, right: Value) -> Data:
    """Rows that are shifted by a score, or compared with one, do not become scores."""
    result = combine_values([left, right])
    if result.kind == TABLE and (scores := filter_marks(result.provenance, Score)):
        tables = (operand for operand in (left, right) if isinstance(operand, Data) and operand.kind == TABLE)
        result.provenance -= set(scores) - collect_provenance(tables)
    return result


def _apply_weights(context: DomainContext, node: ast.AST, result: Data, operands: list[Data]) -> None:
    """`errors * train_mask` keeps the errors of some rows."""
    for errors, weights in permutations(operands, 2):
        if filter_marks(errors.provenance, Residual):
            weighted = select_weighted_rows(context, node, errors, weights)
            if weighted is not errors:
                result.provenance = remove_marks(result.provenance, Residual) | weighted.provenance


def _are_two_slices(left: Data, right: Data) -> bool:
    """Only lists can be added if they are the two sides of one cut."""
    if min(left.kind, right.kind) < OPAQUE or ROW in (left.kind, right.kind):
        return False
    return any(
        one.partitioning.kind == "slice"
        and one.partitioning is other.partitioning
        and one.index != other.index
        for one, other in zip(left.rows.partitions[-1:], right.rows.partitions[-1:], strict=False)
    )


def _are_concatenated(left: Value, right: Value) -> bool:
    """`+` concatenates data sets and lists. Nobody adds the values of two parts of a split."""
    if is_dataset(left) and is_dataset(right):
        return True
    if not (isinstance(left, Data) and isinstance(right, Data) and left.kind == right.kind == TABLE):
        return False
    roles = {left.rows.origin.role, right.rows.origin.role}
    if roles == {None} or not (left.column is right.column is None) or scoring.list_predictions(left):
        return False
    overlap = left.rows.overlaps(right.rows)
    return overlap is False or (overlap is None and len(roles - {None}) == 2)


def _repeat_list(context: DomainContext, node: ast.AST, left: Value, right: Value) -> Value | None:
    """`rows * 2` copies the items of a list."""
    items, count = (right, get_constant(left)) if isinstance(left, Constant) else (left, get_constant(right))
    if type(count) is not int or count < 2:
        return None
    if not (items.is_list if isinstance(items, Data) else isinstance(items, Sequence)):
        return None
    data = to_data(items)
    has_rows = data.kind >= OPAQUE and any(source.is_loaded for source in data.rows.sources)
    copies = context.create_resample(node, context.quote(node), data.rows) if has_rows else NO_PROVENANCE
    if isinstance(items, Sequence):
        return Sequence(items.items, items.kind, True, items.provenance | copies)
    repeated = data.derive(copies)
    repeated.is_list = True
    return repeated


def _is_confusion_cell(operands: list[Data]) -> bool:
    """`(scores > limit) & (y_test == 1)` compares decisions with held-out labels."""
    return any(
        scoring.list_predictions(decisions)
        and [test.key[:1] for test in labels.mask if isinstance(test.key, tuple)] == [("==",)]
        and labels.rows.origin.role in ("test", "validation")
        and not filter_marks(labels.provenance, Column)[1:]
        for decisions, labels in permutations(operands, 2)
    )


def _is_indicator(value: Value) -> bool:
    """Whether `value` holds 0 or 1 for each row, so that `1 - value` is its complement."""
    if not isinstance(value, Data) or value.holds_positions:
        return False
    return bool(value.mask or value.selected) or (value.is_allocated and "mask" in value.variable.lower())


def _are_scores(*operands: Value) -> bool:
    return all(filter_marks(operand.provenance, Score) for operand in operands)


def apply_binary(
    context: DomainContext, operator: ast.operator, left: Value, right: Value, node: ast.AST
) -> Value:
    if isinstance(left, ColumnNames) or isinstance(right, ColumnNames):
        names = get_column_names(right) if isinstance(operator, ast.Sub) else None
        if isinstance(left, ColumnNames) and names is not None:
            return ColumnNames(left.excluded.union(names), left.is_exact, left.provenance, left.frame)
        return ColumnNames(frozenset(), False, collect_provenance((left, right)))
    if isinstance(operator, ast.Sub) and get_constant(left) == 1 and _is_indicator(right):
        return apply_unary(ast.Invert(), right)
    if isinstance(operator, ast.Mult) and (repeated := _repeat_list(context, node, left, right)):
        return repeated
    if isinstance(operator, (ast.Mult, ast.Div)) and isinstance(left, Data) and _are_scores(left, right):
        left = left.derive(frozenset({F_SCORE}))
    operands = [operand for operand in (left, right) if isinstance(operand, Data)]
    if len(operands) == 2 and (all(operand.is_list for operand in operands) or _are_two_slices(*operands)):
        if isinstance(operator, ast.Sub) and all(operand.holds_positions for operand in operands):
            return remove_rows(context, *operands)  # a difference of sets
        if isinstance(operator, ast.Add):
            joined = concatenate_rows(context, node, operands)
            joined.is_list = True
            return joined
    if isinstance(operator, ast.Add) and _are_concatenated(left, right):
        return concatenate_rows(context, node, [to_data(left), to_data(right)])
    result = _combine_operands(left, right)
    if isinstance(operator, (ast.Add, ast.Sub)):
        thresholds.apply_offset(result, left, right)
    if isinstance(operator, ast.Mult):
        _apply_weights(context, node, result, operands)
        if any(
            isinstance(one.term, Term) and one.term.operator == "log" and scoring.list_predictions(one)
            for one in operands
        ):
            scoring.create_residual(context, result, left, right)  # a term of the cross-entropy
    if isinstance(operator, ast.Sub):
        scoring.create_residual(context, result, left, right, is_signed=True)
        if isinstance(left, Data) and left.is_cumulative and isinstance(right, Data) and right.column:
            # A running total less its own row is a total of earlier rows.
            result.provenance -= {get_column_mark(right.column)}
    elif isinstance(operator, ast.Pow) or (
        isinstance(operator, ast.Mult) and left.provenance == right.provenance
    ):
        scoring.drop_sign(result.provenance)
    if isinstance(operator, (ast.Mod, ast.FloorDiv)) and result.kind > SUMMARY:
        result.target = result.target, type(operator).__name__, right.term
    if isinstance(operator, ast.Div) and len(operands) == 2 and operands[1].length_of:
        result.add_provenance(operands[0].total_provenance)  # a mean
    if result.kind <= SUMMARY and isinstance(operator, ast.Add) and get_constant(right) == 1:
        _defer_maxima(result)
    if result.kind == SCALAR:
        _describe_number(result, operator, operands, get_constant(right))
        if any(operand.polynomial for operand in operands):
            result.polynomial = polynomials.apply_operator(operator, left, right)
    elif isinstance(operator, ast.Add) and result.kind == SUMMARY:
        result.span = windows.find_offset_span(operands)
    elif isinstance(operator, ast.Div) and isinstance(right, Data):
        result.add_provenance(right.magnitude_provenance)
    if (
        len(operands) == 2
        and isinstance(operator, (ast.BitAnd, ast.BitOr))
        and (operands[0].mask or operands[1].mask)
    ):
        key: Hashable = type(operator).__name__, *(operand.mask or operand for operand in operands)
        both = operands[0].mask + operands[1].mask if isinstance(operator, ast.BitAnd) else ()
        result.mask = (MaskTest(key, may_select_source=False), *both)[:MAX_MASK_TESTS]
        if isinstance(operator, ast.BitAnd) and _is_confusion_cell(operands):
            scoring.create_residual(context, result, left, right)
    return result


def _defer_maxima(result: Data) -> None:
    """The largest code plus one counts the categories, unless it then divides the data."""
    steps = filter_marks(result.provenance, StepMark)
    maxima = frozenset(step for step in steps if step.configuration in ("max", "amax", "nanmax"))
    result.provenance -= maxima
    result.magnitude_provenance |= maxima


def _describe_number(
    result: Data, operator: ast.operator, operands: list[Data], right_constant: object
) -> None:
    result.is_integer = any(operand.is_integer for operand in operands) and not isinstance(operator, ast.Div)
    # A product, such as `0.8 * len(X)`, is the size of a part.
    result.is_length = any(operand.is_length for operand in operands) and not isinstance(operator, ast.Mult)
    lengths = [operand.length_of for operand in operands if operand.length_of and not operand.is_negative]
    if len(lengths) == 2 and isinstance(operator, ast.Add):
        result.length_of = unite_rows(lengths)
    elif lengths and isinstance(operator, ast.Sub) and right_constant == 1:
        result.last_index_of = lengths[0]
    result.has_stride = isinstance(operator, ast.Mult) or any(operand.has_stride for operand in operands)
    result.counter_range = next(
        (operand.counter_range for operand in operands if operand.counter_range), None
    )


def apply_unary(operator: ast.unaryop, operand: Value) -> Data:
    data = to_data(operand)
    if isinstance(operator, (ast.USub, ast.UAdd)):
        result = data.copy()
        result.is_negative = isinstance(operator, ast.USub) != data.is_negative
        return result
    result = data.derive()
    test = data.mask[0] if data.mask else MaskTest(data.column or data.term)
    result.mask = (
        test._replace(outcome=1 - test.outcome, bounds=None, role=None, is_complement=not test.is_complement),
    )
    result.selected = tuple(partition.create_complement() for partition in data.selected[-1:])
    return result


def _was_learned(value: Value) -> bool:
    if isinstance(value, LibraryObject):
        return value.fitted is not None
    return bool(filter_marks(value.collect_provenance(), StepMark))


def _decide(operator: ast.cmpop, left: Value, right: Value) -> bool | None:
    """Answer `is`, `==` and `in`, ignoring any negation, from what the domain knows of its values."""
    if isinstance(operator, (ast.In, ast.NotIn)):
        if isinstance(right, Dictionary) and isinstance(left, PartialString):
            # What an earlier call learned for each column is there for this call's columns.
            return (
                any(_was_learned(value) for key, value in right.pairs if not isinstance(key, Constant))
                or None
            )
        return False if isinstance(right, ColumnNames) and get_constant(left) in right.excluded else None
    is_identity = isinstance(operator, (ast.Is, ast.IsNot))
    if (
        get_constant(right, 0) is None
        and not isinstance(right, OptionValue)
        and not isinstance(left, External)
    ):
        exists = not isinstance(left, Data) or left.kind == TABLE or left.library_object is not None
        exists = exists or (isinstance(left, Data) and left.kind == SUMMARY and left.holds_positions)
        return False if exists or (is_identity and (_was_learned(left) or scoring.is_score(left))) else None
    if (
        is_identity
        and isinstance(left, Data)
        and isinstance(right, Data)
        and left.kind == right.kind == TABLE
    ):
        return False if left.rows.overlaps(right.rows) is False else None
    return None


def _is_limit(value: Value) -> bool:
    """A fraction is a tolerance or a required score. A best score so far starts at zero or at an extreme."""
    return isinstance(limit := get_constant(value), float) and 0 < limit < 1


def compare(context: DomainContext, operator: ast.cmpop, left: Value, right: Value, node: ast.AST) -> Value:
    if not isinstance(operator, _ORDERINGS) and (answer := _decide(operator, left, right)) is not None:
        return Constant(answer != isinstance(operator, (ast.NotIn, ast.IsNot, ast.NotEq)))
    if isinstance(operator, (ast.Is, ast.IsNot)):
        return create_scalar()
    result = _combine_operands(left, right)
    if len(remove_counts(result.provenance)) < len(result.provenance):
        result = result.erase_columns() if result.columns else result
        result.provenance = remove_counts(result.provenance)
    result.column = None if result.column is None else ""
    if isinstance(operator, (ast.Eq, ast.NotEq, ast.In, ast.NotIn)):
        scoring.create_residual(context, result, left, right)
        if len(context.loops) > 1:
            folds.on_equality_test(context, node, left, right)
    elif isinstance(operator, _ORDERINGS):
        thresholds.apply_threshold(result, left, right)
        if isinstance(node, ast.Compare) and ast.Constant not in map(type, (node.left, *node.comparators)):
            result.provenance |= implicit_scores.infer_scores(context, node, [left, right])
    scores = filter_marks(result.provenance, Score)
    if scores and isinstance(operator, _ORDERINGS):
        operands = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
        is_fixed = (
            any(isinstance(operand, ast.Constant) for operand in operands)
            or any(map(_is_limit, (left, right)))
            or (
                all(score.evaluation.metric.endswith("curve") for score in scores)
                and not (filter_marks(left.provenance, Score) and filter_marks(right.provenance, Score))
                and result.kind == SUMMARY
                and F_SCORE not in result.provenance
            )
        )
        result.provenance |= {ScoreComparison(context.locate(node), scores, is_fixed)}
    elif scores and isinstance(operator, ast.Eq) and scoring.is_score(left) and scoring.is_score(right):
        # `loss == min(losses)` may save a checkpoint. Among candidates, `min` has already made the choice.
        result.provenance |= {ScoreComparison(context.locate(node), scores, is_against_constant=True)}
    if result.kind >= SUMMARY:
        result.mask = (_create_mask_test(context, operator, left, right),)
        if type(limit := get_constant(right)) in (int, float, str):
            result.target = result.target, limit
    return result


def _create_mask_test(context: DomainContext, operator: ast.cmpop, left: Value, right: Value) -> MaskTest:
    test, outcome = _TESTS.get(type(operator), (type(operator).__name__, 1))
    axis: Hashable = left.column if isinstance(left, Data) and left.column else left.term
    limit = get_constant(right)
    if isinstance(limit, bool) and isinstance(left, Data) and test == "==":
        own = left.mask[0] if left.mask else MaskTest(axis)
        return MaskTest(own.key, own.outcome if limit == bool(outcome) else 1 - own.outcome)
    bounds = None
    if isinstance(limit, (int, float, str)) and (outcome or test != "=="):
        bounds = Bounds(axis, limit if outcome else None, limit if test == "==" or not outcome else None)
    # A fold column or a subject: `df[df.fold != k]` trains and `df[df.fold == k]` scores.
    loop = folds.find_varying_loop(context, right.provenance) if test == "==" else None
    role = (
        role_in_name(limit)
        if test == "==" and outcome and isinstance(limit, str) and limit.isalpha()
        else None
    )
    is_fold_column = isinstance(axis, str) and "fold" in axis.lower() and role is None
    return MaskTest(
        (test, axis, right.term),
        outcome,
        bounds,
        selects_fold=test == "==" and is_fold_column,
        loop=loop,
        role=role,
        may_select_source=test == "==",
        column=axis if to_data(right).kind <= SUMMARY else None,
    )
