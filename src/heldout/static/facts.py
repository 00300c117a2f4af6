"""What each expression evaluated to, and where each function was called. Fixes are planned from these."""

import ast
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import cached_property

from heldout.location import Location
from heldout.static.domain.coercion import get_library_object
from heldout.static.domain.data import SUMMARY, Data
from heldout.static.domain.marks import StepMark
from heldout.static.domain.objects import LibraryObject, Trained
from heldout.static.domain.scores import Score
from heldout.static.interpreter.containers import MAX_DEPTH, Container, Content, Sequence
from heldout.static.interpreter.objects import Class, Function
from heldout.static.interpreter.paths import Alternatives
from heldout.static.interpreter.values import NONE, Constant, External, PartialString, Value
from heldout.trace import Rows

MAX_RECORDS = 100_000  # a program that evaluates more expressions has no facts about their values


class Facts:
    """`analyse` fills it. Code that no analysed path reached has no facts."""

    def __init__(self) -> None:
        self.records: deque[tuple[ast.expr, Value]] = deque(maxlen=MAX_RECORDS)
        self.callers: defaultdict[ast.AST, set[ast.AST]] = defaultdict(set)

    def get_origin(self, node: ast.expr) -> ast.expr | None:
        """Return the literal or the constructor call that every value of `node` comes from."""
        origins = {
            origin for value in self._list_values(node) for origin in self._origins.get(id(value), [None])
        }
        return origins.pop() if len(origins) == 1 else None

    def get_function(self, call: ast.Call) -> ast.FunctionDef | None:
        """Return the program's own function or method that `call` names, in whichever module."""
        name = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
        aliased = {value.node for value in self._list_values(call.func) if isinstance(value, Function)}
        functions = [
            function
            for function in self._callees.get(call, ())
            if function in aliased or getattr(function, "name", None) == name
        ]
        return functions[0] if len(functions) == 1 and isinstance(functions[0], ast.FunctionDef) else None

    def list_rows(self, node: ast.expr, index: int | None = None) -> list[Rows]:
        """Return the rows of each table that `node`, or its item at `index`, evaluated to."""
        values = self._list_values(node)
        if index is not None:
            items = (_get_items(value)[index : index + 1] for value in values)
            values = [case for item in items for value in item for case in _expand(value)]
        return [value.rows for value in values if isinstance(value, Data) and value.kind > SUMMARY]

    def depends_on(self, node: ast.expr, step: Location) -> bool | None:
        """Return whether a step on the line of `step` shaped `node`, or None if `node` was not reached.

        A score and a row count do not count as shaped.
        """
        members = [member for value in self._list_values(node) for member in _list_members(value)]
        for member in members:
            if isinstance(member, Container):
                return None
            marks = member.collect_provenance() if isinstance(member, Data) and not member.is_length else ()
            is_shaped = any(isinstance(mark, StepMark) and mark.at.site == step.site for mark in marks)
            if is_shaped and not any(isinstance(mark, Score) for mark in marks):
                return True
        return False if members else None

    def may_name_label(self, node: ast.expr) -> bool:
        """Return whether a string or attribute in `node` may be the label column of some model."""
        texts = {
            text for part in ast.walk(node) if isinstance(part, ast.expr) for text in self.list_texts(part)
        }
        texts.update(part.attr for part in ast.walk(node) if isinstance(part, ast.Attribute))
        return not (texts and self._labels and texts.isdisjoint(self._labels))

    def is_frame(self, node: ast.expr) -> bool:
        values = self._list_values(node)
        return bool(values) and all(isinstance(value, Data) and value.is_frame for value in values)

    def is_summary(self, node: ast.expr) -> bool:
        """Return whether `node` always has an entry for each column or group, and is no mask or index of rows."""
        values = self._list_values(node)
        return bool(values) and all(
            isinstance(value, Data)
            and value.kind is SUMMARY
            and not (value.mask or value.holds_positions or value.selected)
            for value in values
        )

    def list_texts(self, node: ast.expr) -> list[str]:
        """Return the strings that `node` or its items evaluated to, or none if one of them is unknown."""
        members = [member for value in self._list_values(node) for member in _list_members(value)]
        texts = [one.value for one in members if isinstance(one, Constant) and isinstance(one.value, str)]
        return texts if len(texts) == len(members) else []

    def is_integer(self, node: ast.expr) -> bool:
        values = self._list_values(node)
        return bool(values) and all(isinstance(one, Constant) and type(one.value) is int for one in values)

    def is_text(self, node: ast.expr) -> bool:
        """Return whether `node` is always a string, or a list that has one among its items."""
        values = self._list_values(node)
        return bool(values) and all(_is_text(one) or any(map(_is_text, _get_items(one))) for one in values)

    def is_stateless(self, node: ast.expr) -> bool:
        """Return whether `node` only holds numbers, strings, functions, classes and containers of these."""
        values = self._list_values(node)
        for _ in range(MAX_DEPTH):
            values = [member for value in values for member in _list_members(value)]
        return bool(values) and all(map(_is_stateless, values))

    def list_objects(self, node: ast.expr) -> list[LibraryObject]:
        """Return the models, transformers and other library objects that `node` held."""
        values = self._list_values(node)
        values += [case for value in values for item in _get_items(value) for case in _expand(item)]
        return list(filter(None, map(get_library_object, values)))

    def is_reached(self, node: ast.AST) -> bool:
        return node in self._values

    def is_evaluated_first(self, one: ast.expr, other: ast.expr) -> bool:
        return next((node for node in self._values if node in (one, other)), None) is one

    def is_same_object(self, one: ast.expr, other: ast.expr) -> bool:
        values = [self._list_values(one), self._list_values(other)]
        return all(values) and len({*values[0], *values[1]}) == 1

    def _list_values(self, node: ast.expr) -> list[Value]:
        return [case for value in self._values.get(node, ()) for case in _expand(value)]

    @cached_property
    def _values(self) -> dict[ast.expr, list[Value]]:
        values: dict[ast.expr, list[Value]] = {}
        for node, value in self.records if len(self.records) < MAX_RECORDS else ():
            values.setdefault(node, []).append(value)
        return values

    @cached_property
    def _labels(self) -> set[str]:
        models = {get_library_object(value) for _, value in self.records}
        states = (state for model in models if model for state in _expand(model.trained))
        return {label for state in states if isinstance(state, Trained) for label in state.fit.labels}

    @cached_property
    def _callees(self) -> dict[ast.AST, list[ast.AST]]:
        callees: dict[ast.AST, list[ast.AST]] = {}
        for function, calls in self.callers.items():
            for call in calls:
                callees.setdefault(call, []).append(function)
        return callees

    @cached_property
    def _origins(self) -> dict[int, set[ast.expr | None]]:
        origins: dict[int, set[ast.expr | None]] = {}
        for node, values in self._values.items():
            if isinstance(node, ast.Call):
                # A call of the program's own code, or a method such as `fit`, returns an existing object.
                owners = self._list_values(getattr(node.func, "value", node.func))
                created = [one for one in values if isinstance(one, LibraryObject) and one not in owners]
                values = [] if node in self._callees else list(created)
            elif isinstance(node, (ast.List, ast.Tuple)):  # unless items were added or removed
                values = [one for one in values if len(_get_items(one)) == len(node.elts)]
            elif not isinstance(node, (ast.Constant, ast.Dict)):
                continue
            for value in values:
                origins.setdefault(id(value), set()).add(node)
        return origins


def _expand(value: Value | None) -> Iterator[Value]:
    if isinstance(value, Alternatives):
        for _, case in value.cases:
            yield from _expand(case)
    elif value is not None:
        yield value


def _get_items(value: Value) -> tuple[Value, ...]:
    return value.stored.items if isinstance(value, Sequence) and isinstance(value.stored, Content) else ()


def _list_members(value: Value) -> list[Value]:
    """Return `value` itself, unless it is a container with known members."""
    if not (
        isinstance(value, Container) and isinstance(content := value.stored, Content) and not content.is_open
    ):
        return [value]
    members = content.items or [member for _, member in content.entries.values()]
    return [case for member in members for case in _expand(member)] if members else [NONE]


def _is_text(value: Value) -> bool:
    return isinstance(value, PartialString) or (isinstance(value, Constant) and isinstance(value.value, str))


def _is_stateless(value: Value) -> bool:
    if isinstance(value, Data):
        return value.kind <= SUMMARY and not value.library_object
    return isinstance(value, (Constant, PartialString, External, Function, Class))
