"""An undo log of files, shared by the processes of the fixed copy."""

import filecmp
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

_CHUNK_BYTES = 1 << 20


class Journal:
    """Each entry is a directory with a `path` file and, if that path existed, a `backup` of it."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def record(self, path: Path, recursive: bool = False, confirmed: bool = True) -> None:
        """Call before `path` changes. `confirmed` says that the program itself is the writer."""
        entry = self._directory / sha256(os.fsencode(path)).hexdigest()
        with suppress(FileExistsError):  # the first record has the original
            entry.mkdir(parents=True)
            if path.is_symlink() or path.is_file():
                shutil.copy2(path, entry / "backup", follow_symlinks=False)
            elif path.is_dir():
                (entry / "backup").mkdir()
            elif path.exists():  # a device, FIFO or socket
                return
            (entry / "path").write_bytes(os.fsencode(path))  # last, so that a partial backup is never used
        if confirmed:
            (entry / "confirmed").touch()
        if recursive and path.is_dir(follow_symlinks=False):
            for child in path.iterdir():
                self.record(child, recursive)

    def roll_back(self) -> list[str]:
        """Returns a message for each path that could not be restored."""
        entries = {
            Path(os.fsdecode(path_file.read_bytes())): path_file.parent
            for path_file in self._directory.glob("*/path")
        }
        failures = []
        for path, entry in sorted(entries.items()):
            try:
                if (entry / "confirmed").exists() or not _is_appended(path, entry / "backup"):
                    _restore(path, entry / "backup")
            except OSError as error:
                failures.append(f"{path} was changed by the fixed copy and not restored: {error.strerror}.")
        return failures


def find_modified_files(roots: Iterable[Path], start_time: float) -> Iterator[Path]:
    """Data files only: source code, hidden directories and virtual environments are skipped."""
    for root in roots:
        for directory, subdirectories, names in root.walk():
            subdirectories[:] = [
                name
                for name in subdirectories
                if not name.startswith(".") and not os.path.exists(directory / name / "pyvenv.cfg")
            ]
            for path in map(directory.joinpath, names):
                with suppress(OSError):
                    if path.suffix not in (".py", ".pyc", ".ipynb") and path.lstat().st_mtime >= start_time:
                        yield path


def _is_appended(path: Path, backup: Path) -> bool:
    """True for the log of another process, such as `tee`."""
    if not (path.is_file() and backup.is_file()):
        return False
    with path.open("rb") as new, backup.open("rb") as old:
        return all(new.read(len(chunk)) == chunk for chunk in iter(lambda: old.read(_CHUNK_BYTES), b""))


def _restore(path: Path, backup: Path) -> None:
    if backup.is_dir(follow_symlinks=False):
        if not path.is_dir(follow_symlinks=False):
            path.unlink(missing_ok=True)
            path.mkdir(parents=True)
        return
    if backup.is_file(follow_symlinks=False) and path.is_file(follow_symlinks=False):
        if not filecmp.cmp(backup, path, shallow=False):
            shutil.copy2(backup, path)  # in place, which keeps the owner and hard links
        elif (original := backup.stat()).st_mtime_ns != path.stat().st_mtime_ns:
            os.utime(path, ns=(original.st_atime_ns, original.st_mtime_ns))
        return
    if path.is_dir(follow_symlinks=False):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()
    if os.path.lexists(backup):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(backup, path, follow_symlinks=False)
