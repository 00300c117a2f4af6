"""HO202: rows are oversampled or synthesised, and only then split."""

from collections.abc import Iterator

from heldout.rules.protocol import Protocol
from heldout.rules.rule import Breach, Rule
from heldout.rules.wording import build_evidence, format_overlap_count, held_out_name, training_name


def check(protocol: Protocol) -> Iterator[Breach]:
    for evaluation, fit in protocol.held_out:
        rows, held_out = evaluation.features.rows, held_out_name(evaluation)
        for resample in fit.features.resamples & evaluation.features.resamples:
            if not (resample.rows.overlaps(rows) or resample.needs_confirmation):
                continue
            confirmed = not protocol.is_test(rows) and protocol.has_clean_final(resample)
            yield Breach(
                resample.at,
                f"`{resample.what}` copies rows before the split, so their relatives are in {held_out}"
                + format_overlap_count(evaluation, fit.features.rows, "model's training as copies"),
                label="makes copies that land on both sides",
                why="The model is scored on copies or near copies of its training rows.",
                remedy=(
                    "Resample inside each fold: put the sampler in an imbalanced-learn Pipeline and cross-validate that."
                    if rows.origin.is_fold
                    else f"Split first, and resample {training_name(evaluation)} alone."
                ),
                evidence=build_evidence(evaluation, resample.at),
                evaluations=(evaluation,),
                level="warning" if confirmed else None,
                causes=(resample,) if resample.needs_confirmation else (resample, fit),
            )


RULE = Rule(
    "HO202",
    "resample-before-split",
    "error",
    "Rows are oversampled or synthesised, and only then split",
    check,
    precedence=20,
)
