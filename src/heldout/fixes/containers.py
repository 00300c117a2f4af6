"""Infer the container type of a table, which decides the syntax for selecting its rows by position."""

import ast
from collections.abc import Iterable
from typing import Literal

from heldout.fixes.bindings import find_bindings, find_values, resolve_value
from heldout.fixes.effects import get_callee_name, get_keyword
from heldout.fixes.program import Program

Container = Literal["pandas", "array", "list"]  # "array" includes CSR matrices

_PANDAS_CONSTRUCTORS = frozenset({"DataFrame", "Series", "concat", "merge", "get_dummies", "load_dataset"})
_PANDAS_ATTRIBUTES = frozenset({"iloc", "loc", "fillna", "dropna", "isnull", "reset_index", "select_dtypes"})
_OTHER_FRAME_LIBRARIES = frozenset({"polars", "pyspark", "dask", "cudf", "xarray", "vaex", "datasets"})
_NOT_PANDAS_RESULTS = frozenset({
    "index", "columns", "shape", "size", "array", "unique", "ravel", "pipe", "factorize", "keys", "items",
    "item", "iterrows", "itertuples", "to_dict", "to_records", "to_xarray",
})  # fmt: skip
_NUMPY_CONSTRUCTORS = frozenset({
    "array", "asarray", "zeros", "ones", "full", "empty", "arange", "linspace", "hstack", "vstack", "stack",
    "column_stack", "concatenate", "where", "loadtxt", "genfromtxt", "nan_to_num", "ravel", "repeat", "tile",
})  # fmt: skip
_NUMPY_TYPE_PRESERVING = frozenset({
    "log", "log1p", "log2", "log10", "sqrt", "exp", "abs", "round", "clip", "mean", "std", "min", "max",
    "median", "nanmean", "nanstd", "nanmedian", "percentile", "quantile",
})  # fmt: skip
_ARRAY_FUNCTIONS = frozenset({"pad_sequences", "to_categorical", "csr_matrix", "csr_array"})
_ARRAY_METHODS = frozenset({"to_numpy", "toarray", "todense", "tocsr", "texts_to_matrix"})
_LIST_METHODS = frozenset({"tolist", "to_list", "texts_to_sequences", "splitlines", "readlines"})


class _Inference:
    def __init__(self, assumption: Container | None) -> None:
        self.assumption = assumption  # for an expression that depends on itself
        self.results: dict[ast.expr | None, Container | None] = {}
        self.pending: set[ast.expr | None] = set()
        self.assumed: set[ast.expr | None] = set()


def infer_container(program: Program, node: ast.expr | None) -> Container | None:
    """None where the type is unknown or depends on the path taken."""
    inference: _Inference = program.memo.setdefault(_Inference, _Inference(None))
    if node in inference.pending:  # ends the recursion in a loop
        inference.assumed.add(node)
        return inference.assumption
    if node not in inference.results:
        inference.pending.add(node)
        inference.results[node] = _infer_expression(program, node)
        inference.pending.remove(node)
    return inference.results[node]


def infer_table(program: Program, node: ast.expr, reader: ast.AST | None = None) -> Container | None:
    """Also resolves cycles such as `df = clean(df)`: an assumption that leads back to itself holds by induction.

    With `reader`, `node` is a new name that is looked up there.
    """
    for inference in (program.memo.setdefault(_Inference, _Inference(None)), _Inference("pandas")):
        previous, program.memo[_Inference] = program.memo[_Inference], inference
        container = (
            _infer_variable(program, ast.unparse(node), reader) if reader else infer_container(program, node)
        )
        program.memo[_Inference] = previous
        if container and (
            not inference.assumption or all(inference.results[one] == "pandas" for one in inference.assumed)
        ):
            return container
    return None


def _infer_variable(program: Program, name: str, reader: ast.AST) -> Container | None:
    return _join(program, find_values(program, name, reader)) or _infer_from_uses(program, name, reader)


def _join(program: Program, nodes: Iterable[ast.expr | None]) -> Container | None:
    containers = {infer_container(program, node) for node in nodes}
    return containers.pop() if len(containers) == 1 else None


def _infer_expression(program: Program, node: ast.expr | None) -> Container | None:
    match node:
        case ast.Name(name):
            return _infer_variable(program, name, node)
        case ast.List() | ast.ListComp():
            return "list"
        case ast.Subscript(ast.Call() as call, ast.Constant(int(index))) if node not in program.parents:
            return _infer_unpacked(program, call, index)
        case ast.Subscript(owner, index):
            container = infer_container(program, owner)
            return None if container == "list" and not isinstance(index, ast.Slice) else container
        case ast.Attribute(owner, name):
            return _infer_attribute(program, owner, name)
        case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]):
            operands = [
                one for one in (left, right) if not isinstance(resolve_value(program, one), ast.Constant)
            ]
            containers = {infer_container(program, operand) for operand in operands}
            return "pandas" if "pandas" in containers else _join(program, operands)
        case ast.Call():
            return _infer_call(program, node)
    return None


