"""A file's new content, to show or to write."""

import errno
import os
from difflib import unified_diff
from pathlib import Path
from typing import NamedTuple

from heldout.atomic import rewrite_file
from heldout.findings import Finding
from heldout.sources import source_from_bytes


class Change(NamedTuple):
    path: Path
    before: bytes
    after: bytes
    findings: tuple[Finding, ...]  # those that it fixes or silences; empty where nothing changes

    def format_code_diff(self, label: str) -> str:
        """A unified diff of the decoded code, for a terminal. A notebook is compared cell by cell."""
        old, new = (source_from_bytes(self.path, data).cells for data in (self.before, self.after))
        lines: list[str] = []
        for cell in old:
            name = label if cell is None else f"{label}:cell {cell}"
            sides = (_without_last_line_end(cells[cell]) for cells in (old, new))
            lines += unified_diff(next(sides), next(sides), name, name, lineterm="")
        return "".join(f"{line}\n" for line in lines)

    def write(self) -> None:
        """Raises `OSError` and leaves the file unchanged if it cannot be written."""
        if self.after == self.before:
            return
        target = self.path.resolve()  # a symbolic link stays one
        if not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, "the file is read-only", str(self.path))
        if target.read_bytes() != self.before:
            raise OSError(errno.EBUSY, "the file has changed since it was checked", str(self.path))
        rewrite_file(target, self.after)


def _without_last_line_end(lines: list[str]) -> list[str]:
    return lines if lines[-1] else lines[:-1]
