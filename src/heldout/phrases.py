"""Format the counts, scores and lists of names that appear in messages."""

from collections.abc import Sequence

_MAX_LISTED_NAMES = 10


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_score(score: float) -> str:
    """Return at least three significant digits. A large score gets no exponent."""
    return f"{score:.0f}" if abs(score) >= 100 else f"{score:.3g}"


def format_name_list(names: Sequence[str]) -> str:
    """Return the first names in backticks, and the number of the others."""
    listed = ", ".join(f"`{name}`" for name in names[:_MAX_LISTED_NAMES])
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return f"{listed} and {omitted_count:,} more" if omitted_count > 0 else listed
