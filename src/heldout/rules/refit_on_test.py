"""HO104: a transformer or statistic is learned from the held-out rows on their own."""

from collections.abc import Iterator

from heldout.rules.protocol import Protocol, is_apart, is_set_aside
from heldout.rules.rule import Breach, Rule
from heldout.rules.wording import build_evidence, format_overlap_count, held_out_name, training_name


def check(protocol: Protocol) -> Iterator[Breach]:
    for evaluation, fit in protocol.held_out:
        rows, held_out = evaluation.features.rows, held_out_name(evaluation)
        for step in evaluation.features.steps:
            # A shared helper may call whichever rows it fits on `train_data`.
            is_misnamed = rows.origin.role != "train" and step.rows.within(rows) and rows.within(step.rows)
            if step.rows.origin.role == "train" and not is_misnamed:
                continue
            on_their_own = step.rows.within(rows) or (is_set_aside(step.rows) and step.rows.overlaps(rows))
            # Rows whose overlap is unknown count as separate only if the program names them so.
            is_separate = (
                fit.features.rows.origin.role == "train" or rows.overlaps(fit.features.rows) is False
            )
            if on_their_own and is_apart(step.rows, fit.features.rows) and is_separate:
                yield Breach(
                    step.at,
                    f"`{step.what}` is learned from {held_out} itself"
                    + format_overlap_count(evaluation, step.rows, "fit"),
                    label="learns from the held-out rows alone",
                    why="The held-out rows are prepared differently from the training rows, and by statistics that new rows would not have.",
                    remedy=(
                        f"Compute this statistic from {training_name(evaluation)}, and apply that value to {held_out}."
                        if "(" in step.what
                        else f"Fit `{step.what}` on {training_name(evaluation)} alone, and call only its `transform` on {held_out}."
                    ),
                    evidence=build_evidence(evaluation, step.at),
                    evaluations=(evaluation,),
                    causes=(step,),
                )


RULE = Rule(
    "HO104",
    "refit-on-test",
    "warning",
    "A transformer or statistic is learned from the held-out rows on their own",
    check,
    precedence=110,
    family="preprocessing",
)
