"""HO302: early stopping, checkpointing or a learning-rate schedule is driven by the test set."""

from collections.abc import Iterator

from heldout.rules.protocol import Protocol
from heldout.rules.rule import Breach, Rule
from heldout.rules.wording import build_evidence, held_out_name, training_name


def check(protocol: Protocol) -> Iterator[Breach]:
    for choice, evaluation in protocol.choices_on_test("stop"):
        test = held_out_name(evaluation)
        validation = f"a validation set split from {training_name(evaluation)}"
        action = f"Pass {validation} as `{choice.option}`" if choice.option else f"Watch {validation}"
        yield Breach(
            choice.at,
            f"{choice.what} is driven by the score on {test}",
            label="training follows the test score",
            why=f"Training is steered to wherever {test} looks best, so its score there is too good.",
            remedy=f"{action}, and score {test} once, last.",
            evidence=build_evidence(evaluation, choice.at),
            evaluations=choice.evaluations,
            causes=(choice,),
        )


RULE = Rule(
    "HO302",
    "stop-on-test",
    "error",
    "Early stopping, checkpointing or a learning-rate schedule is driven by the test set",
    check,
    precedence=30,
    family="selection",
)
