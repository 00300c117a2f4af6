"""Write the matched pairs as CSV."""

import csv
from collections.abc import Iterable
from pathlib import Path

from heldout.data_auditing.reporting import Match
from heldout.errors import UsageError


def _format_row(row: int | str) -> int | str:
    """A spreadsheet evaluates a cell that starts with `=`, `+`, `-` or `@`. With `./` it is the same path."""
    return row if isinstance(row, int) or row[0].isalnum() else f"./{row}"


def write_matches(matches: Iterable[Match], path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as stream:
            plain = csv.writer(stream, lineterminator="\n")
            # Paths are quoted, since a spreadsheet may also split a cell at a semicolon or a tab.
            quoting = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_STRINGS)
            plain.writerow(Match._fields)
            for test_row, train_row, code, similarity in matches:
                writer = plain if isinstance(test_row, int) and isinstance(train_row, int) else quoting
                writer.writerow((_format_row(test_row), _format_row(train_row), code, round(similarity, 4)))
    except OSError as error:
        raise UsageError(f"{path}: cannot be written: {error.strerror}") from error
