"""Summarise the protocol of a run, with a line for each source location."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean

from heldout.phrases import format_score
from heldout.rules import Protocol
from heldout.rules.wording import held_out_name
from heldout.runtime.replay.run import Run
from heldout.runtime.replay.scores import compute_confidence_interval
from heldout.trace import Evaluation, Location, Rows, Trace

Line = tuple[int, Location, str]
_MAX_LINES = 40
_MAX_INTERVALS = 6


def format_location(at: Location) -> str:
    return ":".join(
        str(part) for part in (os.path.basename(at.path), at.cell and f"cell {at.cell}", at.line) if part
    )


def summarise(run: Run, trace: Trace) -> Iterator[str]:
    lines = sorted(
        (
            *_describe_splits(run),
            *_describe_fits(run, trace),
            *_describe_choices(trace),
            *_describe_scores(run, trace),
        ),
        key=lambda line: line[0],
    )
    if (omitted_count := len(lines) - _MAX_LINES) > 0:
        yield f"({omitted_count:,} earlier lines are left out)"
    for _, at, text in lines[-_MAX_LINES:]:
        yield f"{format_location(at)}  {text}"


def _group_by_key[T](items: Iterable[tuple[object, T]]) -> Iterable[list[T]]:
    groups = defaultdict(list)
    for key, item in items:
        groups[key].append(item)
    return groups.values()


def _format_rows(rows: Rows, name: str = "") -> str:
    name = "" if rows.origin.is_fold else rows.origin.name or name
    return (
        f"`{name}` ({rows.size:,} rows)"
        if name
        else f"{rows.size:,} rows{' of a fold' * rows.origin.is_fold}"
    )


def _format_count(count: int) -> str:
    return f", {count:,} times" if count > 1 else ""


def _describe_splits(run: Run) -> Iterator[Line]:
    for group in _group_by_key((observed_split.split.at, observed_split) for observed_split in run.splits):
        split, rows, subsets = group[0]
        shuffle_text = "at random " * split.shuffled
        if split.folds and len(group) > 1:
            result = "folds of " + " and ".join(f"{subset.size:,}" for subset in subsets)
        else:
            result = " and ".join(map(_format_rows, subsets)) + _format_count(
                len(group) + run.omitted_counts[split.at]
            )
        yield split.order, split.at, f"split {rows.size:,} rows {shuffle_text}into {result}"
    for resamples in _group_by_key((resample.at, resample) for resample in run.matcher.resamples):
        first = resamples[0]
        yield (
            first.order,
            first.at,
            f"resampled {_format_rows(first.rows)} with `{first.what}`{_format_count(len(resamples))}",
        )


def _describe_fits(run: Run, trace: Trace) -> Iterator[Line]:
    features = [
        *(fit.features for fit in run.fit_details),
        *(evaluation.features for evaluation in trace.evaluations),
    ]
    used = {step for feature_set in features for step in feature_set.steps}
    for steps in _group_by_key((step.at, step) for step in run.step_details if step in used):
        yield (
            steps[0].order,
            steps[0].at,
            f"fitted `{steps[0].what}` on {_format_rows(steps[0].rows)}{_format_count(len(steps) + run.omitted_counts[steps[0].at])}",
        )
    explicit_fits = (
        fit
        for fit, details in run.fit_details.items()
        if details.record.folds is None or not fit.features.rows.origin.is_fold
    )
    for fits in _group_by_key((fit.at, fit) for fit in explicit_fits):
        fit = fits[0]
        families = ", ".join(dict.fromkeys(other.family for other in fits[:20] if other.family != fit.name))
        rows = _format_rows(fit.features.rows, fit.features.name)
        yield (
            fit.order + 1,
            fit.at,
            f"trained `{fit.name}`{f' ({families})' * bool(families)} on {rows}{_format_count(len(fits) + run.omitted_counts[fit.at])}",
        )


def _describe_choices(trace: Trace) -> Iterator[Line]:
    for choices in _group_by_key((choice.at, choice) for choice in trace.choices if choice.evaluations):
        choice = choices[0]
        order = max(evaluation.order for evaluation in choice.evaluations)
        yield (
            order,
            choice.at,
            f"{choice.what} chose on {held_out_name(choice.evaluations[0])}{_format_count(len(choices))}",
        )


def _describe_scores(run: Run, trace: Trace) -> Iterator[Line]:
    held_out = dict(Protocol(trace).held_out)
    train_evaluations: dict[object, Evaluation] = {
        (evaluation.fit, evaluation.metric): evaluation
        for evaluation in trace.evaluations
        if evaluation.fit and evaluation not in held_out
    }
    shown_inline = {
        train_evaluations.get((evaluation.fit, evaluation.metric))
        for evaluation in held_out
        if not evaluation.features.rows.origin.is_fold
    }
    shown = (
        evaluation
        for evaluation in trace.evaluations
        if evaluation not in shown_inline and not evaluation.monitored
    )
    groups = list(
        _group_by_key(
            ((evaluation.at, evaluation.metric, evaluation.features.rows.origin[::2]), evaluation)
            for evaluation in shown
        )
    )
    for index, group in enumerate(groups):
        last = group[-1]
        model = f"`{last.fit.name}`" if last.fit else "a model whose training was not seen"
        rows = (
            "the folds"
            if last.features.rows.origin.is_fold
            else _format_rows(last.features.rows, last.features.name)
        )
        text = f"scored {model} on {rows}{_format_values(run, group)}"
        metric_result = run.evaluation_details[last].metric_result
        if last in held_out and len(group) == 1:
            if (
                metric_result
                and len(groups) - index <= _MAX_INTERVALS
                and (bounds := compute_confidence_interval(metric_result))
            ):
                text += f" (95% interval {format_score(bounds[0])} to {format_score(bounds[1])})"
            if (
                train_evaluation := train_evaluations.get((last.fit, last.metric))
            ) and train_evaluation.value is not None:
                text += f"; {format_score(train_evaluation.value)} on its training rows"
        yield last.order + 2, last.at, text


def _format_values(run: Run, group: list[Evaluation]) -> str:
    stacks = {run.evaluation_details[evaluation].stack for evaluation in group}
    omitted = [score for stack in stacks for score in run.omitted_scores.get(stack, ())]
    values = [evaluation.value for evaluation in group if evaluation.value is not None] + omitted
    if not values:
        return _format_count(len(group)) if not group[0].features.rows.origin.is_fold else ""
    if group[0].features.rows.origin.is_fold:
        return f": mean {group[0].metric} {format_score(fmean(values))}"
    lowest, highest = min(values), max(values)
    span = format_score(lowest) if lowest == highest else f"{format_score(lowest)} to {format_score(highest)}"
    return f"{_format_count(len(group) + len(omitted))}: {group[0].metric} {span}"
