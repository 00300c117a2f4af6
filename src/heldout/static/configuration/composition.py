"""Hydra's composition of one configuration from a defaults list, groups and overrides, on plain data."""

import posixpath
import re
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from heldout.launches.invocation import Invocation
from heldout.static.configuration.candidates import MAX_PARSED_CANDIDATES
from heldout.static.configuration.interpolation import merge_data, nest_under
from heldout.static.configuration.mappings import parse_assignment
from heldout.static.configuration.targets import mark_targets

MAX_COMPOSED_FILES = 100
_PACKAGE_HEADER = re.compile(r"^#\s*@package\s+(\S+)", re.MULTILINE)
SWEEPER_GROUP = "hydra/sweeper"  # also the key under which a composed configuration names its sweeper
_SELF = "_self_"


class StoredNode(NamedTuple):
    """An entry of the `ConfigStore`, which stands for a file."""

    document: Any
    package: str


def get_store(invocation: Invocation) -> dict[str, StoredNode]:
    """Return the entries by `group/name`."""
    store: dict[str, StoredNode] = invocation.state.setdefault("hydra store", {})
    return store


def _get_file(directory: Path, name: str) -> Path:
    return directory / (name if name.endswith((".yaml", ".yml")) else f"{name}.yaml")


def read_node(invocation: Invocation, directory: Path, name: str) -> Any:
    document, stored = invocation.read_document(_get_file(directory, name)), get_store(invocation).get(name)
    return merge_data(stored.document, document or {}) if stored else document


def _list_node_files(invocation: Invocation, directory: Path) -> list[Path]:
    stored = (_get_file(directory, name) for name in get_store(invocation))
    return list(dict.fromkeys([*invocation.repository.list_files("yaml", invocation.consulted), *stored]))


class _Composer:
    def __init__(self, invocation: Invocation, directory: Path, selections: dict[str, Any]) -> None:
        self._invocation, self._directory = invocation, directory
        self.selections = selections  # the option of each group, where it overrides a defaults list
        self.groups: dict[str, Any] = {}  # those that the defaults lists name, with their options
        self._remaining_files = MAX_COMPOSED_FILES

    def compose_file(self, name: str, package: str) -> Any:
        """Return the content of the file `name` and of its defaults, at their packages."""
        file = _get_file(self._directory, name)
        self._remaining_files -= 1
        document = read_node(self._invocation, self._directory, name) if self._remaining_files > 0 else None
        if isinstance(document, list) and package.strip("."):
            return nest_under(package.split("."), document)
        if not isinstance(document, dict):
            return {}
        text = self._invocation.repository.read_text(file)
        document = mark_targets(document, file, text)
        if header := _PACKAGE_HEADER.search(text):
            package = header[1].replace("_global_", "").replace("_group_", package)
        elif not text and (stored := get_store(self._invocation).get(name)):
            package = stored.package.replace("_global_", "").replace("_group_", package)
        own = nest_under(
            package.split("."), {key: item for key, item in document.items() if key != "defaults"}
        )
        defaults = document["defaults"] if isinstance(document.get("defaults"), list) else []
        composed: Any = {}
        for entry in defaults if _SELF in defaults else [*defaults, _SELF]:
            parts = [own] if entry == _SELF else self.compose_entry(entry, posixpath.dirname(name), package)
            for part in parts:
                composed = merge_data(composed, part)
        return composed

    def compose_entry(self, entry: Any, parent_group: str, parent_package: str) -> list[Any]:
        if isinstance(entry, dict) and entry:
            key, options = next(iter(entry.items()))
            keyword, _, key = str(key).rpartition(" ")
            group, _, package = key.partition("@")
        else:
            path, _, package = str(entry).partition("@")
            keyword, (group, options) = "file", posixpath.split(path)
        full_group = posixpath.join(parent_group, group).strip("/")
        if keyword == "override":
            self.selections.setdefault(full_group, options)
            return []
        if keyword != "file":
            options = self.groups[full_group] = self.selections.get(full_group, options)
        package = f"{parent_package}.{package or group.replace('/', '.')}".rpartition("_global_")[2]
        names = options if isinstance(options, list) else [options] * (options is not None)
        return [self.compose_file(posixpath.join(full_group, str(name)), package) for name in names]


def _compose(
    invocation: Invocation, directory: Path, name: str, overrides: Sequence[str]
) -> tuple[Any, dict[str, Any]]:
    """Return the configuration, and the option of each group that it uses."""
    assignments = {
        key.lstrip("+"): parse_assignment(text)
        for key, _, text in (word.partition("=") for word in overrides)
    }
    files = _list_node_files(invocation, directory)
    directories = {file.parent for file in files} - {directory}
    selections = {key: option for key, option in assignments.items() if directory / key in directories}
    composed: Any = {}
    for _ in range(2):  # an `override` entry comes after the entry that it replaces
        composer = _Composer(invocation, directory, selections)
        selection_count, composed = len(selections), composer.compose_file(name, "")
        for group in [group for group in selections if group in assignments and group not in composer.groups]:
            for part in composer.compose_entry({group: None}, "", ""):
                composed = merge_data(composed, part)
        if len(selections) == selection_count:
            break
    for key, value in assignments.items():
        if key not in selections:
            keys, is_deleted = key.lstrip("~").split(".")[:MAX_COMPOSED_FILES], key.startswith("~")
            composed = merge_data(composed, nest_under(keys, None if is_deleted else value))
    composed.pop("hydra", None)
    if sweeper := (composer.groups | selections).get(SWEEPER_GROUP):
        composed.setdefault(SWEEPER_GROUP, sweeper)
    return composed, composer.groups


def _expand_sweep(override: str) -> list[str]:
    """`key=a,b` stands for one run with each value."""
    key, _, text = override.partition("=")
    is_sweep = "," in text and not re.search(r"""[\[({'"]""", text)
    return [f"{key}={value}" for value in text.split(",")] if is_sweep else [override]


def compose_selected(invocation: Invocation, directory: Path, name: str, overrides: Sequence[str]) -> Any:
    """The candidates are the given configuration, and each that differs from it in one group or swept value."""
    sweeps = list(map(_expand_sweep, overrides))
    overrides = [sweep[0] for sweep in sweeps]
    composed, groups = _compose(invocation, directory, name, overrides)
    files = _list_node_files(invocation, directory)
    alternatives = [
        [f"{group}={file.stem}" for file in files if file.parent == directory / group and file.stem != option]
        for group, option in groups.items()
    ]
    changes = [
        change
        for row in zip_longest(*(sweep[1:] for sweep in sweeps), *alternatives)
        for change in row
        if change
    ]
    missing = [
        group[0]
        for group, option in zip(alternatives, groups.values(), strict=True)
        if option == "???" and group
    ]
    documents = [composed] * (not missing) + [
        _compose(invocation, directory, name, [*overrides, *missing, change])[0]
        for change in changes[: MAX_PARSED_CANDIDATES // 3]
    ]
    return invocation.select([(document, document) for document in documents])
