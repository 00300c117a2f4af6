"""Writing a file so that a reader, or a crash, sees the old content or the new."""

import os
from contextlib import suppress
from pathlib import Path


def write_atomically(path: Path, data: bytes, require_owner: bool = False) -> None:
    """An existing file keeps its mode and extended attributes, and its owner and group where permitted.

    With `require_owner`, a denied `chown` raises `PermissionError` and leaves the file unchanged.
    """
    temporary = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            if path.exists():  # before the write, so that private content is never readable by others
                _copy_metadata(path, temporary, require_owner)
            file.write(data)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def rewrite_file(path: Path, data: bytes) -> None:
    """Atomic, unless a new inode would lose the file's hard links or owner, or cannot be created."""
    if path.stat().st_nlink == 1:
        with suppress(PermissionError):
            return write_atomically(path, data, require_owner=True)
    with path.open("r+b", buffering=0) as file:
        original = file.read()
        try:
            _overwrite(file.fileno(), data)
        except BaseException:
            _overwrite(file.fileno(), original)
            raise


def _overwrite(descriptor: int, data: bytes) -> None:
    with open(descriptor, "wb", closefd=False) as file:
        file.seek(0)
        file.write(data)
        file.truncate()


def _copy_metadata(source: Path, destination: Path, require_owner: bool) -> None:
    from shutil import copystat

    old, new = source.stat(), destination.stat()
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        try:
            os.chown(destination, old.st_uid, old.st_gid)
        except OSError as error:  # EINVAL for an ID that is not mapped in a container
            if require_owner:
                raise PermissionError(error.errno, error.strerror) from error
    copystat(source, destination)
    os.utime(destination)
