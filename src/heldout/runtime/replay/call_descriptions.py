"""Map call sites to source locations and variable names, where the source is available."""

import ast
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from heldout.runtime.instrumentation.call_stacks import CLOUDPICKLE_FILE, CallSite, Stack
from heldout.sources import Source
from heldout.trace import Location, role_in_name

_MAX_NAME_LENGTH = 40


class CellPosition(NamedTuple):
    """The position of a compiled code object in a notebook."""

    path: str
    number: int
    lines_before: int = 0


class CallDescription(NamedTuple):
    at: Location
    subject: str = ""  # `scaler` in `scaler.fit(X)`, or the function's name
    arguments: tuple[str, ...] = ()  # the variable in each, or ""

    def get_argument(self, index: int = 0) -> str:
        return self.arguments[index] if index < len(self.arguments) else ""


class CallDescriber:
    def __init__(self, read_source: Callable[[str, int | None], Source | None]) -> None:
        self.cells: dict[str, CellPosition] = {}  # by the file name of their code
        self.definitions: dict[str, CellPosition] = {}  # by the name of a function in them
        self._read_source = read_source
        self._calls: dict[
            tuple[str, int | None], dict[tuple[int | None, int | None], list[CallDescription]]
        ] = {}
        self._descriptions: dict[tuple[CallSite, CellPosition | None], CallDescription] = {}
        self._names: dict[tuple[str, int | None], set[object]] = {}

    def _find_cell(self, call_site: CallSite) -> CellPosition | None:
        return (
            self.definitions.get(call_site.function)
            if call_site.file == CLOUDPICKLE_FILE
            else self.cells.get(call_site.file)
        )

    def get_location(self, call_site: CallSite) -> Location:
        """Return the line of `call_site`, without reading the source."""
        cell = self._find_cell(call_site)
        if cell is None:
            return Location(call_site.file, call_site.line)
        return Location(cell.path, call_site.line + cell.lines_before, cell=cell.number)

    def describe(self, stack: Stack) -> CallDescription:
        call_site = stack[0]
        key = call_site, self._find_cell(call_site)
        if key not in self._descriptions:
            location = self.get_location(call_site)
            calls = self._index_calls(location.path, location.cell).get(
                (location.cell, location.line + call_site.end_line - call_site.line), []
            )
            exact = (call for call in calls if call.at.end_column == (call_site.end_offset or 0) + 1)
            # Magics and text outside ASCII shift the columns, and a loop over folds has no call of its own.
            self._descriptions[key] = next(exact, calls[0] if len(calls) == 1 else CallDescription(location))
        return self._descriptions[key]

    def is_in_source(self, name: str, stacks: Iterable[Stack]) -> bool:
        """Whether a cell, or a file in `stacks`, has `name` as a string literal, an attribute or a keyword."""
        locations = (self.get_location(call_site) for stack in stacks for call_site in stack)
        code_units = {(location.path, location.cell) for location in locations} | {
            cell[:2] for cell in self.cells.values()
        }
        for code_unit in code_units - self._names.keys():
            source = self._read_source(*code_unit)
            self._names[code_unit] = set(map(_get_spelled_name, ast.walk(source.tree) if source else ()))
        return any(name in names for names in self._names.values())

    def _index_calls(
        self, path: str, cell: int | None
    ) -> dict[tuple[int | None, int | None], list[CallDescription]]:
        if (path, cell) not in self._calls:
            calls = self._calls[path, cell] = {}
            source = self._read_source(path, cell)
            assigned: dict[ast.expr, str] = {}
            class_names: dict[ast.AST, str] = {}
            for node in ast.walk(source.tree) if source else ():
                if isinstance(node, ast.ClassDef):
                    class_names |= dict.fromkeys(ast.walk(node), node.name)
                if isinstance(node, ast.Assign):
                    assigned[node.value] = _get_dotted_name(node.targets[0])
                if isinstance(node, ast.Call) and source:
                    location = source.location(node)
                    arguments = (*node.args, *(keyword.value for keyword in node.keywords))
                    fitted = assigned.get(node, "") if getattr(node.func, "attr", "") == "fit" else ""
                    subject = _get_subject_name(node.func) or fitted
                    description = CallDescription(
                        location,
                        re.sub(r"^self\b", class_names.get(node, "self"), subject),
                        tuple(map(_get_variable_name, arguments)),
                    )
                    calls.setdefault((location.cell, location.end_line), []).append(description)
        return self._calls[path, cell]


def _get_spelled_name(node: ast.AST) -> object:
    match node:
        case ast.Constant(value=name) | ast.Attribute(attr=name) | ast.keyword(arg=name):
            return name
    return None


def _get_dotted_name(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute) and (owner := _get_dotted_name(node.value)):
        return f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _get_subject_name(function: ast.expr) -> str:
    name = _get_dotted_name(function.value if isinstance(function, ast.Attribute) else function)
    return name if len(name) <= _MAX_NAME_LENGTH else ""


def _get_variable_name(node: ast.expr) -> str:
    """Return `X_test` for `scaler.transform(X_test[columns].values)`."""
    while True:
        if isinstance(node, ast.Subscript):
            if isinstance(node.slice, ast.Slice):
                return ""  # a slice has other rows than the variable
            if isinstance(key := getattr(node.slice, "value", None), str) and role_in_name(key):
                return ast.unparse(node)[-_MAX_NAME_LENGTH:]  # `splits["test"]`
            node = node.value
        elif isinstance(node, ast.Starred) or (
            isinstance(node, ast.Attribute) and node.attr in ("values", "iloc", "loc")
        ):
            node = node.value
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            returns_argument = (
                node.func.attr in ("transform", "fit_transform", "array", "asarray") and node.args
            )
            node = node.args[0] if returns_argument else node.func.value
        else:
            return _get_dotted_name(node)[:_MAX_NAME_LENGTH]


def has_callers(stack: Stack, callers: Iterable[tuple[int | None, int | None]]) -> bool:
    """Whether `stack` has a call that ends at each of the lines and offsets in `callers`."""
    return {(call_site.end_line, call_site.end_offset) for call_site in stack}.issuperset(callers)


def find_unpack_targets(stack: Stack) -> tuple[str, ...]:
    """Return the names that receive a call's result, looking through functions that only return it."""
    return next((call_site.targets for call_site in stack if call_site.targets is not None), ())
