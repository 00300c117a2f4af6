"""Describe the facts about a variable in Markdown."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from heldout.location import Location
from heldout.reports.wording import split_code_spans
from heldout.server.variables import DataFacts, Facts
from heldout.static.domain.rows import SymbolicRows
from heldout.trace import Fit, Resample, Rows, Step

MAX_LISTED_ITEMS = 5  # of the steps of one value, and of the values of one variable
MAX_PATH_LENGTH = 32
_ROLE_NAMES = {"train": "training", "validation": "validation", "test": "test", None: "held-out"}


def describe_variable(alternatives: Sequence[Facts], path: Path) -> str:
    """`path` is the file of the variable."""
    writer = _Writer(path)
    paragraphs = list(dict.fromkeys("\n".join(writer.describe_facts(facts)) for facts in alternatives))
    if len(paragraphs) > 1:
        return "\n\n".join(["Depending on the call or branch:", *_limit_items(paragraphs, "")])
    return paragraphs[0]


def _limit_items(items: Iterable[str], prefix: str) -> list[str]:
    distinct = list(dict.fromkeys(items))
    omitted_count = len(distinct) - MAX_LISTED_ITEMS
    return [*distinct[:MAX_LISTED_ITEMS], *[f"{prefix}And {omitted_count} more."] * (omitted_count > 0)]


def _shorten_path(path: str) -> str:
    return path if len(path) <= MAX_PATH_LENGTH else f"...{path[-MAX_PATH_LENGTH:]}"


def _format_code(text: str) -> str:
    """The user's text must not end its code span."""
    return f"`{' '.join(text.replace('`', "'").split())}`"


def _format_sentence(sentence: str) -> str:
    return "".join(
        _format_code(part) if is_code else re.sub(r"[^\w\s,.]", r"\\\g<0>", part)
        for part, is_code in split_code_spans(sentence)
    )


class _Writer:
    def __init__(self, path: Path) -> None:
        self._path = str(path)

    def describe_facts(self, facts: Facts) -> list[str]:
        if isinstance(facts, Fit):
            features = facts.features
            heading = f"{_format_code(facts.family)}, {self._describe_fit(facts.at, features.rows)}"
            return [heading, *self._list_steps(features.steps, features.resamples)]
        if isinstance(facts, Step):
            return [f"Transformer, {self._describe_fit(facts.at, facts.rows)}"]
        return self._describe_data(facts)

    def _describe_data(self, facts: DataFacts) -> list[str]:
        verb = "Holds an item or a batch from" if facts.is_item else "Holds"
        lines = [f"{verb} {self._describe_rows(facts.rows, is_held=True)}." if facts.rows else "A statistic."]
        predictions = (
            f"- Output of {_format_code(fit.name)}, {self._describe_fit(fit.at, fit.features.rows)}"
            for fit in sorted(facts.predictors, key=lambda fit: fit.order)
        )
        lines += [*_limit_items(predictions, "- "), *self._list_steps(facts.steps, facts.resamples)]
        if facts.rows and facts.rows.gap:
            lines.append(f"- Tracking stopped: {_format_sentence(facts.rows.gap.to_gap().message)}.")
        return lines

    def _list_steps(self, steps: Iterable[Step], resamples: Iterable[Resample]) -> list[str]:
        events: list[Step | Resample] = [*steps, *resamples]
        lines = (
            f"- Depends on {_format_code(event.what)}, "
            + self._describe_fit(event.at, event.rows, "fitted" if isinstance(event, Step) else "applied")
            for event in sorted(events, key=lambda event: event.order)
        )
        return _limit_items(lines, "- ")

    def _describe_fit(self, at: Location, rows: Rows, verb: str = "fitted") -> str:
        return f"{verb} at {self._format_location(at)} on {self._describe_rows(rows)}."

    def _describe_rows(self, rows: Rows, is_held: bool = False) -> str:
        """Rows that the variable holds come with their split, and others with their name."""
        assert isinstance(rows, SymbolicRows)
        parts = (self._describe_subset(SymbolicRows((subset,)), is_held) for subset in rows.subsets)
        return " and ".join(dict.fromkeys(parts))

    def _describe_subset(self, rows: SymbolicRows, is_held: bool) -> str:
        origin, source = rows.origin, rows.first_source
        file = source.path and _format_code(_shorten_path(source.path))
        if origin.split:
            if origin.is_fold:
                text = f"a fold's **{'training' if origin.role == 'train' else 'held-out'} rows**"
            elif origin.role or origin.set_aside:
                text = f"the **{_ROLE_NAMES[origin.role]} rows**"
            else:
                text = "**one side of a split**"
            name = f" ({_format_code(origin.name)})" if origin.name and not is_held else ""
            split = f", split at {self._format_location(origin.split.at)}" * is_held
            return text + (f" of {file}" if file else "") + name + split
        if rows.gap or not source.is_loaded:
            return "**unknown rows**"
        # A file that is called training data may still be split, so this must not read as the training side.
        data = f"the {_ROLE_NAMES[origin.role]} data" if origin.role else "" if file else "the data"
        location = file or (source.at and f"loaded at {self._format_location(source.at)}")
        return " ".join(filter(None, (f"**{'some' if rows.partitions else 'all'} rows** of", data, location)))

    def _format_location(self, at: Location) -> str:
        file = f"{_format_code(Path(at.path).name)}, " * (at.path != self._path)
        return f"{file}{f'cell {at.cell}, ' if at.cell else ''}line {at.line}"
