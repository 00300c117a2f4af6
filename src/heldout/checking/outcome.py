"""The results of analysing one file, and of a whole check."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from heldout.diagrams import Diagram
from heldout.filtering.ignores import Ignore
from heldout.findings import Evidence, Finding, Problem, Report, Verdict
from heldout.links import FileUse, Link, Output
from heldout.location import Location
from heldout.sources import SkippedCell


class Job(NamedTuple):
    """A program to check, alone or after the stages that write its inputs."""

    path: Path
    links: tuple[Link, ...] = ()
    covered_lines: tuple[int, ...] = ()  # of the functions that a script's analysis has covered


class Outcome(NamedTuple):
    findings: tuple[Finding, ...] = ()  # of every rule; some may lie in imported modules
    problems: tuple[Problem, ...] = ()  # some may lie in imported modules
    verdicts: tuple[Verdict, ...] = ()
    assumed_disjoint: tuple[str, ...] = ()
    skipped_cells: tuple[SkippedCell, ...] = ()
    ignores: tuple[Ignore, ...] = ()
    consulted: tuple[str, ...] = ()  # the project files that were read, or looked for and missing
    readable: bool = False
    skipped: bool = False  # a notebook in another language, or a template
    inert_imports: Sequence[str] | None = None  # if analysis was skipped: the imports that this depends on
    file_use: FileUse = FileUse()
    inherited: tuple[tuple[str, tuple[Location, ...]], ...] = ()  # the evaluations of each earlier stage
    covered: tuple[tuple[str, tuple[int, ...]], ...] = ()  # the lines of those functions, by imported module
    diagram: Diagram | None = None  # made on request, and never cached


class Checked(NamedTuple):
    report: Report  # before selection, ignores and the baseline
    ignores: Mapping[str, Sequence[Ignore]]  # for each requested file that is Python
    outcomes: Mapping[Path, Outcome]  # of those files and of their importers


def decode_outcome(data: list[Any]) -> Outcome:
    """JSON keeps a named tuple as a list."""
    findings, problems, verdicts, assumed_disjoint, skipped_cells, ignores, consulted, *rest = data
    *flags, (inputs, outputs, models, effort), inherited, covered, _ = rest
    return Outcome(
        tuple(_decode_finding(Finding(*fields)) for fields in findings),
        tuple(Problem(*fields) for fields in problems),
        tuple(_decode_verdict(Verdict(*fields)) for fields in verdicts),
        tuple(assumed_disjoint),
        tuple(SkippedCell(*fields) for fields in skipped_cells),
        tuple(Ignore(*fields) for fields in ignores),
        tuple(consulted),
        *flags,
    )._replace(
        file_use=FileUse(tuple(inputs), tuple(Output(*fields) for fields in outputs), tuple(models), effort),
        inherited=tuple((program, tuple(Location(*at) for at in scored)) for program, scored in inherited),
        covered=tuple((module, tuple(lines)) for module, lines in covered),
    )


def _decode_verdict(raw: Verdict) -> Verdict:
    return raw._replace(
        at=Location(*raw.at),
        stopped_at=raw.stopped_at and Location(*raw.stopped_at),
        call_sites=tuple(Location(*at) for at in raw.call_sites),
    )


def _decode_finding(raw: Finding) -> Finding:
    """The findings of one outcome are not merged yet, so none is combined from others."""
    evidence = tuple(Evidence(stage, message, Location(*at)) for stage, message, at in raw.evidence)
    call = next((one for one in evidence if one.stage == "call"), None)
    fit_at = raw.fit_at and Location(*raw.fit_at)
    tuples: dict[str, Any] = {
        name: tuple(getattr(raw, name)) for name in ("seen_by", "columns", "details", "examples", "combined")
    }
    return raw._replace(at=Location(*raw.at), evidence=evidence, call=call, fit_at=fit_at, **tuples)
