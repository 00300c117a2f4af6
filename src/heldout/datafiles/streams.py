"""Open a text file, compressed or not."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from heldout.datafiles.inputs import MAX_ROW_BYTES, ROW_LIMIT_CAUSE, UnreadableData

_HEAD_BYTES = 1 << 20
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def _open_zip_member(path: Path, mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX") and name[-1] != "/"]
        if len(names) != 1:
            raise UnreadableData(str(path), f"the archive must hold one file, not {len(names):,}")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
    ".zip": _open_zip_member,
}


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as stream:
            yield stream
    except (zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile) as error:
        raise UnreadableData(str(path), f"cannot be decompressed: {error}") from error


class Head(NamedTuple):
    text: str
    encoding: str


def read_head(path: Path) -> Head:
    with open_bytes(path) as stream:
        data = stream.read(_HEAD_BYTES)
    if data.isascii() and b"\0" not in data:  # saves the import, a tenth of a short comparison
        return Head(data.decode(), "utf-8")
    from charset_normalizer import from_bytes

    # The head ends after an ASCII byte, at a multiple of 4, so that no character is cut in two.
    end = len(data)
    while len(data) == _HEAD_BYTES and end > 4 and data[end - 1] > 127:
        end -= 4
    matches = from_bytes(data[:end], cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False)
    possible = {name for match in matches for name in match.could_be_from_charset}
    if (encoding := next((name for name in _ENCODINGS if name in possible), None)) is None:
        raise UnreadableData(str(path), "not text in UTF-8, UTF-16 or Windows-1252")
    return Head(data[:end].decode(encoding).removeprefix("\ufeff"), codecs.lookup(encoding).name)


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    with open_bytes(path) as stream, io.TextIOWrapper(stream, encoding) as text:
        while line := text.readline(MAX_ROW_BYTES + 1):
            if len(line) > MAX_ROW_BYTES:
                raise UnreadableData(str(path), ROW_LIMIT_CAUSE)
            yield line.removeprefix("\ufeff").removesuffix("\n")
