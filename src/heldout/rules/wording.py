"""Phrases and evidence that several rules share."""

from pathlib import PurePath

from heldout.findings import Evidence
from heldout.trace import Evaluation, Location, Resample, Rows, Step, Transfer, role_in_name


def held_out_name(evaluation: Evaluation) -> str:
    """The evaluated rows, by the name that they were given where they were split or loaded.

    A name that does not say what they are for, such as a reader's local variable, gives way to one that does.
    """
    features, origin = evaluation.features, evaluation.features.rows.origin
    if origin.is_fold:
        return "the cross-validation folds"
    name = origin.name or features.name
    stated_role = role_in_name(name)
    if origin.role == "train" or stated_role == "test" or (stated_role and origin.role != "test"):
        return f"`{name}`" if name else "the training rows"
    files = [PurePath(path) for path in features.rows.input_files if not origin.split and "(" not in path]
    names = [
        features.variable,
        features.name,
        *(file.name for file in files if file.suffix and len(files) == 1),
    ]
    roles = (origin.role,) if origin.role else ("test", "validation")
    if better_name := next((other for other in names if role_in_name(other) in roles), None):
        return f"`{better_name}`"
    if origin.role:
        return f"the {origin.role} set" + f" `{name}`" * (stated_role == "validation")
    return f"`{name}`" if name else "the held-out rows"


def training_name(evaluation: Evaluation) -> str:
    rows = evaluation.fit.features.rows if evaluation.fit else None
    if (
        rows
        and rows.origin.split
        and role_in_name(rows.origin.name or "") == "train"
        and not rows.overlaps(evaluation.features.rows)
    ):
        return f"`{rows.origin.name}`"
    return "the training rows"


def format_overlap_count(evaluation: Evaluation, rows: Rows, what: str) -> str:
    """How many held-out rows are among `rows`, as a closing phrase. Only a run can count."""
    held_out = evaluation.features.rows
    shared = held_out.count_shared(rows)
    if not shared or held_out.size is None:
        return ""
    kind = "test" if held_out.origin.role == "test" else "held-out"
    return f" ({shared:,} of {held_out.size:,} {kind} rows reached this {what})"


def _list_transfers_after(evaluation: Evaluation, blamed: Location | None) -> list[Transfer]:
    """The files that were written before the blamed step and the split play no part in the leak."""
    split, fit = evaluation.features.rows.origin.split, evaluation.fit
    causes: list[Step | Resample] = (
        [*fit.features.steps, *fit.features.resamples] if fit and evaluation.transfers else []
    )
    start = min([split.order if split else 0, *(cause.order for cause in causes if cause.at == blamed)])
    return list({one.path: one for one in evaluation.transfers if one.order > start}.values())


def build_evidence(evaluation: Evaluation, blamed: Location | None, *more: Evidence) -> tuple[Evidence, ...]:
    """The split, the files, the fit and the score, without the line that is blamed."""
    origin, name = evaluation.features.rows.origin, held_out_name(evaluation)
    stops, transfers = list(more), _list_transfers_after(evaluation, blamed)

    def add(stop: Evidence, order: int) -> None:
        while transfers and transfers[0].order < order:
            path, written_at, read_at, *_ = transfers.pop(0)
            file = "a file" if path == "*" else f"`{path}`"
            message = f"{file} is written here, and read in {PurePath(read_at.path).name}"
            stops.append(Evidence("file", message, written_at))
        stops.append(stop)

    if origin.split:
        message = "the folds are drawn here" if origin.is_fold else f"{name} is set aside here"
        add(Evidence("split", message, origin.split.at), origin.split.order)
    elif origin.at:
        stops.append(Evidence("source", f"{name} is loaded here", origin.at))
    if fit := evaluation.fit:
        add(Evidence("fit", f"`{fit.name}` is trained here", fit.at), fit.order)
    add(Evidence("evaluation", f"scored on {name} here", evaluation.at), evaluation.order)
    # One call may split, train and score; its last part says most.
    by_span = {stop.at: stop for stop in stops if stop.at != blamed}
    return tuple(by_span.values())
