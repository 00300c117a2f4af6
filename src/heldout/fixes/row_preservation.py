"""Expressions whose result has the rows of one of their operands, all of them and in order."""

import ast
import re

from heldout.fixes.bindings import find_values
from heldout.fixes.containers import infer_container
from heldout.fixes.effects import get_callee_name, get_keyword, is_in_place
from heldout.fixes.program import Program

_METHODS = frozenset({
    "copy", "fillna", "astype", "to_numpy", "to_frame", "toarray", "todense", "tocsr", "tolist", "to_list",
    "ravel", "reset_index", "set_index", "rename", "replace", "map", "apply", "applymap", "assign",
    "select_dtypes", "round", "clip", "abs", "pop", "interpolate", "ffill", "bfill", "lower", "upper",
    "strip", "convert_dtypes", "add_prefix", "add_suffix",
})  # fmt: skip
_FUNCTIONS = frozenset({
    "DataFrame", "Series", "array", "asarray", "list", "get_dummies", "to_numeric", "to_datetime",
    "to_categorical", "pad_sequences", "csr_matrix", "log", "log1p", "sqrt", "nan_to_num", "deepcopy",
    "add_constant", "normalize", "scale", "minmax_scale", "robust_scale", "maxabs_scale", "ravel",
    "float32", "float64",
})  # fmt: skip
_TRANSFORMS = frozenset({"transform", "fit_transform", "texts_to_sequences", "texts_to_matrix"})
_PURE_CALLS = (_METHODS | _FUNCTIONS) - {"pop", "apply", "map", "applymap"} | {
    "drop", "dropna", "reshape", "len", "str", "difference", "transform", "concat", "hstack", "column_stack",
}  # fmt: skip
_NOT_COLUMNS = frozenset({"T", "columns", "shape", "dtypes", "index", "size"})
_COLUMN_LISTS = frozenset({"columns", "select_dtypes", "dtypes", "get_support", "support_"})


def list_row_operands(program: Program, node: ast.expr) -> list[ast.expr]:
    """The operands whose rows the result has, if they all have the same. Empty where that is not known."""
    match node:
        case ast.Attribute(owner, name) if name not in _NOT_COLUMNS:
            return [] if isinstance(owner, ast.Name) and owner.id == "self" else [owner]
        case ast.Subscript(owner, ast.Tuple([ast.Slice(None, None, None), *_])):
            return [owner]
        case ast.Subscript(ast.Attribute(_, "loc" | "iloc")):
            return []
        case ast.Subscript(owner, index) if _names_columns(program, index) or _has_labels(
            program, owner, index
        ):
            return [owner]
        case ast.BinOp(left, ast.Add(), right) if not isinstance(right, ast.Constant):
            return [left, right]  # lists are joined by `+`
        case ast.BinOp(left, _, right):
            return [right if isinstance(left, ast.Constant) else left]
        case ast.ListComp(_, [ast.comprehension(_, rows, [])]):
            return [rows]
        case ast.Call():
            return _of_call(program, node)
    return []


def is_pure(program: Program, node: ast.expr) -> bool:
    """Can the expression be evaluated twice, or later, with the same result and no side effect?"""
    for part in ast.walk(node):
        if isinstance(part, (ast.NamedExpr, ast.Await, ast.Yield, ast.YieldFrom, ast.GeneratorExp)):
            return False
        if isinstance(part, ast.Call) and (not is_pure_call(program, part) or is_in_place(part)):
            return False
    return True


def is_pure_call(program: Program, call: ast.Call) -> bool:
    """Apart from `inplace`, which changes only the receiver."""
    return get_callee_name(call) in _PURE_CALLS and get_callee_name(call) not in program.definitions


def along_columns(call: ast.Call) -> bool:
    axis = get_keyword(call, "axis") or (call.args[1] if len(call.args) > 1 else None)
    return bool(get_keyword(call, "columns")) or (
        isinstance(axis, ast.Constant) and axis.value in (1, "columns")
    )


