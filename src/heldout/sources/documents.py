"""YAML, JSON, TOML and gin files as plain data. No tag, constructor or resolver is executed."""

import json
from functools import cache
from typing import Any

MAX_DOCUMENT_BYTES = 250_000
MAX_DOCUMENT_DEPTH = 32
MAX_DOCUMENT_NODES = 20_000  # after the expansion of aliases
MAX_INTEGER_BITS = 4096  # Python refuses to format a much longer one
FORMATS = {".yaml": "yaml", ".yml": "yaml", ".json": "json", ".toml": "toml", ".gin": "gin"}  # by suffix
UNKNOWN = ...  # replaces a value that only running code could construct


class InvalidDocument(Exception):
    """The text is malformed, or exceeds a limit."""


def parse_document(data: bytes, format_name: str) -> Any:
    if len(data) > MAX_DOCUMENT_BYTES:
        raise InvalidDocument(f"larger than the limit of {MAX_DOCUMENT_BYTES:,} bytes")
    try:
        document = _PARSERS[format_name](data)
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidDocument(f"not valid {format_name.upper()}") from error
    _check_size(document)
    return document


def list_children(node: Any) -> list[Any]:
    return list(node.values()) if isinstance(node, dict) else node if isinstance(node, list) else []


def _check_size(document: Any) -> None:
    """Aliases share their nodes, so parsing is cheap even where the expansion is exponential or cyclic."""
    pending, node_count = [(document, 0)], 0
    while pending:
        node, depth = pending.pop()
        if isinstance(node, int) and node.bit_length() > MAX_INTEGER_BITS:
            raise InvalidDocument(f"holds an integer beyond the limit of {MAX_INTEGER_BITS:,} bits")
        children = list_children(node)
        node_count += len(children)
        _check_limits(depth, node_count)
        pending += [(child, depth + 1) for child in children]


def _check_limits(depth: int, node_count: int) -> None:
    if depth > MAX_DOCUMENT_DEPTH:
        raise InvalidDocument(f"nested more deeply than the limit of {MAX_DOCUMENT_DEPTH} levels")
    if node_count > MAX_DOCUMENT_NODES:
        raise InvalidDocument(f"larger than the limit of {MAX_DOCUMENT_NODES:,} values")


@cache
def _create_yaml_loader() -> Any:
    import yaml

    loader: Any = type("DataLoader", (yaml.CSafeLoader,), {})
    loader.add_constructor(None, lambda loader, node: UNKNOWN)
    loader.add_constructor("tag:yaml.org,2002:python/tuple", loader.construct_sequence)
    loader.add_constructor("tag:yaml.org,2002:timestamp", loader.construct_scalar)
    return loader


def _parse_yaml(data: bytes) -> Any:
    import yaml

    try:
        # The composer recurses, and a merge key copies its alias, so the limits apply to the events first.
        sizes: dict[str | None, int] = {}
        open_nodes: list[tuple[str | None, int]] = []
        node_count = 0
        for event in yaml.parse(data, yaml.CSafeLoader):
            if isinstance(event, yaml.CollectionStartEvent):
                open_nodes.append((event.anchor, node_count))
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, start = open_nodes.pop()
                sizes[anchor] = node_count - start
            node_count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
            _check_limits(len(open_nodes), node_count)
        return yaml.load(data, _create_yaml_loader())
    except (yaml.YAMLError, LookupError, AttributeError) as error:  # a standard tag on the wrong scalar
        raise ValueError from error


def _parse_toml(data: bytes) -> Any:
    import rtoml  # unlike tomllib, it bounds the depth of dotted keys before it builds their tables

    return rtoml.loads(data.decode("utf-8-sig"))


def _parse_gin(data: bytes) -> Any:
    from heldout.sources.gin import parse_bindings

    return parse_bindings(data.decode("utf-8-sig"))


_PARSERS: dict[str, Any] = {"yaml": _parse_yaml, "json": json.loads, "toml": _parse_toml, "gin": _parse_gin}
