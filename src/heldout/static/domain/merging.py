"""Which values a join or a loop may merge."""

import ast
from collections.abc import Sequence as AbstractSequence

from heldout.conditions import PathCondition
from heldout.gaps import GapReason
from heldout.static.domain.coercion import get_library_object, is_dataset, list_row_fields, to_data
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import OPAQUE, ROW, SCALAR, SUMMARY, TABLE, Data, create_scalar, merge_data
from heldout.static.domain.marks import ResampleMark, StepMark
from heldout.static.domain.rows import unite_rows
from heldout.static.interpreter.containers import Dictionary, Sequence
from heldout.static.interpreter.heap import Cases
from heldout.static.interpreter.objects import Instance
from heldout.static.interpreter.paths import MAX_ALTERNATIVES, list_cases
from heldout.static.interpreter.provenance import Provenance
from heldout.static.interpreter.values import Constant, Term, Value, collect_provenance


def _is_number(value: Value) -> bool:
    return isinstance(value, Constant) and isinstance(value.value, (int, float))


def add_scalar_provenance(value: Value, provenance: Provenance) -> Value:
    """Return a number or a flag that also depends on `provenance`. Other values are unchanged."""
    if not provenance:
        return value
    if isinstance(value, Data):
        return value.derive(provenance) if value.kind == SCALAR else value
    return create_scalar(provenance) if all(map(_is_number, list_cases(value))) else value


def _is_flag(value: Value, guard: PathCondition) -> bool:
    """Whether `value` is a Boolean constant, or `guard` determines its truth."""
    if isinstance(value, Constant):
        return isinstance(value.value, bool)
    term = value.term
    while type(term) is Term and term.operator == "not":
        term = term.operands[0]
    return term in guard.literals


def merge_values(cases: Cases[Value]) -> Value | None:
    """Numbers and summaries merge, and so do versions of the same rows. Everything else stays apart."""
    versions = [(guard, value) for guard, value in cases if isinstance(value, Data)]
    if not versions or any(data.library_object for _, data in versions):
        return None
    first = versions[0][1]
    if all(data.kind <= SUMMARY and not (data.selected or data.holds_positions) for _, data in versions):
        if any(_is_flag(value, guard) for guard, value in cases) and not collect_provenance(
            data for _, data in versions
        ):
            return None  # as in `a and b`: a merged value would be independent of its operands
        others = [(guard, value) for guard, value in cases if not isinstance(value, Data)]
        are_numbers = all(_is_number(value) for _, value in others)
        return (
            merge_data(versions + [(guard, create_scalar()) for guard, _ in others]) if are_numbers else None
        )
    are_alike = len(versions) == len(cases) and all(
        data.kind == first.kind
        and (data.mask, data.selected, data.holds_positions)
        == (first.mask, first.selected, first.holds_positions)
        and (data.rows is first.rows or data.rows.key == first.rows.key)
        for _, data in versions
    )
    return merge_data(versions) if are_alike else None


def _may_hold_rows(value: Value) -> bool:
    """Makes no case split, unlike the conversion of a list."""
    leaves = value.collect_leaves() if isinstance(value, Sequence) else [value]
    return any(isinstance(leaf, Data) and leaf.kind >= ROW for leaf in leaves)


def merge_candidates(context: DomainContext, values: AbstractSequence[Value], node: ast.AST) -> Value | None:
    """A key that nothing determines is no configuration, so it cannot be assumed to select the test rows."""
    cases = [case for value in values for case in list_cases(value)]
    if states := list(filter(None, map(get_library_object, cases))):
        if any(state.is_network or state.keeps_weights or state.trained is None for state in states):
            context.record_weight_reset()  # one network for each fold
        return None
    members = cases
    if len(cases) > MAX_ALTERNATIVES:  # converting each list would split on the alternatives in each
        nested = (
            case.collect_leaves() if isinstance(case, Sequence) else [case] for case in dict.fromkeys(cases)
        )
        members = list({leaf: None for leaves in nested for leaf in leaves})
    tables = [data for case in members if _may_hold_rows(case) and (data := to_data(case)).kind == TABLE]
    if len({(data.rows.origin.role, data.rows.origin.set_aside) for data in tables}) < 2:
        return None
    gap = context.interpreter.create_gap(GapReason.UNKNOWN_VALUE, node)
    rows = context.create_unknown_subset(unite_rows(data.rows for data in tables))
    rows.partitions[-1].is_by_index_list, rows.partitions[-1].split = True, context.create_split(node)
    unknown = tables[0].erase_columns(collect_provenance(tables) | {gap}).derive(rows=rows)
    unknown.is_aligned = unknown.is_unknown_result = not isinstance(cases[0], Data)
    return unknown


def weaken_entry(
    context: DomainContext, value: Value, stored: AbstractSequence[Value], node: ast.AST
) -> Value:
    """A table that another may have replaced cannot be verified."""
    if not (isinstance(value, Data) and value.kind == TABLE and any(map(_list_tables, stored))):
        return value
    return value.derive(frozenset({context.interpreter.create_gap(GapReason.UNKNOWN_VALUE, node)}))


def generalize(context: DomainContext, value: Value, provenance: Provenance) -> Value:
    """Rows are not marked: a loop over batches or tables varies no candidate."""
    if isinstance(value, Dictionary) and provenance:
        return Dictionary(
            ((key, context.interpreter.generalize(item, provenance)) for key, item in value.pairs),
            value.is_open,
        )
    if isinstance(value, Instance) and not is_dataset(value):
        for field in list_row_fields(value):
            field.draw = context.create_row_draw()
    if not isinstance(value, Data):
        return value
    # A piece of the row that an outer loop has drawn belongs to that row.
    if value.kind == ROW and not (value.draw and value.draw.loop in context.loops[:-1]):
        value.draw = context.create_row_draw()
    if value.kind == SCALAR or (
        provenance and (value.kind == SUMMARY or (value.kind == ROW and not value.rows.origin.role))
    ):
        varied = value.copy()
        varied.add_provenance(provenance)
        varied.element_of = value.element_of
        return varied
    return value


def _list_tables(value: Value) -> list[Data]:
    return [case for case in list_cases(value) if isinstance(case, Data) and case.kind in (OPAQUE, TABLE)]


def _locate_steps(tables: list[Data]) -> set[object]:
    return {mark.at for mark in collect_provenance(tables) if isinstance(mark, (StepMark, ResampleMark))}


def requires_another_pass(previous: Value, current: Value) -> bool:
    """Whether the next iteration reads rows that this one did not, or rows that another step has shaped."""
    before, after = _list_tables(previous), _list_tables(current)
    has_new_rows = any(all(new.rows.within(old.rows) is False for old in before) for new in after)
    return bool(before) and (has_new_rows or not _locate_steps(after) <= _locate_steps(before))
