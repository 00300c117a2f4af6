"""The on-disk cache of outcomes.

An entry's first line is a checksum of the rest, of every file that was consulted, and of the code and library
models that produced it. A stale, corrupt or foreign entry therefore fails to match.
"""

import json
import os
import sys
import time
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain
from operator import attrgetter
from pathlib import Path

from xxhash import xxh3_128_digest, xxh3_128_hexdigest

from heldout import plugins
from heldout.atomic import write_atomically
from heldout.checking.outcome import Job, Outcome, decode_outcome
from heldout.launches.repository import LISTING_PREFIX, Repositories
from heldout.libraries import MODEL_DIRECTORY
from heldout.settings import Settings
from heldout.sources import ROOT_MARKERS, UnreadableSource, read_bytes

MISSING = b"missing"
MARKER_FILES = {".gitignore": b"*\n", "CACHEDIR.TAG": b"Signature: 8a477f597d28d172789f06886806bc55\n"}
# No outcome depends on these subpackages.
_PACKAGES_WITHOUT_EFFECT = frozenset({
    "auditing", "cli", "data_auditing", "datafiles", "detectors", "ledger", "measuring", "pytest_plugin", "reports",
    "runtime", "server", "tables",
})  # fmt: skip


class Cache:
    def __init__(self, repositories: Repositories) -> None:
        self._repositories = repositories
        self._start_time_ns = time.time_ns()
        rules = repr([(rule.code, rule.name, rule.level) for rule in plugins.rules()])
        self._code_hash = _hash_parts([sys.version.encode(), rules.encode(), _hash_code()])
        self._states: dict[str, bytes] = {}
        self._layouts: dict[str, bytes] = {}
        self._changed: set[str] = set()
        self._model_hashes: dict[Path | None, bytes] = {}

    def record_content(self, path: Path, data: bytes) -> None:
        """Record the content that was analysed, because the file may be modified during the check."""
        self._record_state(path, xxh3_128_digest(data))

    def record_read_error(self, path: Path, error: UnreadableSource) -> None:
        """The error may be transient, and the outcome is valid only while it lasts."""
        self._record_state(path, _describe_unreadable(str(path), error))

    def _record_state(self, path: Path, state: bytes) -> None:
        if self._states.setdefault(str(path), state) != state:
            self._changed.add(str(path))

    def load(self, job: Job, settings: Settings) -> Outcome | None:
        with suppress(UnreadableSource, ValueError, TypeError, RecursionError):
            checksum, _, body = read_bytes(_get_entry_path(job, settings)).partition(b"\n")
            outcome = decode_outcome(json.loads(body))
            if checksum == self._compute_checksum(job, settings, outcome, body):
                return outcome
        return None

    def store(self, job: Job, settings: Settings, outcome: Outcome) -> None:
        if any(map(self._has_changed, (str(job.path), *outcome.consulted))):
            return
        body = json.dumps(outcome).encode()
        entry = _get_entry_path(job, settings)
        with suppress(OSError):
            if not entry.parent.is_dir():
                entry.parent.mkdir(parents=True, exist_ok=True)
                for name, content in MARKER_FILES.items():
                    (entry.parent / name).write_bytes(content)
            write_atomically(entry, self._compute_checksum(job, settings, outcome, body) + b"\n" + body)

    def _has_changed(self, file: str) -> bool:
        """Whether `file` was created, modified or deleted during this check."""
        try:
            return file in self._changed or os.lstat(file).st_ctime_ns > self._start_time_ns
        except OSError, ValueError:
            return not self._states.get(file, MISSING).startswith(MISSING)

    def _compute_checksum(self, job: Job, settings: Settings, outcome: Outcome, body: bytes) -> bytes:
        if settings.file not in self._model_hashes:  # the code hash covers the built-in models
            models = [
                (*callee._replace(traits=frozenset()), sorted(callee.traits))
                for callee in plugins.list_custom_callees(settings)
            ]
            self._model_hashes[settings.file] = _hash_parts([ascii(models).encode()])
        files = (str(job.path), *outcome.consulted)
        for file in files:
            if file not in self._states:
                self._states[file] = self._read_state(file)
        existing_files = [file for file in files if not self._states[file].startswith(MISSING)]
        layout = b"".join(self._get_package_layout(os.path.dirname(file)) for file in existing_files)
        states = (self._states[file] for file in files)
        return _hash_parts(
            [self._code_hash, self._model_hashes[settings.file], ascii(job).encode(), layout, *states, body]
        )

    def _read_state(self, file: str) -> bytes:
        directory, name = os.path.split(file)
        if not name.startswith(LISTING_PREFIX):
            return _read_file_state(file)
        return MISSING + _hash_parts(
            self._repositories.get_repository(Path(directory)).describe_listing(name)
        )

    def _get_package_layout(self, directory: str) -> bytes:
        """Encode which ancestors of `directory` are packages or projects, which determines import resolution."""
        if directory not in self._layouts:
            markers = bytes(
                os.path.exists(f"{directory}/{marker}") for marker in ("__init__.py", *ROOT_MARKERS)
            )
            parent = os.path.dirname(directory)
            self._layouts[directory] = markers + (
                b"" if parent == directory else self._get_package_layout(parent)
            )
        return self._layouts[directory]


