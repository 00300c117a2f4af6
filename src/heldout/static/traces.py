"""Turns the events of one entry point into a trace."""

import re
from dataclasses import replace
from itertools import chain
from typing import cast

from heldout.gaps import Gap, GapReason
from heldout.static.domain.context import HeldOutLoader, HeldOutPrediction, HiddenScore, UntracedScore
from heldout.static.domain.files import FileWrite, LinkedRead
from heldout.static.domain.marks import TrackedFeatures
from heldout.static.domain.rows import SymbolicRows
from heldout.static.domain.scores import Score
from heldout.static.stages import Run, list_linked_reads, list_model_runs
from heldout.static.transfers import is_overlap_uncertain, list_transfers
from heldout.trace import Choice, Evaluation, Fit, Role, Rows, Trace, role_in_name

MAX_EVALUATIONS = 1000  # of one trace, beyond which repetitions are removed
_CALLER_PATH = re.compile(r"\*|<\w+>")  # an unknown value, or an option without a default


def create_trace(run: Run, is_whole_program: bool) -> Trace:
    trace, scores = Trace("static", is_whole_program), list[Score]()
    trace.has_only_training_rows = run.is_fit_method
    reads = (
        list_linked_reads(run.events)
        if any(isinstance(event, (Score, Choice)) for event in run.events)
        else []
    )
    earlier_runs = list_model_runs(run.program, (stored for _, stored in reads))
    for earlier in earlier_runs:
        locations = (event.evaluation.at for event in earlier.events if type(event) is Score)
        trace.inherited.setdefault(earlier.program, set()).update(locations)
    kinds = set(map(type, run.events))
    for event in chain.from_iterable(one.events for one in (*earlier_runs, run)):
        if isinstance(event, Score):
            scores.append(event)
        elif isinstance(event, Choice) and event.evaluations:
            trace.choices.append(event)
        elif isinstance(event, HiddenScore):
            trace.whole_program = False
        elif isinstance(event, UntracedScore) and (
            Score in kinds or event.gap.reason is not GapReason.UNKNOWN_CODE
        ):
            trace.untraced.append(event.at)
            trace.gaps.setdefault(event.at, event.gap)
    _rename_test_rows(scores)
    _add_evaluations(trace, scores, reads, HeldOutLoader in kinds and HeldOutPrediction not in kinds)
    if HeldOutPrediction in kinds:
        _report_unscored_predictions(trace, run)
    if FileWrite in kinds:
        _excuse_training_stage(trace, run)
    return trace


def _rename_test_rows(scores: list[Score]) -> None:
    """A slice that is taken twice, and scored once as the test set, is the test set under both its names."""
    scored = [cast("SymbolicRows", score.evaluation.features.rows) for score in scores]
    test_keys = {rows.key for rows in scored if rows.origin.role == "test" and not rows.origin.is_fold}
    for rows in scored:
        last = rows.partitions[-1] if rows.key in test_keys and rows.partitions else None
        if last and (last.role, last.partitioning.kind) == ("validation", "slice"):
            last.role = "test"


def _report_unscored_predictions(trace: Trace, run: Run) -> None:
    """Rows that are predicted in each epoch are scored too, although no known metric may show it."""
    if trace.untraced or any(scored.features.rows.origin.role != "train" for scored in trace.evaluations):
        return
    for event in run.events:
        if type(event) is HeldOutPrediction and (at := event.prediction.call_path.at):
            prediction, fit = event.prediction, event.prediction.fit
            if fit and any(loop.order < fit.order for loop in prediction.loops):
                trace.untraced.append(at)
                trace.gaps[at] = Gap(
                    GapReason.UNKNOWN_SCORE, at, prediction.features.name or "the held-out rows"
                )
                return


def _excuse_training_stage(trace: Trace, run: Run) -> None:
    """A program that saves its model wherever the caller says is a stage, and a later one may score the model."""
    writes = (
        event for event in run.events if type(event) is FileWrite and _CALLER_PATH.fullmatch(event.path)
    )
    write = next((write for write in writes if write.content.holds_model), None)
    if write and all(
        scored.fit
        and scored.features.rows.within(scored.fit.features.rows)
        and scored.features.rows.origin.role != "test"
        for scored in trace.evaluations
    ):
        for evaluation in trace.evaluations:
            evaluation.fit, evaluation.gap = None, Gap(GapReason.UNKNOWN_READER, write.at, write.what)
            trace.untraced.append(evaluation.at)


def _detach_fit(evaluation: Evaluation, reason: GapReason = GapReason.UNKNOWN_SPLIT) -> None:
    """The rows that were tracked are plainly not those that the program means, so no rule may judge them."""
    if evaluation.fit is not None:
        fallback = Gap(reason, evaluation.at, evaluation.features.name or "the scored rows")
        evaluation.gap = evaluation.features.gap or evaluation.fit.features.gap or fallback
        evaluation.fit = None


