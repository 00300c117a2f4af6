"""Usage errors and internal errors."""

import os
from collections.abc import Iterable

INTERNAL_ERROR = "internal error"


class UsageError(Exception):
    """A wrong flag, path, setting, plugin or baseline. The message names it; the exit status is 2."""


def describe(error: Exception) -> str:
    """Return the message for an exception in heldout or in a plugin."""
    if os.environ.get("HELDOUT_DEBUG"):
        raise error
    return f"{INTERNAL_ERROR}: {error!r}. HELDOUT_DEBUG=1 shows the traceback."


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    matches = get_close_matches(name, list(known), n=1)
    return f"unknown {kind} {name!r}" + (f"; did you mean {matches[0]!r}?" if matches else "")


def printable(text: str) -> str:
    """Escape control characters, so that a file name or a line of code cannot control a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def format_error(error: Exception) -> str:
    message = str(error) if isinstance(error, UsageError | OSError) else describe(error)
    return f"heldout: {printable(message)}"
