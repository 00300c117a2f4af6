"""Put new lines of code into a file's bytes, and leave every other byte as it is."""

import json
import re
import tokenize
from collections.abc import Mapping
from difflib import SequenceMatcher
from io import BytesIO

from heldout.sources.positions import cell_positions, code_pieces

Cells = Mapping[int | None, list[str]]  # lines without their ends; a script is the cell None

_LINE_END = re.compile(r"(\r\n|\r|\n)")


def with_cells(data: bytes, cells: Cells) -> bytes:
    if None in cells:
        encoding, _ = tokenize.detect_encoding(BytesIO(data).readline)
        return _with_lines(data.decode(encoding), cells[None]).encode(encoding)
    encoding = json.detect_encoding(data)
    text = data.decode(encoding)
    for number, position in reversed(list(enumerate(cell_positions(text), 1))):
        if number in cells:
            text = _with_cell(text, position, cells[number])
    return text.encode(encoding)


def _with_lines(text: str, lines: list[str]) -> str:
    """A line that stays keeps its own line end; a new one takes the text's first."""
    parts = _LINE_END.split(text)
    old_lines, old_ends = parts[::2], parts[1::2]
    usual = old_ends[0] if old_ends else "\n"
    lines = lines or [""]
    ends = [usual] * len(lines)
    if len(set(old_ends)) > 1:
        for old, new, size in SequenceMatcher(None, old_lines[:-1], lines[:-1]).get_matching_blocks():
            ends[new : new + size] = old_ends[old : old + size]
    ends[-1] = ""
    return "".join(line + end for line, end in zip(lines, ends, strict=True))


def _with_cell(text: str, cell: int, lines: list[str]) -> str:
    decode = json.JSONDecoder().raw_decode
    pieces = list(code_pieces(text, cell))
    spelling = {piece: text[start : decode(text, start)[1]] for start, piece in pieces}
    start, end = pieces[0][0], decode(text, pieces[-1][0])[1]
    code = _with_lines("".join(piece for _, piece in pieces), lines)

    opening = text[:start].rstrip()
    in_list = opening.endswith("[")
    new_pieces = re.findall(r"[^\n]*\n|[^\n]+", code) if in_list else [code]
    if len(pieces) > 1:
        separator = text[decode(text, start)[1] : pieces[1][0]]
    else:
        separator = "," + text[len(opening) : start]
    escaped = text[start:end].isascii()
    written = (spelling.get(piece) or json.dumps(piece, ensure_ascii=escaped) for piece in new_pieces)
    return text[:start] + separator.join(written) + text[end:]
