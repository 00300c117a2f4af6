"""Jupyter notebooks, in formats 3 and 4."""

import ast
import json
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from heldout.findings import Problem
from heldout.sources.positions import cell_positions, code_pieces
from heldout.sources.scripts import unwrap_exported_code
from heldout.sources.source import (
    CONFLICT_MARKER,
    Block,
    NotPython,
    SkippedCell,
    Source,
    Unparsable,
    UnreadableSource,
)


class Notebook(Source):
    def __init__(self, path: Path, text: str) -> None:
        super().__init__(path)
        self._text = text
        self.tags: dict[int, list[object]] = {}  # by cell number

    def raw_line(self, cell: int | None, line: int) -> int:
        lines = self._raw_lines.get(cell or 0) or [1]
        return lines[min(max(line, 1), len(lines)) - 1]

    @cached_property
    def _raw_lines(self) -> dict[int, list[int]]:
        text = self._text
        table: dict[int, list[int]] = {}
        counted_offset, raw_line = 0, 1
        for number, cell in enumerate(cell_positions(text), 1):
            lines = table[number] = []
            at_line_start = True
            for start, piece in code_pieces(text, cell):
                raw_line += text.count("\n", counted_offset, start)
                counted_offset = start
                for part in re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", piece):
                    lines += [raw_line] * at_line_start
                    at_line_start = part.endswith(("\n", "\r"))
        return table


def read_notebook(path: Path, data: bytes, parse: bool) -> Source:
    try:
        text = data.decode(json.detect_encoding(data))
        document = json.loads(text if text.strip() else '{"cells": []}')  # Jupyter opens an empty file too
    except json.JSONDecodeError as error:
        if error.doc.startswith(CONFLICT_MARKER, error.pos):
            raise UnreadableSource(path, "has an unresolved merge conflict", error.lineno) from None
        is_truncated = error.doc.lstrip().startswith("{") and not error.doc.rstrip().endswith("}")
        cause = "the notebook is cut off" if is_truncated else "not a notebook: invalid JSON"
        raise UnreadableSource(path, f"{cause} ({error.msg.removesuffix(' at')})", error.lineno) from None
    except (ValueError, RecursionError) as error:
        raise UnreadableSource(path, f"not a notebook: {error}") from None

    language = _get_field(document, "metadata", "language_info", "name") or _get_field(
        document, "metadata", "kernelspec", "language"
    )
    if isinstance(language, str) and language and "python" not in language.lower():
        raise NotPython(path, f"a notebook in {language}")
    sheets = _get_field(document, "worksheets")
    cell_lists = [
        _get_field(sheet, "cells") for sheet in (sheets if isinstance(sheets, list) else [document])
    ]
    if not all(isinstance(cell_list, list) for cell_list in cell_lists):
        raise UnreadableSource(path, "not a notebook: it has no list of cells")

    source = Notebook(path, text)
    cells = []
    for number, cell in enumerate((cell for cell_list in cell_lists for cell in cell_list), 1):
        kind = _get_field(cell, "cell_type")
        if kind in ("markdown", "raw", "heading"):
            continue
        if _is_other_language(cell):
            source.skipped_cells.append(SkippedCell(number, 1))
            continue
        code = _get_field(cell, "source") or _get_field(cell, "input") or ""
        if kind == "code" and isinstance(code, (str, list)) and _is_text(code):
            cells.append((number, "".join(code) if isinstance(code, list) else code))
            if isinstance(tags := _get_field(cell, "metadata", "tags"), list):
                source.tags[number] = tags
        else:
            source.problems.append(
                Problem(str(path), "not a notebook cell: its type is unknown, or it has no text", number)
            )
    return join_cells(source, cells, parse)


def join_cells(source: Source, cells: Sequence[tuple[int, str]], parse: bool = True) -> Source:
    source.check_size(sum(len(code) for _, code in cells))
    for number, code in cells:
        lines = source.cells[number] = code.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        try:
            source.tree.body += _parse(source, Block(lines, number)) if code and parse else []
        except Unparsable as error:
            source.problems.append(Problem(str(source.path), error.message, number, error.line))
    unwrap_exported_code(source, "\n".join(code for _, code in cells))
    return source


def _parse(source: Source, block: Block) -> list[ast.stmt]:
    try:
        return source.parse(block)
    except Unparsable:
        from heldout.sources.magics import parse_cell

        return parse_cell(source, block)


def _get_field(value: object, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _is_text(code: str | list[object]) -> bool:
    return isinstance(code, str) or all(isinstance(piece, str) for piece in code)


def _is_other_language(cell: object) -> bool:
    return _get_field(cell, "metadata", "vscode", "languageId") not in (None, "python")
