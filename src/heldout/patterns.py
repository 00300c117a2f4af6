"""File patterns, which everywhere follow the syntax of `.gitignore`."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from heldout.errors import UsageError

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


@cache
def compile_patterns(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    """Raises `ValueError` for an invalid pattern."""
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(patterns)
    except re.PatternError as error:  # a reversed range of characters, such as `[z-a]`
        raise ValueError(f"{error.msg} in one of {patterns!r}") from error


def matches_any(patterns: Sequence[str], path: Path, root: Path, is_directory: bool = False) -> bool:
    if not patterns:
        return False
    try:
        spec = compile_patterns(tuple(anchor_pattern(pattern, root) for pattern in patterns))
    except ValueError as error:
        raise UsageError(f"wrong file pattern: {error}") from error
    relative = path.relative_to(root) if path.is_relative_to(root) else path
    return spec.match_file(relative.as_posix() + "/" * is_directory)


def anchor_pattern(pattern: str, root: Path) -> str:
    """Convert `./old` and absolute paths to patterns that are anchored at `root`."""
    for prefix in ("./", f"{root.as_posix()}/"):
        if pattern.startswith(prefix):
            return "/" + pattern.removeprefix(prefix)
    return pattern
