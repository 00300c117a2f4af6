"""The lines of code that a finding points at, with the span to mark in each."""

from typing import NamedTuple

from heldout.errors import printable
from heldout.location import Location
from heldout.reports.context import Context

_MAX_LINES = 4  # a longer span, such as a whole loop, is shown by its first line
_MAX_CHARACTERS = 140


class MarkedLine(NamedTuple):
    number: int
    before: str
    marked: str
    after: str


def extract_excerpt(at: Location, context: Context) -> list[MarkedLine]:
    """Return [] if the source cannot be read."""
    last = at.end_line or at.line
    numbers = range(at.line, last + 1) if last - at.line < _MAX_LINES else (at.line,)
    lines = []
    for number in numbers:
        if text := context.text(at._replace(line=number)):
            indent = len(text) - len(text.lstrip())
            start = max(indent, at.column - 1) if number == at.line else indent
            end = at.end_column - 1 if number == last and at.end_column else len(text)
            if start >= min(end, len(text)):  # the span is of code that a notebook magic stands for
                start, end = indent, len(text)
            lines.append(
                MarkedLine(
                    number, *map(_escape_text, _shorten_line(text[:start], text[start:end], text[end:]))
                )
            )
    return lines


def get_source_line(at: Location, context: Context) -> str:
    """Return the first line of the span, unindented and shortened; "" if the source cannot be read."""
    lines = extract_excerpt(at, context)
    return "".join(lines[0][1:]).strip() if lines else ""


def _shorten_line(before: str, marked: str, after: str) -> tuple[str, str, str]:
    if len(before) + len(marked) + len(after) <= _MAX_CHARACTERS:
        return before, marked, after
    margin = _MAX_CHARACTERS // 5
    if len(before) > margin:
        before = "..." + before[-margin:]
    return before, _truncate(marked, 3 * margin), _truncate(after, margin)


def _truncate(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "..."


def _escape_text(text: str) -> str:
    return printable(text.replace("\t", "    "))
