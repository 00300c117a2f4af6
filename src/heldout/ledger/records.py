"""The ledger's format: one JSON record per line."""

import json
import re
from base64 import b64decode
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from heldout.errors import UsageError
from heldout.findings import Problem

Record = Mapping[str, Any]
VERSION = 1
_RECORD_START = re.compile(rb'(?=\{"version":)')
_DECODER = json.JSONDecoder()
_NUMBER = (int, float, type(None))
_FIELDS: dict[str, dict[str, Any]] = {
    "look": {"model": str, "family": str, "place": str, "name": str, "rows": int, "metric": str, "score": _NUMBER, "error": _NUMBER},
    "retire": {"reason": str},
}  # fmt: skip


class LedgerError(UsageError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path}: {reason}")
        self.reason = reason


def create_record(kind: str, test_set: str, commit: str | None, **fields: Any) -> dict[str, Any]:
    when = datetime.now(UTC).isoformat(timespec="microseconds")
    return {"version": VERSION, "kind": kind, "when": when, "test_set": test_set, "commit": commit, **fields}


def parse_records(data: bytes, path: Path) -> tuple[list[Record], list[Problem]]:
    """Return the intact records, and a problem for all other text. Raises LedgerError for a newer format."""
    records, problems = [], []
    for line_number, line in enumerate(data.removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
        # A complete record may follow a truncated one on the same line, if a process was killed.
        for fragment in filter(None, map(bytes.strip, _RECORD_START.split(line))):
            text = fragment.decode(errors="surrogateescape")
            try:
                record, end = _DECODER.raw_decode(text)
                text[:end].encode()  # fails if the record was not UTF-8
                if record["version"] > VERSION:
                    raise LedgerError(
                        path,
                        f"line {line_number} is in format {record['version']}; upgrade heldout to use this ledger",
                    )
                _validate_fields(record)
            except ValueError, KeyError, TypeError, OverflowError, RecursionError:
                is_conflict = text.startswith(("<<<<<<<", "=======", ">>>>>>>"))
                cause = (
                    "a merge conflict marker; delete it and keep both sides"
                    if is_conflict
                    else "a damaged record"
                )
            else:
                records.append(record)
                cause = "the text after a complete record; delete only that text" if text[end:] else ""
            if cause:
                problems.append(Problem(str(path), f"skipped {cause}", line=line_number))
    return records, problems


def _validate_fields(record: Record) -> None:
    fields = {"when": str, "test_set": str, "commit": (str, type(None)), **_FIELDS[record["kind"]]}
    for name, expected_type in fields.items():
        if not isinstance(record[name], expected_type):
            raise TypeError(name)
        if isinstance(record[name], int):
            float(record[name])  # fails if it is too large to format
    for view in record.get("views", ()):
        b64decode(view, validate=True)
