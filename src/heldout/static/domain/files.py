"""The events that record which files a program reads and writes."""

import posixpath
import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from heldout.conditions import PathCondition
from heldout.gaps import GapReason
from heldout.static.domain.data import Data
from heldout.static.domain.rows import RowSource
from heldout.static.domain.views import OpenFile
from heldout.static.interpreter.values import Constant, PartialString, Term, Value, get_text
from heldout.trace import Location

_IMPLICIT_SUFFIXES = (".npy", ".npz")  # NumPy adds them when it saves
_GENERIC_WORD = re.compile(
    r"(file|path|dir|directory|folder|name|in|input|out|output|data|dataset|save|load|root|base|src|source|dst"
    r"|dest|destination|target|csv|json|pkl|pickle|uri|url|loc|location|fp|fn|f|p|to|from|the)+s?"
)


class Snapshot(NamedTuple):
    """A value as it was at one time."""

    value: Value
    sources: frozenset[RowSource] = frozenset()  # of the rows that it holds or was trained on
    holds_model: bool = False
    holds_predictions: bool = False  # or their scores
    holds_data: bool = True  # rows, or a value that was learned or chosen


class FileWrite(NamedTuple):
    """An event. A `path` that ends in a slash is a directory that gets one file for each row."""

    path: str
    content: Snapshot
    at: Location
    what: str  # the function that writes it, as the program names it
    order: int
    condition: PathCondition


class StoredFile(NamedTuple):
    """What an earlier stage has written."""

    write: FileWrite
    run: tuple[str, int]  # the program, and the index of its entry point
    events: Sequence[object]  # of that run
    is_exact: bool = True  # False if a pattern matched, so that the reader may mean one of several files


class FileRead(NamedTuple):
    """An event: a file was read that this run had not written."""

    path: str
    at: Location
    order: int
    condition: PathCondition
    stored: tuple[StoredFile, ...] = ()


type LinkedRead = tuple[FileRead, StoredFile]


class RowFileRemoval:
    """An event: files that hold one row each were deleted, so a directory's rows are not those written to it."""


def get_path_text(path: Value | None) -> str | None:
    """Return the known text of a path, in the notation of `heldout.links`."""
    if isinstance(path, OpenFile):
        path = path.path
    if isinstance(path, Data) and path.path_text:
        return path.path_text
    if isinstance(path, PartialString) and path.pieces and type(first := path.pieces[0]) is tuple:
        rest = path.pattern[1:]
        return (rest[:1] in ("", "/") and _describe_option(first[0]) or "*") + rest
    return get_text(path) or (_describe_option(path.term) if path else None)


def _describe_option(term: Hashable) -> str | None:
    """Return what the name of an option or a parameter says that its file holds: `<model>` for `--model-out`."""
    if type(term) is Term and term.operator == "option":
        name = str(term.operands[0]).rpartition("(")[2]
    elif isinstance(term, Data) and term.gap and term.gap.reason is GapReason.UNKNOWN_ARGUMENT:
        name = term.gap.subject
    else:
        return None
    words = [word for word in re.findall(r"[a-z\d]+", name.lower()) if not _GENERIC_WORD.fullmatch(word)]
    return f"<{'_'.join(words)}>" if words else None


def join_path_text(text: PartialString, pieces: Sequence[Value]) -> str:
    """Return the pattern of `text`, in which the known text of a piece that differs by row is kept."""
    nested: dict[Hashable, str | None] = {
        (piece.term,): piece.path_text for piece in pieces if isinstance(piece, Data)
    }
    return "".join(piece if isinstance(piece, str) else nested.get(piece) or "*" for piece in text.pieces)


def normalize_path(text: str) -> str:
    normalized = posixpath.normpath(text.replace("\\", "/"))
    stem, suffix = posixpath.splitext(normalized)
    return stem if suffix in _IMPLICIT_SUFFIXES else normalized


def get_path_key(path: Value | None) -> Hashable:
    """Return a key that is equal for equal paths."""
    if isinstance(path, OpenFile):
        path = path.path
    if isinstance(path, Constant) and (text := get_text(path)) is not None:
        return normalize_path(text)
    return path and path.term
