"""The calls that learn from rows, and the same calls restricted to the training rows."""

import ast
from collections.abc import Callable, Iterator
from typing import NamedTuple

from heldout.fixes.alignment import get_alignment
from heldout.fixes.calls import as_step, ensure_import, require_pure_inputs, require_refittable
from heldout.fixes.containers import infer_container, infer_table
from heldout.fixes.edits import ITSELF, Edit, NoFix, Replace, require
from heldout.fixes.effects import get_callee_name, get_keyword
from heldout.fixes.program import Program
from heldout.fixes.row_preservation import is_pure, reduces_rows
from heldout.fixes.transformers import require_unbounded_values

_SKIPPING_NAN = frozenset({"mean", "median", "std", "var"})
_MOMENTS = _SKIPPING_NAN | {"mode", "nanmean", "nanmedian", "nanstd", "boxcox_normmax"}
_EXTREMES = frozenset({"min", "max", "nanmin", "nanmax"})
_QUANTILES = frozenset({"quantile", "percentile", "nanpercentile", "nanquantile"})
STATISTICS = _MOMENTS | _EXTREMES | _QUANTILES
_SCALERS = {"scale": "StandardScaler", "robust_scale": "RobustScaler", "maxabs_scale": "MaxAbsScaler"}

Selector = Callable[[ast.expr], str]  # code for a table's training rows, with ITSELF for the table


class Learner(NamedTuple):
    tables: list[ast.expr]  # that it learns from
    restrict: Callable[[Selector], list[Edit]]


def as_learner(program: Program, call: ast.Call) -> Learner:
    """Raises `NoFix` unless `call` gives a usable result from fewer rows."""
    if grouped := _as_group_statistic(program, call):
        return grouped
    require(not any(isinstance(above, ast.Lambda) for above in program.ancestors(call)), "it is in a lambda")
    if program.effect(call) == "learn" and get_callee_name(call) not in STATISTICS:
        scaler, edits = _create_scaler(program, call)
        return Learner(
            call.args, lambda select: [*edits, _fit_then_transform(program, call, scaler, call.args, select)]
        )
    if not get_callee_name(call).startswith("fit"):
        return _as_statistic(program, call)
    step = as_step(call, "fit", "fit_transform", "fit_on_texts")
    if step.method == "fit_on_texts":
        require_pure_inputs(program, step)
        require_any_vocabulary(program)
    else:
        # A target encoder's `fit_transform` excludes each row's own label, and its `transform` does not.
        encodes = any(get_callee_name(one).endswith("Encoder") for one in require_refittable(program, step))
        require(not encodes or not step.labels, "it encodes labels")
    if step.method != "fit_transform":
        return Learner(step.inputs, lambda select: [Replace(table, select(table)) for table in step.inputs])
    owner = program.code(step.owner)
    return Learner(
        step.inputs, lambda select: [_fit_then_transform(program, call, owner, step.inputs, select)]
    )


def require_any_vocabulary(program: Program) -> None:
    """A Keras tokenizer drops unknown words, which shortens the sequences and the word index."""
    require(not program.mentions("texts_to_matrix", "sequences_to_matrix"), "the matrix would be narrower")
    for node in program.parents:
        match node:
            case ast.Call() if get_callee_name(node) == "pad_sequences":
                require(len(node.args) > 1 or get_keyword(node, "maxlen"), "the padded length may change")
            case ast.Subscript(ast.Attribute(_, "word_index" | "index_word")):
                raise NoFix("a word may be missing from the index")


def _fit_then_transform(
    program: Program, call: ast.Call, owner: str, tables: list[ast.expr], select: Selector
) -> Edit:
    arguments = ", ".join(select(table).replace(ITSELF, program.code(table)) for table in tables)
    return Replace(call, f"{owner}.fit({arguments}).transform({program.code(tables[0])})")


def _create_scaler(program: Program, call: ast.Call) -> tuple[str, list[Edit]]:
    """`scale(X)` is `StandardScaler().fit_transform(X)`, where `X` is a table rather than one column."""
    require(
        get_callee_name(call) in _SCALERS and len(call.args) == 1 and not call.keywords, "another function"
    )
    match program.parents[call]:
        case ast.Assign([ast.Name(name)]) if name in get_alignment(program, call).divided_names:
            scaler, edits = ensure_import(
                program, "sklearn.preprocessing", _SCALERS[get_callee_name(call)], call
            )
            return f"{scaler}()", edits
    raise NoFix("it may be given one column")


