"""The code of an audited program: its files, and the cells that have run."""

import ast
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from heldout.sources import Source, UnreadableSource, read_source, source_from_bytes, source_from_cells
from heldout.trace import Location

Site = tuple[str, int, int]


def get_span(source: Source, statements: Sequence[ast.stmt]) -> tuple[Site, Site]:
    first, last = source.location(statements[0]), source.location(statements[-1])
    return first.site, (last.path, last.cell or 0, last.end_line or last.line)


def contains(source: Source, statements: Sequence[ast.stmt], at: Location) -> bool:
    first, last = get_span(source, statements)
    return first <= at.site <= last


class Sources:
    def __init__(self, overlay: Mapping[str, bytes] | None = None) -> None:
        self.overlay = dict(overlay or {})  # content that overrides the files on disk
        self._cells: dict[str, dict[int, str]] = {}
        self._cache: dict[str, Source | None] = {}

    def add_cell(self, path: str, cell_number: int, code: str) -> None:
        from heldout.sources.notebooks import join_cells

        self._cells.setdefault(path, {})[cell_number] = code
        if source := self._cache.get(path):
            with suppress(UnreadableSource):
                join_cells(source, [(cell_number, code)])

    def get(self, path: str) -> Source | None:
        if path not in self._cache:
            try:
                self._cache[path] = self.read(path)
            except UnreadableSource:
                self._cache[path] = None
        return self._cache[path]

    def require(self, path: Path) -> Source:
        if (source := self.get(str(path))) is None:
            raise UnreadableSource(path, "cannot be read")
        return source

    def read(self, path: str) -> Source:
        if path in self._cells:
            return source_from_cells(Path(path), list(self._cells[path].items()))
        return (
            source_from_bytes(Path(path), self.overlay[path])
            if path in self.overlay
            else read_source(Path(path))
        )

    def list_enclosing_statements(self, at: Location) -> list[ast.stmt]:
        """Return the statements that contain `at`, outermost first."""
        if (source := self.get(at.path)) is None:
            return []
        after = bisect_right(source.tree.body, at.site, key=lambda node: source.location(node).site)
        nodes: list[ast.AST] = list(source.tree.body[max(after - 1, 0) : after])
        statements = []
        for node in nodes:
            if isinstance(node, ast.stmt) and contains(source, [node], at):
                statements.append(node)
                nodes += ast.iter_child_nodes(node)
            elif isinstance(node, ast.ExceptHandler | ast.match_case):
                nodes += ast.iter_child_nodes(node)
        return statements

    def read_script_or_cell(self, path: str, cell: int | None) -> Source | None:
        """Return a script, or one `cell` without parsing the rest of its notebook again."""
        if cell is None:
            return self.get(path)
        return source_from_cells(Path(path), [(cell, self._cells[path][cell])])
