"""Prove that a split draws the same rows after code has moved past it."""

import ast
import builtins
import re
from collections.abc import Iterable

from heldout.fixes.bindings import resolve_value
from heldout.fixes.containers import infer_container
from heldout.fixes.edits import require
from heldout.fixes.effects import compute_effects, get_callee_name, get_keyword
from heldout.fixes.program import Program, memoize

# Their functions use no shared generator, except those that match `_RANDOM_NAME`.
KNOWN_PACKAGES = frozenset({
    "numpy", "pandas", "scipy", "matplotlib", "seaborn", "plotly", "missingno", "math", "re", "os", "sys",
    "string", "time", "datetime", "warnings", "logging", "pathlib", "collections", "itertools", "json", "IPython",
    "sklearn",
})  # fmt: skip
_RANDOM_NAME = re.compile(
    r"random|seed|sample|shuffle|permut|choice|^rand|^rvs$|^[gs]et_state$|stripplot|catplot|^(exec|eval|next)$"
)
_DETERMINISTIC_ESTIMATOR = re.compile(
    r"(Standard|MinMax|MaxAbs|Robust)Scaler|(Simple|KNN)Imputer|(Label|OneHot|Ordinal)Encoder|PowerTransformer"
    r"|(Count|Tfidf)Vectorizer|TfidfTransformer|VarianceThreshold|Normalizer|PolynomialFeatures|Tokenizer"
    r"|Select(KBest|Percentile|Fpr|Fdr|Fwe)|(Column)?Transformer|Pipeline|make_(pipeline|column_transformer)"
)
_DETERMINISTIC_METHODS = frozenset({
    "format", "join", "append", "extend", "items", "keys", "values", "lower", "upper", "strip", "replace",
    "transform", "get_support", "get_feature_names_out", "texts_to_sequences", "mean", "median", "sum",
})  # fmt: skip


def has_fixed_seed(program: Program, call: ast.Call) -> bool:
    """Is the call's result independent of the state of every shared generator?"""
    shuffle = get_keyword(call, "shuffle")
    if shuffle and ast.unparse(resolve_value(program, shuffle)) == "False":
        return True
    seed = get_keyword(call, "random_state")
    return is_new_generator(program, seed) or _is_integer(program, seed)


def is_new_generator(program: Program, node: ast.expr | None) -> bool:
    """`RandomState(0)`"""
    match node:
        case ast.Call(function, [ast.Constant(int())], []):
            return program.dotted(function) == "numpy.random.RandomState"
    return False


def require_same_draw(program: Program, split: ast.Call, statements: Iterable[ast.stmt]) -> None:
    """`statements` ran before `split` and will run after it."""
    if has_fixed_seed(program, split):
        return
    seed = get_keyword(split, "random_state")
    generators = {seed.id} if isinstance(seed, ast.Name) else set()
    for statement in statements:
        uses_generator = generators and not generators.isdisjoint(compute_effects(program, [statement]).reads)
        require(
            not _may_draw(program, statement) and not uses_generator,
            "code that moves past the split may use its random generator",
        )


def _is_integer(program: Program, node: ast.expr | None) -> bool:
    match node:
        case ast.expr() if program.facts.is_integer(node):
            return True
        case ast.BinOp(left, _, right):  # neither None nor a generator supports arithmetic
            return _is_integer(program, left) or _is_integer(program, right)
    return isinstance(getattr(node, "value", None), int)


@memoize
def _may_draw(program: Program, statement: ast.stmt) -> bool:
    pending = [] if isinstance(statement, ast.FunctionDef) and not statement.decorator_list else [statement]
    for current in pending:
        for node in program.walk(current):
            if isinstance(node, ast.Call) and not _is_deterministic(program, node):
                return True
            name = getattr(node, "id", None) or getattr(node, "attr", "")
            pending += [one for one in program.definitions.get(name, ()) if one not in pending]
            # A function may be passed by name, as in `df.apply(add_noise)`.
            pending += [one for one in _find_callable_aliases(program, name) if one not in pending]
            dotted = program.dotted(node) if isinstance(node, (ast.Name, ast.Attribute)) else ""
            if dotted and not _is_deterministic_name(dotted):
                return True
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                modules = [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
                if any((module or "").partition(".")[0] not in KNOWN_PACKAGES for module in modules):
                    return True
    return False


@memoize
def _find_callable_aliases(program: Program, name: str) -> list[ast.stmt]:
    """The assignments that may bind `name` to a function, or to a collection of functions."""
    return [
        program.statement(value)
        for value in program.values(name)
        if value
        and (
            isinstance(value, (ast.Lambda, ast.Name, ast.Attribute, ast.List, ast.Dict))
            or (isinstance(value, ast.Call) and get_callee_name(value) in ("partial", "vectorize"))
        )
    ]


def _is_deterministic_name(dotted: str) -> bool:
    package, *parts = dotted.split(".")
    return package in KNOWN_PACKAGES and not any(map(_RANDOM_NAME.search, parts))


def _is_deterministic(program: Program, call: ast.Call) -> bool:
    name = get_callee_name(call)
    if _is_integer(program, get_keyword(call, "random_state")) or name in program.definitions:
        return True
    if _RANDOM_NAME.search(name):
        return False
    if dotted := program.dotted(call.func):
        is_constructor = name[:1].isupper() or program.effect(call) == "pipeline"
        return (
            not dotted.startswith("sklearn") or is_constructor or program.effect(call) in ("metric", "learn")
        )
    if not isinstance(call.func, ast.Attribute):
        return hasattr(builtins, name) or name == "display"
    owner = resolve_value(program, call.func.value)
    if name.startswith("fit"):
        return _fits_deterministically(program, owner)
    if name in _DETERMINISTIC_METHODS:
        return True
    while isinstance(owner, (ast.Attribute, ast.Subscript, ast.Call)):
        if isinstance(owner, ast.Call) and (dotted := program.dotted(owner.func)):
            return _is_deterministic_name(dotted) and not dotted.startswith("sklearn")
        if infer_container(program, owner) == "pandas":
            return True
        owner = resolve_value(program, owner.func if isinstance(owner, ast.Call) else owner.value)
    return infer_container(program, owner) in ("pandas", "list")


def _fits_deterministically(program: Program, node: ast.expr) -> bool:
    match resolve_value(program, node):
        case ast.Constant():
            return True
        case ast.List(items) | ast.Tuple(items):
            return all(_fits_deterministically(program, item) for item in items)
        case ast.Call() as call if _is_integer(program, get_keyword(call, "random_state")):
            return True
        case ast.Call() as call if _DETERMINISTIC_ESTIMATOR.fullmatch(get_callee_name(call)):
            arguments = [*call.args, *(option.value for option in call.keywords)]
            return all(_fits_deterministically(program, argument) for argument in arguments)
        case value:
            return program.dotted(value).rpartition(".")[2] in ("f_classif", "f_regression", "chi2", "nan")
