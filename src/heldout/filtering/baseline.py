"""The baseline: known findings, recognised by their file, rule and code rather than by their position."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from heldout.atomic import write_atomically
from heldout.errors import UsageError
from heldout.reports.identity import Entry
from heldout.settings import absolute
from heldout.sources.source import CONFLICT_MARKER

VERSION = 1
HEADER = "heldout-baseline"
MAX_BASELINE_BYTES = 50_000_000
LOCK_TIMEOUT_SECONDS = 120


class Baseline:
    """Each entry excuses one finding, so a second copy of a known leak is new."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._unclaimed: dict[tuple[str, ...], list[Entry]] = {}
        for entry in read_baseline(file):
            self._unclaimed.setdefault(entry.key, []).append(entry)

    def claim(self, entry: Entry) -> bool:
        entries = self._unclaimed.get(entry.key)
        return bool(entries and entries.pop())

    def iterate_unclaimed(self) -> Iterator[Entry]:
        return (entry for entries in self._unclaimed.values() for entry in entries)


def read_baseline(file: Path) -> list[Entry]:
    try:
        if file.stat().st_size > MAX_BASELINE_BYTES:
            raise UsageError(
                f"the baseline {file} is larger than the limit of {MAX_BASELINE_BYTES // 10**6} MB"
            )
        data = file.read_bytes()
        text = data.decode(json.detect_encoding(data))
    except FileNotFoundError:
        raise UsageError(f"the baseline {file} does not exist; create it with --write-baseline") from None
    except (OSError, UnicodeError) as error:
        raise UsageError(f"the baseline {file} cannot be read: {error}") from error
    if not text.strip():
        raise UsageError(f"the baseline {file} is empty; restore it, or fill it with --write-baseline")
    entries, has_header = [], False
    for line_number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if not line.strip():
            continue
        match _decode(line):
            case {"heldout-baseline": int(version)} if version > VERSION:
                raise UsageError(
                    f"the baseline {file} has format {version}; upgrade heldout, which reads {VERSION}"
                )
            case {"heldout-baseline": 1}:
                has_header = True
            case {"path": str(path), "code": str(code), "text": str(source_text), **rest} if (
                has_header and isinstance(via := rest.get("via", ""), str)
            ):
                entries.append(Entry(str(absolute(file.parent / path)), code, source_text, via))
            case _:
                cause = "is no baseline entry" if has_header else "is no baseline header"
                cause = "has an unresolved merge conflict" if line.startswith(CONFLICT_MARKER) else cause
                raise UsageError(f"the baseline {file} is damaged: line {line_number} {cause}")
    return entries


def _decode(line: str) -> object:
    try:
        return json.loads(line)
    except ValueError, RecursionError:
        return None


def update_baseline(file: Path, current_entries: Sequence[Entry], is_stale: Callable[[Entry], bool]) -> int:
    """Add `current_entries`, and drop the other entries that are stale. Return the new entry count."""
    from filelock import SoftFileLock, Timeout

    target = file.resolve()
    # Beside the baseline, where every writer sees it. A soft lock deletes its file on release.
    lock_file = target.parent / f".{target.name}.lock"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with SoftFileLock(lock_file, LOCK_TIMEOUT_SECONDS):
            entries, unmatched = list(current_entries), Counter(entry.key for entry in current_entries)
            for entry in read_baseline(file) if file.exists() and file.stat().st_size else ():
                unmatched[entry.key] -= 1
                if unmatched[entry.key] < 0 and not is_stale(entry):
                    entries.append(entry)
            write_atomically(target, _serialize_entries(entries, file.parent))
    except Timeout:
        raise UsageError(
            f"the baseline {file} is locked; if no other check is writing it, delete {lock_file}"
        ) from None
    except OSError as error:
        raise UsageError(f"the baseline {file} cannot be written: {error.strerror or error}") from error
    return len(entries)


def _serialize_entries(entries: Iterable[Entry], directory: Path) -> bytes:
    """Sorted, an entry a line, with a blank line between files: git merges changes that do not touch."""
    relative = sorted(
        entry._replace(path=Path(os.path.relpath(entry.path, directory)).as_posix()) for entry in entries
    )
    paragraphs = [json.dumps({HEADER: VERSION})]
    for _, file_entries in groupby(relative, lambda entry: entry.path):
        paragraphs.append("\n".join(map(_serialize_entry, file_entries)))
    return ("\n\n".join(paragraphs) + "\n").encode()


def _serialize_entry(entry: Entry) -> str:
    return json.dumps({key: value for key, value in entry._asdict().items() if value or key != "via"})
