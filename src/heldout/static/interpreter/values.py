"""Scalar values: constants, symbols, and strings that are known in part."""

import ast
from collections.abc import Hashable, Iterable
from pathlib import PurePosixPath
from typing import Any

from heldout.static.interpreter.provenance import NO_PROVENANCE, GapMark, Provenance

UNKNOWN_KEYWORDS = "**"  # the keyword under which a call holds the entries of a mapping with unknown keys
MAX_STRING_LENGTH = 2000


class Term:
    """An interned `(operator, operands)` pair. Values with identical terms are equal at run time."""

    __slots__ = ("operands", "operator")

    def __init__(self, operator: str, operands: tuple[Hashable, ...]) -> None:
        self.operator, self.operands = operator, operands


class Value:
    provenance: Provenance = NO_PROVENANCE
    is_widened_without_gap = False

    @property
    def term(self) -> Hashable:
        """A key that is equal for two values only if they are equal at run time."""
        return self

    @property
    def merge_key(self) -> Hashable:
        """A key that is equal for values which a join may merge into one. None for a value that stays apart."""
        return None

    def collect_provenance(self) -> Provenance:
        """Return the provenance of the value and of everything in it."""
        return self.provenance

    def resolve(self) -> Value:
        """Return the one value that this stands for on the current path. May raise `CaseSplit`."""
        return self


class Constant(Value):
    """An immutable Python object: a number, a string, a path, None."""

    is_widened_without_gap = True

    def __init__(self, value: Any) -> None:
        self.value = value

    @property
    def term(self) -> Hashable:
        term: Hashable = self.value
        return term

    @property
    def is_placeholder(self) -> bool:
        """Whether each run that puts the value into a string has another value in its place."""
        return False


NONE, TRUE, FALSE = Constant(None), Constant(True), Constant(False)


class Symbol(Value):
    """A value that only a run determines. With a `gap`, it is unknown: not even its origin was analysed."""

    gap: GapMark | None = None
    name = ""  # of the variable or attribute that last held it
    version = 0  # incremented by each unknown method call, which may change its attributes
    _term: Hashable = None

    def __init__(self, provenance: Provenance = NO_PROVENANCE) -> None:
        self.provenance = provenance

    @property
    def term(self) -> Hashable:
        return self._term or self

    def set_term(self, term: Hashable) -> None:
        self._term = term


class PartialString(Value):
    """A string or path with unknown pieces. `pieces` holds strings, and the terms of the unknown pieces."""

    is_widened_without_gap = True

    def __init__(self, pieces: tuple[Hashable, ...], provenance: Provenance = NO_PROVENANCE) -> None:
        self.pieces, self.provenance = pieces, provenance

    @property
    def term(self) -> Hashable:
        return self.pieces

    @property
    def pattern(self) -> str:
        """The known text, with `*` for each unknown piece."""
        return "".join(piece if isinstance(piece, str) else "*" for piece in self.pieces)


def create_unknown_string(provenance: Provenance = NO_PROVENANCE) -> PartialString:
    return PartialString((Term("string", ()),), provenance)


class External(Value):
    """A builtin, or a name from outside the project. `is_defined` is False if no import was seen for it."""

    def __init__(self, name: str, is_defined: bool = True, gap: GapMark | None = None) -> None:
        self.name, self.is_defined, self.gap = name, is_defined, gap

    @property
    def term(self) -> Hashable:
        return "external", self.name

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]


class Slice(Value):
    def __init__(self, low: Value | None, high: Value | None, step: Value | None = None) -> None:
        self.low, self.high, self.step = low, high, step

    @property
    def term(self) -> Hashable:
        return "slice", *(bound and bound.term for bound in (self.low, self.high, self.step))

    def collect_provenance(self) -> Provenance:
        return collect_provenance((self.low, self.high))


class Call:
    """The arguments of one call."""

    __slots__ = ("args", "kwargs", "node")

    def __init__(self, node: ast.AST, args: list[Value], kwargs: dict[str, Value] | None = None) -> None:
        self.node, self.args, self.kwargs = node, args, kwargs or {}

    def get(self, position: int | None, *keywords: str) -> Value | None:
        """Return the argument at `position`, else the one under the first of `keywords` that is present."""
        if position is not None and position < len(self.args):
            return self.args[position].resolve()
        for keyword in keywords:
            if keyword in self.kwargs:
                return self.kwargs[keyword].resolve()
        return None

    def with_args(self, *args: Value) -> Call:
        """Return another call at the same node."""
        return Call(self.node, list(args))

    @property
    def values(self) -> list[Value]:
        return [*self.args, *self.kwargs.values()]

    @property
    def provenance(self) -> Provenance:
        return collect_provenance(self.values)


def collect_provenance(values: Iterable[Value | None]) -> Provenance:
    provenance = NO_PROVENANCE
    for value in values:
        if value is not None and (more := value.collect_provenance()):
            provenance = provenance | more if provenance else more
    return provenance


def get_constant(value: Value | None, default: Any = None) -> Any:
    return value.value if isinstance(value, Constant) else default


def get_text(value: Value | None) -> str | None:
    """Return the known text of a string or a path."""
    if isinstance(value, Constant):
        return str(value.value) if isinstance(value.value, (str, PurePosixPath)) else None
    return value.pattern if isinstance(value, PartialString) else None


def _get_opaque_piece(value: Value) -> Hashable:
    """A container gives its content rather than its term, which could nest without a limit."""
    return (getattr(value, "stored", None) or value.term,)


def concatenate_strings(values: Iterable[Value], separator: str = "") -> PartialString:
    pieces: list[Hashable] = []
    provenance = NO_PROVENANCE
    for index, value in enumerate(values):
        provenance |= value.collect_provenance()
        if isinstance(value, PartialString):
            added = value.pieces
        else:
            is_known = isinstance(value, Constant) and not value.is_placeholder
            added = (str(get_constant(value)) if is_known else _get_opaque_piece(value),)
        for piece in (separator, *added) if index else added:
            if isinstance(piece, str) and pieces and isinstance(pieces[-1], str):
                pieces[-1] = (pieces[-1] + piece)[-MAX_STRING_LENGTH:]
            elif piece != "":
                pieces.append(piece)
    return PartialString(tuple(pieces), provenance) if len(pieces) < 64 else create_unknown_string(provenance)