def _add_evaluations(
    trace: Trace, scores: list[Score], reads: list[LinkedRead], has_unused_loader: bool
) -> None:
    final_fits: dict[Fit, Fit] = {}
    latest = {(score.evaluation.at, score.prediction.model): score for score in scores if score.fit}
    # A call that monitors held-out rows may monitor the training rows beside them, whatever their name.
    monitors_held_out = {
        scored.at
        for score in scores
        if (scored := score.evaluation).monitored and scored.features.rows.origin.set_aside
    }
    # Where the other parts come from sources of their own, the test source holds only test rows.
    has_other_sources = any(
        _get_source_role(score.evaluation.features.rows) in ("train", "validation") for score in scores
    )
    # Likewise where one line has selected both the validation rows and the test rows.
    origins = (score.evaluation.features.rows.origin for score in scores)
    validation_splits = {
        origin.split.at for origin in origins if origin.split and origin.role == "validation"
    }
    for score in scores:
        evaluation, prediction = score.evaluation, score.prediction
        is_test_source = has_other_sources and _get_source_role(evaluation.features.rows) == "test"
        origin = evaluation.features.rows.origin
        is_test_source |= (
            origin.role == "test" and origin.split is not None and origin.split.at in validation_splits
        )
        if not (score.fit or prediction.fit) and _precedes_training(
            score, latest.get((evaluation.at, prediction.model))
        ):
            continue
        if prediction.trained_on is not None and (
            score.is_training_loss or evaluation.features.rows.within(prediction.trained_on)
        ):
            continue  # a loss that trained the model
        evaluation.fit = fit = evaluation.fit or prediction.fit
        # A forecaster that is refitted step by step has seen the rows before each one that it is scored on.
        walks_forward = (
            prediction.is_forecast
            and prediction.loops
            and fit
            and fit.features.rows.overlaps(evaluation.features.rows)
        )
        evaluation.transfers = list_transfers(evaluation, reads) if reads else ()
        if fit is None and evaluation.features.gap is None:
            evaluation.gap = Gap(GapReason.UNKNOWN_FIT, evaluation.at, prediction.model.name or "the model")
        elif walks_forward or (
            not (has_unused_loader and prediction.model.is_network)
            and not (evaluation.at in monitors_held_out and _has_training_variable(evaluation))
            and not (is_test_source and fit and evaluation.features.rows.within(fit.features.rows))
            and _is_split_missed(evaluation, prediction.model.is_network)
        ):
            _detach_fit(evaluation)
        elif reads and is_overlap_uncertain(evaluation, reads):
            _detach_fit(evaluation, GapReason.UNKNOWN_OVERLAP)
        elif fit and fit.swept and not score.loops and "compares" not in prediction.model.traits:
            evaluation.fit = final_fits.setdefault(
                fit, replace(fit, swept=False)
            )  # the one model that a sweep left
        trace.evaluations.append(evaluation)
    if not has_unused_loader and all(
        scored.fit and scored.features.rows.within(scored.fit.features.rows) for scored in trace.evaluations
    ):
        # Loaders divide rows in more ways than are analysed, so that is more likely than no split at all.
        for score in scores:
            is_during_training = score.prediction.is_of_batch or score.epoch_loop is not None
            is_fed = (
                score.prediction.model.is_fed_by_loader and is_during_training
            ) or score.evaluation.monitored
            origin = score.evaluation.features.rows.origin
            is_divided = origin.set_aside or (origin.split and origin.role in ("test", "validation"))
            if is_fed and not (
                is_divided
                or _is_whole_test_set(score.evaluation.features.rows)
                or _is_joined(score.evaluation)
            ):
                _detach_fit(score.evaluation)
    if len(trace.evaluations) > MAX_EVALUATIONS:
        trace.evaluations = _remove_repetitions(trace.evaluations)
    tracked = {evaluation.at for evaluation in trace.evaluations if evaluation.fit}
    trace.untraced += [evaluation.at for evaluation in trace.evaluations if evaluation.at not in tracked]


def _remove_repetitions(evaluations: list[Evaluation]) -> list[Evaluation]:
    """Of the evaluations that only loop passes and branches tell apart, keep the first and last two."""
    groups: dict[object, list[Evaluation]] = {}
    for evaluation in evaluations:
        fit = evaluation.fit
        sides = (evaluation.features, fit.features) if fit else (evaluation.features,)
        inputs = tuple(
            (
                side.rows.key,
                side.gap is None,
                frozenset([step.at for step in side.steps] + [copy.at for copy in side.resamples]),
            )
            for side in sides
            if isinstance(side.rows, SymbolicRows)
        )
        key = evaluation.at, evaluation.gap is None, fit and (fit.at, fit.family), inputs
        groups.setdefault(key, []).append(evaluation)
    kept = {evaluation for group in groups.values() for evaluation in (*group[:2], *group[-2:])}
    return [evaluation for evaluation in evaluations if evaluation in kept]


