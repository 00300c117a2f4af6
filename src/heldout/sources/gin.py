"""The bindings of a gin file, as plain data."""

import ast
import re
import warnings
from collections.abc import Iterator
from typing import Any

INCLUDE_PREFIX = "include "  # of the key of an included file
REFERENCE_PREFIX = "\x01"  # of a string that stands for `@function` or `%macro`
_TOKEN = re.compile(r"""'(?:[^'\\\n]|\\.)*+'?|"(?:[^"\\\n]|\\.)*+"?|#[^\n]*|[@%][\w./]+(?:\(\))?|\\\n|.|\n""")
_BINDING = re.compile(r"(\s*+)([\w./]++)\s*+(?:=(.*)|(:)\s*)", re.DOTALL)


def _split_statements(text: str) -> Iterator[str]:
    pieces, depth = list[str](), 0
    for token in _TOKEN.findall(text + "\n"):
        depth += (token in "([{") - (token in ")]}")
        if token == "\n" and depth <= 0:
            yield "".join(pieces)
            pieces, depth = [], 0
        elif token[0] in "@%":
            pieces.append(repr(REFERENCE_PREFIX + token))
        elif token[0] != "#" and token != "\\\n":
            pieces.append(token)


def _replace_tuples(data: Any) -> Any:
    if isinstance(data, dict):
        return {str(key): _replace_tuples(item) for key, item in data.items()}
    return list(map(_replace_tuples, data)) if isinstance(data, list | tuple) else data


def _parse_value(text: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return _replace_tuples(ast.literal_eval(text.strip()))
    except SyntaxError, ValueError, TypeError, MemoryError:
        return ...


def parse_bindings(text: str) -> dict[str, Any]:
    bindings, block = dict[str, Any](), ""
    for statement in _split_statements(text.replace("\r\n", "\n")):
        if statement.startswith(INCLUDE_PREFIX):
            bindings[statement] = _parse_value(statement.removeprefix(INCLUDE_PREFIX))
        elif match := _BINDING.fullmatch(statement):
            indentation, key, value, colon = match.groups()
            block = f"{key}." if colon else block if indentation else ""
            if not colon:
                bindings.pop(block + key, None)  # it follows the files that were included in between
                bindings[block + key] = _parse_value(value)
    return bindings
