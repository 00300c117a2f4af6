"""Scores that a program logs under a name, by which a tracker or a tuner then ranks its runs."""

from typing import NamedTuple

from heldout.static.domain import choices
from heldout.static.domain.coercion import get_keywords
from heldout.static.domain.context import DomainContext
from heldout.static.domain.scores import Score
from heldout.static.interpreter.provenance import NO_PROVENANCE, Provenance, filter_marks
from heldout.static.interpreter.values import Call, Value
from heldout.trace import ChoiceKind

type NamedScores = dict[str, Provenance]


class LoggedScores(NamedTuple):
    """An event: the program has given these scores to `tracker`."""

    tracker: str
    scores: NamedScores


def log_scores(context: DomainContext, tracker: str, values: dict[str, Value]) -> NamedScores:
    """Record and return those of `values` that are scores."""
    named = {
        name: frozenset(filter_marks(value.collect_provenance(), Score)) for name, value in values.items()
    }
    scores: NamedScores = {name: own for name, own in named.items() if own}
    if scores:
        context.events.append(LoggedScores(tracker, scores))
    return scores


def get_logged_values(call: Call, *keywords: str) -> dict[str, Value]:
    """Return the entries of the dictionary that is the first argument, else the keyword arguments."""
    return get_keywords(call.get(0, *keywords)) or call.kwargs


def collect_scores(context: DomainContext, tracker: str, event_index: int = 0) -> NamedScores:
    collected: NamedScores = {}
    for event in context.events[event_index:]:
        if type(event) is LoggedScores and event.tracker == tracker:
            for name, scores in event.scores.items():
                collected[name] = collected.get(name, NO_PROVENANCE) | scores
    return collected


def rank_by(
    context: DomainContext, call: Call, scores: NamedScores, name: str, kind: ChoiceKind = "tune"
) -> Provenance:
    """Record that the best run is chosen by the metric `name`, if such a score was logged."""
    if name not in scores:
        return NO_PROVENANCE
    at, what = context.locate(call.node), f"the ranking by `{name}`"
    return frozenset({choices.record_choice(context, at, kind, what, filter_marks(scores[name], Score))})
