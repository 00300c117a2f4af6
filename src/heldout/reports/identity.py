"""Identify a finding by its file, rule and source text, for baselines and for the fingerprints of CI reports."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from heldout.findings import UNVERIFIED, Finding, Problem, Verdict
from heldout.reports.context import SourceText
from heldout.sources.magics import TOKEN

PROBLEM = "problem"  # replaces the rule code for a file or cell that does not parse
MAX_TEXT_LENGTH = 200
FORMATTING_CHARACTERS = re.compile(r"""[\s'"]""")


class Entry(NamedTuple):
    path: str  # absolute here; in the file, relative to the baseline
    code: str
    text: str
    via: str = ""  # if `text` is a call: the blamed line that it leads to

    @property
    def key(self) -> tuple[str, ...]:
        texts = (self.text, self.via) if self.via else (self.text,)
        return self.path, self.code, *(FORMATTING_CHARACTERS.sub("", text) for text in texts)


def create_entry(
    diagnostic: Finding | Problem | Verdict, source: Callable[[str], SourceText | None]
) -> Entry:
    """A reader keeps entries whose code it does not know, so a new code needs no new `VERSION`."""
    at = diagnostic if isinstance(diagnostic, Problem) else diagnostic.at
    code = (
        diagnostic.code
        if isinstance(diagnostic, Finding)
        else PROBLEM
        if isinstance(diagnostic, Problem)
        else UNVERIFIED
    )
    if isinstance(diagnostic, Finding) and diagnostic.is_about_files:
        return Entry(at.path, code, ", ".join(diagnostic.columns)[:MAX_TEXT_LENGTH])
    file = source(at.path)
    return Entry(at.path, code, _extract_code(file.line(at.cell, at.line or 0) if file else ""))


def create_mistake_entry(mistake: Finding, source: Callable[[str], SourceText | None]) -> Entry:
    """Return the entry of one of a finding's `mistakes`, which is at its call if it has one."""
    entry = create_entry(mistake, source)
    if mistake.call is None:
        return entry
    return create_entry(mistake._replace(at=mistake.call.at), source)._replace(via=entry.text)


def _extract_code(line: str) -> str:
    return TOKEN.sub(lambda token: "" if token[0].startswith("#") else token[0], line).strip()[
        :MAX_TEXT_LENGTH
    ]


def has_matching_line(entry: Entry, lines: Iterable[str]) -> bool:
    return FORMATTING_CHARACTERS.sub("", entry.text) in (
        FORMATTING_CHARACTERS.sub("", _extract_code(line)) for line in lines
    )
