"""What git ignores, and what it tracks in spite of an ignore pattern."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from heldout.patterns import compile_patterns

GIT_TIMEOUT_SECONDS = 30
# A git hook exports these for its own repository, which need not be the one that is queried.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")

_PLAIN_PREFIX = re.compile(r"!?([^\[\\]*)")  # of a pattern: up to a character class or an escape

# A directory, and the patterns that apply below it, each after a text that every matching path contains.
type GitIgnore = tuple[Path, tuple[tuple[str, str], ...]]


def find_repository(directory: Path) -> Path | None:
    return next((root for root in (directory, *directory.parents) if os.path.exists(root / ".git")), None)


def read_parent_gitignores(directory: Path) -> list[GitIgnore]:
    """Return the ignore files above `directory` in its repository, outermost first."""
    repository = find_repository(directory)
    parents = [parent for parent in directory.parents if repository and parent.is_relative_to(repository)]
    return [gitignore for parent in reversed(parents) for gitignore in read_gitignores(parent)]


def read_gitignores(directory: Path) -> Iterator[GitIgnore]:
    for file in (directory / ".git/info/exclude", directory / ".gitignore"):
        if os.path.isfile(file) and os.access(file, os.R_OK):
            lines = file.read_text("utf-8-sig", "surrogateescape").splitlines()
            patterns = (line for line in lines if line.strip() and not line.startswith("#"))
            yield directory, tuple((_find_required_text(pattern), pattern) for pattern in patterns)


def _find_required_text(pattern: str) -> str:
    return max(re.split(r"[*?/\s]", _PLAIN_PREFIX.findall(pattern)[0]), key=len)


@cache
def _is_valid(pattern: str) -> bool:
    """git skips a line that is not a valid pattern."""
    try:
        return bool(compile_patterns((pattern,)))
    except ValueError:
        return False


def is_ignored(gitignores: Sequence[GitIgnore], path: Path, is_directory: bool) -> bool:
    for directory, patterns in reversed(gitignores):
        relative_path = path.relative_to(directory).as_posix() + "/" * is_directory
        # Compiling and trying all patterns of a usual `.gitignore` would take a fifth of a commit hook.
        candidates = tuple(
            pattern for text, pattern in patterns if text in relative_path and _is_valid(pattern)
        )
        if (
            candidates
            and (is_match := compile_patterns(candidates).check_file(relative_path).include) is not None
        ):
            return is_match
    return False


def list_tracked_paths(repository: Path, suffixes: Sequence[str]) -> set[Path]:
    """Return the tracked files with these `suffixes`, and their directories. Empty if git fails."""
    import subprocess

    # `core.fsmonitor` names a program that the repository's configuration would make git run.
    command = [
        "git",
        "-C",
        str(repository),
        "-c",
        "core.fsmonitor=",
        "ls-files",
        "-z",
        "--recurse-submodules",
    ]
    environment = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    try:
        result = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=environment,
            timeout=GIT_TIMEOUT_SECONDS,
        )
    except OSError, subprocess.TimeoutExpired:
        return set()
    names = os.fsdecode(result.stdout).split("\0")
    files = {repository / name for name in names if name.lower().endswith(tuple(suffixes))}
    directories = {file.parent for file in files}
    return files.union(directories, *(directory.parents for directory in directories))
