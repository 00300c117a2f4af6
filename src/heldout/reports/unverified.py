"""Unverified evaluations, grouped by their cause, as every format presents them."""

from collections.abc import Iterator
from typing import NamedTuple

from heldout.errors import printable
from heldout.findings import UNVERIFIED, Finding, Level, Report, Verdict
from heldout.location import Location
from heldout.phrases import format_count
from heldout.reports.context import Context
from heldout.reports.excerpts import get_source_line

MAX_LISTED_EVALUATIONS = 5  # of one group
JSON_HINT = "which `--output-format json` lists"


class Row(NamedTuple):
    """One line of a group's description: source code at a location, or else a sentence."""

    heading: str
    at: Location | None
    text: str


class Group(NamedTuple):
    reason: str
    remedy: str
    stopped_at: Location | None  # None if tracking stopped at each evaluation itself
    verdicts: list[Verdict]

    @property
    def at(self) -> Location:
        return self.verdicts[0].at

    @property
    def is_failure(self) -> bool:
        return self.verdicts[0].is_failure

    @property
    def level(self) -> Level:
        return "error" if self.is_failure else "note"

    @property
    def message(self) -> str:
        evaluation_count = len(self.verdicts)
        return self.reason + f" ({format_count(evaluation_count, 'evaluation')})" * (evaluation_count > 1)

    def to_finding(self) -> Finding:
        """Return the group in the form that fingerprints and SARIF rules are derived from."""
        return Finding(UNVERIFIED, UNVERIFIED, self.level, self.at, self.message, "", "", self.remedy)

    def list_rows(self, context: Context, can_omit: bool = False) -> Iterator[Row]:
        """Failures are listed in full, since the user has to act on each, unless `can_omit` is set."""
        listed = self.verdicts if self.is_failure and not can_omit else self.verdicts[:MAX_LISTED_EVALUATIONS]
        for verdict in listed:
            yield Row("evaluation", verdict.at, get_source_line(verdict.at, context))
        if omitted_count := len(self.verdicts) - len(listed):
            yield Row("evaluation", None, f"{omitted_count:,} more, {JSON_HINT}")
        if self.stopped_at:
            yield Row("stopped at", self.stopped_at, get_source_line(self.stopped_at, context))
        else:
            yield Row("stopped at", None, "the evaluation itself")
        if self.remedy:
            yield Row("help", None, self.remedy)

    def describe(self, context: Context) -> list[str]:
        """Return the rows as plain text."""
        return [
            printable(f"{heading.capitalize()}: " + ": ".join(filter(None, (at and context.place(at), text))))
            for heading, at, text in self.list_rows(context)
        ]


def group_unverified(report: Report, per_file: bool = False) -> list[Group]:
    """Group what is not excused: failures first, then larger groups. An annotation needs `per_file`."""
    groups: dict[object, Group] = {}
    for verdict in report.verdicts:
        if verdict.is_open:
            stopped_at = None if verdict.stopped_at == verdict.at else verdict.stopped_at
            group = Group(verdict.reason or "", verdict.remedy or "", stopped_at, [])
            key = group[:3], verdict.is_failure, per_file and verdict.at.path
            groups.setdefault(key, group).verdicts.append(verdict)
    return sorted(groups.values(), key=lambda group: (not group.is_failure, -len(group.verdicts)))


def limit_groups(groups: list[Group], max_groups: int) -> tuple[list[Group], str]:
    """Return the groups to show, which include every failure, and a sentence on the others or ""."""
    shown_count = max(max_groups, sum(group.is_failure for group in groups))
    omitted_count = sum(len(group.verdicts) for group in groups[shown_count:])
    remark = f"And {format_count(omitted_count, 'more unverified evaluation')}, {JSON_HINT}."
    return groups[:shown_count], remark if omitted_count else ""
