"""Code actions: the fix of a finding, and an ignore comment."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types

from heldout.checking import check_paths
from heldout.checking.fixing import compute_fix
from heldout.checking.readers import ReaderIndex
from heldout.findings import UNVERIFIED, Finding
from heldout.fixes import add_ignores, list_fix_paths
from heldout.fixes.change import Change
from heldout.server.buffers import NOTEBOOK_SUFFIX
from heldout.server.diagnostics import Annotation
from heldout.server.positions import Locator
from heldout.server.protocol import split_lines
from heldout.settings import SettingsFinder
from heldout.sources import source_from_bytes


class ActionRefused(Exception):
    """The message tells the user why there is no edit."""


class Action(NamedTuple):
    title: str
    finding: Finding
    is_fix: bool = False

    @property
    def key(self) -> str:
        """Identifies the action when the client asks for its edit."""
        return ascii((self.finding.code, self.finding.at, self.finding.mistake_at, self.is_fix))


def list_actions(annotation: Annotation, path: Path) -> Iterator[Action]:
    """`path` is the file of `annotation`."""
    if not (finding := annotation.finding):
        return
    if finding.fixable:
        yield Action(f"heldout: fix {finding.code} (changes the scores)", finding, is_fix=True)
    subject = "this unverified evaluation" if finding.code == UNVERIFIED else finding.code
    if finding.at.path == str(path):
        # A comment on the blamed line also silences each call that leads to it.
        yield Action(f"heldout: ignore {subject} on this line", finding._replace(call=None, combined=()))
    elif finding.mistake_at.path == str(path):
        yield Action(f"heldout: ignore {subject} for this call", finding)


def compute_edits(
    action: Action, finder: SettingsFinder, use_cache: bool, locator: Locator
) -> list[types.TextDocumentEdit]:
    finding = action.finding
    if action.is_fix:
        change = _compute_first_fix(finding, finder, use_cache)
    else:
        change = add_ignores(Path(finding.mistake_at.path), [finding])
        if not change.findings:
            raise ActionRefused("This line cannot take a comment.")
    document = locator.documents.get(change.path)
    if document and document.is_half_typed:
        raise ActionRefused(f"The fix changes {change.path.name}, which has a syntax error.")
    if not document and change.path.suffix == NOTEBOOK_SUFFIX:
        raise ActionRefused(f"The fix changes {change.path.name}, which must be open.")
    return list(_convert_change(change, locator))


def _compute_first_fix(finding: Finding, finder: SettingsFinder, use_cache: bool) -> Change:
    for path in map(Path, list_fix_paths(finding)):
        checked = check_paths([path], finder, use_cache, is_parallel=False)
        if path in checked.outcomes:  # it is not excluded
            change = compute_fix(path, checked, finder, ReaderIndex(checked.outcomes), finding)
            if change.findings:
                return change
    raise ActionRefused(
        f"The fix for {finding.code} was withdrawn, because the check of the rewritten code did not confirm it."
    )


def _convert_change(change: Change, locator: Locator) -> Iterator[types.TextDocumentEdit]:
    before, after = (
        source_from_bytes(change.path, data, parse=False).cells for data in (change.before, change.after)
    )
    for number in before:
        if before[number] == after[number]:
            continue
        positions = locator.get_positions(str(change.path), number)
        line_end = "\r\n" if "\r\n" in positions.cell.text else "\n"
        old_lines, new_lines = (split_lines(line_end.join(cells[number])) for cells in (before, after))
        opcodes = SequenceMatcher(None, old_lines, new_lines).get_opcodes()
        edits: list[types.TextEdit | types.AnnotatedTextEdit | types.SnippetTextEdit] = [
            types.TextEdit(
                types.Range(positions.find_line_start(start), positions.find_line_start(end)),
                "".join(new_lines[new_start:new_end]),
            )
            for tag, start, end, new_start, new_end in opcodes
            if tag != "equal"
        ]
        identifier = types.OptionalVersionedTextDocumentIdentifier(positions.cell.uri, positions.cell.version)
        yield types.TextDocumentEdit(identifier, edits)
