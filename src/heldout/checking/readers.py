"""The files that can read a module's variables: by `import`, `%run`, `runpy` or `importlib`."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from heldout.checking.checker import Checker
from heldout.checking.discovery import SUFFIXES
from heldout.checking.imports import imported_names
from heldout.checking.outcome import Outcome
from heldout.findings import Finding
from heldout.sources import UnreadableSource, read_bytes, read_source

# The module or file is named in the rest of the line, unless a variable holds its name.
_DYNAMIC_IMPORT = re.compile(
    rb"(?:%run|run_path|run_module|import_module|__import__|spec_from_file_location|exec\(open)([^\n]{0,200})"
)


def replan_imported_fixes(
    findings: list[Finding], outcomes: Mapping[Path, Outcome], checker: Checker
) -> list[Finding]:
    """Each file's fixes were planned without its importers, which may read a variable that a fix moves."""
    importers: dict[str, list[Path]] = {}
    paths = {finding.at.path for finding in findings if finding.fixable}
    for file, outcome in outcomes.items():
        for path in paths.intersection(outcome.consulted) - {str(file)}:
            importers.setdefault(path, []).append(file)
    replanned: dict[Finding, Finding] = {}
    for path, files in importers.items():
        from heldout.fixes import mark_fixable

        fixable = [finding for finding in findings if finding.fixable and finding.at.path == path]
        marked = mark_fixable(fixable, read_source, checker.libraries(Path(path)), files)
        replanned.update(zip(fixable, marked, strict=True))
    return [replanned.get(finding, finding) for finding in findings] if replanned else findings


class ReaderIndex:
    def __init__(self, files: Iterable[Path]) -> None:
        """Index `files` and their siblings."""
        candidates = set(files)
        for directory in {file.parent for file in candidates}:
            with suppress(OSError):
                candidates.update(file for file in directory.iterdir() if file.suffix in SUFFIXES)
        self._readers: dict[str, set[Path]] = {}
        for file in candidates:
            with suppress(UnreadableSource):
                data = read_bytes(file)
                names = [
                    *imported_names(data),
                    *(arguments.decode(errors="replace") for arguments in _DYNAMIC_IMPORT.findall(data)),
                ]
                for word in re.findall(r"\w+", " ".join(names)):
                    self._readers.setdefault(word, set()).add(file)

    def find_readers(self, path: Path) -> set[Path]:
        """Return the direct and indirect readers of `path`."""
        files = [path]
        for file in files:
            module = file.parent.name if file.name == "__init__.py" else file.stem
            groups = [self._readers.get(word, set()) for word in re.findall(r"\w+", module)]
            files += set.intersection(*groups).difference(files) if groups else ()
        return set(files[1:])
