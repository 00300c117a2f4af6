"""Which learned steps saw held-out rows."""

from collections.abc import Iterator

from heldout.rules.protocol import Protocol, get_condition
from heldout.trace import Evaluation, Fit, Step


def reads_labels(step: Step, fit: Fit) -> bool:
    return step.reads_labels or not step.relates.isdisjoint(fit.labels)


def _saw_only_training_rows(step: Step, evaluation: Evaluation, fit: Fit) -> bool:
    """The held-out rows may still overlap those, since their first windows need the last training rows."""
    origin = step.rows.origin
    if (origin.split or origin.role == "train") and step.rows.within(fit.features.rows):
        return True
    joined_parts = evaluation.features.rows.parents
    return origin.role == "train" and any(step.rows.overlaps(part) is False for part in joined_parts)


def label_free_steps_on_held_out(protocol: Protocol, *, folds: bool) -> Iterator[tuple[Step, Evaluation]]:
    """Steps that shaped the training features after seeing held-out rows, with no clean final score."""
    done: set[Step] = set()
    for evaluation, fit in protocol.held_out:
        rows = evaluation.features.rows
        # A model that is trained on all folds is HO201, and its steps are part of that mistake.
        if rows.origin.is_fold != folds or (folds and rows.within(fit.features.rows)):
            continue
        for step in fit.features.steps - done:
            if reads_labels(step, fit) or not step.rows.overlaps(rows):
                continue
            if _saw_only_training_rows(step, evaluation, fit):
                continue
            condition = get_condition(evaluation)
            if step.condition.is_compatible(condition) and (
                protocol.is_test(rows) or not protocol.has_clean_final(step)
            ):
                if not condition.overridden_options:
                    done.add(step)
                yield step, evaluation
