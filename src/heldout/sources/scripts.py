"""Python files."""

import re
from importlib.util import decode_source
from pathlib import Path

from heldout.findings import Problem
from heldout.sources.source import CONFLICT_MARKER, Block, NotPython, Source, Unparsable, UnreadableSource

MAX_BROKEN_DEFINITIONS = 5
_TOP_LEVEL_STATEMENT = re.compile(r"[^\s#)\]}]")
_TEMPLATE_STATEMENT = re.compile(r"\{%-?\s*end(?:if|for|raw)\s*-?%\}")  # Jinja, as in cookiecutter and copier
_TEMPLATE_EXPRESSION = re.compile(r"\{\{-?\s*[A-Za-z_][^{}]{0,200}\}\}")
_DEFINITION = re.compile(r"(?:async\s+def|def|class)\s")


def read_script(path: Path, data: bytes, parse: bool) -> Source:
    source = Source(path)
    source.check_size(len(data))
    try:
        text = decode_source(data + b"\n" * data.endswith(b"\r"))  # it would hold back a last CR
    except (SyntaxError, ValueError, LookupError) as error:
        raise UnreadableSource(path, f"not UTF-8, nor in an encoding that it declares ({error})") from error
    lines = source.cells[None] = text.split("\n")
    if not parse:
        return source
    try:
        source.tree.body = source.parse(Block(lines))
    except Unparsable as unparsable:
        if _TEMPLATE_STATEMENT.search(text) or _TEMPLATE_EXPRESSION.search(
            source.line(None, unparsable.line)
        ):
            raise NotPython(path, "a template, not Python") from None
        try:
            _parse_cells(source, lines)
        except UnreadableSource as error:
            if not _parse_without_broken_definitions(source, lines, error.problem):
                raise
    else:
        source = (_has_commented_magics(text) and _parse_commented_magics(path, lines)) or source
    unwrap_exported_code(source, text)
    return source


def unwrap_exported_code(source: Source, text: str) -> None:
    """Unwrap the code that nbconvert or marimo has wrapped."""
    if "get_ipython()" in text:
        from heldout.sources.exported import MagicCalls

        MagicCalls(source).visit(source.tree)
    if "marimo.App(" in text:
        from heldout.sources.marimo import flatten_cells

        source.tree.body = flatten_cells(source.tree.body)


def _has_commented_magics(text: str) -> bool:
    """Databricks, Colab and Jupytext turn magics into comments."""
    if "# MAGIC %" in text or "# Commented out IPython magic" in text:
        return True
    return ("# %time" in text or "# %run" in text) and ("# %%" in text or "jupytext" in text)


def _parse_commented_magics(path: Path, lines: list[str]) -> Source | None:
    """Return None if the comments were not magics after all."""
    source = Source(path)
    source.cells[None] = lines
    try:
        _parse_cells(source, lines)
    except UnreadableSource:
        return None
    return None if source.problems else source


def _parse_without_broken_definitions(source: Source, lines: list[str], problem: Problem) -> bool:
    """Omit top-level functions and classes with syntax errors. Omitting other code could invent a leak."""
    if any(line.startswith(CONFLICT_MARKER) for line in lines):
        return False
    lines, error_line = list(lines), problem.line or 1
    for _ in range(MAX_BROKEN_DEFINITIONS):
        starts = [index for index, line in enumerate(lines) if _TOP_LEVEL_STATEMENT.match(line)]
        start = max((index for index in starts if index < error_line), default=0)
        end = min((index for index in starts if index > start), default=len(lines))
        if not _DEFINITION.match(lines[start]):
            return False
        while start and lines[start - 1].startswith("@"):
            start -= 1
        lines[start:end] = [""] * (end - start)
        try:
            source.tree.body = source.parse(Block(lines))
        except Unparsable as error:
            error_line = error.line
        else:
            source.is_lenient = True
            source.problems.append(problem)
            return bool(source.tree.body)
    return False


def _parse_cells(source: Source, lines: list[str]) -> None:
    from heldout.sources.exported import split_cells
    from heldout.sources.magics import parse_cell

    cells = split_cells(lines)
    for cell in cells:
        try:
            source.tree.body += parse_cell(source, cell)
        except Unparsable as error:
            if len(cells) == 1:
                raise UnreadableSource(source.path, error.message, error.line) from None
            source.problems.append(Problem(str(source.path), error.message, line=error.line))
