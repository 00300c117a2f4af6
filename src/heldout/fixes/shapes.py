"""Prove that later code accepts a table whose number of rows or columns a fix changes.

A value is tainted if its size follows the table's. It must not meet a literal size or an untainted array.
"""

import ast
from collections.abc import Iterable
from typing import Literal

from heldout.fixes.bindings import resolve_value
from heldout.fixes.containers import infer_container
from heldout.fixes.edits import require
from heldout.fixes.effects import get_callee_name, get_root_name, list_following_statements
from heldout.fixes.program import Function, Program
from heldout.fixes.transformers import MIN_TRAINING_ROWS, get_component_count

Axis = Literal["rows", "columns"]

_MAX_LITERAL_ROW_INDEX = 9
_FIT_METHODS = frozenset({"fit", "partial_fit", "fit_generator"})
_SCORE_METHODS = frozenset({"score", "evaluate"})
_PREDICT_METHODS = frozenset({"predict", "predict_proba", "predict_log_proba", "decision_function"})
_TRANSFORM_METHODS = frozenset({"transform", "fit_transform", "fit_resample"})
_ROW_REDUCTIONS = frozenset({"mean", "sum", "std", "value_counts", "Counter", "unique", "bincount"})
_TRAINING_OPTIONS = frozenset({
    "epochs", "batch_size", "verbose", "callbacks", "class_weight", "eval_metric", "early_stopping_rounds",
})  # fmt: skip
_UNSIZED_OPTIONS = {
    "rows": _TRAINING_OPTIONS | {
        "columns", "labels", "target_names", "display_labels", "classes", "feature_names",
        "class_names", "cat_features", "categorical_feature", "params",
    },
    "columns": _TRAINING_OPTIONS | {
        "index", "y", "stratify", "groups", "sample_weight", "scoring", "metrics", "figsize",
    },
}  # fmt: skip
_PER_COLUMN_OPTIONS = frozenset({
    "monotonic_cst", "monotone_constraints", "interaction_cst", "interaction_constraints", "cat_features",
    "categorical_feature", "categorical_features", "feature_name", "feature_types", "feature_weights", "init",
    "n_features_to_select", "metric_params", "min_categories", "transformers",
})  # fmt: skip
_NETWORK_PACKAGES = frozenset({"torch", "keras", "tensorflow", "tf_keras", "jax", "skorch", "scikeras"})


def require_any_width(program: Program, step: ast.Call) -> None:
    """The transformer that `step` fits may output other columns."""
    statement = program.statement(step)
    checker = _SizeChecker(program, "columns", set(), step)
    checker.check_program([statement, *list_following_statements(program, statement)])


def require_any_columns(program: Program, names: Iterable[str], statements: list[ast.stmt]) -> None:
    """In `statements`, the tables called `names` may have other columns."""
    _SizeChecker(program, "columns", set(names), None).check_program(statements)


def require_any_length(program: Program, names: Iterable[str], statements: list[ast.stmt]) -> None:
    """In `statements`, the tables called `names` may have other rows."""
    _SizeChecker(program, "rows", set(names), None).check_program(statements)


