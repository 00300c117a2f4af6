"""HO102: a step that reads labels is learned from rows that include the held-out rows."""

from collections.abc import Iterator

from heldout.rules.preprocessing import reads_labels
from heldout.rules.protocol import Protocol
from heldout.rules.rule import Breach, Rule
from heldout.rules.wording import build_evidence, format_overlap_count, held_out_name, training_name


def check(protocol: Protocol) -> Iterator[Breach]:
    for evaluation, fit in protocol.held_out:
        rows, held_out = evaluation.features.rows, held_out_name(evaluation)
        for step in fit.features.steps | evaluation.features.steps:
            if not reads_labels(step, fit) or not step.rows.overlaps(rows):
                continue
            confirmed = not protocol.is_test(rows) and protocol.has_clean_final(step)
            yield Breach(
                step.at,
                f"`{step.what}` reads the labels of {held_out}"
                + format_overlap_count(evaluation, step.rows, "fit"),
                label="reads the held-out labels",
                why="The features were shaped by the answers that they are then scored against.",
                remedy=(
                    f"Learn `{step.what}` inside each fold, as a step of a Pipeline."
                    if rows.origin.is_fold
                    else f"Split first, learn `{step.what}` from {training_name(evaluation)} alone, and apply it to both sides."
                ),
                evidence=build_evidence(evaluation, step.at),
                evaluations=(evaluation,),
                level="warning" if confirmed else None,
                causes=(step,),
            )


RULE = Rule(
    "HO102",
    "labels-before-split",
    "error",
    "A step that reads labels is learned from rows that include the held-out rows",
    check,
    precedence=60,
    family="preprocessing",
)
