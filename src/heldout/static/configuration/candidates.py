"""Chooses among the configuration files that a project ships, for a program that takes the path of one."""

import re
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import Any

from heldout.launches.invocation import Invocation
from heldout.sources.documents import list_children

MAX_PARSED_CANDIDATES = 60
MAX_SETTINGS_PER_NODE = 200  # a JSON file with a larger object or array holds data
MAX_RECORDS = 8  # likewise, for an array of objects or arrays
MIN_MENTIONED_SHARE = 0.6  # of a candidate's keys, in the code of the program
CONFIGURATION_WORD = re.compile(r"conf|cfg|param|setting|option|json", re.IGNORECASE)
_TEST_DIRECTORIES = frozenset({"tests", "testing", "fixtures"})


def _iterate_entries(node: Any, depth: int = 8, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, child in node.items() if isinstance(node, dict) and depth else ():
        yield f"{prefix}.{key}", child
        yield from _iterate_entries(child, depth - 1, f"{prefix}.{key}")


def holds_settings(node: Any) -> bool:
    """Whether parsed JSON has the size and the shape of a configuration rather than of a data set."""
    children = list_children(node)
    has_records = isinstance(node, list) and any(map(list_children, children))
    limit = MAX_RECORDS if has_records else MAX_SETTINGS_PER_NODE
    return len(children) <= limit and all(map(holds_settings, children))


def _read_mappings(invocation: Invocation, files: list[Path], format_name: str) -> Mapping[Path, Any]:
    documents = {file: invocation.read_document(file, format_name) for file in files[:MAX_PARSED_CANDIDATES]}
    return {
        file: document
        for file, document in documents.items()
        if document and isinstance(document, dict) and holds_settings(document)
    }


def list_siblings(invocation: Invocation, given: Path, format_name: str) -> list[tuple[Path, Any]]:
    """Return `given`, then the files beside it that have nearly the same keys."""
    shipped = invocation.repository.list_files(format_name, invocation.consulted)
    files = [given, *(file for file in shipped if file.parent == given.parent and file != given)]
    documents = _read_mappings(invocation, files, format_name)
    if given not in documents:
        return [(given, None)]
    keys = documents[given].keys()
    return [
        (file, document)
        for file, document in documents.items()
        if len(keys - document.keys()) <= len(keys) // 3
    ]


def matches_pattern(file: Path, pattern: str) -> bool:
    """`pattern` is relative to an unknown directory."""
    return fnmatchcase(file.as_posix(), _create_glob(pattern))


@cache
def _create_glob(pattern: str) -> str:
    return "*" + re.sub(r"^[./]+", "", pattern.rpartition("../")[2]).replace("[", "?")


def _rank_files(files: list[Path], pattern: str, program: Path, root: Path) -> dict[Path, tuple[int, ...]]:
    """Return the nearest of the `files` that match `pattern`, in order, with their distance from `program`."""
    ranked, own_parts, root_length = [], program.parts[:-1], len(root.parts)
    for file in files:
        if matches_pattern(file, pattern):
            *directories, _ = parts = file.parts
            shared_count = len(list(takewhile(bool, map(eq, directories, own_parts, strict=False))))
            is_fixture = not _TEST_DIRECTORIES.isdisjoint(directories[shared_count:])
            distance = is_fixture, -shared_count, program.stem not in (*directories[root_length:], file.stem)
            ranked.append((distance, not CONFIGURATION_WORD.search("/".join(parts[root_length:])), file))
    ranked.sort(key=lambda entry: entry[:2])
    return {file: distance for distance, _, file in ranked[:MAX_PARSED_CANDIDATES]}


def list_candidates(
    invocation: Invocation, pattern: str, format_name: str, collect_words: Callable[[], set[str]]
) -> list[tuple[Path, Any]]:
    """Return the files that match `pattern` and whose keys the program's code mentions most."""
    repository, program = invocation.repository, invocation.program
    shipped = repository.list_files(format_name, invocation.consulted)
    if (key := (program, pattern, format_name)) not in repository.ranked_files:
        repository.ranked_files[key] = _rank_files(shipped, pattern, program, repository.root)
    distances = repository.ranked_files[key]
    files = list(distances)
    documents, counts = _read_mappings(invocation, files, format_name), {}
    words = collect_words() if documents else set()
    for file, document in documents.items():
        keys = {key.rpartition(".")[2] for key, _ in _iterate_entries(document, depth=2)}
        shares = (len(words & names) / len(names) for names in (keys, set(document)))
        if len(words & keys) > 1 and max(shares) >= MIN_MENTIONED_SHARE:
            counts[file] = len(words & keys)
    nearest = min(map(distances.__getitem__, counts), default=None)
    counts = {file: count for file, count in counts.items() if distances[file] == nearest}
    ranked = sorted(counts, key=lambda file: -counts[file])

    def resembles_best(file: Path) -> bool:
        keys, best_keys = documents[file].keys(), documents[ranked[0]].keys()
        if 2 * len(keys & best_keys) < len(best_keys) and len(words & keys) < MIN_MENTIONED_SHARE * len(keys):
            return False  # it configures another program, such as a tuner that embeds this one's settings
        return keys == best_keys or counts[file] >= MIN_MENTIONED_SHARE * counts[ranked[0]]

    return [(file, documents[file]) for file in ranked if resembles_best(file)]
