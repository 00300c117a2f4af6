"""The text that is analysed for a buffer: a half-typed cell is replaced by its last version that parsed."""

from collections.abc import Container, Mapping
from typing import NamedTuple

from heldout.server.buffers import Buffer
from heldout.sources import UnreadableSource, source_from_bytes
from heldout.sources.documents import FORMATS, InvalidDocument, parse_document


class Document(NamedTuple):
    current: Buffer
    analysed: Buffer
    data: bytes  # of `analysed`
    valid_texts: Mapping[str, str]  # by URI; a cell that has never parsed has none

    @property
    def is_half_typed(self) -> bool:
        return self.current != self.analysed


def update_document(buffer: Buffer, previous: Document | None) -> Document:
    if previous and previous.current == buffer:
        return previous
    invalid_numbers = _find_invalid_cells(buffer)
    valid_texts, cells = {}, dict(buffer.cells)
    for number, cell in buffer.cells.items():
        if number not in invalid_numbers:
            valid_texts[cell.uri] = cell.text
        elif previous and cell.uri in previous.valid_texts:
            valid_texts[cell.uri] = previous.valid_texts[cell.uri]
            cells[number] = cell._replace(text=valid_texts[cell.uri])
    analysed = buffer._replace(cells=cells)
    return Document(buffer, analysed, analysed.encode_content(), valid_texts)


def _find_invalid_cells(buffer: Buffer) -> Container[int | None]:
    try:
        if buffer.is_python:
            return {
                problem.cell for problem in source_from_bytes(buffer.path, buffer.encode_content()).problems
            }
        if format_name := FORMATS.get(buffer.path.suffix):
            parse_document(buffer.encode_content(), format_name)
    except UnreadableSource, InvalidDocument, RecursionError:
        return buffer.cells
    return ()
