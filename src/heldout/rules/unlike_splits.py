"""HO405: the parts of a split plainly come from different distributions, or a class is missing from one."""

from collections.abc import Iterator

from heldout.rules.protocol import Protocol
from heldout.rules.rule import Breach, Rule
from heldout.rules.wording import build_evidence, held_out_name
from heldout.trace.observations import Unlikeness

_PLAIN_SHIFT = 1.5  # standard deviations: over five standard errors, even in the smallest samples compared


def _difference(found: Unlikeness, held_out: str) -> str | None:
    if count := found.unseen_classes:
        return f"{held_out} has {count} class{'es' * (count > 1)} that the training rows lack"
    if count := found.untested_classes:
        return f"{held_out} lacks {count} class{'es' * (count > 1)} of the training rows"
    if found.shift > _PLAIN_SHIFT:
        column = f"`{found.column}`" if isinstance(found.column, str) else f"column {found.column}"
        return (
            f"the mean of {column} differs by {found.shift:.1f} standard deviations "
            f"between the training rows and {held_out}"
        )
    return None


def check(protocol: Protocol) -> Iterator[Breach]:
    for found in protocol.trace.observations:
        if isinstance(found, Unlikeness) and (message := _difference(found, held_out_name(found.evaluation))):
            at = found.evaluation.features.rows.origin.at or found.evaluation.at
            yield Breach(
                at,
                message,
                label="the two sides are unlike",
                why="The score mixes the model's quality with the difference between the two sets of rows.",
                remedy="Unless the difference is meant, as in a split by time or site, shuffle and stratify the split.",
                evidence=build_evidence(found.evaluation, at),
                evaluations=(found.evaluation,),
            )


RULE = Rule(
    "HO405",
    "unlike-splits",
    "note",
    "Training and held-out rows come from different distributions, or a class is missing from one",
    check,
)
