"""HO307: the test set is scored after each epoch, but no code acts on the score."""

from collections.abc import Iterator

from heldout.rules.protocol import Protocol
from heldout.rules.rule import Breach, Rule
from heldout.rules.wording import build_evidence, held_out_name, training_name


def check(protocol: Protocol) -> Iterator[Breach]:
    steering = {scored.features.rows for choice in protocol.trace.choices for scored in choice.evaluations}
    for evaluation, _ in protocol.held_out:
        rows = evaluation.features.rows
        if not (evaluation.monitored or evaluation.is_per_epoch) or not protocol.is_test(rows):
            continue
        if any(map(rows.overlaps, steering)):
            continue
        steering.add(rows)  # one note for each test set
        test = held_out_name(evaluation)
        yield Breach(
            evaluation.at,
            f"{test} is scored after each epoch",
            label="logs the test score during training",
            why=f"No code acts on the score, but whoever sets the number of epochs by this log selects on {test}.",
            remedy=f"Log the score of a validation set split from {training_name(evaluation)}, and score {test} once, last.",
            evidence=build_evidence(evaluation, evaluation.at),
            evaluations=(evaluation,),
        )


RULE = Rule(
    "HO307",
    "test-set-monitored",
    "note",
    "The test set is scored after each epoch, but no code acts on the score",
    check,
)
