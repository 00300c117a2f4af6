"""HO407: test rows are altered copies of training rows."""

from collections.abc import Iterator

from heldout.rules.observed import describe_training_rows, get_causes
from heldout.rules.protocol import Protocol
from heldout.rules.rule import Breach, Rule
from heldout.rules.wording import build_evidence, held_out_name
from heldout.trace.observations import NearDuplicates


def check(protocol: Protocol) -> Iterator[Breach]:
    for found in protocol.trace.observations:
        if not isinstance(found, NearDuplicates) or (fit := found.evaluation.fit) is None:
            continue
        size = found.evaluation.features.rows.size or 0
        total = f"{found.sampled_rows:,} sampled" if found.sampled_rows else f"{size:,}"
        details = ["The lowest similarity is {:.4g}, and the median is {:.4g}.".format(*found.similarities)]
        if found.sampled_rows:
            details.append(
                f"To keep the run fast, {total} rows of {size:,} were compared with a sample of the training rows; `heldout data` compares all."
            )
        yield Breach(
            fit.at,
            f"{found.rows:,} of {total} rows of {held_out_name(found.evaluation)} are altered copies of "
            f"{describe_training_rows(protocol, fit)}",
            label="trained on near-duplicates of the held-out rows",
            why="The model has seen these rows in a slightly different form, so the score overstates generalisation.",
            remedy="Drop the copies from one side, or keep each row's copies together with a group splitter.",
            evidence=build_evidence(found.evaluation, fit.at),
            evaluations=(found.evaluation,),
            causes=get_causes(protocol, fit),
            details=(*details, *(pair.describe() for pair in found.pairs)),
        )


RULE = Rule(
    "HO407",
    "near-duplicate-rows",
    "warning",
    "Test rows are altered copies of training rows",
    check,
    precedence=163,
)
