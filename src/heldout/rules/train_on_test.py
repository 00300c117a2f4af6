"""HO201: a model is evaluated on held-out rows that it was also trained on."""

from collections.abc import Iterator

from heldout.findings import Evidence
from heldout.rules.protocol import Protocol, is_set_aside, lineage
from heldout.rules.rule import Breach, Rule
from heldout.rules.wording import build_evidence, format_overlap_count, held_out_name
from heldout.trace import Evaluation, Fit, Rows


def _is_meant_as_held_out(evaluation: Evaluation, fit: Fit, protocol: Protocol) -> bool:
    rows = evaluation.features.rows
    if not is_set_aside(rows):
        split = rows.origin.split
        return bool(split and split.reshuffled_at) and not rows.within(fit.features.rows)
    if not fit.features.rows.within(rows):
        return True
    if fit.descriptive:
        return False
    # Trained on exactly the rows that score it: a training score, unless their name says otherwise.
    return (
        rows.origin.role is not None
        and (rows.origin.split is not None or len(protocol.held_out) > 0)
        and not rows.origin.is_fold
    )


def _mixes_in_training(rows: Rows, last: Fit, fit: Fit) -> bool:
    trained = fit.features.rows
    return (
        fit is last
        and trained.origin.split is not None
        and not trained.origin.is_fold
        and (rows.origin.role != "train" or rows.origin.split is None)
        and trained.within(rows) is True
        and rows.within(trained) is False
    )


def _only_looks_back(evaluation: Evaluation, fit: Fit, protocol: Protocol) -> bool:
    """The first test windows need the last training rows as inputs. A run counts the windows themselves."""
    rows, trained = evaluation.features.rows, fit.features.rows
    split = rows.origin.split
    in_order = split is not None and not split.shuffled and bool(evaluation.features.time_orders)
    return (
        in_order and protocol.trace.seen_by == "static" and not (rows.within(trained) or trained.within(rows))
    )


def _blame_cause(breach: Breach, evaluation: Evaluation, fit: Fit) -> Breach:
    """Return `breach`, reworded for the shuffle, the loader or the second split that makes the rows overlap."""
    scored, trained, held_out = evaluation.features, fit.features, held_out_name(evaluation)
    split, training_split = scored.rows.origin.split, trained.rows.origin.split
    with_fit = breach._replace(evidence=build_evidence(evaluation, None))
    if split and split.reshuffled_at:
        return with_fit._replace(
            earlier_cause=split.reshuffled_at,
            message=f"`shuffle` draws a new order on each pass, so `{fit.name}` is trained on rows of {held_out}",
            label="reshuffles before the rows are divided",
            remedy="Pass `reshuffle_each_iteration=False`, or shuffle only the training rows, after `take` and `skip`.",
        )
    if trained.loader_at and trained.loader_at != scored.loader_at and scored.rows.within(trained.rows):
        return with_fit._replace(
            earlier_cause=trained.loader_at,
            message=f"the loader that trains `{fit.name}` serves rows of {held_out}, which then score it",
            label="serves the held-out rows too",
            remedy=f"Build this loader from the training rows alone, without {held_out}.",
        )
    if scored.loader_at and _mixes_in_training(scored.rows, fit, fit):
        return with_fit._replace(
            earlier_cause=scored.loader_at,
            message=f"the loader that scores `{fit.name}` serves its training rows too",
            label="serves the training rows too",
            remedy="Build this loader from the held-out rows alone.",
        )
    if split and training_split and split.at != training_split.at and not scored.rows.within(trained.rows):
        other_split = Evidence("split", "the training rows come from this other split", training_split.at)
        return breach._replace(evidence=build_evidence(evaluation, fit.at, other_split))
    return breach


def check(protocol: Protocol) -> Iterator[Breach]:
    with_own_score = {
        (fit.family, fit.labels)
        for evaluation, fit in protocol.held_out
        if not evaluation.features.rows.overlaps(fit.features.rows)
    }
    for evaluation, last in protocol.scored:
        rows = evaluation.features.rows
        fit = next(
            (earlier_fit for earlier_fit in lineage(last) if rows.overlaps(earlier_fit.features.rows)), None
        )
        if fit is None or fit.unsupervised or fit.baseline or _only_looks_back(evaluation, fit, protocol):
            continue
        # A score on training and other rows together misleads only where it is the model's only one.
        only_mixed = (fit.family, fit.labels) not in with_own_score and _mixes_in_training(rows, last, fit)
        if not only_mixed and not _is_meant_as_held_out(evaluation, fit, protocol):
            continue
        held_out = held_out_name(evaluation)
        breach = Breach(
            fit.at,
            f"`{fit.name}` is trained on rows of {held_out}, which then score it"
            + format_overlap_count(evaluation, fit.features.rows, "fit"),
            label="trained on rows that it is scored on",
            why="The model was trained on these rows' labels, so the score does not measure generalisation.",
            remedy=f"Train `{fit.name}` on the training side of one split, and score it on the other side of that same split.",
            evidence=build_evidence(evaluation, fit.at),
            evaluations=(evaluation,),
            causes=(fit, last),
        )
        yield _blame_cause(breach, evaluation, fit)


RULE = Rule(
    "HO201",
    "train-on-test",
    "error",
    "A model is evaluated on held-out rows that it was also trained on",
    check,
    precedence=70,
)
