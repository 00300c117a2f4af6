"""OmegaConf's merging and interpolation, on plain data. No resolver is executed."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from heldout.sources.documents import MAX_DOCUMENT_DEPTH, MAX_DOCUMENT_NODES, UNKNOWN
from heldout.static.interpreter.values import MAX_STRING_LENGTH

MISSING = "???"
_INNERMOST = re.compile(r"\$\{([^${}]*)\}")
_WORKING_DIRECTORY = ("hydra:runtime.cwd", "oc.env:PWD", "oc.env:PROJECT_ROOT")

type KeyPath = tuple[Any, ...]


def merge_data(base: Any, added: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(added, dict)):
        return base if added == MISSING else added
    return base | {key: merge_data(base[key], item) if key in base else item for key, item in added.items()}


def nest_under(keys: Iterable[str], data: Any) -> Any:
    for key in reversed([key for key in keys if key]):
        data = {key: data}
    return data


def is_template(data: Any) -> bool:
    return isinstance(data, str) and (data == MISSING or "${" in data)


def resolve_interpolations(root: Any, read_variable: Callable[[str], str | None]) -> Any:
    """A reference that is missing, cyclic or past a limit becomes unknown."""
    return _Resolver(root, read_variable).resolve(root, (), 0)


class _Resolver:
    def __init__(self, root: Any, read_variable: Callable[[str], str | None]) -> None:
        self._root, self._read_variable, self._remaining_nodes = root, read_variable, MAX_DOCUMENT_NODES

    def resolve(self, node: Any, path: KeyPath, depth: int) -> Any:
        self._remaining_nodes -= 1
        if depth > MAX_DOCUMENT_DEPTH or self._remaining_nodes < 0 or node == MISSING:
            return UNKNOWN
        if isinstance(node, dict):
            return {key: self.resolve(child, (*path, key), depth + 1) for key, child in node.items()}
        if isinstance(node, list):
            return [self.resolve(child, (*path, index), depth + 1) for index, child in enumerate(node)]
        while isinstance(node, str) and (match := _INNERMOST.search(node)):
            value = self._look_up(match[1].strip(), path, depth + 1)
            if match[0] == node:
                return value
            if not isinstance(value, str | int | float) or len(node) > MAX_STRING_LENGTH:
                return UNKNOWN
            node = f"{node[: match.start()]}{value}{node[match.end() :]}"
        return node

    def _look_up(self, reference: str, path: KeyPath, depth: int) -> Any:
        if reference in _WORKING_DIRECTORY:
            return "."
        if reference.startswith(("oc.env:", "env:")):
            name, comma, default = reference.partition(":")[2].partition(",")
            return self._read_variable(name.strip()) or (default.strip(" '\"") if comma else UNKNOWN)
        if ":" in reference:
            return UNKNOWN
        level = len(reference) - len(reference.lstrip("."))
        keys = [*(path[:-level] if level else ()), *re.findall(r"[^.\[\]]+", reference)]
        node, found = self._root, tuple[Any, ...]()
        for key in keys:
            if isinstance(node, str):
                node = self.resolve(node, found, depth + 1)
            if isinstance(node, list) and re.fullmatch(r"\d{1,9}", str(key)):
                key = int(key)
                node = node[key] if key < len(node) else UNKNOWN
            else:
                node = node.get(key, UNKNOWN) if isinstance(node, dict) else UNKNOWN
            found = (*found, key)
        return self.resolve(node, found, depth)
