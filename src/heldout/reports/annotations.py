"""Shared by the formats for CI services: plain-text messages, and fingerprints that are stable under edits."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator

from heldout.errors import printable
from heldout.findings import Finding, Problem
from heldout.location import Location
from heldout.reports.context import Context
from heldout.reports.identity import create_entry
from heldout.reports.wording import list_advice

PROBLEM_NAME = "not-analysed"


def prefix_cell(at: Location | Problem, message: str) -> str:
    """A service shows a notebook as JSON, so the message has to say which cell is meant."""
    line = f", line {at.line}" if at.line else ""
    return printable(f"Cell {at.cell}{line}: {message}" if at.cell else message)


def format_explanation(finding: Finding, context: Context) -> list[str]:
    """The evidence and the advice, a line each."""
    lines = [f"{context.place(evidence.at)}: {evidence.message}" for evidence in finding.evidence]
    lines += [f"{heading.capitalize()}: {sentence}" for heading, sentence in list_advice(finding)]
    return list(map(printable, lines))


def compute_fingerprints(diagnostics: Iterable[Finding | Problem], context: Context) -> Iterator[str]:
    """Yield a fingerprint for each baseline key. Equal keys are numbered, or a service would merge them."""
    counts: Counter[tuple[str, ...]] = Counter()
    for diagnostic in diagnostics:
        path, *details = create_entry(diagnostic, context.source).key
        key = (context.relative(path), *details)
        counts[key] += 1
        yield hashlib.sha256(json.dumps([*key, counts[key]]).encode()).hexdigest()[:32]