def _has_training_variable(evaluation: Evaluation) -> bool:
    scored, trained = evaluation.features, evaluation.fit and evaluation.fit.features
    return (
        isinstance(scored, TrackedFeatures)
        and isinstance(trained, TrackedFeatures)
        and scored.variable == trained.variable != ""
    )


def _is_whole_test_set(rows: Rows) -> bool:
    """No split can have been missed where a loader was asked for these rows as the test set."""
    assert isinstance(rows, SymbolicRows)
    return all((subset.partitions or (subset.source,))[-1].is_read_as_test for subset in rows.subsets)


def _get_source_role(rows: Rows) -> Role | None:
    """Return the role of `rows` if they are one whole source."""
    assert isinstance(rows, SymbolicRows)
    return rows.first_source.role if len(rows.subsets) == 1 and not rows.partitions else None


def _is_joined(evaluation: Evaluation) -> bool:
    """Whether the program itself has concatenated the scored rows with others to make the training rows."""
    scored, trained = evaluation.features.rows, evaluation.fit and evaluation.fit.features.rows
    return (
        isinstance(trained, SymbolicRows)
        and len(trained.subsets) > 1
        and scored.origin.role in ("validation", "test")
    )


def _are_other_iterations(scored: SymbolicRows, trained: SymbolicRows) -> bool:
    """One source stands for the files of all iterations, so a test inside their loop may have told them apart."""
    split = scored.origin.split
    loops = (source.loop for source in scored.sources & trained.sources if source.loop)
    is_by_splitter = any(partition.is_by_splitter for partition in scored.partitions)
    return not is_by_splitter and any(
        split and loop.order < split.order < loop.end_order and not scored.partitions[-1].tested_column
        for loop in loops
        if scored.partitions
    )


def _precedes_training(score: Score, later: Score | None) -> bool:
    """Whether `score` checks a network before its training, after which the same code gives the `later` score."""
    return (
        later is not None
        and score.prediction.model.is_network
        and score.order < later.order
        and score.evaluation.condition.is_compatible(later.evaluation.condition)
    )


def _is_split_missed(evaluation: Evaluation, is_network: bool) -> bool:
    """Whether nothing relates the rows to the training rows, or they look the same but are meant as others."""
    if evaluation.fit is None:
        return False
    scored, trained = evaluation.features, evaluation.fit.features
    assert isinstance(scored, TrackedFeatures) and isinstance(trained, TrackedFeatures)
    assert isinstance(scored.rows, SymbolicRows) and isinstance(trained.rows, SymbolicRows)
    role, origin, overlap = (
        role_in_name(scored.variable),
        scored.rows.origin,
        scored.rows.overlaps(trained.rows),
    )
    if overlap is None:
        return not (origin.role or origin.set_aside or trained.rows.origin.role)
    if not overlap or (role == "train" and origin.role != "test"):
        return False
    if _are_other_iterations(scored.rows, trained.rows):
        return True
    if not (scored.rows.within(trained.rows) and trained.rows.within(scored.rows)):
        # A network's output covers a whole graph until a mask selects from it.
        is_misnamed = role is not None and origin.role != role
        is_undivided = (is_network and not scored.name) or scored.rows.has_role_conflict or is_misnamed
        # An unknown object that serves the training rows by name serves others in ways that were not followed.
        is_undivided |= scored.rows.gap is not None and any(
            own.partitioning.kind == "named" and own.role == "train" for own in trained.rows.partitions
        )
        return role == "train" or (is_undivided and bool(trained.rows.within(scored.rows)))
    if _is_whole_test_set(scored.rows):
        return False
    if scored.variable == trained.variable and not is_network and not evaluation.monitored:
        return False
    return (
        scored.rows.has_role_conflict
        or (scored.rows.gap is not None and origin.split is None and origin.role in ("validation", "test"))
        or role not in (None, role_in_name(trained.variable))
        or (evaluation.monitored and role is None)
    )


def remove_toy_evaluations(trace: Trace, test_file: str) -> None:
    """A unit test that scores a model of its own on bundled or generated rows reports nothing to anyone."""

    def is_toy(evaluation: Evaluation) -> bool:
        rows = evaluation.features.rows
        assert isinstance(rows, SymbolicRows)
        # Which rows a model is both fitted and scored on is the test's doing, wherever the metric is called.
        fit = evaluation.fit
        is_own = evaluation.at.path == test_file or (
            fit is not None and (fit.at.path == test_file or bool(rows.overlaps(fit.features.rows)))
        )
        return is_own and not any(source.is_file for source in rows.sources)

    trace.evaluations = [evaluation for evaluation in trace.evaluations if not is_toy(evaluation)]
    trace.choices = [choice for choice in trace.choices if not any(map(is_toy, choice.evaluations))]
    trace.untraced = [at for at in trace.untraced if at.path != test_file]
