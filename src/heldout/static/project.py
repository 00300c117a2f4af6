"""Resolves imports to the files of the project."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from heldout.sources import Source, UnreadableSource, read_source
from heldout.static.interpreter.objects import Module
from heldout.static.module_index import ModuleIndex, is_importable_from, list_start_directories

_DATA_DIRECTORIES = (
    "yaml",
    "toml",
    "hydra",
    "dvc",
)  # that have the name of the library which reads their files
MAX_EAGER_BYTES = 400_000  # of the modules that one program loads for their effects


def is_script(source: Source) -> bool:
    """Whether `source` may be run as a program, and is not merely a module of a package."""
    is_in_package = source.path.suffix == ".py" and (source.path.parent / "__init__.py").exists()
    return not is_in_package or source.path.stem == "__main__" or b"__main__" in source.encode_code()


class Project:
    def __init__(
        self,
        main: Path,
        library_packages: frozenset[str],
        index: ModuleIndex,
        read: Callable[[Path], Source] = read_source,
    ) -> None:
        self.main = Module(main, "__main__")
        self.consulted: set[str] = set()  # each path that was read, or looked for and not found
        self.written_paths: set[Path] = set()  # that a notebook creates with `%%writefile`
        self._read, self._index = read, index
        self._eager_bytes = self._searched_count = 0
        self._words: set[str] = set()
        self._library_packages = library_packages
        self._modules = {main: self.main}
        self._added_directories: list[Path] = []
        self._found: dict[tuple[str, int, Module], Module | None] = {}

    def read_source(self, path: Path) -> Source:
        return self._read(path)

    def list_imported_sources(self) -> list[Source]:
        return [
            module.source for module in self._modules.values() if module.source and module is not self.main
        ]

    def collect_imported_words(self) -> set[str]:
        """Return the words in the text of each module that has been imported so far."""
        for module in list(self._modules.values())[self._searched_count :]:
            self._searched_count += 1
            with suppress(UnreadableSource):
                self._words |= (module.source or self._read(module.path)).words
        return self._words

    def has_import_effects(self, module: Module) -> bool:
        """Whether importing `module` may change more than its own variables."""
        if self._eager_bytes >= MAX_EAGER_BYTES or not self._is_script:
            return False
        size = self._index.get_effect_size(module.path)
        self._eager_bytes += size
        return size > 0

    @cached_property
    def _is_script(self) -> bool:
        """A module of a package imports most of that package, and its own functions seldom need a registry."""
        return self.main.source is not None and is_script(self.main.source)

    def add_search_path(self, directory: str, importer: Module) -> None:
        """As `sys.path.append` does."""
        # A relative path starts at the working directory, which may be any of these.
        for start in (*list_start_directories(self.main.path.parent), importer.path.parent):
            self.consulted.add(str(added := start / directory))  # a symbolic link in it may be retargeted
            self._added_directories.append(added.resolve())
        self._found.clear()

    def release(self) -> None:
        """Break the cycles that hold syntax trees. Left to the collector, they take a fifth of a check."""
        for module in self._modules.values():
            module.source = None
            module.scope.slots.clear()

    def find_module(self, name: str, level: int, importer: Module) -> Module | None:
        key = name, level, importer
        if key not in self._found:
            self._found[key] = self._look_up(name, level, importer)
        return self._found[key]

    def _look_up(self, name: str, level: int, importer: Module) -> Module | None:
        first, *rest = name.split(".")
        module: Module | None
        if level:
            parents = importer.path.parents
            module = self._get_module(parents[min(level, len(parents)) - 1] / "__init__.py")
            rest = [first, *rest] if first else []
        elif first in sys.stdlib_module_names:
            return None
        elif first in self._library_packages and not self._has_own_submodule(first, rest, importer):
            module = self._find_shadowing_module(first, importer)
        else:
            directories = (*self._get_search_path(importer), *self._added_directories)
            own = [one for one in dict.fromkeys(directories) if is_importable_from(one, first, importer.path)]
            found = [module for directory in own if (module := self._find_in(directory, first))]
            found = [one for one in found if rest and self.find_submodule(one, rest[0])] or found
            # As in Python, a directory without `__init__.py` is the last resort, after installed packages.
            module = next(
                (module for module in found if module.path.exists() or module.path in self.written_paths),
                found[0] if found and first not in _DATA_DIRECTORIES else None,
            )
        for part in rest:
            module = self.find_submodule(module, part) if module else None
        return module

    def find_submodule(self, package: Module, name: str) -> Module | None:
        return self._find_in(package.package_directory, name) if package.package_directory else None

    def find_file(self, path: str, importer: Module) -> Module | None:
        """Find the script or notebook that `%run` names."""
        for suffix in ("", ".py", ".ipynb"):
            file = Path(importer.path.parent, path + suffix).resolve()
            self.consulted.add(str(file))
            if file in self.written_paths or file.is_file():
                return self._get_module(file)
        return None

    def _has_own_submodule(self, package: str, path: list[str], importer: Module) -> bool:
        """Many projects have a directory `datasets`, and mean it where they import a module that it holds."""
        if package != "datasets" or not path:
            return False
        found = (self._find_in(directory, package) for directory in self._get_search_path(importer))
        return any(module and self.find_submodule(module, path[0]) for module in found)

    def _find_shadowing_module(self, name: str, importer: Module) -> Module | None:
        """A module beside the main script hides the library of that name, unless it imports that library."""
        directory = self.main.directory
        module = self._find_in(directory, name)
        if module is None or module is importer or module is self.main or not module.path.is_file():
            return None
        return None if (directory / "__init__.py").exists() else module

    def _get_module(self, path: Path) -> Module:
        self.consulted.add(str(path))
        if path not in self._modules:
            self._modules[path] = Module(path, path.stem)
        return self._modules[path]

    def _find_in(self, directory: Path, name: str) -> Module | None:
        entry = self._index.get_entry(directory, name)
        self.consulted |= entry.consulted
        # As in Python, a package hides a module of its name, which hides a plain directory.
        if (entry.has_file or entry.file in self.written_paths) and not entry.has_package:
            return self._get_module(entry.file)
        return self._get_module(entry.package) if entry.has_directory else None

    def _get_search_path(self, importer: Module) -> list[Path]:
        return [self.main.directory, *self._index.get_search_path(importer.directory)]
