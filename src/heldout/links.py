"""How programs depend on one another through files.

In a path, `*` stands for an unknown piece, and a leading `<model>` for an option whose name says "model".
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

MAX_WRITERS = 4  # that are analysed as alternatives for one file
TRACKED_SCORES = "mlruns/metrics"  # stands for MLflow's store, whose readers choose without scoring anything


class Output(NamedTuple):
    path: str  # ends in a slash for a directory that gets one file for each row
    is_top_level: bool  # False if only a function that nothing calls writes it
    is_rewrite: bool  # the same run also reads the path
    holds_model: bool
    holds_data: bool  # rows, or a value that was learned or chosen; False for settings and reports


class FileUse(NamedTuple):
    """The paths that one program reads without having written them, and those that it writes."""

    inputs: tuple[str, ...] = ()
    outputs: tuple[Output, ...] = ()
    model_inputs: tuple[str, ...] = ()  # the inputs that give a model which is then evaluated
    effort: int = 0  # of its analysis, in statements or branches


class Link(NamedTuple):
    """The program `reader` reads as `path` what the program `writer` writes."""

    reader: str
    path: str
    writer: str
    output: Output
    is_exact: bool  # False if the file's name is known only in part


def remove_ambiguous(links: Sequence[Link]) -> list[Link]:
    """Return the `links` of the files that have at most `MAX_WRITERS` writers. A directory may have any number."""
    counts = Counter((link.reader, link.path) for link in links if not link.output.path.endswith("/"))
    return [link for link in links if counts[link.reader, link.path] <= MAX_WRITERS]


def get_listed_directory(path: str) -> str:
    """Return the part of a normalized path that precedes its trailing patterns: `a/b` for `a/b/*/*.png`."""
    parts = path.rstrip("/").split("/")
    while parts and "*" in parts[-1]:
        parts.pop()
    return "/".join(parts)
