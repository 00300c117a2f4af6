"""The event log of one process: a file of pickled entries, each written at once so that it survives the process.

An entry is one or more frames. A frame is its length, whether it is the last, and an encrypted part of the pickle.
"""

import io
import os
import pickle
import struct
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from heldout.runtime.instrumentation.log_cipher import CIPHER, KEY_VARIABLE
from heldout.runtime.instrumentation.recorder import Entry, InternalError

LOG_SUFFIX = ".log"
_FRAME_HEADER = struct.Struct("<I?")
_MAX_FRAME_BYTES = 1 << 16  # a large array is encrypted in the processor's cache
_MAX_SEGMENT_BYTES = 256_000_000  # the pickler's memo keeps the objects of a segment alive
_OPEN_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)


class _PortablePickler(pickle.Pickler):
    """Labels and column names may be instances of the program's own classes, which the reader cannot import."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, str | int | float) and not type(value).__module__.startswith(
            ("heldout.", "numpy")
        ):
            if isinstance(value, str):
                return str, (str.__str__(value),)
            return (int, (int(value),)) if isinstance(value, int) else (float, (float(value),))
        return NotImplemented


class _Parts(list[memoryview]):
    """The output of a pickler, which writes the buffer of a large array without a copy."""

    def write(self, data: Any) -> None:
        view = pickle.PickleBuffer(data).raw()
        self.extend(view[start : start + _MAX_FRAME_BYTES] for start in range(0, len(view), _MAX_FRAME_BYTES))


class LogWriter:
    """The entries of a segment share one pickle memo, so a table is written once and keeps its identity."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        self.max_segment_bytes: float = _MAX_SEGMENT_BYTES
        self._queue: deque[Entry] = deque()
        self._start_segment()

    def _start_segment(self) -> None:
        self._path = os.path.join(self._directory, f"{os.getpid()}-{os.urandom(8).hex()}{LOG_SUFFIX}")
        self._parts, self._byte_count = _Parts(), 0
        self._pickler = _PortablePickler(self._parts, pickle.HIGHEST_PROTOCOL)

    def append(self, entry: Entry) -> None:
        """The caller holds the recorder's lock."""
        self._queue.append(entry)
        if len(self._queue) > 1:  # a finalizer or a signal handler has interrupted a write
            return
        try:
            while self._queue:
                self._write(self._queue[0])
                self._queue.popleft()
        except BaseException:
            self._queue.clear()
            self._start_segment()
            raise

    def _write(self, entry: Entry) -> None:
        try:
            self._pickler.dump(entry)
        except Exception as error:
            self._start_segment()  # the memo has objects that were not written
            self._pickler.dump(entry._replace(record=InternalError.from_exception(error, "the event log")))
        is_written = False
        # The file is not kept open, because a program may close or reuse any descriptor. The directory is gone
        # if this process outlives the audit.
        with suppress(OSError):
            descriptor = os.open(self._path, _OPEN_FLAGS, 0o600)
            try:
                is_written = all(os.write(descriptor, frame) == len(frame) for frame in self._encrypt_parts())
            finally:
                os.close(descriptor)
        self._byte_count += sum(map(len, self._parts))
        self._parts.clear()
        if not is_written or self._byte_count > self.max_segment_bytes:
            self._start_segment()

    def _encrypt_parts(self) -> Iterator[bytes]:
        for count, part in enumerate(self._parts, 1):
            message = CIPHER.encrypt(part)
            yield _FRAME_HEADER.pack(len(message), count == len(self._parts)) + message


class LogReader:
    """Reads one segment, which may still grow."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset, self._buffer = path, 0, io.BytesIO()
        self._parts: list[bytes] = []  # of an entry that is still being written
        self._unpickler: pickle.Unpickler | None = pickle.Unpickler(self._buffer)

    @property
    def is_truncated(self) -> bool:
        """Whether the last entry is incomplete, because its process was killed or the disk is full."""
        return self._unpickler is not None and (bool(self._parts) or self._offset < self._path.stat().st_size)

    def read_entries(self) -> Iterator[Entry]:
        """Yield the complete entries since the last call."""
        with self._path.open("rb") as stream:
            stream.seek(self._offset)
            while self._unpickler and len(header := stream.read(_FRAME_HEADER.size)) == _FRAME_HEADER.size:
                length, is_last = _FRAME_HEADER.unpack(header)
                if len(message := stream.read(length)) < length:
                    return
                self._offset += len(header) + length
                if (part := CIPHER.decrypt(message)) is None:
                    self._unpickler = None
                    text = f"a process was not audited, because it did not inherit {KEY_VARIABLE}"
                    yield Entry(0, (), InternalError(text))
                    return
                self._parts.append(part)
                if is_last:
                    yield self._load_entry(self._unpickler)

    def _load_entry(self, unpickler: pickle.Unpickler) -> Entry:
        self._buffer.__init__(b"".join(self._parts))  # type: ignore[misc]
        self._parts.clear()
        try:
            entry: Entry = unpickler.load()
        except Exception as error:  # the writer's interpreter has other libraries
            self._unpickler = None
            return Entry(0, (), InternalError.from_exception(error, "the event log of a process"))
        return entry
