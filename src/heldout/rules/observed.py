"""Shared by the rules whose observations come from a run or from data files."""

from collections.abc import Sequence

from heldout.rules.protocol import Protocol
from heldout.trace import Fit


def describe_training_rows(protocol: Protocol, fit: Fit) -> str:
    if protocol.trace.seen_by == "data":
        return f"rows of `{fit.features.name}`"
    return f"rows that `{fit.name}` is trained on"


def get_causes(protocol: Protocol, fit: Fit) -> tuple[Fit, ...]:
    """A run blames one line once. In data files, each rule lists other rows to remove, so none hides another."""
    return () if protocol.trace.seen_by == "data" else (fit,)


def format_names(names: Sequence[str]) -> str:
    *first, last = (f"`{name}`" for name in names)
    return f"{', '.join(first)} and {last}" if first else last
