"""The files of a project that are not Python. Each is listed, read and parsed once for a whole check."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from heldout.launches.launchers import Launch, Script, read_launches, read_scripts
from heldout.launches.names import PROJECT_FILE, is_launcher
from heldout.launches.shell import MAX_VALUES, ExpansionBudget
from heldout.sources import INSTALLED_DIRECTORIES, UnreadableSource, find_project_root, read_bytes
from heldout.sources.documents import FORMATS, MAX_DOCUMENT_BYTES, InvalidDocument, parse_document

MAX_LISTED_ENTRIES = 20_000  # files and directories, breadth first
MAX_CONSULTED_BYTES = 10_000_000
LISTING_PREFIX = "\x01"  # of a name that stands for a listing among the dependencies of a cache entry
_LAUNCHERS = "launchers"
_KINDS = {**FORMATS, ".py": "python"}  # by suffix
_SKIPPED_DIRECTORIES = frozenset({*INSTALLED_DIRECTORIES, "node_modules", "__pycache__", "mlruns", "wandb"})


def find_launch_root(directory: Path) -> Path:
    """Outside a project, the working directory is the root of the files below it."""
    if root := find_project_root(directory):
        return root
    working_directory = Path.cwd()
    is_specific = working_directory not in (Path.home(), Path(directory.anchor))
    return working_directory if is_specific and directory.is_relative_to(working_directory) else directory


class Repository:
    def __init__(self, root: Path, read: Callable[[Path], bytes]) -> None:
        self.root, self._read = root, read
        self._documents: dict[tuple[Path, str], Any] = {}
        # By program, pattern and format.
        self.ranked_files: dict[tuple[Path, str, str], dict[Path, tuple[int, ...]]] = {}
        self.refusals: dict[Path, str] = {}  # why a file that exists was not parsed

    @cached_property
    def _files(self) -> dict[str, list[Path]]:
        """The launchers, the modules, and the files of each format."""
        files: dict[str, list[Path]] = {kind: [] for kind in (_LAUNCHERS, *_KINDS.values())}
        directories, entry_count = [str(self.root)], 0
        for directory in directories:
            with suppress(OSError):
                entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
                for entry in entries:
                    name = entry.name
                    if kind := _LAUNCHERS if is_launcher(name) else _KINDS.get(os.path.splitext(name)[1]):
                        files[kind].append(Path(entry.path))
                    elif entry.is_dir(follow_symlinks=False) and name[0] != ".":
                        directories += [entry.path] * (name not in _SKIPPED_DIRECTORIES)
                if (entry_count := entry_count + len(entries)) > MAX_LISTED_ENTRIES:
                    break
        return files

    def list_files(self, kind: str, consulted: set[Path]) -> list[Path]:
        consulted.add(self.root / f"{LISTING_PREFIX}{kind}")
        return self._files[kind]

    def describe_listing(self, name: str) -> Iterator[bytes]:
        """Yield what a result depends on if it consulted the listing `name`."""
        kind = name.removeprefix(LISTING_PREFIX)
        yield from map(os.fsencode, self._files.get(kind, ()))
        if kind == _LAUNCHERS:
            yield ascii((self._launches, self._list_refused_launchers())).encode()

    def read_text(self, path: Path) -> str:
        return self._read_small_file(path).decode("utf-8-sig", errors="replace")

    def _read_small_file(self, path: Path) -> bytes:
        try:
            if os.path.getsize(path) <= MAX_DOCUMENT_BYTES:
                return self._read(path)
            self.refusals[path] = f"larger than the limit of {MAX_DOCUMENT_BYTES:,} bytes"
        except OSError, ValueError, UnreadableSource:
            pass
        return b""

    def read_document(self, path: Path, format_name: str = "yaml") -> Any:
        """Return shared data that must not be modified, or None if the file is missing, empty or refused."""
        key = path, format_name
        if key not in self._documents:
            self._documents[key] = None
            try:
                if data := self._read_small_file(path):
                    self._documents[key] = parse_document(data, format_name)
            except InvalidDocument as error:
                self.refusals[path] = str(error)
        return self._documents[key]

    @cached_property
    def _launches(self) -> dict[Path, list[Launch]]:
        launches: dict[Path, list[Launch]] = {}
        for launcher in self._files[_LAUNCHERS]:
            text, budget = self.read_text(launcher), ExpansionBudget()
            try:
                for launch in read_launches(
                    launcher, text, self.root, self.read_document, budget, self.scripts
                ):
                    launches.setdefault(launch.program, []).append(launch)
            except InvalidDocument as error:
                self.refusals[launcher] = str(error)
            if budget.has_dropped_values:
                self.refusals[launcher] = f"beyond the limit of {MAX_VALUES} combinations of loop values"
        return launches

    @cached_property
    def scripts(self) -> dict[str, Script]:
        file = self.root / PROJECT_FILE
        has_scripts = "scripts" in self.read_text(file)  # saves most checks the import of the parser
        return read_scripts(self.root, self.read_document(file, "toml")) if has_scripts else {}

    def _list_refused_launchers(self) -> list[Path]:
        """Launchers are refused while their commands are read."""
        return [launcher for launcher in self._files[_LAUNCHERS] if launcher in self.refusals]

    def find_refused_launcher(self, program: Path, consulted: set[Path]) -> str | None:
        name = program.parent.name if program.stem == "__main__" else program.stem
        mention = re.compile(rb"\b%s\.py\b|-m +[\w.]*\b%s\b" % ((re.escape(os.fsencode(name)),) * 2))
        for launcher in self._list_refused_launchers():
            with suppress(OSError, UnreadableSource):
                if os.path.getsize(launcher) <= MAX_CONSULTED_BYTES:
                    consulted.add(launcher)
                    if mention.search(self._read(launcher)):
                        return f"`{launcher.name}` is {self.refusals[launcher]}"
        return None

    def list_launches(self, program: Path, consulted: set[Path]) -> list[Launch]:
        self.list_files(_LAUNCHERS, consulted)
        launches = self._launches.get(program, [])
        consulted.update(launch.launcher for launch in launches)
        return launches


class Repositories:
    """The repositories of one check. An instance does not see later changes to their files."""

    def __init__(self, read: Callable[[Path], bytes] = read_bytes) -> None:
        self._read = read
        self._by_directory: dict[Path, Repository] = {}

    def get_repository(self, directory: Path) -> Repository:
        if directory not in self._by_directory:
            root = find_launch_root(directory)
            self._by_directory[directory] = self._by_directory.setdefault(root, Repository(root, self._read))
        return self._by_directory[directory]

    def list_launches(self, program: Path) -> list[Launch]:
        return self.get_repository(program.parent).list_launches(program, set())
