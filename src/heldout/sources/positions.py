"""The offsets of a notebook's cells and code in its JSON text."""

import json
import re
from collections.abc import Iterator
from typing import Any

PUNCTUATION = re.compile(r"[\s,:]*")
CODE_KEYS = ("source", "input")


def cell_positions(text: str, start: int = 0) -> Iterator[int]:
    for key, position, _ in _iterate_members(text, _skip_separators(text, start)):
        if key == "cells":
            yield from (cell for _, cell, _ in _iterate_members(text, position))
        elif key == "worksheets":
            for _, sheet, _ in _iterate_members(text, position):
                yield from cell_positions(text, sheet)


def code_pieces(text: str, cell: int) -> Iterator[tuple[int, str]]:
    """The position and value of each string that holds the code of the cell at this position."""
    for key, position, value in _iterate_members(text, cell):
        if key in CODE_KEYS:
            pieces = [(key, position, value)] if isinstance(value, str) else _iterate_members(text, position)
            yield from ((start, piece) for _, start, piece in pieces if isinstance(piece, str))


def _iterate_members(text: str, start: int) -> Iterator[tuple[str, int, Any]]:
    """The key, position and value of each member of the JSON object or array at `start`."""
    decode = json.JSONDecoder().raw_decode
    position, key = start + 1, ""
    while text[start] in "[{" and text[position := _skip_separators(text, position)] not in "]}":
        if text[start] == "{":
            key, position = decode(text, position)
            position = _skip_separators(text, position)
        value, end = decode(text, position)
        yield key, position, value
        position = end


def _skip_separators(text: str, position: int) -> int:
    return next(PUNCTUATION.finditer(text, position)).end()
