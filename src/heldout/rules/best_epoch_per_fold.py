"""HO308: a cross-validation result is built from each fold's best score over epochs."""

from collections.abc import Iterator

from heldout.rules.protocol import Protocol
from heldout.rules.rule import Breach, Rule
from heldout.rules.wording import build_evidence
from heldout.trace import Choice, Evaluation, role_in_name


def _is_on_test_fold(evaluation: Evaluation) -> bool:
    """`X_val = X[test_index]` is a validation fold: the index only follows scikit-learn's examples."""
    origin = evaluation.features.rows.origin
    return (
        origin.is_fold
        and origin.role == "test"
        and role_in_name(evaluation.features.variable) != "validation"
    )


def _is_reported(protocol: Protocol, choice: Choice, evaluation: Evaluation) -> bool:
    """Whether the program itself gets a score of the fold, apart from those that a training call logs."""
    rows = evaluation.features.rows
    return choice.order > evaluation.order and (
        choice.at != evaluation.at
        or any(not other.monitored and other.features.rows.overlaps(rows) for other, _ in protocol.held_out)
    )


def check(protocol: Protocol) -> Iterator[Breach]:
    for choice in protocol.trace.choices:
        evaluation = next(filter(_is_on_test_fold, choice.evaluations), None) if choice.picks_epoch else None
        if evaluation is None or not _is_reported(protocol, choice, evaluation):
            continue
        if not protocol.confirmed_after(choice.order, evaluation.features.rows, evaluation.fit):
            yield Breach(
                choice.at,
                f"{choice.what} picks each fold's best epoch by the score on that fold's test rows",
                label="selects the epoch on the test fold",
                why="Each fold contributes the maximum of many noisy scores, so the cross-validation result has selection bias.",
                remedy="Pick the epoch on validation rows split from each training fold, or report the last epoch.",
                evidence=build_evidence(evaluation, choice.at),
                evaluations=choice.evaluations,
                causes=(choice,),
            )


RULE = Rule(
    "HO308",
    "best-epoch-per-fold",
    "warning",
    "The cross-validation result is built from each test fold's best score over epochs",
    check,
    precedence=140,
)
