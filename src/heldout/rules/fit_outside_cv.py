"""HO103: a transformer or statistic is learned from all rows, and cross-validation is the only evaluation."""

from collections.abc import Iterator

from heldout.rules.preprocessing import label_free_steps_on_held_out
from heldout.rules.protocol import Protocol
from heldout.rules.rule import Breach, Rule
from heldout.rules.wording import build_evidence, format_overlap_count


def check(protocol: Protocol) -> Iterator[Breach]:
    for step, evaluation in label_free_steps_on_held_out(protocol, folds=True):
        yield Breach(
            step.at,
            f"`{step.what}` learns from all the folds before they are cross-validated"
            + format_overlap_count(evaluation, step.rows, "fit"),
            label="learns from every fold",
            why="Each fold is scored on rows that shaped its training features, and no clean test set confirms the result.",
            remedy=f"Learn `{step.what}` inside each fold: make it a step of a Pipeline and cross-validate that.",
            evidence=build_evidence(evaluation, step.at),
            evaluations=(evaluation,),
            causes=(step,),
        )


RULE = Rule(
    "HO103",
    "fit-outside-cv",
    "warning",
    "A transformer or statistic is learned from all rows, and cross-validation is the only evaluation",
    check,
    precedence=130,
    family="preprocessing",
)
