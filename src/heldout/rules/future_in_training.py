"""HO404: time-ordered rows are split at random, or a feature looks ahead."""

from collections.abc import Iterator

from heldout.findings import Evidence
from heldout.rules.protocol import Protocol
from heldout.rules.rule import Breach, Rule
from heldout.rules.wording import build_evidence, held_out_name
from heldout.trace.observations import InterleavedPeriods


def _tested_in_order(protocol: Protocol) -> bool:
    splits = (final.features.rows.origin.split for final in protocol.finals)
    return any(split is None or not split.shuffled for split in splits)


def _report_interleaving(found: InterleavedPeriods) -> Breach:
    evaluation = found.evaluation
    advice = "" if found.is_declared else " If the model forecasts, declare the column with `--time-column`."
    return Breach(
        evaluation.at,
        f"by `{found.name}`, {found.rows:,} of {evaluation.features.rows.size:,} rows of "
        f"{held_out_name(evaluation)} are earlier than the latest training row",
        label="the periods interleave",
        why="The model trains on rows later than those that it is tested on.",
        remedy=f"Train on the earlier rows and test on the later ones.{advice}",
        evaluations=(evaluation,),
        level=None if found.is_declared else "note",
        columns=(found.name,),
    )


def check(protocol: Protocol) -> Iterator[Breach]:
    for found in protocol.trace.observations:
        if isinstance(found, InterleavedPeriods):
            yield _report_interleaving(found)
    for evaluation, fit in protocol.held_out:
        split = evaluation.features.rows.origin.split
        for clue in sorted(fit.features.time_orders, key=lambda each: each.order):
            if clue.looks_ahead:
                yield Breach(
                    clue.at,
                    f"`{clue.what}` makes a feature from later rows",
                    label="looks ahead",
                    why="The model is given values that are not known yet when a forecast is made.",
                    remedy="Build features from the same or earlier rows only.",
                    evidence=build_evidence(evaluation, clue.at),
                    evaluations=(evaluation,),
                )
            elif split and split.shuffled and clue.order < split.order and not _tested_in_order(protocol):
                yield Breach(
                    split.at,
                    f"rows that are ordered in time (`{clue.what}`) are split at random",
                    label="shuffles the future into the training rows",
                    why=f"The model trains on rows later than those of {held_out_name(evaluation)}, and on their neighbours.",
                    remedy="Train on the earlier rows and test on the later ones: `shuffle=False`, or `TimeSeriesSplit` for folds.",
                    evidence=build_evidence(
                        evaluation, split.at, Evidence("step", "this treats the rows as a series", clue.at)
                    ),
                    evaluations=(evaluation,),
                    causes=(fit,),
                )


RULE = Rule(
    "HO404",
    "future-in-training",
    "warning",
    "Time-ordered rows are split at random, or a feature looks ahead",
    check,
    precedence=100,
)
