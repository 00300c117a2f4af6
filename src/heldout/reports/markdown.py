"""GitHub Flavored Markdown, for a job summary or a comment."""

import re
from itertools import zip_longest

from heldout.errors import printable
from heldout.findings import Finding, Report
from heldout.phrases import format_count
from heldout.reports.context import Context
from heldout.reports.full import format_evidence
from heldout.reports.unverified import Group, group_unverified
from heldout.reports.wording import (
    format_headline,
    format_totals,
    list_advice,
    list_notices,
    split_code_spans,
)

# GitHub drops a job summary of more than 1 MiB.
_MAX_BYTES = 900_000
_MAX_LIST_ITEMS = 200
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&#!$]|^[-+=]|(?<=\d)[.)](?=\s|$)")


def render(report: Report, context: Context) -> str:
    context = context._replace(colour=False)
    blocks = [
        "## heldout",
        f"**{_escape_text(format_headline(report))}** {_escape_text(format_totals(report))}",
    ]
    blocks += _format_list(
        "Not analysed",
        [
            f"{_format_code(context.place(problem))}: {_escape_text(problem.message)}"
            for problem in report.problems
        ],
    )
    footer = _format_list("Observed protocol", [_escape_text(line.strip()) for line in report.protocol])
    groups = [_format_group(group, context) for group in group_unverified(report)]
    footer += _format_list("Unverified evaluations", groups)
    footer += _format_list("Notices", list(map(_escape_text, list_notices(report))))

    remaining_bytes = _MAX_BYTES - len("\n\n".join(blocks + footer).encode())
    for shown_count, finding in enumerate(report.findings):
        section = _format_section(finding, context)
        if (remaining_bytes := remaining_bytes - len(section.encode()) - 2) < 0:
            omitted = format_count(len(report.findings) - shown_count, "more finding")
            blocks.append(f"**And {omitted}**, for which a job summary has no room.")
            break
        blocks.append(section)
    return "\n\n".join(blocks + footer) + "\n"


def _format_section(finding: Finding, context: Context) -> str:
    evidence = "\n".join(format_evidence(finding, context))
    fence = _create_fence(evidence, 3)
    blocks = (
        f"### {finding.level} {_escape_text(finding.code)} in {_format_code(context.place(finding.at))}",
        f"**{_escape_text(finding.name)}:** {_escape_text(finding.message)}",
        f"{fence}text\n{evidence}\n{fence}",
        "\n".join(
            f"- **{heading.capitalize()}:** {_escape_text(text)}" for heading, text in list_advice(finding)
        ),
    )
    return "\n\n".join(blocks)


def _format_group(group: Group, context: Context) -> str:
    lines = [_escape_text(group.message)]
    for heading, at, text in group.list_rows(context, can_omit=True):
        content = (
            " ".join(_format_code(part) for part in (context.place(at), text) if part)
            if at
            else _escape_text(text)
        )
        lines.append(f"  - **{heading.capitalize()}:** {content}")
    return "\n".join(lines)


def _format_list(heading: str, items: list[str]) -> list[str]:
    if len(items) > _MAX_LIST_ITEMS:
        items = [*items[:_MAX_LIST_ITEMS], f"and {len(items) - _MAX_LIST_ITEMS:,} more"]
    return [f"### {heading}", "\n".join(f"- {item}" for item in items)] if items else []


def _escape_text(sentence: str) -> str:
    """Keep the code spans of `sentence`, and escape all other markup."""
    parts = []
    for part, is_code in split_code_spans(sentence):
        # GitHub links addresses and mentions even when they are escaped, but not in code.
        words = ["", part] if is_code else re.split(r"(\S*(?:://|www\.|@|#\d)\S*)", part)
        parts += [
            _format_code(word) if index % 2 else _MARKUP.sub(r"\\\g<0>", word)
            for index, word in enumerate(words)
        ]
    parts = list(filter(None, parts))
    # Two spans that touch would read as one longer fence.
    return "".join(
        part + " " * (part.endswith("`") and following.startswith("`"))
        for part, following in zip_longest(parts, parts[1:], fillvalue="")
    )


def _format_code(text: str) -> str:
    text = printable(text)
    fence, padding = _create_fence(text, 1), " " * ("`" in text)
    return f"{fence}{padding}{text}{padding}{fence}"


def _create_fence(text: str, min_length: int) -> str:
    return "`" * max([min_length, *(len(run) + 1 for run in re.findall("`+", text))])
