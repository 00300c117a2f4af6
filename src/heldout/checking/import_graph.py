"""The project modules that a program may import, found without parsing them."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Set
from pathlib import Path
from typing import NamedTuple

from heldout.checking.imports import imported_names
from heldout.sources import UnreadableSource
from heldout.static.interpreter.objects import Module
from heldout.static.module_index import ModuleIndex
from heldout.static.project import Project


class _Imports(NamedTuple):
    modules: set[Path]
    absolute: list[tuple[str, str]]  # each absolute import, and its first name
    consulted: set[str]


class ImportGraph:
    def __init__(self, library_packages: frozenset[str], read: Callable[[Path], bytes]) -> None:
        self._library_packages, self._read = library_packages, read
        self.index = ModuleIndex()
        self._imports: dict[Path, _Imports] = {}
        self._imports_by_directory: dict[tuple[str, Path], _Imports] = {}
        self._found: dict[tuple[str, str, int], tuple[Module | None, set[str]]] = {}

    def read_code(self, module: Path) -> bytes:
        try:
            return self._read(module)
        except UnreadableSource:  # the analyser would find nothing there either
            return b""

    def iterate_modules(
        self,
        program: Path,
        names: Iterable[str],
        excluded: Set[Path] = frozenset(),
        consulted: set[str] | None = None,
    ) -> Iterator[Path]:
        """Yield the modules that importing `names` reaches. `consulted` receives each path that is looked for."""
        pending, visited = [self._resolve(program, names)], set[Path]()
        while pending:
            imports = pending.pop()
            if consulted is not None:
                consulted |= imports.consulted
            for module in imports.modules - visited - excluded:
                visited.add(module)
                yield module
                pending += self._get_imports(module), self._get_imports_beside(program, module)

    def _get_imports(self, module: Path) -> _Imports:
        if module not in self._imports:
            self._imports[module] = self._resolve(module, imported_names(self.read_code(module)))
        return self._imports[module]

    def _get_imports_beside(self, program: Path, module: Path) -> _Imports:
        """A module's absolute imports are also looked for beside the program."""
        key = os.path.dirname(program), module
        if key not in self._imports_by_directory:
            names = (
                name for name, top in self._get_imports(module).absolute if self._find(program, top, 0)[0]
            )
            self._imports_by_directory[key] = self._resolve(program, names)
        return self._imports_by_directory[key]

    def _resolve(self, importer: Path, names: Iterable[str]) -> _Imports:
        imports = _Imports(set(), [], set())
        for name in names:
            level = len(name) - len(name.lstrip("."))
            parts = name[level:].split(".")
            top = "" if level else parts.pop(0)
            if top in sys.stdlib_module_names:
                continue
            if top:
                imports.absolute.append((name, top))
            module, consulted = self._find(importer, top, level)
            imports.consulted.update(consulted)
            while module:
                imports.modules.add(module.path)
                if not (parts and module.package_directory):
                    break
                module, consulted = self._find(module.path, parts.pop(0), 1)
                imports.consulted.update(consulted if module else ())
        return imports

    def _find(self, importer: Path, name: str, level: int) -> tuple[Module | None, set[str]]:
        """As the analyser does, for a program that is the importer."""
        key = os.path.dirname(importer), name, level
        if key not in self._found:
            project = Project(importer, self._library_packages, self.index)
            module = project.find_module(name, level, project.main)
            self._found[key] = module, {str(module.path)} if module else project.consulted
        return self._found[key]
