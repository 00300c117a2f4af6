"""HO403: one entity is on both sides of a split."""

from collections.abc import Iterator

from heldout.rules.observed import format_names, get_causes
from heldout.rules.protocol import Protocol
from heldout.rules.rule import Breach, Rule
from heldout.rules.wording import build_evidence, held_out_name
from heldout.trace.observations import SharedGroups, SuspectedGroups

_WHY = "The model can recognise a group from its training rows, which it cannot do for a new group."


def check(protocol: Protocol) -> Iterator[Breach]:
    held_out = dict(protocol.held_out)
    for found in protocol.trace.observations:
        if isinstance(found, SuspectedGroups):
            yield _suggest_group_column(found)
        if not isinstance(found, SharedGroups) or (fit := held_out.get(found.evaluation)) is None:
            continue
        rows = found.evaluation.features.rows
        at = rows.origin.split.at if rows.origin.split else fit.at
        start = "the splitter ignores `groups`: " if found.ignored_at else ""
        verb = "value of `{}` is" if found.groups == 1 else "values of `{}` are"
        yield Breach(
            at,
            f"{start}{found.groups:,} {verb.format(found.name)} both in the training rows and in "
            f"{held_out_name(found.evaluation)} ({found.rows:,} of {rows.size or 0:,} held-out rows)",
            label="puts one group on both sides",
            why=_WHY,
            remedy="Split by group: `GroupShuffleSplit` for one split, `GroupKFold` or `StratifiedGroupKFold` for folds.",
            evidence=build_evidence(found.evaluation, at),
            evaluations=(found.evaluation,),
            causes=get_causes(protocol, fit),
            columns=() if found.ignored_at else (found.name,),
        )


def _suggest_group_column(found: SuspectedGroups) -> Breach:
    evaluation, names = found.evaluation, tuple(found.rows_by_column)
    return Breach(
        evaluation.at,
        f"{format_names(names)} {'looks like an entity key' if len(names) == 1 else 'look like entity keys'}, "
        f"with values both in the training rows and in {held_out_name(evaluation)}",
        label="may have one entity on both sides",
        why=_WHY,
        remedy="If the model will be used on new entities, split by that column and pass it as `--group-column`.",
        evaluations=(evaluation,),
        level="note",
        columns=names,
        details=tuple(
            f"{row_count:,} of {evaluation.features.rows.size:,} test rows have a `{name}` of the training rows."
            for name, row_count in found.rows_by_column.items()
        ),
    )


RULE = Rule("HO403", "group-overlap", "error", "One entity is on both sides of a split", check, precedence=90)
