"""HO101: a transformer or statistic is learned from rows that include the held-out rows."""

from collections.abc import Iterator

from heldout.rules.preprocessing import label_free_steps_on_held_out
from heldout.rules.protocol import Protocol
from heldout.rules.rule import Breach, Rule
from heldout.rules.wording import build_evidence, format_overlap_count, held_out_name, training_name


def check(protocol: Protocol) -> Iterator[Breach]:
    for step, evaluation in label_free_steps_on_held_out(protocol, folds=False):
        held_out = held_out_name(evaluation)
        yield Breach(
            step.at,
            f"`{step.what}` learns from rows that include {held_out}"
            + format_overlap_count(evaluation, step.rows, "fit"),
            label="learns from the held-out rows too",
            why=f"The training features carry information about {held_out}, so the score is not that of unseen rows.",
            remedy=f"Split first, learn `{step.what}` from {training_name(evaluation)} alone, and apply it to both sides.",
            evidence=build_evidence(evaluation, step.at),
            evaluations=(evaluation,),
            causes=(step,),
        )


RULE = Rule(
    "HO101",
    "fit-before-split",
    "warning",
    "A transformer or statistic is learned from rows that include the held-out rows",
    check,
    precedence=120,
    family="preprocessing",
)
