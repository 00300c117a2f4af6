"""Record the run's test set evaluations in the ledger."""

import os
from collections.abc import Iterator
from math import isfinite

import numpy as np

from heldout.findings import Problem
from heldout.ledger import Ledger, LedgerError, NewLook
from heldout.rules import Protocol
from heldout.runtime.instrumentation.records import ModelReference
from heldout.runtime.replay.fit_replay import EvaluationDetails, FitDetails
from heldout.runtime.replay.run import Run
from heldout.runtime.replay.scores import compute_confidence_interval
from heldout.settings import Settings
from heldout.tables.adapters import create_view
from heldout.tables.arrays import sort_unique
from heldout.tables.fingerprints import Fingerprints, fingerprint_view, hash_text, mix_bits
from heldout.tables.sketches import compute_sketch
from heldout.trace import Evaluation, Fit, Trace
from heldout.trace.observations import Look

_MIN_DISTINCT_FRACTION = 0.7


def record_test_set_usage(
    run: Run, trace: Trace, settings: Settings, problems: list[Problem], notices: list[str]
) -> None:
    protocol = Protocol(trace)
    looks: dict[tuple[Fit | ModelReference, object], Evaluation] = {}
    scored: list[tuple[Evaluation, Fit | ModelReference]] = [
        *protocol.held_out,
        *_list_loaded_models(run, trace),
    ]
    for evaluation, fit in scored:
        rows = evaluation.features.rows
        is_baseline = fit.baseline if isinstance(fit, Fit) else not fit.family
        if (
            not is_baseline
            and protocol.is_test(rows)
            and not protocol.confirmed_after(evaluation.order, rows)
        ):
            previous = looks.get((fit, rows))
            if previous is None or (previous.value is None and evaluation.value is not None):
                looks[fit, rows] = evaluation
    if not looks or settings.test_budget is None:
        return
    new_looks = {key: evaluation for key, evaluation in looks.items() if key not in run.recorded_looks}
    if new_looks:
        ledger = Ledger(settings.ledger)
        details_by_rows = {
            rows: run.evaluation_details[evaluation] for (_, rows), evaluation in new_looks.items()
        }
        summaries = {
            rows: (tuple(_sketch_test_set(details)), _estimate_standard_error(details))
            for rows, details in details_by_rows.items()
        }
        try:
            receipts = ledger.record(
                [
                    _create_look(run, evaluation, fit, settings, *summaries[rows])
                    for (fit, rows), evaluation in new_looks.items()
                ]
            )
        except LedgerError as error:
            problems.append(Problem(str(settings.ledger), error.reason))
            return
        run.ledger_problems = ledger.problems
        notices += ledger.notices
        for (key, evaluation), receipt in zip(new_looks.items(), receipts, strict=True):
            run.recorded_looks[key] = Look(
                evaluation, receipt.test_set, receipt.number, settings.test_budget, receipt.retired
            )
    problems += run.ledger_problems
    # Of several models on one line, the last has the highest count.
    trace.observations += sorted((run.recorded_looks[key] for key in looks), key=lambda look: -look.number)


def _list_loaded_models(run: Run, trace: Trace) -> Iterator[tuple[Evaluation, ModelReference]]:
    """Yield the evaluations of models that were trained before the audit."""
    for evaluation in trace.evaluations:
        model = run.evaluation_details[evaluation].model
        if evaluation.fit is None and model and model.state_digest:
            yield evaluation, model


def _create_look(
    run: Run,
    evaluation: Evaluation,
    fit: Fit | ModelReference,
    settings: Settings,
    sketches: tuple[bytes, ...],
    standard_error: float | None,
) -> NewLook:
    at = evaluation.at
    digest = run.fit_details[fit].record.model.state_digest if isinstance(fit, Fit) else fit.state_digest
    state = f"{digest % 2**64:016x}" if digest else None
    model = f"{_hash_training(run, fit):016x}" if isinstance(fit, Fit) else state or ""
    path = os.path.relpath(at.path, settings.root).replace(os.sep, "/")
    location_text = ":".join(str(part) for part in (path, at.cell and f"cell {at.cell}", at.line) if part)
    score = evaluation.value if evaluation.value is not None and isfinite(evaluation.value) else None
    rows = evaluation.features.rows
    name = rows.origin.name or ""
    return NewLook(
        sketches,
        rows.size or 0,
        name,
        model,
        fit.family,
        location_text,
        evaluation.metric,
        score,
        standard_error,
        state,
    )


def _hash_training(run: Run, fit: Fit) -> int:
    fit_details = run.fit_details[fit]
    steps = sorted(_serialize_model(run.step_details[step]) for step in fit.features.steps)
    # Transformer output differs between machines in the last digits, so hash its input and parameters.
    table = fit_details.lineage.source if steps else fit_details.lineage.table
    content = (
        int(mix_bits(table.coarse).sum()),
        fit_details.lineage.table.width,
        fit_details.record.feature_names_hash,
    )
    labels = fit_details.record.data.labels
    label_names = [labels.name] if labels and labels.name else []
    return hash_text(repr((_serialize_model(fit_details), steps, content, label_names)))


def _serialize_model(fit_details: FitDetails) -> str:
    return repr((fit_details.record.model.family, sorted(fit_details.record.model.parameters.items())))


def _estimate_standard_error(details: EvaluationDetails) -> float | None:
    bounds = details.metric_result and compute_confidence_interval(details.metric_result)
    return (bounds[1] - bounds[0]) / (2 * 1.96) if bounds else None


def _sketch_test_set(details: EvaluationDetails) -> Iterator[bytes]:
    """Yield sketches of a test set. An edit to the program or the data leaves at least one nearly unchanged."""
    source, table = details.lineage.source, details.lineage.table
    rows = source.exact
    if len(sort_unique(rows)) < _MIN_DISTINCT_FRACTION * len(rows):
        # With few distinct rows, all samples are similar.
        offset = mix_bits(rows).sum(keepdims=True)
        rows = (np.arange(len(rows), dtype=np.uint64) + offset).astype(np.uint64)
    for sketch in (
        compute_sketch(rows),
        *(source.sketches or table.sketches),
        *map(compute_sketch, _fingerprint_indexed_labels(details)),
    ):
        yield sketch.astype(np.uint8).tobytes()


def _fingerprint_indexed_labels(details: EvaluationDetails) -> Iterator[Fingerprints]:
    """Fingerprint the pairs of row index and label, which no change to the features affects."""
    table = details.lineage.source
    view = create_view(details.metric_result.labels) if details.metric_result else None
    if view is None or view.size != table.size:
        return
    with np.errstate(all="ignore"):
        labels = fingerprint_view(view, [])[0]
    classes, counts = np.unique(labels, return_counts=True)
    if len(classes) > _MIN_DISTINCT_FRACTION * len(labels):
        yield labels
    row_indices = table.index_labels if table.index and table.index[0] == "frame" else table.positions
    row_indices = np.arange(table.size) if row_indices is None else row_indices
    sorted_labels = labels[np.argsort(row_indices)]
    # The majority class, and labels in sorted blocks, are similar in any two test sets.
    if (np.abs(np.diff(np.sort(row_indices))) != 1).any() or (
        sorted_labels[1:] != sorted_labels[:-1]
    ).sum() > 2 * len(classes) + 8:
        is_minority = labels != classes[counts.argmax()]
        if is_minority.sum() >= 8:
            yield (mix_bits(row_indices) + labels)[is_minority]
