"""Find the project files that import a requested file: a leak in a helper is visible only from its caller."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from heldout.checking.discovery import SUFFIXES, Discovery
from heldout.checking.imports import find_run_stems, imported_names
from heldout.settings import SettingsFinder
from heldout.sources import UnreadableSource, find_project_root, read_bytes

MAX_PROJECT_FILES = 20_000


class ProjectIndex:
    """The files of the projects that hold `paths`, other than the `checked` ones, and what they import."""

    def __init__(self, paths: Sequence[Path], checked: Sequence[Path], finder: SettingsFinder) -> None:
        self.notices: list[str] = []
        files: set[Path] = set()
        for root, is_project in {find_root(path) for path in paths} if checked else ():
            if root not in paths:
                root_files = list(islice(_iterate_files(root, is_project, finder), MAX_PROJECT_FILES + 1))
                files.update(root_files[:MAX_PROJECT_FILES])
                if len(root_files) > MAX_PROJECT_FILES:
                    self.notices.append(
                        f"Only {MAX_PROJECT_FILES:,} files of {root} were searched for importers."
                    )
        self.unchecked_files = sorted(files.difference(checked))
        local_names = {part.removesuffix(".py") for file in files.union(checked) for part in file.parts}
        self._importers_of: dict[str, set[Path]] = {}
        for file in self.unchecked_files:
            with suppress(UnreadableSource):
                for name in _iterate_local_imports(file, local_names):
                    self._importers_of.setdefault(name, set()).add(file)

    def find_importers(self, files: Iterable[Path]) -> list[Path]:
        """Return the unchecked files that import one of `files`, directly or not."""
        modules = [file for file in files if file.suffix in SUFFIXES]  # any of these can be given to `%run`
        importers: set[Path] = set()
        while modules:
            module = modules.pop()
            names = [f"%run {module.stem}", *[_get_module_name(module)] * (module.suffix == ".py")]
            new_importers = {file for name in names for file in self._importers_of.get(name, ())} - importers
            importers |= new_importers
            modules += [file for file in new_importers if file.suffix in SUFFIXES]
        return sorted(importers)


def list_project_files(paths: Sequence[Path], finder: SettingsFinder) -> Iterator[Path]:
    for root, is_project in {find_root(path) for path in paths}:
        yield from islice(_iterate_files(root, is_project, finder), MAX_PROJECT_FILES)


def _iterate_local_imports(file: Path, local_names: set[str]) -> Iterator[str]:
    """Yield the parts of each import that is relative or starts with one of `local_names`, and `%run` stems."""
    data = read_bytes(file)
    yield from (f"%run {stem}" for stem in find_run_stems(data))
    for name in imported_names(data):
        if name.startswith("."):
            yield from (*name.split("."), *file.parent.parts[-2:])
        elif name.partition(".")[0] in local_names:
            yield from name.split(".")


def _get_module_name(file: Path) -> str:
    return file.parent.name if file.name == "__init__.py" else file.stem


def find_root(path: Path) -> tuple[Path, bool]:
    """Return the project root and True, or without a project the import root of `path` and False."""
    directory = path if os.path.isdir(path) else path.parent
    if root := find_project_root(directory):
        return root, True
    # What lies beside the working directory is other work, even if that directory is a package.
    while os.path.exists(directory / "__init__.py") and directory not in (directory.parent, Path.cwd()):
        directory = directory.parent
    return directory, False


def _iterate_files(root: Path, is_project: bool, finder: SettingsFinder) -> Iterator[Path]:
    if is_project:
        yield from Discovery(finder).walk([root])
        return
    with suppress(OSError):  # it may be a home or temporary directory, so search only its packages
        for path in root.iterdir():
            if path.suffix in SUFFIXES:
                yield path
            elif os.path.exists(path / "__init__.py"):
                yield from Discovery(finder).walk([path])
