"""Colour, and the lines with which both terminal formats end."""

from collections.abc import Iterator

from heldout.errors import printable
from heldout.findings import Report
from heldout.reports.context import Context
from heldout.reports.wording import format_headline, format_totals, list_notices

_STYLES = {"error": "1;31", "warning": "1;33", "note": "1;36", "frame": "1;34", "strong": "1"}


def apply_style(text: str, style: str, context: Context) -> str:
    text = printable(text)
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if context.colour and text else text


def format_problems(report: Report, context: Context) -> Iterator[str]:
    for problem in report.problems:
        location = apply_style(context.place(problem), "strong", context)
        yield f"{location}: {apply_style('problem', 'error', context)}: {printable(problem.message)}"


def format_footer(report: Report, context: Context) -> Iterator[str]:
    yield from map(printable, list_notices(report))
    yield apply_style(format_headline(report), "strong", context)
    yield format_totals(report)
