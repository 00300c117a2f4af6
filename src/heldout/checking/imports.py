"""Scan raw bytes for imports. The scan over-approximates, because a false match costs only time."""

import re

IMPORT = re.compile(rb'import[ \t]*(\((?:#[^\n"]*+|[^()#]++){0,200}+\)|(?:\\\r?\n|[^\n"#;]){1,1000})')
FROM = re.compile(rb"from[\s\\]*([\w.\x80-\xff]+)[\s\\]*$")
RUN_ARGUMENTS = re.compile(rb"%run[ \t]([^\n]{1,1000})")
DOTTED = re.compile(r"[\w.]+|\*")


def imported_names(data: bytes) -> set[str]:
    """`from ..a import b` gives `..a.b`."""
    names: set[str] = set()
    for match in IMPORT.finditer(data):
        prefix = ""
        if origin := FROM.search(data, max(match.start() - 200, 0), match.start()):
            prefix = origin[1].decode(errors="replace")
            prefix += "" if prefix.endswith(".") else "."
        names.update(prefix + name for name in DOTTED.findall(match[1].decode(errors="replace")))
    return names


def find_run_stems(data: bytes) -> set[str]:
    """Return the words that follow `%run`, which include the stem of the file that it runs."""
    arguments = b" ".join(RUN_ARGUMENTS.findall(data)).decode(errors="replace")
    return set(re.findall(r"[\w-]+", arguments))
