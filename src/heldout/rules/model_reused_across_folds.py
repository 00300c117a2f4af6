"""HO203: a model that keeps its weights is trained fold after fold."""

from collections.abc import Iterator

from heldout.rules.protocol import Protocol, is_set_aside, lineage
from heldout.rules.rule import Breach, Rule
from heldout.rules.wording import build_evidence, format_overlap_count
from heldout.trace import Evaluation, Fit, Rows


def _find_earlier_fold(evaluation: Evaluation, fit: Fit, held_out: dict[Fit, Rows]) -> Fit | None:
    """Return an earlier fit of the same weights on the rows of `evaluation`, if the two are folds."""
    rows = evaluation.features.rows
    for earlier in lineage(fit):
        if earlier is fit or not rows.overlaps(earlier.features.rows):
            continue
        # Without a splitter, folds are fits at one location that each train on what the other holds out.
        is_exchange = (
            earlier.at == fit.at and earlier in held_out and held_out[earlier].overlaps(fit.features.rows)
        )
        if (rows.origin.is_fold and earlier.features.rows.origin.is_fold) or (
            is_exchange and is_set_aside(rows)
        ):
            return earlier
    return None


def check(protocol: Protocol) -> Iterator[Breach]:
    unseen = [pair for pair in protocol.held_out if not pair[0].features.rows.overlaps(pair[1].features.rows)]
    held_out = {fit: evaluation.features.rows for evaluation, fit in unseen}
    for evaluation, fit in unseen:
        if earlier := _find_earlier_fold(evaluation, fit, held_out):
            split = earlier.features.rows.origin.split
            yield Breach(
                fit.at,
                f"`{fit.name}` keeps its weights from one fold to the next"
                + format_overlap_count(evaluation, earlier.features.rows, "model in an earlier fold"),
                label="goes on from the previous fold's weights",
                why="From the second fold on, the model is scored on rows that it was trained on in an earlier fold.",
                remedy=f"Build `{fit.name}` afresh inside the fold loop, with its optimiser if it has one.",
                evidence=build_evidence(evaluation, fit.at),
                evaluations=(evaluation,),
                level="warning" if split and split.is_guessed else None,
                causes=(fit, earlier),
            )


RULE = Rule(
    "HO203",
    "model-reused-across-folds",
    "error",
    "A model that keeps its weights is trained fold after fold",
    check,
    precedence=10,
)
