"""Which variables hold exactly the same rows in the same order.

The analyser asks whether rows overlap, and may treat a filtered table as the table. A fix needs more.
"""

import ast
from collections import ChainMap
from copy import copy
from typing import NamedTuple

from heldout.fixes.bindings import bind_arguments, find_values
from heldout.fixes.calls import get_indexed_table, is_plain_split
from heldout.fixes.containers import infer_container
from heldout.fixes.effects import (
    collect_names,
    compute_effects,
    get_callee_name,
    get_keyword,
    get_root_name,
    is_in_place,
)
from heldout.fixes.program import Function, Program, Scope, memoize
from heldout.fixes.randomness import KNOWN_PACKAGES
from heldout.fixes.row_preservation import along_columns, list_row_operands

_REORDERING = frozenset({"drop", "dropna", "drop_duplicates", "sort_values", "sort_index", "query"})
_LIST_MUTATORS = frozenset({"append", "extend", "insert", "pop", "remove"})
_MAX_CALL_DEPTH = 3
_MAX_RECENT_BINDINGS = 100


class Sequence:
    """One sequence of rows."""

    def __init__(
        self,
        split: ast.Call | None = None,
        is_training_side: bool = False,
        head_of: Sequence | None = None,
        length: ast.expr | None = None,
    ) -> None:
        self.split = split  # the `train_test_split` that it came from
        self.is_training_side = is_training_side
        self.head_of = head_of  # where it is `whole[:length]`, as when a joined table is taken apart
        self.length = length
        # The splits, cross-validations and searches of these rows, and those of their first so many.
        self.divisions: list[ast.Call] = []
        self.divisions_of_head: list[ast.Call] = []


class Held(NamedTuple):
    rows: Sequence
    array: int | None = None  # which of the split's arrays it is made from
    recipe: tuple[str, ...] = ()  # the functions applied since
    are_indices: bool = False  # the positions of the rows, rather than their values


Bindings = dict[str, Held]
Variables = ChainMap[str, Held]  # the recent bindings, which each statement copies, and the shared rest


