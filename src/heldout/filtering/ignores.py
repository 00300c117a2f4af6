"""Parse `# heldout: ignore` comments."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from heldout.sources import Source

DIRECTIVE = re.compile(r"#\s*heldout:\s*ignore(?:\s*\[([^\]#]*+)\]|(?![\w-]|\s*[\[(]|[\s:=]*[A-Z]+\d))")
# A malformed rule list is reported, and is not treated as a bare `ignore`.
MALFORMED = re.compile(
    r"#\s*heldout:\s*(ignore(?:\s*\[[\s,]*\]|\s*\[[^\]#]*+(?:#.*)?$|\s*\(.*|[\s:=]+[A-Z]+\d.*))"
)


class Ignore(NamedTuple):
    """One rule named in a comment. A bare `ignore` names `ALL`."""

    cell: int | None
    line: int
    selector: str


def find_ignores(source: Source) -> Iterator[Ignore]:
    for cell, lines in source.cells.items():
        if "heldout:" not in (text := "\n".join(lines)):
            continue
        from heldout.sources.magics import TOKEN

        line, counted_offset = 1, 0
        for token in TOKEN.finditer(text):
            if not token[0].startswith("#"):
                continue
            line += text.count("\n", counted_offset, token.start())
            counted_offset = token.start()
            yield from (Ignore(cell, line, malformed.strip()) for malformed in MALFORMED.findall(token[0]))
            for directive in DIRECTIVE.finditer(token[0]):
                selectors = "ALL" if directive[1] is None else directive[1]
                yield from (Ignore(cell, line, selector) for selector in selectors.replace(",", " ").split())
