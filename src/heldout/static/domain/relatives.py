"""Models that are scored on the same rows without being alternatives to one another."""

from collections.abc import Hashable

from heldout.static.domain.coercion import get_library_object
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import OPAQUE, Data
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.scores import Prediction, Score
from heldout.static.interpreter.provenance import Mark, Provenance, filter_marks
from heldout.static.interpreter.values import Value, get_constant, get_text
from heldout.trace import Fit

_LOSS_KEYWORDS = ("loss", "objective", "loss_function")
_QUANTILE_KEYWORDS = ("quantile", "quantile_alpha", "alpha")


class Teacher(Mark):
    """A data set has the outputs of the model of `fit` among its targets."""

    def __init__(self, fit: Fit | None) -> None:
        self.fit = fit


def identify_task(estimator: LibraryObject, labels: Data | None) -> Hashable:
    """Return what the model predicts, beyond the name of the label column: which labels, and which quantile."""
    options = estimator.kwargs
    losses = [
        text
        for keyword in _LOSS_KEYWORDS
        if "quantile" in (text := get_text(options.get(keyword)) or "").lower()
    ]
    quantile: Hashable = None
    if losses or "Quantile" in estimator.family:
        given = next(filter(None, map(options.get, _QUANTILE_KEYWORDS)), None)
        quantile = *losses, given and get_constant(given, given.term)
    return labels.target if labels and not labels.column else None, quantile, estimator.output_kind


def find_output_kind(loss: Value | None) -> str | None:
    """A Keras loss tells a binary target from one with more classes."""
    text = (get_text(loss) or getattr(getattr(loss, "library_object", loss), "family", "") or "").lower()
    return "binary" if "binary" in text else None


def record_sources(fit: Fit, inputs: Provenance) -> None:
    """Relate `fit` to the models whose outputs are its features or its targets, and to their own sources."""
    for mark in inputs:
        if isinstance(mark, (Prediction, Teacher)) and mark.fit:
            fit.relatives |= {(mark.fit.family, mark.fit.candidate), *mark.fit.relatives}


def mark_teachers(targets: Provenance) -> Provenance:
    return frozenset(Teacher(prediction.fit) for prediction in filter_marks(targets, Prediction))


def record_relatives(context: DomainContext, model: LibraryObject, fit: Fit, inputs: Provenance) -> None:
    """Relate `fit` to the models whose outputs are among its `inputs`, and to those that share its layers."""
    record_sources(fit, inputs)
    fit.relatives.update((teacher.family, teacher.candidate) for teacher in model.teachers)
    for layer in model.layers:
        candidates = context.candidates_by_layer.setdefault(layer, set())
        fit.relatives |= candidates
        candidates.add((fit.family, fit.candidate))


def record_teachers(outputs: list[list[Prediction]]) -> None:
    """One loss compares the `outputs` of two models, as distillation does."""
    for student in outputs[0]:
        fits = [
            teacher.fit
            for others in outputs[1:]
            for teacher in others
            if teacher.fit and teacher.model is not student.model
        ]
        student.model.teachers = student.model.teachers.union(fits)


def record_assertion(provenance: Provenance) -> None:
    """An assertion about the scores of several models passes or fails; it selects none of them."""
    fits = [score.fit for score in filter_marks(provenance, Score) if score.fit]
    for fit in fits:
        fit.relatives.update((other.family, other.candidate) for other in fits)


def identify_wrapper(model: LibraryObject, fit: Fit) -> None:
    """An unknown class around a model that is already trained, such as a report, is no new candidate."""
    wrapped = next(iter(model.args), None) if model.callee is None and not model.is_network else None
    inner = get_library_object(wrapped)
    if inner and inner.fit:
        fit.family, fit.candidate = inner.fit.family, inner.fit.candidate
    elif isinstance(wrapped, Data) and wrapped.kind == OPAQUE and not (inner and inner.callee):
        fit.family, fit.candidate = "model", wrapped
