"""Add `# heldout: ignore[...]` comments."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import libcst as cst

from heldout.filtering.ignores import DIRECTIVE
from heldout.findings import Finding
from heldout.fixes.change import Change
from heldout.fixes.edits import NoFix, require
from heldout.fixes.fragments import Fragment, Fragments, parse_statements, parses_to
from heldout.fixes.rewriting import FragmentRewriter, with_fragments
from heldout.fixes.saving import with_cells
from heldout.sources import read_bytes, source_from_bytes


def silence(path: Path, findings: Iterable[Finding]) -> Change:
    data = read_bytes(path)
    source = source_from_bytes(path, data)
    fragments = Fragments(source, joins_statements=True)
    by_fragment: dict[Fragment, list[Finding]] = {}
    for mistake in (mistake for finding in findings for mistake in finding.mistakes):
        if mistake.mistake_at.path == str(path):
            with suppress(NoFix):
                by_fragment.setdefault(fragments.at(mistake.mistake_at), []).append(mistake)

    rewritten = {}
    silenced: list[Finding] = []
    for fragment, waiting in by_fragment.items():
        commenter = _Commenter(fragment, waiting)
        with suppress(NoFix):
            lines = commenter.run(source)
            require(parses_to(lines, parse_statements(fragment.lines(source))), "the code would change")
            rewritten[fragment] = lines
            silenced += commenter.silenced
    after = with_cells(data, with_fragments(source, rewritten)) if silenced else data
    return Change(path, data, after, tuple(silenced))


class _Commenter(FragmentRewriter):
    """A line that ends in a backslash or inside a string has no place for a comment, and gets none."""

    def __init__(self, fragment: Fragment, findings: list[Finding]) -> None:
        super().__init__(fragment)
        self.by_line: dict[int, list[Finding]] = {}
        for finding in findings:
            at = finding.mistake_at
            for line in {at.line, at.end_line or at.line}:
                self.by_line.setdefault(line, []).append(finding)
        self.silenced: dict[Finding, None] = {}

    # Whitespace in a replacement field is part of the output of `{value=}`, and of a template's expression.
    def visit_FormattedString(self, node: cst.FormattedString) -> bool:
        return False

    def visit_TemplatedString(self, node: cst.TemplatedString) -> bool:
        return False

    def leave_TrailingWhitespace(
        self, original_node: cst.TrailingWhitespace, updated_node: cst.TrailingWhitespace
    ) -> cst.TrailingWhitespace:
        line = self.span(original_node.newline)[0]
        here = [finding for finding in self.by_line.get(line, ()) if finding not in self.silenced]
        if not here:
            return updated_node
        self.silenced |= dict.fromkeys(here)
        old = updated_node.comment
        comment = cst.Comment(_with_codes(old.value if old else "", {finding.code for finding in here}))
        gap = updated_node.whitespace if old else cst.SimpleWhitespace("  ")
        return updated_node.with_changes(whitespace=gap, comment=comment)


def _with_codes(comment: str, codes: set[str]) -> str:
    if (listed := DIRECTIVE.search(comment)) and listed[1] is not None:
        merged = ", ".join(sorted(codes.union(re.findall(r"[\w-]+", listed[1]))))
        return comment[: listed.start(1)] + merged + comment[listed.end(1) :]
    return f"{comment.rstrip()}  # heldout: ignore[{', '.join(sorted(codes))}]".lstrip()
