"""HO306: across runs, more different models have been scored on one test set than its budget allows."""

from collections.abc import Iterator

from heldout.rules.protocol import Protocol
from heldout.rules.rule import Breach, Rule
from heldout.rules.wording import build_evidence, held_out_name, training_name
from heldout.trace.observations import Look


def check(protocol: Protocol) -> Iterator[Breach]:
    for look in protocol.trace.observations:
        if not isinstance(look, Look) or (look.number <= look.budget and look.retired is None):
            continue
        evaluation, test = look.evaluation, held_out_name(look.evaluation)
        if look.retired is None:
            message = f"this is model {look.number} to be scored on {test}, whose budget is {look.budget}"
        else:
            message = f"a new model is scored on {test}, which was retired: {look.retired}"
        yield Breach(
            evaluation.at,
            f"{message} (test set {look.test_set} in `heldout ledger`)",
            label="one look too many",
            why=f"Each look at {test} steers the next edit, so the best score there is partly luck.",
            remedy=f"Compare models on a validation set split from {training_name(evaluation)}, and confirm the winner on new test rows.",
            evidence=build_evidence(evaluation, evaluation.at),
            evaluations=(evaluation,),
        )


RULE = Rule(
    "HO306",
    "test-budget-spent",
    "warning",
    "Across runs, more different models have been scored on one test set than its budget allows",
    check,
)
