"""Watch the file access of a process of the fixed copy."""

import os
import re
import sys
import threading
from collections.abc import Callable, Set
from contextlib import suppress
from pathlib import Path, PurePath
from types import FrameType
from typing import Any

from heldout.measuring.journal import Journal
from heldout.runtime.integrations.startup import list_startup_directories

_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# For each audit event, the indices of the arguments whose directory entries it changes.
_CHANGED_ENTRIES = {
    "os.mkdir": (0,),
    "os.rmdir": (0,),
    "os.remove": (0,),
    "os.rename": (0, 1),
    "os.link": (1,),
    "os.symlink": (1,),
    "shutil.rmtree": (0,),
}
# Native code raises no audit event, but its Python wrapper receives the path: `save_model(fname)`.
WRITER_NAME = re.compile(r"save|write|dump|export|^sink_|^to_")
_PATH_PARAMETER = re.compile(r"path|file|fname|where|^f$")


class FileAccess(threading.local):
    _is_recording = False  # the journal's own file access raises audit events too

    def __init__(
        self, excluded: Path, journal: Journal, artifacts: Set[Path], on_stale_read: Callable[[Path], None]
    ) -> None:
        self._journal, self._artifacts, self._on_stale_read = journal, artifacts, on_stale_read
        self._excluded = excluded
        self._written: set[Path] = set()

    def handle_event(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            self._record(args[0], is_write=bool(args[2] & _WRITE_FLAGS))
        elif event == "os.truncate":
            self._record(args[0])
        elif event == "sqlite3.connect" and isinstance(args[0], str | PurePath):
            database = str(args[0]).removeprefix("file:").partition("?")[0]
            for suffix in ("", "-wal", "-shm", "-journal"):
                self._record(database + suffix)
        else:
            for index in _CHANGED_ENTRIES.get(event, ()):
                self._record(
                    args[index], follow_symlinks=False, recursive=event in ("os.rename", "shutil.rmtree")
                )

    def handle_writer_call(self, frame: FrameType) -> None:
        for name, value in frame.f_locals.items():
            if _PATH_PARAMETER.search(name):
                self._record(value)

    def _record(
        self, name: object, is_write: bool = True, follow_symlinks: bool = True, recursive: bool = False
    ) -> None:
        if self._is_recording or not issubclass(type(name), str | bytes | os.PathLike) or sys.is_finalizing():
            return
        self._is_recording = True
        try:
            with suppress(OSError, ValueError):  # the program's own call reports an invalid path
                path = Path(os.fsdecode(name)).absolute()  # type: ignore[arg-type]
                excluded = (
                    str(self._excluded),
                    "/proc",
                    *list_startup_directories(),
                )  # the audit has its logs there
                if any(map(path.is_relative_to, excluded)) or path.parent in (
                    Path("/dev"),
                    Path("/dev/fd"),
                ):
                    return
                path = path.resolve() if follow_symlinks else path.parent.resolve() / path.name
                if not is_write:
                    if path in self._artifacts and path not in self._written:
                        self._on_stale_read(path)
                elif "__pycache__" not in path.parts and (recursive or path not in self._written):
                    self._written.add(path)
                    self._journal.record(path, recursive)
        finally:
            self._is_recording = False
