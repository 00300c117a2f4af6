"""Write a report, and compute the exit status."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TextIO

from heldout.errors import printable
from heldout.filtering.finding_filter import is_internal
from heldout.findings import Problem, Report
from heldout.rendering import render, write_text
from heldout.reports import Context
from heldout.sources import Source


def should_use_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (stream.isatty() and os.environ.get("TERM") != "dumb")


def write_report(
    report: Report,
    output_format: str,
    output_file: Path | None,
    stream: TextIO,
    source: Callable[[str], Source | None] | None = None,
) -> None:
    colour = output_file is None and should_use_colour(stream)
    write_text(render(report, output_format, colour, source), stream, output_file)


def print_summary(summary: str, problems: Sequence[Problem]) -> None:
    """Print `problems` and `summary` to stderr, for the actions that write no report."""
    lines = [f"{Context(Path.cwd()).place(problem)}: {problem.message}" for problem in problems]
    write_text("".join(f"{printable(line)}\n" for line in (*lines, summary)), sys.stderr)


def get_exit_status(failed: bool, problems: Sequence[Problem], exit_zero: bool = False) -> int:
    if any(map(is_internal, problems)):
        return 2
    return int((failed or bool(problems)) and not exit_zero)
