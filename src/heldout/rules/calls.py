"""Find the call that passed the wrong rows to the function in which a rule fires."""

from collections.abc import Iterable

from heldout.findings import Evidence
from heldout.location import Location
from heldout.rules.rule import Breach
from heldout.trace import Argument, Caller, Choice, Evaluation, Fit, Resample, Rows, Step, role_in_name

type Event = Step | Resample | Fit | Choice | Evaluation


def find_blamed_event(breach: Breach) -> Event | None:
    fits = (evaluation.fit for evaluation in breach.evaluations)
    for event in (*breach.causes, *breach.evaluations, *fits):
        if isinstance(event, (Step, Resample, Fit, Choice, Evaluation)) and event.at == breach.at:
            return event
    return None


def find_call(breach: Breach) -> Evidence | None:
    """Return the outermost call that passes the rows on, or None if the function is at fault alone.

    It is at fault alone if it splits the rows itself, learns from a parameter that it calls held out, or chooses
    by its test parameter although it has validation rows.
    """
    event = find_blamed_event(breach)
    if event is None or event.caller is None:
        return None
    caller: Caller | None = event.caller
    while caller and not _contains(caller.definition, event.at):
        caller = caller.parent  # a choice is recorded where it takes effect, which may be in a deeper call
    row_sets, is_scoring = _list_blamed_rows(event), isinstance(event, (Choice, Evaluation))
    splits = {scored.features.rows.origin.split for scored in breach.evaluations}
    split_orders = [split.order for split in splits if split]
    found = None
    while caller and not any(map(caller.is_active_at, split_orders)):
        argument = _find_argument(caller, row_sets)
        construction = caller.construction
        # An object that is given rows which are split only later may be what splits them.
        if not argument and construction and all(order < construction.span[0] for order in split_orders):
            argument = _find_argument(construction, row_sets)
            caller = construction if argument else caller
        if argument and caller.at:
            role = role_in_name(argument.parameter)
            if is_scoring:
                is_aware = role == "test" and bool(found or _has_validation_parameter(caller))
            else:
                is_aware = role == "test" or (role == "validation" and argument.rows.origin.role != "test")
            if is_aware:
                break
            name = argument.text or argument.rows.origin.name
            subject = f"`{name}` is" if name else "the rows are"
            found = Evidence("call", f"{subject} passed to `{caller.callee}` here", caller.at)
        elif found and caller.at:
            break
        caller = caller.parent
    return found


def _has_validation_parameter(caller: Caller) -> bool:
    return any(role_in_name(argument.parameter) == "validation" for argument in caller.arguments)


def _contains(outer: Location, inner: Location) -> bool:
    return outer.site <= inner.site <= outer._replace(line=outer.end_line or outer.line).site


def _list_blamed_rows(event: Event) -> list[Rows]:
    if isinstance(event, Choice):
        scored = list({evaluation.features.rows: None for evaluation in event.evaluations})
        tests = [rows for rows in scored if rows.origin.role == "test"]
        return [event.searched] if event.searched else tests or scored
    return [event.rows if isinstance(event, (Step, Resample)) else event.features.rows]


def _find_argument(caller: Caller, row_sets: Iterable[Rows]) -> Argument | None:
    """Prefer an argument with the same rows to one that also has others."""
    pairs = [(one, rows) for rows in row_sets for one in caller.arguments if rows.within(one.rows)]
    exact = (argument for argument, rows in pairs if argument.rows.within(rows))
    return next(exact, pairs[0][0] if pairs else None)
