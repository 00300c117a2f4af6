"""Convert between locations in the analysed text and positions in the editor."""

from collections.abc import Mapping
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from heldout.location import Location
from heldout.server.buffers import Cell
from heldout.server.documents import Document
from heldout.server.protocol import split_lines
from heldout.sources import text_reader


class CellPositions:
    """The lines of a half-typed cell differ from those that were analysed."""

    def __init__(self, cell: Cell, analysed_text: str, codec: PositionCodec) -> None:
        self.cell, self._codec = cell, codec
        self._lines = [line.rstrip("\r\n") for line in split_lines(cell.text)]
        self._analysed_text = analysed_text

    @cached_property
    def _line_indices(self) -> dict[int, int]:
        """The current index of each analysed line that has moved."""
        if self._analysed_text == self.cell.text:
            return {}
        matcher = SequenceMatcher(None, split_lines(self._analysed_text), split_lines(self.cell.text))
        return {
            index: min(new_start + index - start, max(new_end - 1, new_start))
            for _, start, end, new_start, new_end in matcher.get_opcodes()
            for index in range(start, end)
        }

    def convert_span(self, at: Location) -> types.Range:
        """A location without an end extends to the end of its line."""
        start = self._convert_position(at.line, at.column)
        end = self._convert_position(at.end_line or at.line, at.end_column)
        return types.Range(start, max(start, end))

    def find_line_start(self, index: int) -> types.Position:
        """Return the end of the cell for an `index` after its last line."""
        return types.Position(index, 0) if index < len(self._lines) else self._convert_position(index, None)

    def _convert_position(self, line: int, column: int | None) -> types.Position:
        index = min(self._line_indices.get(line - 1, line - 1), len(self._lines) - 1)
        prefix = self._lines[index][: None if column is None else column - 1]
        return types.Position(index, self._codec.client_num_units(prefix))


class Locator:
    """Valid for one version of `documents`. Other files are read from disk."""

    def __init__(self, documents: Mapping[Path, Document], codec: PositionCodec) -> None:
        self.documents, self._codec = documents, codec
        self.read_source = text_reader()
        self._cells: dict[tuple[str, int | None], CellPositions] = {}

    def convert_location(self, at: Location) -> types.Location:
        if at.cell and Path(at.path) not in self.documents:  # only an open notebook has URIs for its cells
            source = self.read_source(at.path)
            start = types.Position((source.raw_line(at.cell, at.line) if source else 1) - 1, 0)
            return types.Location(Path(at.path).as_uri(), types.Range(start, start))
        positions = self.get_positions(at.path, at.cell)
        return types.Location(positions.cell.uri, positions.convert_span(at))

    def get_positions(self, path: str, number: int | None) -> CellPositions:
        if (path, number) not in self._cells:
            document = self.documents.get(Path(path))
            if document and number in document.current.cells:
                cell, text = document.current.cells[number], document.analysed.cells[number].text
            else:
                source = self.read_source(path)
                text = "\n".join(source.cells.get(number, ())) if source else ""
                cell = Cell(Path(path).as_uri(), None, text)
            self._cells[path, number] = CellPositions(cell, text, self._codec)
        return self._cells[path, number]
