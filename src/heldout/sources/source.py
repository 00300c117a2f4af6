"""One file's syntax tree, and the way back from its nodes to the user's text."""

import ast
import re
import sys
import warnings
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from heldout.findings import Problem
from heldout.location import Location

MAX_CODE_CHARACTERS = 2_000_000
MAX_PADDING = 5000
MAX_QUOTE_LENGTH = 48
CONFLICT_MARKER = "<<<<<<< "


class UnreadableSource(Exception):
    """Nothing in the file can be analysed."""

    def __init__(self, path: Path, message: str, line: int | None = None) -> None:
        super().__init__(f"{path}: {message}")
        self.problem = Problem(str(path), message, line=line)


class NotPython(UnreadableSource):
    """A sound notebook in another language, or a template."""


class Unparsable(Exception):
    def __init__(self, message: str, line: int) -> None:
        self.message, self.line = message, line


class SkippedCell(NamedTuple):
    cell: int | None
    line: int
    reason: str | None = None  # None for a cell that is known to be in another language


class Block:
    """Plain Python that stands for a stretch of the user's text."""

    def __init__(
        self,
        lines: list[str],
        cell: int | None = None,
        first_line: int = 1,
        shifts: Sequence[int] = (),
        on_one_line: bool = False,
    ) -> None:
        self.lines = lines
        self.cell = cell
        self.first_line = first_line
        self.shifts = shifts  # for each line, how many characters further right the user's text stands
        self.on_one_line = on_one_line  # the code was a string literal

    def user_line(self, index: int) -> int:
        return self.first_line if self.on_one_line else self.first_line + index


class Source:
    """The tree's line numbers count through all blocks; `location` gives the user's cell and line."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.tree = ast.Module(body=[], type_ignores=[])
        self.problems: list[Problem] = []
        self.is_lenient = False  # some of its code was read as other than it is written
        self.cells: dict[int | None, list[str]] = {}  # the user's own lines; a script is the cell None
        self.skipped_cells: list[SkippedCell] = []
        self.runs_files = False  # it has a `%run`
        self.embedded: list[Source] = []  # separate programs in its cells, such as that of `%%writefile`
        self.written_path: Path | None = None  # of an embedded program: the file that its cell writes
        self._blocks: list[Block] = []
        self._starts: list[int] = []
        self._length = 0
        self._locations: dict[ast.AST, Location] = {}

    @cached_property
    def words(self) -> frozenset[str]:
        """Every word of the user's text, also in strings and magics."""
        return frozenset(re.findall(r"\w+", "\n".join(chain.from_iterable(self.cells.values()))))

    def location(self, node: Any) -> Location:
        if (location := self._locations.get(node)) is None:
            cell, line, column = self._place(node.lineno, node.col_offset)
            _, end_line, end_column = self._place(node.end_lineno, node.end_col_offset)
            location = Location(str(self.path), line, column, cell, end_line, end_column)
            self._locations[node] = location
        return location

    def segment(self, node: Any) -> str:
        """The code of a node."""
        block, index = self._find(node.lineno)
        lines = block.lines[index : index + node.end_lineno - node.lineno + 1]
        lines[-1] = lines[-1][: _characters(lines[-1], node.end_col_offset)]
        lines[0] = lines[0][_characters(lines[0], node.col_offset) :]
        return "\n".join(lines)

    def quote(self, node: Any) -> str:
        """The code of a node on one line, shortened for a message."""
        text = node.id if isinstance(node, ast.Name) else " ".join(self.segment(node).split())
        return text if len(text) <= MAX_QUOTE_LENGTH else text[: MAX_QUOTE_LENGTH - 3] + "..."

    def encode_code(self) -> bytes:
        """The user's lines of all cells, for searches that need no syntax tree."""
        return "\n".join(map("\n".join, self.cells.values())).encode(errors="replace")

    def line(self, cell: int | None, line: int) -> str:
        """A line as the user wrote it, or "" where there is none."""
        lines = self.cells.get(cell, ())
        return lines[line - 1] if 0 < line <= len(lines) else ""

    def raw_line(self, cell: int | None, line: int) -> int:
        """The line of the file on disk that holds this line of a cell."""
        return line

    def check_size(self, characters: int) -> None:
        if characters > MAX_CODE_CHARACTERS:
            raise UnreadableSource(
                self.path, f"more code than the limit of {MAX_CODE_CHARACTERS:,} characters"
            )

    def parse(self, block: Block) -> list[ast.stmt]:
        """Parse a block and remember where its nodes came from."""
        # Blank lines give the nodes their final numbers faster than renumbering does, until there are many.
        padding = self._length if self._length < MAX_PADDING else 0
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse("\n" * padding + "\n".join(block.lines) + "\n", "")
        except SyntaxError as error:
            index = min(max((error.lineno or 0) - padding - 1, 0), len(block.lines) - 1)
            raise Unparsable(_explain(error, block.lines), block.user_line(index)) from None
        except ValueError as error:
            raise Unparsable(f"not Python text: {error}", block.first_line) from None
        except RecursionError, MemoryError:
            raise Unparsable("nested more deeply than Python's parser allows", block.first_line) from None
        if padding < self._length:
            ast.increment_lineno(tree, self._length)
        self._blocks.append(block)
        self._starts.append(self._length + 1)
        self._length += len(block.lines)
        return tree.body

    def _find(self, lineno: int) -> tuple[Block, int]:
        position = bisect_right(self._starts, lineno) - 1
        block = self._blocks[position]
        return block, min(lineno - self._starts[position], len(block.lines) - 1)

    def _place(self, lineno: int, offset: int) -> tuple[int | None, int, int]:
        block, index = self._find(lineno)
        line, column = block.user_line(index), _characters(block.lines[index], offset)
        if block.shifts:  # the code that replaces a magic can be longer than the magic
            column = min(column + block.shifts[index], len(self.line(block.cell, line)))
        return block.cell, line, column + 1


def _characters(line: str, utf8_offset: int) -> int:
    return utf8_offset if line.isascii() else len(line.encode()[:utf8_offset].decode(errors="ignore"))


def _explain(error: SyntaxError, lines: list[str]) -> str:
    if any(line.startswith(CONFLICT_MARKER) for line in lines):
        return "has an unresolved merge conflict"
    if error.msg.startswith("Missing parentheses in call to"):
        return "Python 2 syntax"
    # The line numbers inside Python's message are those of the joined blocks.
    message = error.msg.partition(" (detected at line")[0].partition(" on line ")[0]
    return f"not valid Python {sys.version_info.major}.{sys.version_info.minor}: {message}"
