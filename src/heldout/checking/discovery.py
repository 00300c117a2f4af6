"""Discover the files to check."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from heldout.checking import gitignore
from heldout.errors import UsageError
from heldout.findings import Problem
from heldout.launches.names import is_launcher
from heldout.patterns import matches_any
from heldout.settings import Settings, SettingsFinder
from heldout.sources import OVERLAY
from heldout.sources.documents import FORMATS

SUFFIXES = (".py", ".ipynb")
SKIPPED_DIRECTORIES = frozenset({
    ".bzr", ".direnv", ".eggs", ".git", ".heldout_cache", ".hg", ".ipynb_checkpoints", ".mypy_cache", ".nox",
    ".pixi", ".pyenv", ".pytest_cache", ".ruff_cache", ".svn", ".tox", ".venv", ".virtual_documents",
    "__MACOSX", "__pycache__", "__pypackages__", "node_modules", "site-packages",
})  # fmt: skip
GENERATED_NAMES = frozenset({"_build", "dist", "venv"})  # also used for source packages
ENVIRONMENT_MARKERS = frozenset({"pyvenv.cfg", "conda-meta"})
# An excluded or linked directory is often a data set with millions of files.
MAX_COUNTED_ENTRIES = 2_000
MAX_LINKED_ENTRIES = 100_000


class _Directory(NamedTuple):
    path: Path
    real_path: Path
    gitignores: Sequence[gitignore.GitIgnore]
    lifted_settings: Settings | None  # their excludes cover the directory that the user named
    is_ignored: bool = False  # entered only for the files that git tracks
    link: Path | None = None  # the outermost symbolic link that leads here
    is_named: bool = False  # by the user


class Discovery:
    """A search for scripts and notebooks, which records what it leaves out."""

    def __init__(self, finder: SettingsFinder) -> None:
        self.problems: list[Problem] = []
        self.notices: list[str] = []
        self.excluded: dict[Path, list[Path]] = {}  # the source files at or below each excluded path
        self._finder = finder
        self._tracked_paths: dict[Path, set[Path]] = {}
        self._linked_entry_counts: dict[Path, int] = {}

    def find_files(self, paths: Sequence[Path]) -> list[Path]:
        files: set[Path] = set()
        directories = []
        for path in paths:
            if path not in OVERLAY.get() and not os.path.lexists(path):
                raise UsageError(f"{path}: no such file or directory")
            settings, is_directory = self._finder.for_file(path), os.path.isdir(path)
            if settings.force_exclude and is_excluded(path, settings, is_directory):
                self.excluded[path] = _sample_source_files(path)[0] if is_directory else [path]
            elif is_directory:
                directories.append(path)
            else:
                files.add(path)
        return sorted(files.union(self.walk(directories)), key=str)

    def count_excluded(self, checked_files: Iterable[Path]) -> int:
        return len({file for files in self.excluded.values() for file in files}.difference(checked_files))

    def walk(self, roots: Sequence[Path]) -> Iterator[Path]:
        """Links are entered last, and only if they lead outside everything that was searched before."""
        pending = [self._create_root(root) for root in roots]
        searched = {directory.real_path for directory in pending}
        links: deque[_Directory] = deque()
        while pending or links:
            if not pending:
                if not self._should_enter(link := links.popleft(), searched):
                    continue
                searched.add(link.real_path)
                pending.append(link)
            parent = pending.pop()
            for child in self._list_children(parent):
                if isinstance(child, Path):
                    yield child
                elif os.path.islink(child.path):
                    real_path = Path(os.path.realpath(child.path))
                    links.append(child._replace(real_path=real_path, link=child.link or child.path))
                elif not (child.link and child.real_path in searched):
                    pending.append(child)

    def _create_root(self, root: Path) -> _Directory:
        """A directory that the user names is checked even if a pattern covers it."""
        inherited = gitignore.read_parent_gitignores(root)
        gitignores = [patterns for patterns in inherited if not gitignore.is_ignored([patterns], root, True)]
        settings = self._finder.for_file(root)
        lifted_settings = settings if is_excluded(root, settings, True) else None
        return _Directory(root, Path(os.path.realpath(root)), gitignores, lifted_settings, is_named=True)

    def _should_enter(self, link: _Directory, searched: set[Path]) -> bool:
        target = link.real_path
        if not searched.isdisjoint((target, *target.parents)) or not SKIPPED_DIRECTORIES.isdisjoint(
            target.parts
        ):
            return False
        if Path(os.path.realpath(link.path.parent)).is_relative_to(target):
            self.notices.append(f"Skipped the link {link.path}: it points to a directory that contains it.")
            return False
        return not _is_environment(target)

    def _list_children(self, directory: _Directory) -> Iterator[Path | _Directory]:
        entries = self._read_entries(directory)
        if not (directory.is_named or ENVIRONMENT_MARKERS.isdisjoint(entries)):
            return
        settings = self._finder.for_directory(directory.path)
        is_lifted = settings is directory.lifted_settings
        excludes = () if is_lifted else (*settings.exclude, *settings.extend_exclude)
        gitignores = directory.gitignores
        if not settings.respect_gitignore:
            gitignores = []
        elif ".gitignore" in entries or ".git" in entries:
            gitignores = [*gitignores, *gitignore.read_gitignores(directory.path)]
        for name, is_directory in sorted(entries.items()):
            if name in SKIPPED_DIRECTORIES if is_directory else not _is_source_name(name):
                continue
            path = directory.path / name
            is_unselected = matches_any(excludes, path, settings.root, is_directory)
            is_ignored = (
                directory.is_ignored
                or gitignore.is_ignored(gitignores, path, is_directory)
                or (is_directory and _is_generated(path))
            )
            if is_unselected or is_ignored:
                files, is_complete = _sample_source_files(path) if is_directory else ([path], True)
                # git is started only if there may be something to check.
                if is_unselected or (is_complete and not files) or not self._is_tracked(path):
                    self.excluded[path] = files
                    continue
            if is_directory:
                real_path = directory.real_path / name
                yield directory._replace(
                    path=path,
                    real_path=real_path,
                    gitignores=gitignores,
                    is_ignored=is_ignored,
                    is_named=False,
                )
            else:
                yield path

    def _read_entries(self, directory: _Directory) -> dict[str, bool]:
        """Return whether each entry is a directory, by name."""
        link = directory.link
        remaining = MAX_LINKED_ENTRIES - self._linked_entry_counts.get(link, 0) if link else None
        if remaining == 0:
            return {}
        try:
            entries = _scan_directory(directory.path, remaining)
        except OSError as error:
            message = f"cannot be read: {error.strerror}"
            if link:  # outside the project, so it is a notice and not a problem
                self.notices.append(f"Skipped {directory.path}: it {message}.")
            else:
                self.problems.append(Problem(str(directory.path), message))
            return {}
        if link:
            self._linked_entry_counts[link] = self._linked_entry_counts.get(link, 0) + len(entries)
            if len(entries) == remaining:
                self.notices.append(
                    f"Skipped the rest of the link {link} after {MAX_LINKED_ENTRIES:,} entries."
                )
        return entries

    def _is_tracked(self, path: Path) -> bool:
        if (repository := gitignore.find_repository(path.parent)) is None:
            return False
        if repository not in self._tracked_paths:
            self._tracked_paths[repository] = gitignore.list_tracked_paths(repository, SUFFIXES)
        return path in self._tracked_paths[repository]


def is_configuration(path: Path) -> bool:
    """Whether a named file configures or launches programs, rather than being one."""
    return path.suffix in FORMATS or is_launcher(path.name)


def is_excluded(path: Path, settings: Settings, is_directory: bool = False) -> bool:
    """Whether the excludes cover `path`, which the user named or a checked file imports."""
    if path == settings.root:
        return False
    parts = path.relative_to(settings.root).parts if path.is_relative_to(settings.root) else ()
    return (
        not SKIPPED_DIRECTORIES.isdisjoint(parts)
        or any(_is_environment(ancestor) for ancestor in (path, *path.parents)[: len(parts)])
        or matches_any((*settings.exclude, *settings.extend_exclude), path, settings.root, is_directory)
    )


def _scan_directory(directory: Path, max_entries: int | None) -> dict[str, bool]:
    with os.scandir(directory) as entries:
        # `DirEntry.is_dir` raises for a loop of links.
        return {
            entry.name: os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
            for entry in islice(entries, max_entries)
        }


def _is_source_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES) and not name.startswith("._")


def _is_environment(directory: Path) -> bool:
    return any(os.path.exists(os.path.join(directory, marker)) for marker in ENVIRONMENT_MARKERS)


def _is_generated(directory: Path) -> bool:
    """Build output is not part of a package, and has no source file at its top level."""
    if directory.name not in GENERATED_NAMES or os.path.exists(directory.parent / "__init__.py"):
        return False
    with suppress(OSError):
        return not any(map(_is_source_name, os.listdir(directory)))
    return True


def _sample_source_files(root: Path) -> tuple[list[Path], bool]:
    """Return the source files among the first entries below `root`, and whether those were all its entries."""
    files: list[Path] = []
    pending, remaining = deque([root]), MAX_COUNTED_ENTRIES
    while pending and remaining:
        directory = pending.popleft()
        with suppress(OSError):
            entries = _scan_directory(directory, remaining)
            remaining -= len(entries)
            for name, is_directory in entries.items() if ENVIRONMENT_MARKERS.isdisjoint(entries) else ():
                if not is_directory and _is_source_name(name):
                    files.append(directory / name)
                elif (
                    is_directory and name not in SKIPPED_DIRECTORIES and not os.path.islink(directory / name)
                ):
                    pending.append(directory / name)
    return files, remaining > 0
