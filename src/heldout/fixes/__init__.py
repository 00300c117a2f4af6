"""Automatic fixes. They are planned on the standard `ast`; libcst is imported only to carry one out."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from heldout.findings import Finding
from heldout.libraries import Libraries
from heldout.sources import Source, UnreadableSource, read_bytes, source_from_bytes

if TYPE_CHECKING:
    from heldout.fixes.change import Change
    from heldout.static.facts import Facts

Recheck = Callable[[Source], Sequence[Finding]]

FIXABLE_CODES = frozenset(
    {
        "HO101",
        "HO102",
        "HO103",
        "HO104",
        "HO201",
        "HO202",
        "HO203",
        "HO301",
        "HO302",
        "HO303",
        "HO401",
        "HO404",
    }
)


def mark_fixable(
    findings: Iterable[Finding],
    read: Callable[[Path], Source],
    libraries: Libraries,
    readers: Sequence[Path] = (),
    facts: Facts | None = None,
) -> list[Finding]:
    """The same findings, with `fixable` set where a fix can be planned. `readers` is as for `fix_file`.

    `facts` are those of the analysis that gave the findings. Without them, the files are analysed again.
    """
    findings, read = list(findings), cache(read)
    external_names = collect_identifiers(readers)
    by_file: dict[str, list[Finding]] = {}
    for finding in findings:
        for path in list_fix_paths(finding):
            by_file.setdefault(path, []).append(finding)
    fixable: set[Finding] = set()
    for path, here in by_file.items():
        from heldout.fixes.planning import collect_facts, fixable_among

        with suppress(UnreadableSource):
            facts = facts or collect_facts(map(read, {*map(Path, by_file), *readers[:1]}), libraries, read)
            fixable |= fixable_among(here, read(Path(path)), libraries, facts, external_names)
    return [finding._replace(fixable=finding in fixable) for finding in findings]


def list_fix_paths(finding: Finding) -> list[str]:
    """The files in which a fix may be made: that of the blamed line, of the call that leads to it, or of a split."""
    splits = [evidence.at for evidence in finding.evidence if evidence.stage == "split"]
    locations = [finding.at, *(mistake.mistake_at for mistake in finding.mistakes), *splits]
    return list(dict.fromkeys(at.path for at in locations)) if finding.code in FIXABLE_CODES else []


def collect_identifiers(files: Iterable[Path]) -> set[str]:
    """Every word, also in strings and magics, where a variable can be named too."""
    identifiers: set[str] = set()
    for file in files:
        with suppress(UnreadableSource):
            identifiers |= source_from_bytes(file, read_bytes(file), parse=False).words
    return identifiers


def fix_file(
    path: Path,
    recheck: Recheck,
    libraries: Libraries,
    readers: Collection[Path] = (),
    only: Finding | None = None,
) -> Change:
    """Work out the file's content with every available fix applied, or that of `only`. Nothing is written.

    `recheck` gives the findings that would be reported if the file held the source that it is given.
    It leaves out those that are ignored or not selected, which are then not fixed.
    `readers` are the files that import or run this one. Raises `UnreadableSource`.
    """
    from heldout.fixes.fixing import fix

    return fix(path.absolute(), recheck, libraries, readers, only)


def add_ignores(path: Path, findings: Iterable[Finding]) -> Change:
    """Work out the file's content with these findings silenced by comments. Nothing is written."""
    from heldout.fixes.ignoring import silence

    return silence(path.absolute(), findings)