def _as_statistic(program: Program, call: ast.Call) -> Learner:
    name = get_callee_name(call)
    # A quantile or an extreme may be an edge of bins, outside of which test rows would fall.
    is_bound = name in _QUANTILES or (name in _EXTREMES and _is_only_in_arithmetic(program, call))
    require(name in _MOMENTS or is_bound or _is_most_frequent(program, call), "another kind of statistic")
    require(reduces_rows(program, call), "it is taken within each row")
    if is_bound:
        require_unbounded_values(program, call)
    if isinstance(call.func, ast.Attribute) and not program.dotted(call.func):
        table = call.func.value
    else:
        require(len(call.args) == 1 or (call.args and name not in _EXTREMES), "unusual arguments")
        table = call.args[0]
    match table:
        case ast.Call(ast.Attribute(inner, "dropna")):
            table = inner
        case ast.Subscript(
            ast.Attribute(ast.Name() as frame, "loc"), ast.Tuple([mask, column])
        ) | ast.Subscript(ast.Subscript(ast.Name() as frame, mask), column) if (
            isinstance(mask, ast.Compare)
            and name in _SKIPPING_NAN | {"quantile"}
            and _is_column_name(program, column)
        ):
            # The rows outside the mask become NaN, which keeps the positions of the others.
            require(
                is_pure(program, mask) and infer_table(program, frame) == "pandas", "the mask is not plain"
            )
            require(
                not program.facts.may_name_label(mask), "each row's own label would still choose its value"
            )
            masked = f"{frame.id}[{program.code(column)}].where({program.code(mask)})"
            return Learner(
                [frame, mask.left], lambda select: [Replace(table, select(frame).replace(ITSELF, masked))]
            )
    return Learner([table], lambda select: [Replace(table, select(table))])


def _is_most_frequent(program: Program, call: ast.Call) -> bool:
    """`value_counts().index[0]` and `value_counts().idxmax()` are the mode."""
    code = ast.unparse(program.parents.get(program.parents[call], call))
    return code.endswith((".value_counts().index[0]", ".value_counts().idxmax()"))


def _is_only_in_arithmetic(program: Program, call: ast.Call) -> bool:
    return all(isinstance(program.parents[use], ast.BinOp) for use in _list_uses(program, call))


def _list_uses(program: Program, value: ast.expr) -> Iterator[ast.expr]:
    """`value` itself, or every other mention of the variable that it is assigned to."""
    match program.parents[value]:
        case ast.Assign([ast.Name(name) as target]):
            yield from (node for node in program.uses(name) if node is not target)
        case _:
            yield value


def _is_column_name(program: Program, node: ast.expr) -> bool:
    return (
        program.facts.is_text(node) and not isinstance(node, ast.List) and not infer_container(program, node)
    )


def _as_group_statistic(program: Program, call: ast.Call) -> Learner | None:
    """A mean or median for each value of one key. A key without training rows gets that of all training rows."""
    statistic, is_fill = get_callee_name(call), False
    match [*program.ancestors(call)][:3]:
        case [ast.Call() as fill, ast.Lambda(ast.arguments(args=[ast.arg(name)])), ast.Call() as outer]:
            if (
                ast.unparse(fill) == f"{name}.fillna({name}.{statistic}())"
                and get_callee_name(outer) == "transform"
            ):
                call, is_fill = outer, True
    match call:
        case ast.Call(ast.Attribute(ast.Subscript(grouping, column), method), arguments, []):
            pass
        case _:
            return None
    match grouping:
        case ast.Call(ast.Attribute(ast.Name() as frame, "groupby"), [ast.List([key]) | key], []):
            pass
        case _:
            return None
    if method == "transform" and not is_fill:
        statistic = getattr(arguments[0], "value", "") if len(arguments) == 1 else ""
    require(
        statistic in ("mean", "median") and (method == "transform" or not arguments),
        "another kind of statistic",
    )
    require(
        _is_column_name(program, key) and _is_column_name(program, column), "it has several keys or columns"
    )
    require(not program.facts.may_name_label(key), "each row's own label would still choose its value")
    require(infer_table(program, frame) == "pandas", "the table's type is unknown")
    require(method == "transform" or _is_only_mapped(program, call), "the statistics are used in another way")
    keys, values = (f"{frame.id}[{program.code(one)}]" for one in (key, column))

    def restrict(select: Selector) -> list[Edit]:
        rows = select(frame).replace(ITSELF, frame.id)
        statistics = f"{rows}.groupby({program.code(key)})[{program.code(column)}].{statistic}()"
        overall = f"{select(frame).replace(ITSELF, values)}.{statistic}()"
        code = f"{statistics}.reindex({keys}.dropna().unique()).fillna({overall})"
        if method == "transform":
            code = f"{keys}.map({statistics}).astype(float).fillna({overall})"
        return [Replace(call, f"{values}.fillna({code})" if is_fill else code)]

    return Learner([frame], restrict)


def _is_only_mapped(program: Program, statistics: ast.expr) -> bool:
    """`Series.map` does not depend on the order of the keys."""
    parents = [program.parents[use] for use in _list_uses(program, statistics)]
    return all(isinstance(parent, ast.Call) and get_callee_name(parent) == "map" for parent in parents)
