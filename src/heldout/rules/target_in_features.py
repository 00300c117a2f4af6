"""HO401: the label, or a column computed from it, is among the features."""

from collections.abc import Iterator

from heldout.rules.protocol import Protocol
from heldout.rules.rule import Breach, Rule
from heldout.rules.wording import build_evidence


def check(protocol: Protocol) -> Iterator[Breach]:
    for evaluation, fit in protocol.scored:
        if fit.label_feature is None or fit.unsupervised:
            continue
        verb = (
            "is the label"
            if fit.label_feature in fit.labels or not fit.labels
            else "is computed from the label or determines it"
        )
        yield Breach(
            fit.at,
            f"`{fit.features.name}` holds `{fit.label_feature}`, which {verb}",
            label="the features contain the answer",
            why="The model reads each row's answer from its features, which new rows will not have.",
            remedy=f"Leave `{fit.label_feature}` out of `{fit.features.name}`, or compute it from earlier rows only.",
            evidence=build_evidence(evaluation, fit.at),
            evaluations=(evaluation,),
            columns=(fit.label_feature,),
        )


RULE = Rule(
    "HO401",
    "target-in-features",
    "error",
    "The label, or a column computed from it, is among the features",
    check,
    precedence=80,
)
