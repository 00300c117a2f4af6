"""Code that cannot hold a leak: it trains, scores and writes nothing, and imports no project code that might."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from heldout.checking.import_graph import ImportGraph
from heldout.checking.imports import imported_names
from heldout.libraries import Libraries

# Each pattern starts with one literal, which makes a search many times faster.
MODEL_CALLS = re.compile(
    rb"\.(?:(?:partial_)?fit|predict|score|evaluate|backward|train_on_batch|test_on_batch|decision_function|forecast"
    rb"|search_(?:runs|logged_models)|agent|generate|invoke|chat|a?complet|(?:messages|responses)\.create)\w*\s*[(.]"
    rb"|\.(?:lstsq|polyfit|pinv)\(|\.T(?: ?@|\.dot\()"
)
WRITING_CALLS = re.compile(
    rb"\.(?:to_(?:csv|parquet|pickle|feather|json|excel|hdf)|tofile|save\w*|write\w*|sink_\w+|create_dataset"
    rb"|copy(?:file|tree|2)|(?:(?<=shutil\.)(?:copy|move)))\s*\("
)
# Only the analyser can tell which code these lead to.
DISPATCH_WORDS = (
    b"hydra", b"import_module", b"__import__", b"kedro", b"metaflow", b"shutil",
    b".path.append", b".path.insert", b".path.extend",
)  # fmt: skip
NETWORK_LIBRARIES = frozenset({b"torch", b"keras", b"tensorflow", b"ignite"})
MODEL_EFFECTS = frozenset(
    {"metric", "cross_validate", "train", "trainer", "tuner", "model", "network", "search", "save"}
)
PUNCTUATION = bytes(code for code in range(128) if not chr(code).isalnum()).replace(b"_", b"")
TO_WORDS = bytes.maketrans(PUNCTUATION, b" " * len(PUNCTUATION))


class Screen:
    def __init__(self, libraries: Libraries, read: Callable[[Path], bytes]) -> None:
        self._libraries = libraries
        self.graph = ImportGraph(libraries.packages, read)
        self._is_inert: dict[Path, bool] = {}
        self._inert: dict[Path, set[Path]] = {}  # with all their imports, for the programs of a directory

    @cached_property
    def _names(self) -> dict[bytes, set[bytes]]:
        """For each telling name, the words of which one must stand in the file too: a common name's package."""
        names = {name: {name} for name in NETWORK_LIBRARIES}
        for callee in self._libraries:
            if callee.effect in MODEL_EFFECTS:
                beside = (
                    callee.name.partition(".")[0] if "needs_import" in callee.traits else callee.short_name
                )
                names.setdefault(callee.short_name.encode(), set()).add(beside.encode())
        return names

    def imports_if_inert(self, code: bytes) -> set[str] | None:
        """None where the code itself has to be analysed."""
        return imported_names(code) if self._is_inert_code(code) else None

    def _is_inert_code(self, code: bytes) -> bool:
        if (
            MODEL_CALLS.search(code)
            or WRITING_CALLS.search(code)
            or any(word in code for word in DISPATCH_WORDS)
        ):
            return False
        words = set(code.translate(TO_WORDS).split())
        return all(self._names[name].isdisjoint(words) for name in words & self._names.keys())

    def leads_nowhere(self, path: Path, imports: Iterable[str]) -> bool:
        """Whether all the project modules that these imports of a file reach are inert."""
        inert, visited = self._inert.setdefault(path.parent, set()), set[Path]()
        for module in self.graph.iterate_modules(path, imports, inert):
            if module not in self._is_inert:
                self._is_inert[module] = self._is_inert_code(self.graph.read_code(module))
            if not self._is_inert[module]:
                return False
            visited.add(module)
        inert |= visited
        return True