def reduces_rows(program: Program, call: ast.Call) -> bool:
    """Is a statistic taken over the rows, rather than within each?"""
    is_method = isinstance(call.func, ast.Attribute) and not program.dotted(call.func)
    skipped_count = (not is_method) + get_callee_name(call).endswith(("quantile", "percentile"))
    axes = [*call.args[skipped_count:], get_keyword(call, "axis"), get_keyword(call, "dim")]
    return all(axis is None or ast.unparse(axis) in ("0", "None", "'index'") for axis in axes)


def _of_call(program: Program, call: ast.Call) -> list[ast.expr]:
    name = get_callee_name(call)
    first = call.args[0] if call.args else get_keyword(call, "data") or get_keyword(call, "X")
    if isinstance(call.func, ast.Attribute) and not program.dotted(call.func):
        one_row_each = name == "reshape" and ast.unparse(first or call).lstrip("(").startswith("-1")
        if name in _METHODS or one_row_each or (name in ("drop", "dropna") and along_columns(call)):
            return [call.func.value]
        if name == "join" and first:
            return [call.func.value, first]
        return [first] if first and name in _TRANSFORMS | _FUNCTIONS else []
    side_by_side = name in ("hstack", "column_stack") or (name.startswith("concat") and along_columns(call))
    if side_by_side and isinstance(first, (ast.List, ast.Tuple)):
        return first.elts
    return [first] if first and name in _FUNCTIONS and name not in program.definitions else []


def _has_labels(program: Program, table: ast.expr, index: ast.expr) -> bool:
    """A `DataFrame` takes every index as column labels, except a slice or a mask."""
    return (
        program.facts.is_frame(table)
        and program.facts.is_summary(index)
        and infer_container(program, table) == "pandas"
    )


def _names_columns(program: Program, index: ast.expr | None, depth: int = 4) -> bool:
    """Is this surely a column's name or a list of them, rather than a mask or positions of rows?"""
    match index:
        case ast.Constant(str()) | ast.JoinedStr():
            return True
        case ast.expr() if program.facts.is_text(index):
            return True
        case ast.List(items) | ast.Tuple(items):
            return bool(items) and all(_names_columns(program, item, depth) for item in items)
        case ast.BinOp(left, ast.Add(), right):
            return _names_columns(program, left, depth) or _names_columns(program, right, depth)
        case ast.ListComp(ast.Name(), [generator]):
            return _names_columns(program, generator.iter, depth)
        case ast.Name(name) if depth and index in program.parents:
            given = [program.parents[target] for target in program.assignments.get(name, ())]
            if not given:  # a parameter
                return all(
                    _names_columns(program, value, depth - 1) for value in find_values(program, name, index)
                )
            if all(map(_is_loop_over_names, given)):
                return True
            values = [getattr(parent, "iter", None) or getattr(parent, "value", None) for parent in given]
            values = [value for value in values if not _mentions(value, name)]
            return bool(values) and all(_names_columns(program, value, depth - 1) for value in values)
        case ast.Attribute(owner, name):
            return name in _COLUMN_LISTS or (name in ("index", "values") and _mentions_columns(owner))
        case ast.Call(ast.Name("list" | "sorted"), [inner]) | ast.Subscript(inner):
            return _names_columns(program, inner, depth)
        case ast.Call(ast.Attribute(inner, "tolist" | "to_list" | "drop" | "difference" | "copy")):
            return _names_columns(program, inner, depth)
    return False


def _is_loop_over_names(node: ast.AST) -> bool:
    """A loop over rows counts them with `range` or takes them from an index."""
    over = ast.unparse(node.iter) if isinstance(node, (ast.For, ast.comprehension)) else "range"
    return not re.search(r"range|ind(ex|ices)|idx|rows|batch|fold|mask", over)


def _mentions(node: ast.AST | None, name: str) -> bool:
    return node is not None and any(isinstance(part, ast.Name) and part.id == name for part in ast.walk(node))


def _mentions_columns(node: ast.expr) -> bool:
    return any(isinstance(part, ast.Attribute) and part.attr in _COLUMN_LISTS for part in ast.walk(node))