def _hash_parts(parts: Iterable[bytes]) -> bytes:
    return xxh3_128_hexdigest(b"\0".join(parts)).encode()


def _get_entry_path(job: Job, settings: Settings) -> Path:
    # A dedicated subdirectory, so that the marker files are never written among the user's files.
    return (
        settings.cache_dir
        / "check"
        / _hash_parts([os.fsencode(job.path), *[b"linked"] * bool(job.links)]).decode()
    )


def _read_file_state(file: str) -> bytes:
    if not os.path.lexists(file):
        return MISSING + _resolve_search_path(file)
    try:
        return xxh3_128_digest(read_bytes(Path(file)))
    except UnreadableSource as error:
        return _describe_unreadable(file, error)


def _describe_unreadable(file: str, error: UnreadableSource) -> bytes:
    reason = b"directory" if os.path.isdir(file) else error.problem.message.encode()
    return (reason if os.path.lexists(file) else MISSING) + _resolve_search_path(file)


def _resolve_search_path(file: str) -> bytes:
    """Modules are looked up in the target of a search path, even of one like `train.py/../lib`."""
    return b"" if file.endswith(".py") or "\0" in file else os.fsencode(os.path.realpath(file))


@cache
def _hash_code() -> bytes:
    """Once for each process, since a language server keeps running its code after an upgrade."""
    own_files = (
        _iterate_files(str(Path(__file__).parents[1]), _PACKAGES_WITHOUT_EFFECT),
        _iterate_files(str(MODEL_DIRECTORY)),
    )
    # As for bytecode, the size and modification time identify these files, so none is read.
    stamps = [(status.st_size, status.st_mtime_ns) for status in map(os.DirEntry.stat, chain(*own_files))]
    return _hash_parts([repr(stamps).encode(), *map(_read_file_state, _iterate_plugin_files())])


def _iterate_files(directory: str, excluded: Container[str] = ()) -> Iterator[os.DirEntry[str]]:
    for entry in sorted(os.scandir(directory), key=attrgetter("name")):
        if entry.is_file():
            yield entry
        elif entry.is_dir() and entry.name != "__pycache__" and entry.name not in excluded:
            yield from _iterate_files(entry.path)


def _iterate_plugin_files() -> Iterator[str]:
    """Yield the files of each package that supplies a plugin or rule, and of their imports."""
    if not (installed := plugins.list_plugins()):
        return
    suppliers = [*installed, *(rule.check for rule in plugins.rules())]
    names = {
        getattr(supplier, "__module__", None) or getattr(supplier, "__name__", "") for supplier in suppliers
    }
    for name in sorted({name.partition(".")[0] for name in names} - {"heldout"}):
        for package_directory in filter(os.path.isdir, getattr(sys.modules.get(name), "__path__", ())):
            yield from (entry.path for entry in _iterate_files(package_directory))
    covered = {*sys.stdlib_module_names, "heldout"} | ({"__main__"} - names)
    yield from sorted(
        file
        for name, module in sys.modules.copy().items()
        if name.partition(".")[0] not in covered
        and isinstance(file := getattr(module, "__file__", None), str)
    )
