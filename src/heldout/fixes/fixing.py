"""Apply a file's fixes in rounds, and keep each only if a new check confirms it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from heldout.findings import Finding
from heldout.fixes import Recheck, collect_identifiers, list_fix_paths
from heldout.fixes.batching import Fix, independent_fixes
from heldout.fixes.change import Change
from heldout.fixes.edits import NoFix
from heldout.fixes.program import Program
from heldout.fixes.rewriting import rewrite
from heldout.fixes.saving import with_cells
from heldout.fixes.verification import Coverage, measure_coverage
from heldout.libraries import Libraries
from heldout.sources import Source, UnreadableSource, read_bytes, read_source, source_from_bytes
from heldout.static.facts import Facts

Key = tuple[str, str, int | None, str]


class _Version(NamedTuple):
    data: bytes
    source: Source
    findings: Sequence[Finding]
    coverage: Coverage
    facts: Facts

    def key(self, finding: Finding) -> Key:
        """What stays the same when lines move."""
        here = (at for at in (finding.at, finding.mistake_at) if at.path == str(self.source.path))
        text = "".join(self.source.line(at.cell, at.line) for at in here)
        return finding.code, finding.at.path, finding.at.cell, text

    def keys(self, findings: Iterable[Finding]) -> Counter[Key]:
        return Counter(self.key(finding) for finding in findings if finding.level != "note")


def fix(
    path: Path, recheck: Recheck, libraries: Libraries, readers: Collection[Path], only: Finding | None
) -> Change:
    read_module, external_names = cache(read_source), collect_identifiers(readers)
    programs = []
    for reader in readers:
        with suppress(UnreadableSource):
            programs.append(read_module(reader))

    def check_version(data: bytes) -> _Version:
        source = source_from_bytes(path, data)
        facts = Facts()
        coverage = measure_coverage(
            [source, *programs], libraries, lambda file: source if file == path else read_module(file), facts
        )
        mistakes = [mistake for finding in recheck(source) for mistake in finding.mistakes]
        return _Version(data, source, mistakes, coverage, facts)

    original = read_bytes(path)
    version = check_version(original)
    fixed: list[Finding] = []
    refused: set[Key] = set()
    batch_size = len(version.findings)  # fixes in a round
    while True:  # each round removes a finding or refuses one, so this ends
        here = (
            one
            for one in version.findings
            if str(path) in list_fix_paths(one) and version.key(one) not in refused
        )
        if only:
            here = (
                one
                for one in here
                if not fixed and (one.code, one.mistake_at) == (only.code, only.mistake_at)
            )
        batch = list(
            islice(
                independent_fixes(Program(version.source, libraries, version.facts, external_names), here),
                batch_size,
            )
        )
        if not batch:
            return Change(path, original, version.data, tuple(fixed))
        while not (confirmed := _verify_batch(version, batch, check_version)) and len(batch) > 1:
            batch_size = len(batch) // 2
            del batch[batch_size:]
        if confirmed:
            fixed += [one.finding for one in batch]
            version, batch_size = confirmed, batch_size * 2
        else:
            refused.add(version.key(batch[0].finding))


def _verify_batch(
    before: _Version, batch: list[Fix], check_version: Callable[[bytes], _Version]
) -> _Version | None:
    """The file with these fixes, if their findings are gone, no other is new, and the rows are still traced."""
    try:
        data = with_cells(before.data, rewrite(before.source, [edit for one in batch for edit in one.edits]))
        after = check_version(data)
    except NoFix, UnreadableSource, UnicodeError:
        return None
    if len(after.source.problems) > len(before.source.problems) or not after.coverage.is_at_least(
        before.coverage
    ):
        return None
    expected = before.keys(before.findings) - before.keys(one.finding for one in batch)
    remaining = after.keys(after.findings)
    if len(batch) == 1:  # it may reword another finding's line; among several, one could cover for another
        return after if _codes(remaining) <= _codes(expected) else None
    return after if remaining <= expected else None


def _codes(keys: Counter[Key]) -> Counter[str]:
    return Counter(code for code, *_ in keys.elements())
