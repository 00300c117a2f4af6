"""Scripts and notebooks, as people save them, read into one syntax tree each."""

import os
import stat
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

from heldout.sources.overlay import OVERLAY
from heldout.sources.scripts import read_script
from heldout.sources.source import NotPython, SkippedCell, Source, UnreadableSource

__all__ = [
    "INSTALLED_DIRECTORIES",
    "OVERLAY",
    "ROOT_MARKERS",
    "NotPython",
    "SkippedCell",
    "Source",
    "UnreadableSource",
    "find_project_root",
    "read_source",
    "source_from_bytes",
    "source_from_cells",
    "text_reader",
    "read_bytes",
]

ROOT_MARKERS = ("pyproject.toml", "setup.py", "setup.cfg", "heldout.toml", ".git")  # of a project
INSTALLED_DIRECTORIES = ("site-packages", "dist-packages")  # each package there is a project of its own
MAX_FILE_BYTES = 200_000_000  # a notebook's outputs count here, but not towards the limit on code


def find_project_root(directory: Path) -> Path | None:
    """Return `directory` or its nearest ancestor that has a root marker or is an installed package."""
    for ancestor in (directory, *directory.parents):
        is_installed = ancestor.parent.name in INSTALLED_DIRECTORIES
        if is_installed or any(os.path.exists(f"{ancestor}/{marker}") for marker in ROOT_MARKERS):
            return ancestor
    return None


def read_source(path: Path) -> Source:
    path = path.absolute()
    return source_from_bytes(path, read_bytes(path))


def read_bytes(path: Path) -> bytes:
    if (data := OVERLAY.get().get(path)) is not None:
        return data
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableSource(path, "not a regular file")
        if status.st_size > MAX_FILE_BYTES:
            raise UnreadableSource(path, f"larger than the limit of {MAX_FILE_BYTES // 10**6} MB")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableSource(path, f"cannot be read: {error.strerror}") from error


def source_from_bytes(path: Path, data: bytes, parse: bool = True) -> Source:
    """Read `data` as if it were the content of `path`. Without `parse` the tree stays empty."""
    if data.startswith(b"version https://git-lfs"):
        raise UnreadableSource(path, "a Git LFS pointer, not the file itself; run `git lfs pull`")
    # JSON is often valid Python, so a notebook under another name would pass as a clean script.
    if path.suffix.lower() == ".ipynb" or (path.suffix != ".py" and data[:100].lstrip().startswith(b"{")):
        from heldout.sources.notebooks import read_notebook

        return read_notebook(path, data, parse)
    return read_script(path, data, parse)


def source_from_cells(path: Path, cells: Sequence[tuple[int, str]]) -> Source:
    """Join numbered cells of IPython input, in the order given."""
    from heldout.sources.notebooks import join_cells

    return join_cells(Source(path.absolute()), cells)


def text_reader() -> Callable[[str], Source | None]:
    """Looks up the text of files, unparsed, for a report."""

    @lru_cache(maxsize=16)
    def read(name: str) -> Source | None:
        path = Path(name)
        try:
            return source_from_bytes(path, read_bytes(path), parse=False)
        except UnreadableSource:
            return None

    return read