class Alignment:
    def __init__(self, program: Program, scope: Scope) -> None:
        self.program = program
        self.divided_names: set[str] = set()
        self.divided_again: set[ast.Call | None] = set()  # the splits whose training side is divided too
        self._before: dict[ast.stmt, Variables] = {}
        self._initial: Bindings = {}
        self._depth = 0
        self._returned: list[list[Held | None]] = []  # the items of each `return`
        self._run(scope.body, ChainMap({}, {}))

    def held(self, node: ast.expr, statement: ast.stmt | None = None) -> Held | None:
        """What an expression holds where it stands, or just before another statement."""
        return self._evaluate(node, self._get_variables(statement or node))

    def rows(self, node: ast.expr, statement: ast.stmt | None = None) -> Sequence | None:
        held = self.held(node, statement)
        return held.rows if held else None

    def enter(self, call: ast.Call) -> Alignment:
        """The alignment within the function that `call` runs. It shares the rows of the arguments with this one."""
        inner, function = copy(self), self.program.facts.get_function(call)
        inner._before = {}
        if function:
            inner._run(function.body, self._bind(function, call, self._get_variables(call)))
        return inner

    def list_variables(self, rows: Sequence | None, statement: ast.stmt) -> list[str]:
        """Those that hold `rows` just before `statement`."""
        return [name for name, held in self._get_variables(statement).items() if held.rows is rows]

    def _get_variables(self, node: ast.AST) -> Variables:
        return self._before.get(self.program.statement(node), ChainMap({}, {}))

    def divisions_of(self, rows: Sequence | None) -> list[ast.Call]:
        return list(dict.fromkeys(rows.divisions)) if rows else []

    def _run(self, block: list[ast.stmt], variables: Variables) -> Variables:
        for statement in block:
            if not self._depth:
                self._before[statement] = variables
            variables = self._step(statement, variables)
            if len(variables.maps[0]) > _MAX_RECENT_BINDINGS:
                variables = ChainMap({}, _flat(variables))
        return variables

    def _step(self, statement: ast.stmt, variables: Variables) -> Variables:
        if isinstance(statement, (Function, ast.ClassDef)):
            return variables
        if not isinstance(statement, (ast.If, ast.While, ast.With)):
            for node in (
                ast.walk(statement.iter) if isinstance(statement, ast.For) else self.program.walk(statement)
            ):
                if isinstance(node, ast.Call):
                    variables = self._called(node, variables)
        match statement:
            case ast.Assign(targets, value):
                for target in targets:
                    variables = variables | self._assigned(target, value, variables)
            case ast.AnnAssign(target, _, ast.expr() as value):
                variables = variables | self._assigned(target, value, variables)
            case ast.Delete(targets):
                items = (
                    one
                    for one in targets
                    if not isinstance(getattr(getattr(one, "slice", None), "value", None), str)
                )
                variables = variables | {get_root_name(item) or "": Held(Sequence()) for item in items}
            case ast.Return(ast.expr() as value):
                self._returned.append([self._evaluate(item, variables) for item in _list_items(value)])
            case ast.If(_, body, otherwise):
                variables = self._agreed(self._run(body, variables), self._run(otherwise, variables))
            case ast.For() | ast.While():
                variables = variables | _unknown(getattr(statement, "target", None))
                once = self._agreed(variables, self._run(statement.body, variables))
                if not self._depth and any(
                    name in variables and held.rows is not variables[name].rows
                    for name, held in once.maps[0].items()
                ):
                    self._run(statement.body, once)
                variables = once
            case ast.With(_, body):
                variables = self._run(body, variables)
            case ast.Try() | ast.Match() | ast.AugAssign(_, ast.Add(), ast.List()):
                variables = variables | {
                    name: Held(Sequence()) for name in compute_effects(self.program, [statement]).writes
                }
        return variables

    def _agreed(self, one: Variables, other: Variables) -> Variables:
        # Where they share the older bindings, only the recent ones can differ.
        names = {*one.maps[0], *other.maps[0]} if one.maps[1] is other.maps[1] else {*one, *other}
        both = {name: other.get(name) or one[name] for name in names}
        return one | {
            name: held if one.get(name, held).rows is held.rows else Held(Sequence())
            for name, held in both.items()
        }

    def _assigned(self, target: ast.expr, value: ast.expr, variables: Variables) -> Bindings:
        if isinstance(target, ast.Name):
            return {target.id: self._evaluate(value, variables) or Held(Sequence())}
        match target:
            case ast.Subscript(
                ast.Attribute(table, "loc"), ast.Call() | ast.BinOp(op=ast.Add()) | ast.Constant()
            ):
                return _unknown(table)  # `df.loc[len(df)] = row` appends
            case ast.Subscript(table, ast.Slice()) if name := get_root_name(table):
                return {name: Held(Sequence())}  # `X[:] = X[order]` reorders
        if not isinstance(target, (ast.Tuple, ast.List)):
            return {}
        if isinstance(value, ast.Tuple) and len(value.elts) == len(target.elts):
            pairs = zip(target.elts, value.elts, strict=True)
            return {name: held for pair in pairs for name, held in self._assigned(*pair, variables).items()}
        names = [(index, name.id) for index, name in enumerate(target.elts) if isinstance(name, ast.Name)]
        if isinstance(value, ast.Call) and is_plain_split(self.program, value):
            sides = Sequence(value, is_training_side=True), Sequence(value)
            are_indices = get_indexed_table(self.program, value) is not None
            return {name: Held(sides[index % 2], index // 2, (), are_indices) for index, name in names}
        if isinstance(value, ast.Call) and len(names) == 2 and self._gives_features_and_labels(value):
            return dict.fromkeys((name for _, name in names), Held(Sequence()))
        if isinstance(value, ast.Call) and len(items := self._list_results(value, variables)) == len(
            target.elts
        ):
            return _unknown(target) | {name: held for index, name in names if (held := items[index])}
        return _unknown(target)

    def _gives_features_and_labels(self, call: ast.Call) -> bool:
        return get_callee_name(call) in ("fit_resample", "fit_sample") or self.program.effect(call) in (
            "load",
            "shuffle",
        )

    def _called(self, call: ast.Call, variables: Variables) -> Variables:
        if (divided := _divided_by(self.program, call)) and (held := self._evaluate(divided, variables)):
            self._note_division(call, held.rows)
        if not _reorders(self.program, call):
            return variables
        changed = compute_effects(self.program, [self.program.statement(call)]).writes
        if _is_foreign_procedure(self.program, call):
            changed |= collect_names(call)
        if isinstance(call.func, ast.Attribute) and isinstance(call.func.value, ast.Subscript):
            changed |= variables.keys()  # an item of a container may be any of them
        return variables | {name: Held(Sequence()) for name in changed}

    def _note_division(self, call: ast.Call, rows: Sequence) -> None:
        rows.divisions.append(call)
        if rows.head_of:
            rows.head_of.divisions_of_head.append(call)
        if rows.is_training_side:
            self.divided_again.add(rows.split)
        self.divided_names.update(first.id for first in call.args[:1] if isinstance(first, ast.Name))

    def _evaluate(self, node: ast.expr, variables: Variables) -> Held | None:
        if isinstance(node, ast.Name):
            return variables.get(node.id) or self._initial.setdefault(node.id, Held(Sequence()))
        if isinstance(node, ast.Call) and self.program.facts.get_function(node):
            results = self._list_results(node, variables)
            return results[0] if len(results) == 1 else None
        match node:
            case ast.Subscript(_, ast.Name(name)) if (indices := variables.get(name)) and indices.are_indices:
                return Held(indices.rows)
            case ast.Subscript(
                table,
                ast.Tuple([ast.Slice(None | ast.Constant(0), ast.expr() as length, None), *_])
                | ast.Slice(None | ast.Constant(0), ast.expr() as length, None),
            ):
                by_label = isinstance(table, ast.Attribute) and table.attr == "loc"
                whole = None if by_label else self._evaluate(table, variables)
                return whole and Held(Sequence(head_of=whole.rows, length=length))
        found = [self._evaluate(operand, variables) for operand in list_row_operands(self.program, node)]
        if (
            not found
            or (first := found[0]) is None
            or any(not held or held.rows is not first.rows for held in found)
        ):
            return None
        applied = (
            get_callee_name(node).removeprefix("fit_") if isinstance(node, ast.Call) else type(node).__name__
        )
        return first._replace(recipe=(*first.recipe, applied), are_indices=False)

    def _bind(self, function: ast.FunctionDef, call: ast.Call, variables: Variables) -> Variables:
        # A caller's local variables are not visible in the function, and may hide the module's.
        is_visible = self.program.scope(call) is self.program.scope(function)
        inside = (
            variables
            if is_visible
            else variables | {name: Held(Sequence()) for name in collect_names(function)}
        )
        inside = inside | {
            node.arg: Held(Sequence()) for node in ast.walk(function.args) if isinstance(node, ast.arg)
        }
        given = bind_arguments(function, call).items()
        return inside | {name: held for name, value in given if (held := self._evaluate(value, variables))}

    def _list_results(self, call: ast.Call, variables: Variables) -> list[Held | None]:
        """What the program's own function returns: one item, or each item of a tuple."""
        function = self.program.facts.get_function(call)
        if (
            function not in self.program.parents
            or not function
            or function.decorator_list
            or self._depth == _MAX_CALL_DEPTH
        ):
            return []
        inside, outer, self._returned = self._bind(function, call, variables), self._returned, []
        self._depth += 1
        self._run(function.body, inside)
        self._depth -= 1
        returned, self._returned = self._returned, outer
        if len({len(items) for items in returned}) != 1:
            return []
        return [
            cases[0] if len({held and held.rows for held in cases}) == 1 else None
            for cases in zip(*returned, strict=True)
        ]


def get_alignment(program: Program, node: ast.AST) -> Alignment:
    """That of the function or module in which the node stands."""
    return _of_scope(program, program.scope(node))


@memoize
def _of_scope(program: Program, scope: Scope) -> Alignment:
    return Alignment(program, scope)


def _flat(variables: Variables) -> Bindings:
    return {**variables.maps[1], **variables.maps[0]}


def _list_items(value: ast.expr) -> list[ast.expr]:
    return value.elts if isinstance(value, ast.Tuple) and len(value.elts) > 1 else [value]


def _unknown(target: ast.AST | None) -> Bindings:
    nodes = ast.walk(target) if target else ()
    return {node.id: Held(Sequence()) for node in nodes if isinstance(node, ast.Name)}


def _divided_by(program: Program, call: ast.Call) -> ast.expr | None:
    callee, first = (
        program.callee(call),
        call.args[0] if call.args else get_keyword(call, "X") or get_keyword(call, "x"),
    )
    if callee and callee.effect == "cross_validate":
        return callee.argument("features", call.args, {one.arg or "": one.value for one in call.keywords})
    if callee and callee.effect == "split":
        return get_indexed_table(program, call) or first
    if isinstance(call.func, ast.Attribute) and call.func.attr in ("split", "fit"):
        divides = program.effect(program.constructor(call.func.value)) in ("splitter", "search")
        return first if divides or get_keyword(call, "validation_split") else None
    return None


def _reorders(program: Program, call: ast.Call, depth: int = _MAX_CALL_DEPTH) -> bool:
    """May the call add, drop or reorder the rows of an object that already exists?"""
    name = get_callee_name(call)
    if name in _REORDERING:
        return is_in_place(call) and not along_columns(call) and get_root_name(call.func) is not None
    if name in ("shuffle", "sort", "reverse"):
        return isinstance(program.parents[call], ast.Expr)
    if name in _LIST_MUTATORS and isinstance(call.func, ast.Attribute):
        # A list that a called function creates is not one that the caller already has.
        values = find_values(program, get_root_name(call.func) or "", call)
        is_new = depth < _MAX_CALL_DEPTH and all(
            isinstance(one, ast.List) and program.scope(one) is program.scope(call) for one in values
        )
        return not is_new and infer_container(program, call.func.value) == "list"
    return _is_foreign_procedure(program, call) or any(
        not depth
        or isinstance(node, ast.Global)
        or (isinstance(node, ast.Call) and _reorders(program, node, depth - 1))
        for definition in program.definitions.get(name, ())
        for node in program.walk(definition)
    )


def _is_foreign_procedure(program: Program, call: ast.Call) -> bool:
    """A function of an unknown module, called for its side effects, may modify its arguments."""
    package = program.dotted(call.func).partition(".")[0]
    return bool(package) and package not in KNOWN_PACKAGES and isinstance(program.parents[call], ast.Expr)
