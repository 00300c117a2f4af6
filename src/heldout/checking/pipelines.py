"""Check each program again together with the stages that write its inputs."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path

from heldout.checking.importers import find_root
from heldout.checking.linking import Linker
from heldout.checking.outcome import Job, Outcome
from heldout.checking.scheduling import Scheduler
from heldout.findings import Finding
from heldout.links import TRACKED_SCORES
from heldout.location import Location
from heldout.rules import merge_verdicts

_FINAL_CODES = ("HO101", "HO102", "HO104", "HO201", "HO401", "HO404")  # no later score makes up for these


def check_pipelines(
    outcomes: Mapping[Path, Outcome], paths: Sequence[Path], requested: Collection[str], scheduler: Scheduler
) -> dict[Path, Outcome]:
    """Return `outcomes`, revised for each pipeline that uses one of the `requested` files."""
    uses = {str(program): outcome.file_use for program, outcome in outcomes.items()}

    @cache
    def get_root(directory: Path) -> Path:
        """Outside a project, the directory that the user named takes the place of its root."""
        root, is_project = find_root(directory)
        return (
            root if is_project else min((path for path in paths if root.is_relative_to(path)), default=root)
        )

    linker = Linker(
        uses, lambda program: get_root(program.parent), scheduler.checker.repositories.list_launches
    )

    def is_requested(program: str) -> bool:
        return program in requested or any(path in requested for path in outcomes[Path(program)].consulted)

    jobs = [
        Job(program, links)
        for program, outcome in outcomes.items()
        if (outcome.verdicts or TRACKED_SCORES in outcome.file_use.inputs)
        and (links := linker.list_upstream_links(str(program)))
        and not any(_is_judged_through(outcome, str(program), link.writer, outcomes) for link in links)
        and any(map(is_requested, {str(program), *(link.writer for link in links)}))
    ]

    def get_effort(job: Job) -> int:
        programs = (str(job.path), *{link.writer for link in job.links})
        return sum(uses[program].effort for program in programs)

    # The longest start first, so that the workers finish together.
    unordered = scheduler.check_all(sorted(jobs, key=get_effort, reverse=True))
    linked = {job.path: unordered[job.path] for job in jobs}
    revised = dict(outcomes)
    for program, outcome in linked.items():
        revised[program] = _combine(outcomes[program], outcome)
    for outcome in linked.values():
        for writer, locations in outcome.inherited:
            revised[Path(writer)] = _supersede(revised[Path(writer)], locations, outcome)
    return revised


def _is_judged_through(outcome: Outcome, module: str, writer: str, outcomes: Mapping[Path, Outcome]) -> bool:
    """Whether `writer` imports `module` and reaches each of its evaluations, and so is its caller."""
    caller = outcomes[Path(writer)]
    return (
        writer != module
        and module in caller.consulted
        and bool(outcome.verdicts)
        and {verdict.at for verdict in caller.verdicts}.issuperset(verdict.at for verdict in outcome.verdicts)
    )


def _combine(alone: Outcome, linked: Outcome) -> Outcome:
    """What a program does wrong by itself stays a finding, even where its writers lose track of the rows."""
    leaking = (verdict for verdict in alone.verdicts if verdict.status == "leaking")
    judged = {verdict.at for verdict in linked.verdicts}
    unjudged = (verdict for verdict in alone.verdicts if verdict.at not in judged)
    has_lost_leak = bool(alone.findings) and not linked.findings
    return alone._replace(
        diagram=alone.diagram if has_lost_leak else linked.diagram or alone.diagram,
        findings=(*alone.findings, *linked.findings),
        problems=tuple(dict.fromkeys((*alone.problems, *linked.problems))),
        verdicts=tuple(merge_verdicts((*leaking, *unjudged, *linked.verdicts))),
        assumed_disjoint=linked.assumed_disjoint,
        consulted=tuple({*alone.consulted, *linked.consulted}),
    )


def _supersede(writer: Outcome, locations: Sequence[Location], reader: Outcome) -> Outcome:
    """A later stage has judged the evaluations at `locations` again, and its own score may have cleared them."""
    confirmed = {(finding.code, finding.at) for finding in reader.findings}

    def is_cleared(finding: Finding) -> bool:
        scored = [evidence.at for evidence in finding.evidence if evidence.stage == "evaluation"]
        is_judged = (scored or [finding.at])[-1] in locations and finding.code not in _FINAL_CODES
        return is_judged and (finding.code, finding.at) not in confirmed

    replacements = {verdict.at: verdict for verdict in reader.verdicts if verdict.at in locations}
    if not any(map(is_cleared, writer.findings)):
        replacements |= {verdict.at: verdict for verdict in writer.verdicts if verdict.status == "leaking"}
    is_redrawn = all(replacements.get(verdict.at) in reader.verdicts for verdict in writer.verdicts)
    return writer._replace(
        diagram=None if is_redrawn else writer.diagram,
        findings=tuple(finding for finding in writer.findings if not is_cleared(finding)),
        verdicts=tuple(replacements.get(verdict.at, verdict) for verdict in writer.verdicts),
    )
