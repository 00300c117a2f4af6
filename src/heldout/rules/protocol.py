"""The terms that the rules share: held-out rows, the test set, and a score that confirms another."""

from collections.abc import Iterator
from functools import cached_property

from heldout.conditions import PathCondition
from heldout.trace import Choice, ChoiceKind, Evaluation, Fit, Location, Origin, Resample, Rows, Step, Trace

# Online learning makes a fit for each batch; looking back over all of them would take quadratic time.
EARLIER_FITS_COMPARED = 64


def is_set_aside(rows: Rows) -> bool:
    """Does the program mean these rows for evaluation?"""
    origin = rows.origin
    return origin.role != "train" and (origin.set_aside or origin.role is not None)


def _is_held_out(scored: Rows, trained: Rows) -> bool:
    overlap = scored.overlaps(trained)
    if overlap is None:
        origin = scored.origin
        return origin.role != "train" and (is_set_aside(scored) or trained.origin.role == "train")
    return not overlap or (is_set_aside(scored) and not trained.within(scored))


def get_condition(evaluation: Evaluation) -> PathCondition:
    """Return the condition of the paths on which `evaluation` scores its fit."""
    return evaluation.condition & evaluation.fit.condition if evaluation.fit else evaluation.condition


def _locate_split(origin: Origin) -> Location | None:
    return origin.split.at if origin.split else None


def is_apart(final: Rows, steering: Rows) -> bool:
    """Whether `final` shares no rows with `steering`. If that is unknown, its role decides."""
    overlap = final.overlaps(steering)
    if overlap is not None:
        return not overlap
    one, other = final.origin, steering.origin
    has_same_code = one.at is not None and (one.at, _locate_split(one)) == (other.at, _locate_split(other))
    is_loaded_again = one.role == other.role == "test" and (one.name == other.name or has_same_code)
    return is_set_aside(final) and not is_loaded_again


def lineage(fit: Fit) -> Iterator[Fit]:
    """A fit, then the earlier ones whose weights it carries."""
    current: Fit | None = fit
    for _ in range(EARLIER_FITS_COMPARED):
        if current is None:
            return
        yield current
        current = current.continues


class Protocol:
    """A trace, with the part that each set of rows played in it."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._clean_finals: dict[Step | Resample, bool] = {}
        self._cleared: dict[int, bool] = {}

    @cached_property
    def scored(self) -> list[tuple[Evaluation, Fit]]:
        """The evaluations of models whose training was seen."""
        return [
            (evaluated, evaluated.fit) for evaluated in self.trace.evaluations if evaluated.fit is not None
        ]

    @cached_property
    def held_out(self) -> list[tuple[Evaluation, Fit]]:
        """The evaluations that are not training scores."""
        return [
            (evaluation, fit)
            for evaluation, fit in self.scored
            if _is_held_out(evaluation.features.rows, fit.features.rows)
        ]

    @cached_property
    def finals(self) -> list[Evaluation]:
        """The evaluations that could be a final score: on unseen rows that are not a fold."""
        return [
            evaluation
            for evaluation, fit in self.held_out
            if not evaluation.features.rows.origin.is_fold
            and not evaluation.features.rows.overlaps(fit.features.rows)
        ]

    @cached_property
    def _last_finals(self) -> list[tuple[Evaluation, Fit]]:
        """The last final score for each kind of model and pair of scored and training rows."""
        pairs = (
            (evaluated, evaluated.fit)
            for evaluated in sorted(self.finals, key=lambda evaluated: evaluated.order)
            if evaluated.fit
        )
        return list(
            {
                (id(evaluated.features.rows), id(fit.features.rows), fit.family, evaluated.condition): (
                    evaluated,
                    fit,
                )
                for evaluated, fit in pairs
            }.values()
        )

    @cached_property
    def _untouched_finals(self) -> list[tuple[Evaluation, Fit]]:
        steering = {
            id(evaluated.features.rows): evaluated.features.rows
            for choice in self.trace.choices
            for evaluated in choice.evaluations
        }
        # Rows that are scored in each epoch are a final test only if the program calls them one.
        logged = {
            evaluated.features.rows.origin
            for evaluated, _ in self.held_out
            if evaluated.is_per_epoch and evaluated.features.rows.origin.role != "test"
        }
        return [
            pair
            for pair in self._last_finals
            if not any(map(pair[0].features.rows.overlaps, steering.values()))
            and pair[0].features.rows.origin not in logged
        ]

    @cached_property
    def _families(self) -> dict[Step | Resample, set[str]]:
        """The kinds of model that each step or resampling shaped."""
        families: dict[Step | Resample, set[str]] = {}
        for fit in {fit for _, fit in self.scored}:
            for cause in fit.features.steps | fit.features.resamples:
                families.setdefault(cause, set()).add(fit.family)
        return families

    def has_clean_final(self, cause: Step | Resample) -> bool:
        """Is a kind of model that this shaped given a final score on rows that it never saw?"""
        if cause not in self._clean_finals:
            self._clean_finals[cause] = self.trace.has_only_training_rows or any(
                fit.family in self._families.get(cause, ())
                and fit.features.rows.overlaps(cause.rows) is not False
                and is_apart(final.features.rows, cause.rows)
                and final.condition.is_compatible(cause.condition)
                for final, fit in self._last_finals
            )
        return self._clean_finals[cause]

    def confirmed_after(self, order: int, rows: Rows, fit: Fit | None = None) -> bool:
        """Is a model, of the same data as `fit`, evaluated later on other rows, which steered nothing?"""
        return any(
            final.order > order
            and is_apart(final.features.rows, rows)
            and (fit is None or final.condition.is_compatible(fit.condition))
            and (fit is None or last.features.rows.overlaps(fit.features.rows) is not False)
            for final, last in self._untouched_finals
        )

    def is_test(self, rows: Rows) -> bool:
        """Use decides first: rows that steered a choice which other rows confirm are a validation set."""
        origin = rows.origin
        if origin.role != "test" or origin.is_fold or (self.trace.has_only_training_rows and origin.split):
            return False
        if id(rows) not in self._cleared:
            self._cleared[id(rows)] = any(
                evaluated.features.rows.overlaps(rows)
                and self.confirmed_after(choice.order, rows, evaluated.fit)
                for choice in self.trace.choices
                for evaluated in choice.evaluations
            )
        return not self._cleared[id(rows)]

    def choices_on_test(self, kind: ChoiceKind) -> Iterator[tuple[Choice, Evaluation]]:
        """Each choice of this kind that a test score made, with that score."""
        ranked: dict[tuple[Evaluation, ...], Choice] = {}
        for choice in self.trace.choices:
            if choice.kind == kind:
                # Reading the best score after its index repeats a choice.
                first = ranked.setdefault(choice.evaluations, choice)
                is_repeated = first is not choice and first.condition.is_compatible(choice.condition)
                if kind != "stop" and is_repeated and not first.condition.overridden_options:
                    continue
                on_test = (
                    evaluated for evaluated in choice.evaluations if self.is_test(evaluated.features.rows)
                )
                if evaluation := next(on_test, None):
                    yield choice, evaluation
