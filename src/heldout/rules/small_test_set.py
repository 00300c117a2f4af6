"""HO406: one split is too small for the score to mean much."""

from collections.abc import Iterator

from heldout.phrases import format_score
from heldout.rules.protocol import Protocol
from heldout.rules.rule import Breach, Rule
from heldout.rules.wording import build_evidence, held_out_name
from heldout.trace.observations import FewRows


def check(protocol: Protocol) -> Iterator[Breach]:
    latest = {
        found.evaluation.features.rows.origin.at or found.evaluation.at: found
        for found in protocol.trace.observations
        if isinstance(found, FewRows)
    }
    for found in latest.values():
        evaluation, at = found.evaluation, found.evaluation.at
        message = f"{held_out_name(evaluation)} has only {evaluation.features.rows.size:,} rows"
        if found.rarest_class:
            message += f", {found.rarest_class} of them in the rarer class"
        if (interval := found.interval()) and evaluation.value is not None:
            score, low, high = map(format_score, (evaluation.value, *interval))
            message += f": {evaluation.metric} {score} has a 95% interval of {low} to {high}"
        yield Breach(
            at,
            message,
            label="too few rows for a precise score",
            why="Another split of the same data could give quite a different score.",
            remedy="Cross-validate, so that every row is scored once, or set more rows aside.",
            evidence=build_evidence(evaluation, at),
            evaluations=(evaluation,),
        )


RULE = Rule("HO406", "small-test-set", "note", "One split is too small for the score to mean much", check)