class _SizeChecker:
    def __init__(self, program: Program, axis: Axis, tainted: set[str], step: ast.Call | None) -> None:
        self.program, self.axis, self.tainted, self.step = program, axis, tainted, step
        self.transformers: set[str | None] = set()  # these accept untainted input
        self.active_functions: list[Function] = []
        self.returns_tainted = False

    def check_program(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self._check_statement(statement, is_unconditional=True)

    def _check_statement(self, statement: ast.AST, is_unconditional: bool = False) -> None:
        match statement:
            case ast.Assign(targets, value):
                is_tainted = self._is_tainted(value)
                for target in targets:
                    self._assign(target, is_tainted, value, is_unconditional)
            case ast.AugAssign(target, _, value):
                self._assign(target, self._check_operands([target, value]), value)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, self._is_tainted(value), value)
            case ast.Return(ast.expr() as value):
                self.returns_tainted |= self._is_tainted(value)
            case ast.FunctionDef():  # it may be called back, and read global variables
                self._check_function(statement, set())
            case _:
                if isinstance(statement, ast.For):
                    self._assign(statement.target, self._is_tainted(statement.iter), statement.iter)
                for child in ast.iter_child_nodes(statement):
                    if isinstance(child, ast.expr):
                        self._is_tainted(child)
                    else:
                        self._check_statement(child)

    def _assign(self, target: ast.expr, is_tainted: bool, value: ast.expr, can_clear: bool = False) -> None:
        if isinstance(target, (ast.Tuple, ast.List)):
            is_split = isinstance(value, ast.Call) and self.program.effect(value) == "split"
            arrays = getattr(value, "args", []) if is_split else []
            flags = [self._is_tainted(array) for array in arrays for _ in ("training", "test")]
            for item, flag in zip(target.elts, flags or [is_tainted] * len(target.elts), strict=False):
                self._assign(item, flag, item, can_clear)
        elif isinstance(target, ast.Name):
            if is_tainted:
                self.tainted.add(target.id)
            elif can_clear:
                self.tainted.discard(target.id)
            if value is self.step and get_callee_name(value) == "fit":
                self.transformers.add(target.id)
        elif is_tainted and (name := get_root_name(target)) and name not in self.tainted:
            is_table = isinstance(target, ast.Subscript) and self._has_own_size(target.value)
            require(not is_table, "it is stored in a table of the old size")
            self.tainted.add(name)

    def _check_function(self, function: Function, tainted_parameters: set[str]) -> bool:
        if function in self.active_functions:
            return True
        outer = self.tainted, self.returns_tainted
        parameters = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
        self.tainted, self.returns_tainted = self.tainted - parameters | tainted_parameters, False
        self.active_functions.append(function)
        self.check_program(function.body)
        self.active_functions.pop()
        result = self.returns_tainted
        self.tainted, self.returns_tainted = outer
        return result

    def _is_tainted(self, node: ast.AST) -> bool:
        match node:
            case ast.Name(name):
                return name in self.tainted
            case ast.Subscript(ast.Attribute(table, "shape"), ast.Constant(dimension)):
                return self._is_tainted(table) and (dimension == 0) == (self.axis == "rows")
            case ast.Subscript(table, index):
                return self._check_subscript(table, index)
            case ast.BinOp(left, _, right):
                return self._check_operands([left, right])
            case ast.Compare(left, _, comparators):
                operands = [left, *comparators]
                if any(_is_size(operand) and self._is_tainted(operand) for operand in operands):
                    require(all(map(self._is_tainted, operands)), "its size is compared with a fixed one")
                return self._check_operands(operands)
            case ast.Call():
                return self._check_call(node)
        return sum(map(self._is_tainted, ast.iter_child_nodes(node))) > 0  # `any` would skip some checks

    def _check_subscript(self, table: ast.expr, index: ast.expr) -> bool:
        is_index_tainted = self._is_tainted(index)
        if not self._is_tainted(table):
            is_mask = self.axis == "rows" and is_index_tainted and not isinstance(index, ast.Slice)
            require(not (is_mask and self._has_own_size(table)), "it indexes a table of the old size")
            return is_index_tainted
        items = index.elts if isinstance(index, ast.Tuple) else [index]
        for position, item in enumerate(items):
            if isinstance(item, ast.Slice) or self._is_tainted(item):
                continue
            literal = getattr(resolve_value(self.program, item), "value", None)
            if self.axis == "columns":
                by_position = (
                    infer_container(self.program, table) == "array" or getattr(table, "attr", "") == "iloc"
                )
                selects_rows = position == 0 and by_position and infer_container(self.program, item)
                is_safe = literal == 0 or (bool(selects_rows) and not isinstance(item, ast.List))
            elif isinstance(literal, int):
                is_safe = position > 0 or literal <= _MAX_LITERAL_ROW_INDEX
            else:
                is_safe = position > 0 or infer_container(self.program, item) in (None, "list")
            require(is_safe, "a fixed index may be out of range")
        return True

    def _check_operands(self, operands: list[ast.expr], is_tainted: bool = False) -> bool:
        untainted = [operand for operand in operands if not self._is_tainted(operand)]
        is_tainted |= len(untainted) < len(operands)
        require(
            not is_tainted or not any(map(self._has_own_size, untainted)), "it meets a value of the old size"
        )
        return is_tainted

    def _is_constant(self, node: ast.expr) -> bool:
        match resolve_value(self.program, node):
            case ast.Dict(_, values):
                is_unmodified = not isinstance(node, ast.Name) or len(self.program.uses(node.id)) == 2
                return is_unmodified and all(map(self._is_constant, values))
            case value:
                return isinstance(value, ast.Constant)

    def _has_own_size(self, node: ast.expr) -> bool:
        match value := resolve_value(self.program, node):
            case ast.List(items) | ast.Tuple(items):
                return self.axis == "columns" or any(map(self._has_own_size, items))
            case ast.Dict(_, values):
                return any(not self._is_tainted(item) and self._has_own_size(item) for item in values)
            case ast.Call(ast.Name("dict"), [], options):
                return any(self._has_own_size(option.value) for option in options)
            case ast.Starred():
                return True
            case ast.Call() if get_callee_name(value) in _ROW_REDUCTIONS and self.axis == "rows":
                return False
        return infer_container(self.program, value) is not None

    def _check_call(self, call: ast.Call) -> bool:
        name, effect = get_callee_name(call), self.program.effect(call)
        owner = call.func.value if isinstance(call.func, ast.Attribute) else None
        if call is self.step:
            self.transformers.add(get_root_name(call.func))
            self.tainted.update(filter(None, [get_root_name(call.func)]))
            return True
        is_owner_tainted = owner is not None and self._is_tainted(owner)
        arguments = [*call.args, *(option.value for option in call.keywords)]
        tainted_arguments = [argument for argument in arguments if self._is_tainted(argument)]
        for function in self.program.definitions.get(name, ()):
            if isinstance(function, Function):
                parameters = [parameter.arg for parameter in function.args.args[owner is not None :]]
                given = [
                    *zip(parameters, call.args, strict=False),
                    *((k.arg, k.value) for k in call.keywords),
                ]
                self._check_operands(arguments if self.axis == "rows" else [])
                return self._check_function(
                    function, {key or "" for key, v in given if v in tainted_arguments}
                )
        if not is_owner_tainted and not tainted_arguments:
            return False
        if name in ("print", "display", "format") or (owner and get_root_name(owner) in self.transformers):
            return is_owner_tainted
        if name in ("reshape", "view", "resize"):
            self._check_dimensions(arguments)
        options = [one.value for one in call.keywords if one.arg not in _UNSIZED_OPTIONS[self.axis]]
        unpacked = [option.value for option in call.keywords if option.arg is None]
        require(all(map(self._is_constant, unpacked)), "unpacked options may hold a value of the old size")
        if name in _FIT_METHODS:
            extras = [one for one in (*call.args[2:], *options) if one not in tainted_arguments]
            require(all(map(self._is_constant, extras)), "an argument of `fit` may have the old size")
        if self.axis == "columns":
            return self._check_column_consumer(call, owner, is_owner_tainted, options)
        self._check_operands([*call.args, *options], is_owner_tainted)
        is_reduced = name in _FIT_METHODS | _SCORE_METHODS or effect in ("metric", "train", "cross_validate")
        return not is_reduced and not (name in _ROW_REDUCTIONS and not call.keywords)

    def _check_column_consumer(
        self, call: ast.Call, owner: ast.expr | None, is_owner_tainted: bool, options: list[ast.expr]
    ) -> bool:
        name, effect = get_callee_name(call), self.program.effect(call)
        if effect == "split":
            return True
        if effect == "cross_validate":
            self._check_estimator(call.args[0] if call.args else call, False)
            return False
        if owner is None or name not in _FIT_METHODS | _SCORE_METHODS | _PREDICT_METHODS | _TRANSFORM_METHODS:
            return self._check_operands([*call.args, *options], is_owner_tainted) and name != "len"
        self._check_operands([*call.args[:1], *call.args[2:], *options], True)  # the second is the labels
        if "fit" in name:
            self._check_estimator(owner, is_owner_tainted)
            self.tainted.update(filter(None, [get_root_name(owner)]))
            return True
        require(is_owner_tainted, "a model that was fitted elsewhere expects the old columns")
        return name in _TRANSFORM_METHODS

    def _check_estimator(self, estimator: ast.expr, is_tainted: bool) -> None:
        value = resolve_value(self.program, estimator)
        effect = self.program.effect(value) if isinstance(value, ast.Call) else None
        if effect in (None, "network") and not self.program.packages.isdisjoint(_NETWORK_PACKAGES):
            require(is_tainted, "a network's input size is not taken from the table")
        options = [
            one
            for one in self.program.find_mentions(*_PER_COLUMN_OPTIONS)
            if isinstance(one, (ast.keyword, ast.Constant))
        ]
        is_own = (
            self.step
            and self.program.effect(self.program.constructor(getattr(self.step.func, "value", self.step)))
            == "pipeline"
        )
        is_only_own = is_own and [getattr(one, "arg", None) for one in options] == ["transformers"]
        require(not options or is_only_own, "an estimator has an option for each column")
        for node in ast.walk(value):
            count = get_component_count(self.program, node) if isinstance(node, ast.Call) else None
            require(not isinstance(count, int) or count <= MIN_TRAINING_ROWS, "it may need more columns")

    def _check_dimensions(self, arguments: list[ast.expr]) -> None:
        dimensions = [item for argument in arguments for item in getattr(argument, "elts", [argument])]
        free = [self._is_tainted(item) or ast.unparse(item) in ("-1", "1") for item in dimensions]
        require(all(free[:1]) if self.axis == "rows" else all(free[1:]), "it is reshaped to a fixed size")


def _is_size(node: ast.expr) -> bool:
    match node:
        case ast.Call(ast.Name("len")) | ast.Attribute(_, "shape" | "size"):
            return True
        case ast.Subscript(ast.Attribute(_, "shape")):
            return True
    return False
