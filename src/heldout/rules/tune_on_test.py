"""HO301: code picks a model, hyperparameter, feature set or seed by its test score."""

from collections.abc import Iterator

from heldout.rules.protocol import Protocol
from heldout.rules.rule import Breach, Rule
from heldout.rules.wording import build_evidence, format_overlap_count, held_out_name, training_name
from heldout.trace import Rows


def _is_same_split(searched: Rows, tested: Rows) -> bool:
    """A search joins the paths of its objective, so the two sides of one call may come from different paths."""
    trained, split = searched.origin, tested.origin.split
    if trained.role != "train" or trained.split is None or split is None:
        return False
    return split.at == trained.split.at or any(_is_same_split(searched, rows) for rows in tested.parents)


def _searches_over_test(protocol: Protocol) -> Iterator[Breach]:
    tests = {
        id(rows): rows for scored, _ in protocol.held_out if protocol.is_test(rows := scored.features.rows)
    }
    for choice in protocol.trace.choices:
        searched = choice.searched or (choice.find_cross_validated_rows() if choice.kind == "tune" else None)
        if searched is None or not any(map(searched.overlaps, tests.values())):
            continue
        families = {scored.fit.family for scored in choice.evaluations if scored.fit}
        for evaluation, fit in protocol.held_out:
            rows = evaluation.features.rows
            if (
                evaluation.order > choice.order
                and (fit.searched if choice.searched else choice.at in fit.chosen_at)
                and fit.family in families
                and protocol.is_test(rows)
                and searched.overlaps(rows)
                and not _is_same_split(searched, rows)
            ):
                test = held_out_name(evaluation)
                action = "is run on" if choice.searched else "chooses by cross-validation on"
                yield Breach(
                    choice.at,
                    f"{choice.what} {action} rows that include {test}"
                    + format_overlap_count(evaluation, searched, "search"),
                    label="searches the test rows too",
                    why=f"The parameters were picked with the help of {test}, which then scores them.",
                    remedy=f"Search {training_name(evaluation)} alone, and score {test} once, last.",
                    evidence=build_evidence(evaluation, choice.at),
                    evaluations=(evaluation,),
                    causes=(choice, fit) if fit.at == choice.at else (choice,),
                )
                break


def check(protocol: Protocol) -> Iterator[Breach]:
    for choice, evaluation in protocol.choices_on_test("tune"):
        test = held_out_name(evaluation)
        yield Breach(
            choice.at,
            f"{choice.what} picks the best candidate by its score on {test}",
            label="chooses by the test score",
            why=f"The best of several noisy scores on {test} has selection bias, so it is too good.",
            remedy=f"Choose on a validation set split from {training_name(evaluation)}, and score {test} once, last.",
            evidence=build_evidence(evaluation, choice.at),
            evaluations=choice.evaluations,
            causes=(choice,),
        )
    yield from _searches_over_test(protocol)


RULE = Rule(
    "HO301",
    "tune-on-test",
    "error",
    "Code picks a model, hyperparameter, feature set or seed by its test score",
    check,
    precedence=50,
)
