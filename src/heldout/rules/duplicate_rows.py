"""HO402: test rows repeat training rows more than chance explains."""

from collections.abc import Iterator

from heldout.rules.observed import describe_training_rows, get_causes
from heldout.rules.protocol import Protocol
from heldout.rules.rule import Breach, Rule
from heldout.rules.wording import build_evidence, held_out_name
from heldout.trace.observations import Duplicates


def check(protocol: Protocol) -> Iterator[Breach]:
    for found in protocol.trace.observations:
        if not isinstance(found, Duplicates) or (fit := found.evaluation.fit) is None:
            continue
        size = found.evaluation.features.rows.size or 0
        # Counting contents, not rows, lets a few common values repeat as often as they like.
        excess = found.distinct - found.by_chance
        yield Breach(
            fit.at,
            f"{found.rows:,} of {size:,} rows of {held_out_name(found.evaluation)} repeat "
            f"{describe_training_rows(protocol, fit)}, at least {max(int(excess), 1):,} more than chance explains",
            label="trained on duplicates of the held-out rows",
            why="The model was trained on these rows' labels, so the score overstates generalisation.",
            remedy="Drop the duplicates before the split, or keep each row's copies on one side with a group splitter.",
            evidence=build_evidence(found.evaluation, fit.at),
            evaluations=(found.evaluation,),
            causes=get_causes(protocol, fit),
            details=tuple(pair.describe() for pair in found.pairs),
        )


RULE = Rule(
    "HO402",
    "duplicate-rows",
    "warning",
    "Test rows repeat training rows more than chance explains",
    check,
    precedence=160,
)
