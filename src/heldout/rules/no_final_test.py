"""HO305: choices were made on validation rows, and no untouched set confirms the result."""

from collections.abc import Iterator

from heldout.rules.protocol import Protocol
from heldout.rules.rule import Breach, Rule
from heldout.rules.wording import build_evidence, held_out_name


def check(protocol: Protocol) -> Iterator[Breach]:
    if not protocol.trace.whole_program or protocol.trace.untraced:
        return
    for choice in reversed(protocol.trace.choices):
        if not choice.evaluations:
            continue
        evaluation = choice.evaluations[0]
        rows = evaluation.features.rows
        if not protocol.is_test(rows) and not protocol.confirmed_after(choice.order, rows, evaluation.fit):
            yield Breach(
                choice.at,
                f"{choice.what} chooses on {held_out_name(evaluation)}, and no untouched rows confirm the result",
                label="the last choice, never confirmed",
                why="The score that a choice was made by is a little too good as an estimate of the winner.",
                remedy="Set a test set aside before any choice and score the winner on it once, or nest the cross-validation.",
                evidence=build_evidence(evaluation, choice.at),
                evaluations=choice.evaluations,
                causes=(choice,),
            )
        return


RULE = Rule(
    "HO305",
    "no-final-test",
    "note",
    "Choices were made on validation rows, and no untouched set confirms the result",
    check,
)
