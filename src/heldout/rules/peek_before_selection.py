"""HO304: the test score is seen before model selection has ended."""

from collections import deque
from collections.abc import Iterator
from math import inf

from heldout.findings import Evidence
from heldout.rules.protocol import Protocol, lineage
from heldout.rules.rule import Breach, Rule
from heldout.rules.wording import build_evidence, held_out_name, training_name
from heldout.trace import Evaluation, Fit, Rows

type Looks = list[tuple[Evaluation, Fit]]
type Peek = tuple[Evaluation, str, Evaluation | None]

_MAX_RIVALS = 32  # that each look is compared with; all pairs would take quadratic time


def _looks_by_test_set(protocol: Protocol) -> list[Looks]:
    """Test scores that no code chose by, grouped by their rows and labels."""
    chosen = {
        evaluated.fit
        for choice in protocol.trace.choices
        if choice.kind == "tune"
        for evaluated in choice.evaluations
        if protocol.is_test(evaluated.features.rows)
    }
    groups: list[Looks] = []
    for evaluation, fit in protocol.held_out:
        rows = evaluation.features.rows
        if (
            evaluation.is_only_logged
            or fit.baseline
            or fit.unsupervised
            or fit in chosen
            or not protocol.is_test(rows)
        ):
            continue
        for looks in groups:
            first, first_fit = looks[0]
            same_task = not fit.labels or not first_fit.labels or fit.labels == first_fit.labels
            if same_task and fit.task == first_fit.task and rows.overlaps(first.features.rows):
                looks.append((evaluation, fit))
                break
        else:
            groups.append([(evaluation, fit)])
    return groups


def _validations(on_other_rows: Looks, looks: Looks) -> Looks:
    """The scores on other rows than a test set, bar those of models of plainly other data."""
    trained = looks[0][1].features.rows

    def is_other_data(rows: Rows) -> bool:
        return (
            bool(rows.origin.at and trained.origin.at)
            and rows.origin.at != trained.origin.at
            and not rows.overlaps(trained)
        )

    return [(evaluated, fit) for evaluated, fit in on_other_rows if not is_other_data(fit.features.rows)]


def _validated_since(protocol: Protocol, validations: Looks) -> dict[str, int]:
    """The model families with a validation score to choose by. A search vouches only for later models."""
    searches = {
        evaluated for choice in protocol.trace.choices if choice.searched for evaluated in choice.evaluations
    }
    since: dict[str, int] = {}
    for evaluated, fit in validations:
        since[fit.family] = min(
            since.get(fit.family, evaluated.order), evaluated.order if evaluated in searches else 0
        )
    return since


def _sweep(protocol: Protocol, looks: Looks, validations: Looks) -> Peek | None:
    # A validated sweep that comes after other work is another sweep, so it vouches only for the looks since.
    vouches_from: dict[str, int] = {}
    for evaluated, fit in validations:
        if fit.swept and fit.family not in vouches_from:
            other_work = (other.order for other, its_fit in protocol.scored if not its_fit.swept)
            vouches_from[fit.family] = max(
                (order for order in other_work if order < evaluated.order), default=0
            )
    for evaluation, fit in looks:
        if fit.swept and not fit.searched and evaluation.order < vouches_from.get(fit.family, inf):
            return (
                evaluation,
                f"each variant of `{fit.name}` in a sweep is scored on {held_out_name(evaluation)}",
                None,
            )
    return None


def _are_competing(one: tuple[Evaluation, Fit], other: tuple[Evaluation, Fit]) -> bool:
    (first, first_fit), (second, second_fit) = one, other
    return (
        (first_fit.family, first_fit.candidate) != (second_fit.family, second_fit.candidate)
        and (first.score is None or first.score != second.score)
        and first.condition.is_compatible(second.condition)
        and first_fit.condition.is_compatible(second_fit.condition)
        and first_fit not in lineage(second_fit)
        and (first_fit.family, first_fit.candidate) not in second_fit.relatives
        and (second_fit.family, second_fit.candidate) not in first_fit.relatives
    )


def _list_first_per_candidate(looks: Looks) -> Looks:
    firsts: dict[object, tuple[Evaluation, Fit]] = {}
    for evaluation, fit in looks:
        firsts.setdefault((fit.family, fit.candidate, evaluation.condition), (evaluation, fit))
    return list(firsts.values())


def _comparison(looks: Looks, validated: dict[str, int]) -> Peek | None:
    seen, unvalidated = (deque[tuple[Evaluation, Fit]](maxlen=_MAX_RIVALS) for _ in range(2))
    for look in _list_first_per_candidate(looks):
        evaluation, fit = look
        lacks_score = not fit.searched and fit.order <= validated.get(fit.family, fit.order)
        if rival := next(
            (
                evaluated
                for evaluated in (seen if lacks_score else unvalidated)
                if _are_competing(evaluated, look)
            ),
            None,
        ):
            message = f"candidate models are compared on {held_out_name(evaluation)}, with no validation scores to choose by"
            return evaluation, message, rival[0]
        seen.append(look)
        if lacks_score:
            unvalidated.append(look)
    return None


def _tuned_again(protocol: Protocol, looks: Looks) -> Peek | None:
    candidates = _list_first_per_candidate(looks)
    for choice in protocol.trace.choices if len(candidates) > 1 else ():
        if choice.kind != "tune":
            continue
        families = {evaluated.fit.family for evaluated in choice.evaluations if evaluated.fit}
        tuned = [look for look in candidates if look[1].family in families]
        chosen_among = {evaluated.fit for evaluated in choice.evaluations}
        before = [look for look in tuned if look[0].order < choice.order and look[1] not in chosen_among]
        for after in tuned:
            if before and after[0].order > choice.order and _are_competing(before[-1], after):
                message = f"{held_out_name(after[0])} is scored, the model is tuned, and it is scored again"
                return after[0], message, before[-1][0]
    return None


def check(protocol: Protocol) -> Iterator[Breach]:
    on_other_rows = [look for look in protocol.held_out if not protocol.is_test(look[0].features.rows)]
    for looks in _looks_by_test_set(protocol):
        last, last_fit = looks[-1]
        if len(looks) == 1 and not last_fit.swept:
            continue
        validations = _validations(on_other_rows, looks)
        found = (
            _sweep(protocol, looks, validations)
            or _comparison(looks, _validated_since(protocol, validations))
            or _tuned_again(protocol, looks)
        )
        if found and not protocol.confirmed_after(last.order, last.features.rows, last.fit):
            evaluation, message, earlier = found
            test = held_out_name(evaluation)
            first = (
                (Evidence("evaluation", f"an earlier candidate is scored on {test} here", earlier.at),)
                if earlier
                else ()
            )
            yield Breach(
                evaluation.at,
                message,
                label="test score seen before the choice is made",
                why=f"Whoever picks by these scores has fitted the choice to {test}, so the winner's score is too good.",
                remedy=f"Compare candidates on a validation set or by cross-validating {training_name(evaluation)}; score only the winner on {test}.",
                evidence=build_evidence(evaluation, evaluation.at, *first),
                evaluations=tuple(evaluated for evaluated, _ in looks),
            )


RULE = Rule(
    "HO304",
    "peek-before-selection",
    "warning",
    "The test score is seen before model selection has ended",
    check,
    precedence=150,
    family="selection",
)
