"""Create the row source of a container: an array, a frame, a list, or a list of files."""

import os
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from xxhash import xxh3_128, xxh3_128_hexdigest

from heldout.runtime.instrumentation.network_records import RowSet, RowSource
from heldout.runtime.instrumentation.object_registry import WeakIdentityMap
from heldout.runtime.instrumentation.recorder import RECORDER
from heldout.runtime.instrumentation.records import Token
from heldout.tables.adapters import create_view, get_row_index
from heldout.tables.fingerprints import Fingerprints, hash_text

MAX_READ_CELLS = 1 << 28  # a larger container is identified by position only
MAX_READ_FILES = 100_000
_CHUNK_BYTES = 16_384
_SAMPLED_PATHS = 3


class SourceRegistry:
    """Gives one container one source, so that the datasets built on it can be compared."""

    def __init__(self) -> None:
        self._sources: WeakValueDictionary[Hashable, RowSource] = WeakValueDictionary()
        self._row_sets: WeakValueDictionary[Hashable, RowSet] = WeakValueDictionary()
        self._namespaces: WeakIdentityMap[Token] = WeakIdentityMap()
        self._file_digests: dict[tuple[str, int, int], str] = {}

    def intern(self, rows: RowSet) -> RowSet:
        return self._row_sets.setdefault(rows.key, rows)

    def read_container(
        self, container: Any, directories: Sequence[str] = (), is_independent: bool = False
    ) -> RowSet | None:
        """`directories` are those in which the dataset may look up the container's entries."""
        view = create_view(container)
        if view is None or not view.size or not view.width:
            return None
        if paths := _list_paths(container, directories):
            return self._read_files(paths)
        if view.size * view.width > MAX_READ_CELLS and not view.is_sparse:
            return self.identify_by_position(container)
        table = RECORDER.registry.register_table(container)
        if table is None or table.is_integer_column:
            return None
        source = RowSource(
            RECORDER.registry.allocate_token(), table.size, table, is_independent=is_independent
        )
        if directories:  # the entries name files, and the same entry in another directory is another file
            namespace = tuple(map(os.path.realpath, directories)), table.width
            source = RowSource(source.token, table.size, None, namespace, table.exact)
        return RowSet.from_source(self._sources.setdefault((table, source.namespace), source))

    def identify_by_position(self, container: Any) -> RowSet:
        """Identify rows by their address, which views of one buffer share, without reading them."""
        index, owner = get_row_index(container), _get_buffer_owner(container)
        if owner is None or index is None:
            return self.identify_by_index(container, len(container))
        labels = index[1]
        assert isinstance(labels, range)
        keys = np.arange(labels.start, labels.stop, labels.step).astype(np.uint64)
        return self._create_keyed_rows(owner, labels, keys)

    def identify_by_index(self, dataset: object, size: int) -> RowSet:
        """Identify rows by their index in `dataset`. They cannot be compared with those of any other object."""
        return self._create_keyed_rows(dataset, size, np.arange(size, dtype=np.uint64))

    def _create_keyed_rows(self, owner: object, extent: Hashable, keys: Fingerprints) -> RowSet:
        token = RECORDER.registry.allocate_token()
        namespace = self._namespaces.get(owner) or token
        self._namespaces.set(owner, namespace)
        source = RowSource(token, len(keys), None, namespace, keys)
        return RowSet.from_source(self._sources.setdefault((namespace, extent), source))

    def _read_files(self, paths: list[str]) -> RowSet:
        resolve_directory = lru_cache(maxsize=None)(os.path.realpath)
        paths = [os.path.join(resolve_directory(parent), name) for parent, name in map(os.path.split, paths)]
        keys = np.fromiter(map(hash_text, paths), np.uint64, len(paths))
        table = None
        if len(paths) <= MAX_READ_FILES:
            table = RECORDER.registry.register_table([self._digest_file(path) for path in paths])
        source = RowSource(RECORDER.registry.allocate_token(), len(paths), table, "files", keys)
        return RowSet.from_source(self._sources.setdefault((table, xxh3_128_hexdigest(keys.data)), source))

    def _digest_file(self, path: str) -> str:
        """Digest the size, start, middle and end of a file. The text is long, so it is not taken for a category."""
        with suppress(OSError):
            status = os.stat(path)
            key = path, status.st_size, status.st_mtime_ns
            if key not in self._file_digests and os.path.isfile(path):
                digest, size = xxh3_128(status.st_size.to_bytes(8)), status.st_size
                with open(path, "rb", buffering=0) as file:
                    offsets = range(0, size, _CHUNK_BYTES)
                    for offset in offsets if len(offsets) <= 4 else (0, size // 2, size - _CHUNK_BYTES):
                        file.seek(offset)
                        digest.update(file.read(_CHUNK_BYTES))
                self._file_digests[key] = digest.hexdigest() * 2
            if key in self._file_digests:
                return self._file_digests[key]
        return xxh3_128_hexdigest(os.fsencode(path)) * 2


def _get_buffer_owner(container: Any) -> object | None:
    if isinstance(container, np.ndarray):
        return container if container.base is None else container.base
    return container.untyped_storage() if hasattr(container, "untyped_storage") else None


def _list_paths(container: Any, directories: Sequence[str]) -> list[str] | None:
    """Return the file of each entry, if the entries, or one of their fields, are paths."""
    if hasattr(container, "iloc"):
        frame = container if container.ndim == 2 else container.to_frame()
        fields = [index for index, dtype in enumerate(frame.dtypes) if dtype.kind not in "biufmM"]
        columns = [(frame.iloc[:_SAMPLED_PATHS, index], frame.iloc[:, index]) for index in fields]
    elif isinstance(container, list | tuple) or (
        isinstance(container, np.ndarray) and container.dtype.kind in "UTO"
    ):
        columns = _list_columns(container)
    else:
        return None
    for sample, column in columns:
        if all(isinstance(cell, str | os.PathLike) for cell in sample):
            for directory in (*directories, ""):
                if all(os.path.isfile(os.path.join(directory, cell)) for cell in sample):
                    return [os.path.join(directory, str(cell)) for cell in column]
    return None


def _list_columns(entries: Any) -> list[Any]:
    """Return pairs of a sample of one field and an iterable over that field."""
    first = entries[0]
    if isinstance(first, str | os.PathLike):
        return [(entries[:_SAMPLED_PATHS], entries)]
    if not isinstance(first, dict | list | tuple | np.ndarray) or len(first) > 16:
        return []

    def read_field(field: Any) -> Any:
        return [entry[field] for entry in entries[:_SAMPLED_PATHS]], (entry[field] for entry in entries)

    fields = first if isinstance(first, dict) else range(len(first))
    return [read_field(field) for field in fields if isinstance(first[field], str | os.PathLike)]
