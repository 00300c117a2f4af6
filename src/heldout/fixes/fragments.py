"""The stretch of the user's text that is rewritten: one top-level statement and the comments above it.

Magics and cells that do not parse lie outside it, so they are never in the way and never touched.
"""

import ast
import re
import warnings
from bisect import bisect_right
from typing import NamedTuple

from heldout.fixes.edits import NoFix
from heldout.location import Location
from heldout.sources import Source

# Comments that belong to the file or its cells, not to the statement below them.
_MARKER = re.compile(r"#(!| ?%%| In\[| COMMAND| MAGIC| <codecell>|.*coding[:=])")


class Fragment(NamedTuple):
    cell: int | None
    first: int
    last: int

    def lines(self, source: Source) -> list[str]:
        return source.cells[self.cell][self.first - 1 : self.last]


class Fragments:
    def __init__(self, source: Source, joins_statements: bool = False) -> None:
        """With `joins_statements`, statements that `;` joins form one fragment; otherwise they have none."""
        self._source = source
        self._joins_statements = joins_statements
        self._found: dict[int, Fragment | None] = {}

    def at(self, at: Location) -> Fragment:
        """Raises `NoFix` where the text is not the plain Python that was analysed, as under `%time`."""
        location = self._source.location
        index = bisect_right(self._source.tree.body, at.site, key=lambda top: location(top).site) - 1
        if index >= 0 and index not in self._found:
            self._found[index] = self._of_statement(index)
        fragment = self._found.get(index)
        if not (fragment and fragment.cell == at.cell and fragment.first <= at.line <= fragment.last):
            raise NoFix("the text is not plain Python")
        return fragment

    def _of_statement(self, index: int) -> Fragment | None:
        source = self._source
        end = index + 1
        while self._joins_statements and _shares_line(source, index):
            index -= 1
        while self._joins_statements and _shares_line(source, end):
            end += 1
        statement, last = source.tree.body[index], source.location(source.tree.body[end - 1])
        span, above = source.location(statement), source.location(source.tree.body[index - 1])
        floor = above.end_line or above.line if index and above.cell == span.cell else 0
        first = source.location((getattr(statement, "decorator_list", None) or [statement])[0]).line
        while first - 1 > floor and _describes_code(source.line(span.cell, first - 1)):
            first -= 1
        fragment = Fragment(span.cell, first, last.end_line or last.line)
        return fragment if parses_to(fragment.lines(source), source.tree.body[index:end]) else None


def _shares_line(source: Source, index: int) -> bool:
    """Whether the top-level statement at `index` starts on the line where the previous one ends."""
    if not 0 < index < len(source.tree.body):
        return False
    previous, current = map(source.location, source.tree.body[index - 1 : index + 1])
    return (previous.cell, previous.end_line or previous.line) == (current.cell, current.line)


def _describes_code(line: str) -> bool:
    return line.startswith("#") and not _MARKER.match(line)


def parse_statements(lines: list[str]) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse("\n".join(lines)).body
    except SyntaxError:
        return []


def parses_to(lines: list[str], statements: list[ast.stmt]) -> bool:
    return ast.compare(ast.Module(parse_statements(lines), []), ast.Module(statements, []))
