"""One of the two runs of `heldout measure`, in a process of its own."""

import pickle
import random
from functools import partial
from math import isfinite, sqrt
from pathlib import Path
from statistics import fmean, stdev
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from wrapt import register_post_import_hook

from heldout.auditing.process_tree import Execution, audit_program
from heldout.auditing.program import Program
from heldout.auditing.shutdown import exit_process
from heldout.findings import Report
from heldout.measuring.fixed_copy import set_journaling
from heldout.rules import Protocol
from heldout.settings import Settings
from heldout.trace import Evaluation, Location, Trace

if TYPE_CHECKING:
    from heldout.runtime.replay.run import Run

ScoreKey = tuple[str, str]  # a model's family, and a metric


class TrialRequest(NamedTuple):
    program: Program
    settings: Settings
    overlay: dict[str, bytes]
    seed: int


class Score(NamedTuple):
    value: float
    interval: tuple[float, float] | None
    rows: str  # in words
    rows_hash: int  # equal for the same positions in the data


class TrialResult(NamedTuple):
    status: int
    report: Report
    scores: dict[ScoreKey, Score]  # the last held-out one of each kind
    affected_scores: dict[tuple[str, object], list[ScoreKey]]  # by a finding's code and site
    unseeded: list[Location]  # the calls that used NumPy's global random state
    program_path: str | None = None


def collect_final_scores(run: Run, trace: Trace) -> dict[ScoreKey, Score]:
    from heldout.runtime.replay.scores import compute_confidence_interval, is_lower_better
    from heldout.tables.fingerprints import hash_array

    groups: dict[ScoreKey, dict[object, list[Evaluation]]] = {}
    protocol = Protocol(trace)
    for evaluation, fit in protocol.held_out or protocol.scored:
        if evaluation.value is not None and isfinite(evaluation.value):
            origin = evaluation.features.rows.origin
            groups.setdefault((fit.family, evaluation.metric), {}).setdefault(
                (evaluation.at, origin.at, origin.name), []
            ).append(evaluation)
    scores = {}
    for key, by_location in groups.items():
        evaluations = max(
            by_location.values(),
            key=lambda group: (group[-1].features.rows.origin.role == "test", group[-1].order),
        )
        values, last = [evaluation.value or 0 for evaluation in evaluations], evaluations[-1]
        if is_fold := last.features.rows.origin.is_fold:
            value = fmean(values)
            half_width = 2 * stdev(values) / sqrt(len(values)) if len(values) > 1 else 0
            bounds = (value - half_width, value + half_width) if half_width else None
        else:  # the reported score of a sweep is its best
            last = (min if is_lower_better(key[1]) else max)(
                evaluations, key=lambda evaluation: evaluation.value or 0
            )
            metric_result = run.evaluation_details[last].metric_result
            value, bounds = last.value or 0, metric_result and compute_confidence_interval(metric_result)
        lineage = run.evaluation_details[last].lineage
        positions = lineage.source.positions
        rows_hash = lineage.source.content_hash if positions is None else hash_array(positions)
        description = "the folds" if is_fold else f"{lineage.rows.size:,} held-out rows"
        scores[key] = Score(value, bounds, description, rows_hash)
    return scores


def main(file: Path) -> NoReturn:
    request: TrialRequest = pickle.loads(file.read_bytes())
    set_journaling(False)  # the ledger and the result must outlive the rollback
    prepare = partial(_prepare_program, request.seed)
    with audit_program(
        request.program, request.settings, request.overlay, prepare, tracks_random_state=True
    ) as execution:
        result = _build_result(execution)
    file.write_bytes(pickle.dumps(result._replace(status=execution.status)))
    exit_process(execution.status)


def _prepare_program(seed: int) -> None:
    set_journaling(True)
    random.seed(seed)
    register_post_import_hook(lambda module: module.seed(seed), "numpy.random")


def _build_result(execution: Execution) -> TrialResult:
    report, analysis = execution.auditor.build_report(execution.scope), execution.auditor.analysis
    run, trace = analysis.run, analysis.trace
    affected_scores: dict[tuple[str, object], list[ScoreKey]] = {}
    for finding, breach in analysis.breaches:
        sites = breach.collect_sites()
        affected_scores.setdefault((finding.code, finding.at.site), []).extend(
            (evaluation.fit.family, evaluation.metric)
            for evaluation in trace.evaluations
            if evaluation.fit and not sites.isdisjoint((evaluation.at.site, evaluation.fit.at.site))
        )
    unseeded = list(run.unseeded) if run else []
    return TrialResult(
        execution.status,
        report,
        collect_final_scores(run, trace) if run else {},
        affected_scores,
        unseeded,
        execution.scope.program,
    )
