"""Whether a check proves that a finding is gone: a file that cannot be analysed may hide one in other files."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from heldout.checking.importers import list_project_files
from heldout.checking.imports import imported_names
from heldout.checking.outcome import Checked
from heldout.settings import SettingsFinder
from heldout.sources import NotPython, UnreadableSource, read_bytes, read_source


class _ImportGraph(NamedTuple):
    imports: dict[Path, set[Path]]  # has a key for each file of the project
    importers: dict[Path, set[Path]]


class Completeness:
    def __init__(self, checked: Checked, paths: Sequence[Path], finder: SettingsFinder) -> None:
        self._outcomes, self._paths, self._finder = checked.outcomes, paths, finder
        self._has_problems = {file: bool(outcome.problems) for file, outcome in checked.outcomes.items()}
        self._has_problems |= {Path(problem.path): True for problem in checked.report.problems}

    def is_complete(self, path: str) -> bool:
        """Whether all the files of every program that uses `path` were analysed."""
        file = Path(path)
        programs = _find_reachable({file}, self._graph.importers)
        if any(map(self._is_broken, _find_reachable(programs, self._graph.imports))):
            return False
        if file.suffix != ".py" or any(
            verdict.status != "unverified"
            for program, outcome in self._outcomes.items()
            if program == file or path in outcome.consulted
            for verdict in outcome.verdicts
        ):
            return True
        # No evaluation uses the module, but a broken file may have lost its import statement.
        return not any(map(self._is_broken, self._graph.imports))

    def _is_broken(self, file: Path) -> bool:
        if file not in self._has_problems:
            try:
                self._has_problems[file] = bool(read_source(file).problems)
            except UnreadableSource as error:
                self._has_problems[file] = not isinstance(error, NotPython)
        return self._has_problems[file]

    @cached_property
    def _graph(self) -> _ImportGraph:
        """By module name, because the analyser resolves no import of a file that does not parse."""
        consulted = {path for outcome in self._outcomes.values() for path in outcome.consulted}
        files = {*self._has_problems, *list_project_files(self._paths, self._finder)}
        files.update(Path(path) for path in consulted if path.endswith(".py") and os.path.lexists(path))
        modules = defaultdict(set)
        for file in files:
            if file.suffix == ".py":
                modules[file.parent.name if file.stem == "__init__" else file.stem].add(file)

        graph = _ImportGraph({}, defaultdict(set))
        for file in files:
            try:
                names = {part for name in imported_names(read_bytes(file)) for part in name.split(".")}
            except UnreadableSource:
                names = set(modules)
            imports = graph.imports[file] = {
                module for name in names & modules.keys() for module in modules[name]
            }
            if outcome := self._outcomes.get(file):
                imports.update(files.intersection(map(Path, outcome.consulted)))
            for module in imports:
                graph.importers[module].add(file)
        return graph


def _find_reachable(start: set[Path], edges: Mapping[Path, set[Path]]) -> set[Path]:
    reached: set[Path] = set()
    while start := start - reached:
        reached |= start
        start = {target for file in start for target in edges.get(file, ())}
    return reached
