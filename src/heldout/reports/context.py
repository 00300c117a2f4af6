"""What a format may know besides the report."""

from collections.abc import Callable, Mapping
from pathlib import Path, PurePath
from types import MappingProxyType
from typing import NamedTuple, Protocol

from heldout.findings import Level, Problem
from heldout.location import Location


class SourceText(Protocol):
    """A script or a notebook."""

    def line(self, cell: int | None, line: int, /) -> str:
        """The line as the user wrote it; empty where there is none."""

    def raw_line(self, cell: int | None, line: int, /) -> int:
        """Its number in the file on disk."""


class RuleText(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def level(self) -> Level: ...
    @property
    def summary(self) -> str: ...
    @property
    def explanation(self) -> str: ...


class Context(NamedTuple):
    root: Path
    colour: bool = False
    source: Callable[[str], SourceText | None] = lambda path: None
    rules: Mapping[str, RuleText] = MappingProxyType({})

    def relative(self, path: str) -> str:
        """With forward slashes, and relative to the root where the file lies under it."""
        full = PurePath(path)
        return (full.relative_to(self.root) if full.is_relative_to(self.root) else full).as_posix()

    def place(self, at: Location | Problem) -> str:
        """`train.py:12:5`, or `train.ipynb:cell 4:2:5`."""
        column = at.column if isinstance(at, Location) else None
        parts = (self.relative(at.path), at.cell and f"cell {at.cell}", at.line, column)
        return ":".join(str(part) for part in parts if part)

    def text(self, at: Location) -> str:
        """The user's line; empty where the source cannot be read."""
        source = self.source(at.path)
        return source.line(at.cell, at.line).rstrip() if source else ""

    def raw_line(self, at: Location | Problem) -> int:
        """The line of the file on disk, which in a notebook is a line of JSON."""
        line = at.line or 1
        if at.cell is None:
            return line
        source = self.source(at.path)
        return source.raw_line(at.cell, line) if source else 1