def _infer_attribute(program: Program, owner: ast.expr, name: str) -> Container | None:
    if name in ("data", "target") and _loads_arrays(program, resolve_value(program, owner)):
        return "array"
    if name in ("data", "target", "frame") and _loads_frames(program, resolve_value(program, owner)):
        return "pandas"
    container = infer_container(program, owner)
    if container == "pandas":
        return "array" if name == "values" else None if name in _NOT_PANDAS_RESULTS else container
    if container == "array":
        return None if name in ("shape", "size", "tocoo") else container
    if container == "list":
        return container if name == "copy" else None
    return "pandas" if name in _PANDAS_ATTRIBUTES and _has_only_pandas_frames(program) else None


def _infer_call(program: Program, call: ast.Call) -> Container | None:
    name, dotted = get_callee_name(call), program.dotted(call.func)
    package = dotted.partition(".")[0]
    if package in ("pandas", "seaborn"):
        is_reader = name.startswith("read_") and name not in ("read_html", "read_pickle")
        return "pandas" if is_reader or name in _PANDAS_CONSTRUCTORS else None
    if package == "numpy" and name in _NUMPY_TYPE_PRESERVING and call.args:
        container = infer_container(program, call.args[0])
        return "array" if container == "list" else container
    if dotted:
        is_numpy = dotted.startswith("numpy.random.") or (package == "numpy" and name in _NUMPY_CONSTRUCTORS)
        is_scaled = package == "sklearn" and program.effect(call) == "learn"
        return "array" if is_numpy or is_scaled or name in _ARRAY_FUNCTIONS else None
    if not isinstance(call.func, ast.Attribute) or program.facts.get_function(call):
        return (
            "list" if name in ("list", "sorted", "range") else _join(program, _find_returned(program, call))
        )
    if name in _ARRAY_METHODS | _LIST_METHODS:
        return "array" if name in _ARRAY_METHODS else "list"
    owner = resolve_value(program, call.func.value)
    if (
        name in ("transform", "fit_transform")
        and isinstance(owner, ast.Call)
        and _outputs_arrays(program, owner)
    ):
        return "array"
    return _infer_attribute(program, call.func.value, name)


def _infer_unpacked(program: Program, call: ast.Call, index: int) -> Container | None:
    if _loads_arrays(program, call) or _loads_frames(program, call):
        return "array" if _loads_arrays(program, call) else "pandas"
    if program.effect(call) == "split" and index // 2 < len(call.args):
        return infer_container(program, call.args[index // 2])
    if (program.effect(call) == "shuffle" or get_callee_name(call) == "fit_resample") and index < len(
        call.args
    ):
        return infer_container(program, call.args[index])
    items = (getattr(value, "elts", ()) for value in _find_returned(program, call))
    return _join(program, (item[index] if index < len(item) else None for item in items))


def _infer_from_uses(program: Program, name: str, reader: ast.AST) -> Container | None:
    """A value is a pandas object if it is used with an attribute that only those have."""
    if not _has_only_pandas_frames(program):
        return None
    bindings = set(find_bindings(program, name, reader))
    for use in program.uses(name) if bindings else ():
        parent = program.parents[use]
        match parent:
            case ast.Subscript(_, ast.Constant(str()) | ast.List()):
                parent = program.parents[parent]
        is_pandas_use = isinstance(parent, ast.Attribute) and parent.attr in _PANDAS_ATTRIBUTES
        if is_pandas_use and bindings <= set(find_bindings(program, name, use)):
            return "pandas"
    return None


def _find_returned(program: Program, call: ast.Call) -> list[ast.expr | None]:
    function = program.facts.get_function(call)
    nodes = program.walk(function) if function and function in program.parents else ()
    return [node.value for node in nodes if isinstance(node, ast.Return) and program.scope(node) is function]


def _has_only_pandas_frames(program: Program) -> bool:
    return program.packages.isdisjoint(_OTHER_FRAME_LIBRARIES)


def _loads_arrays(program: Program, node: ast.expr) -> bool:
    if (
        not isinstance(node, ast.Call)
        or get_keyword(node, "as_frame")
        or get_callee_name(node) == "load_files"
    ):
        return False
    return program.dotted(node.func).startswith(("sklearn.datasets.load_", "sklearn.datasets.make_"))


def _loads_frames(program: Program, node: ast.expr) -> bool:
    option = (
        isinstance(node, ast.Call)
        and program.dotted(node.func).startswith("sklearn.")
        and get_keyword(node, "as_frame")
    )
    return getattr(option, "value", None) is True


def _outputs_arrays(program: Program, constructor: ast.Call) -> bool:
    if not program.dotted(constructor.func).startswith("sklearn.") or program.mentions(
        "set_output", "transform_output"
    ):
        return False
    if get_callee_name(constructor) in ("Pipeline", "make_pipeline"):  # its last step may return any type
        return not program.mentions("FunctionTransformer", "TransformerMixin", "category_encoders")
    return get_callee_name(constructor) != "FunctionTransformer"
