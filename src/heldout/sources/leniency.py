"""Repair Python 2 `print` statements and non-ASCII spaces, without changing any column."""

import re

_PRINT_STATEMENT = re.compile(r"((?:^|[:;])\s*)(print(?:\s*>>|(?=\s+[^\s=(.,)]|[\"'])))")
_PASTED_SPACES = str.maketrans("\u00a0\u2002\u2003\u2009\u202f\u3000", " " * 6)


def convert_to_python_3(line: str) -> str:
    """`print a, b` becomes the tuple `0,    a, b`, so what it prints is still evaluated."""
    line = line.translate(_PASTED_SPACES)
    if "print" in line:
        line = _PRINT_STATEMENT.sub(lambda match: match[1] + "0,".ljust(len(match[2])), line)
    return line
