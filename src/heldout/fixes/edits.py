"""What a fix is made of."""

import ast
from typing import NamedTuple

ITSELF = "__itself__"


class Replace(NamedTuple):
    node: ast.expr
    code: str  # may hold ITSELF, which stands for the node as it is written


class ReplaceStatement(NamedTuple):
    """The comments above and after it stay."""

    node: ast.stmt
    code: str


class SetKeyword(NamedTuple):
    """Add a keyword argument to a call, or replace its value."""

    node: ast.Call
    name: str
    code: str


class AddParameter(NamedTuple):
    node: ast.FunctionDef
    name: str
    code: str  # its default


class Insert(NamedTuple):
    node: ast.stmt
    code: str
    after: bool = False
    shared: str = ""  # names an import that later fixes use rather than add again


class Remove(NamedTuple):
    """Its comments stay."""

    node: ast.stmt


class Move(NamedTuple):
    """Remove a statement, and put `code` with its comments next to a later one."""

    node: ast.stmt
    code: str
    anchor: ast.stmt
    after: bool = True


Edit = Replace | ReplaceStatement | SetKeyword | AddParameter | Insert | Remove | Move


class NoFix(Exception):
    """This kind of fix cannot be shown to be safe here. The message says why."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise NoFix(otherwise)
