"""Method calls on data, library objects, and the containers and paths that lead to data."""

from heldout.libraries import Callee
from heldout.static.domain import scoring, weights
from heldout.static.domain.coercion import combine_values, find_role_in_path, to_data
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import TABLE, Data, create_scalar
from heldout.static.domain.marks import Column, TimeOrderMark
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.storage import append_rows
from heldout.static.domain.views import ColumnNames, Grouped, OpenFile, get_column_names
from heldout.static.interpreter.containers import Dictionary, Sequence
from heldout.static.interpreter.objects import Class, Instance
from heldout.static.interpreter.provenance import remove_marks
from heldout.static.interpreter.values import NONE, Call, External, Value, create_unknown_string, get_text
from heldout.static.models import (
    array_models,
    effects,
    estimators,
    fallback,
    frames,
    functions,
    groups,
    instances,
    loading,
)
from heldout.static.models.arguments import resolve_arguments

_TAKING_ROWS = frozenset(
    {"fit", "fit_transform", "transform", "predict", "predict_proba", "score", "evaluate"}
)


def call_method(context: DomainContext, receiver: Value, name: str, call: Call) -> Value:
    if name in weights.METHODS:
        weights.on_method_call(context, receiver, name, call)
    if name == "step" and (pending_step := context.process.slots.get("pending_step")):
        context.heap.write(context.process, "pending_step", None)
        context.interpreter.call(pending_step, call)
    if name not in frames.SAME_CONTENT:
        call = resolve_arguments(context, call, name in _TAKING_ROWS)
    if context.libraries.has_method(name) and (callee := _find_modelled_method(context, receiver, name)):
        return _call_modelled_method(context, callee, receiver, call)
    if isinstance(receiver, Data):
        if receiver.is_random_generator:
            return functions.call_generator_method(context, receiver, name, call)
        if name == "split" and receiver.holds_positions and call.values:
            return functions.split_positions(context, call, receiver)
        if (
            name == "dot"
            and call.args
            and (product := array_models.multiply(context, call.with_args(receiver, *call.args)))
        ):
            return product
        if name in functions.UNSIGNED_NAMES:
            scoring.drop_sign(receiver.provenance)
        return estimators.call_on_unknown(context, receiver, name, call) or frames.call_method(
            context, receiver, name, call
        )
    if isinstance(receiver, LibraryObject):
        return estimators.call_method(context, receiver, name, call) or fallback.guess_method_result(
            context, receiver, call
        )
    if isinstance(receiver, Instance):
        return instances.call_inherited_method(context, receiver, name, call)
    if isinstance(receiver, Class) and name == "from_pretrained":
        return instances.create_pretrained(context, receiver, call)
    if isinstance(receiver, Grouped):
        return groups.call_method(context, receiver, name, call)
    if isinstance(receiver, ColumnNames):
        return _call_on_column_names(context, receiver, name, call)
    if isinstance(receiver, OpenFile):
        return loading.call_file_method(context, receiver, name, call)
    if isinstance(receiver, Sequence):
        return context.interpreter.call_method(to_data(receiver), name, call)
    if (
        isinstance(receiver, Dictionary)
        and receiver.pairs
        and all(to_data(value).kind == TABLE for _, value in receiver.pairs)
    ):
        if name != "map":
            return receiver.copy()
        # A dictionary of data sets applies the function to each.
        return Dictionary(
            (key, context.interpreter.call_method(part, name, call)) for key, part in receiver.pairs
        )
    if get_text(receiver) is not None:
        return _call_on_text(context, receiver, name, call)
    return context.create_unknown(
        call.node, remove_marks(receiver.collect_provenance() | call.provenance, Column)
    )


def _find_modelled_method(context: DomainContext, receiver: Value, name: str) -> Callee | None:
    if isinstance(receiver, Instance):
        type_names = [base.name for base in receiver.cls.external_bases]
    elif isinstance(receiver, LibraryObject):
        type_names = [receiver.callee.returns or receiver.callee.name] if receiver.callee else []
    else:
        type_names = [receiver.type_name] if isinstance(receiver, Data) else []
    return next(
        filter(None, (context.libraries.find_method(type_name, name) for type_name in type_names)), None
    )


def _call_modelled_method(context: DomainContext, callee: Callee, receiver: Value, call: Call) -> Value:
    """The receiver holds the rows, unless the model names an argument that does; then it is the model."""
    if callee.effect == "load":
        return effects.apply_effect(context, callee, Call(call.node, call.args or [receiver], call.kwargs))
    if "features" in callee.arguments:
        as_function = callee._replace(arguments={"model": ["self"], **callee.arguments})
        return effects.apply_effect(
            context, as_function, Call(call.node, call.args, call.kwargs | {"self": receiver})
        )
    shifted = {
        meaning: [position + 1 if isinstance(position, int) else position for position in positions]
        for meaning, positions in callee.arguments.items()
    }
    as_function = callee._replace(arguments={"features": [0], **shifted})
    return effects.apply_effect(context, as_function, Call(call.node, [receiver, *call.args], call.kwargs))


def _call_on_column_names(context: DomainContext, columns: ColumnNames, name: str, call: Call) -> Value:
    if name in ("tolist", "to_list", "copy", "to_numpy"):
        return columns.copy()
    if name in ("append", "extend", "insert"):
        context.modify(columns).frame = None
        return NONE
    names, provenance = (
        get_column_names(call.get(0)),
        columns.provenance | remove_marks(call.provenance, Column),
    )
    if name not in ("remove", "pop", "drop", "difference"):
        return ColumnNames(columns.excluded, False, provenance)
    remaining = context.modify(columns) if name in ("remove", "pop") else columns.copy()
    remaining.excluded, remaining.provenance = columns.excluded.union(names or ()), provenance
    remaining.is_exact &= names is not None
    remaining.is_by_type &= names is not None
    return NONE if remaining is columns else remaining


def _call_on_text(context: DomainContext, text: Value, name: str, call: Call) -> Value:
    if name == "join":
        joined = combine_values(call.values)
        joined.provenance = remove_marks(
            joined.provenance, TimeOrderMark
        )  # windows over a string are n-grams
        return joined
    if name in ("glob", "rglob", "iterdir", "read_text"):
        listing = loading.read_rows(context, call.with_args(text, *call.args), TABLE)
        listing.rows.first_source.role = listing.rows.first_source.role or find_role_in_path(
            get_text(text) or ""
        )
        return listing
    if name in ("write_text", "write_bytes") and (written := call.get(0)):
        append_rows(context, call.node, text, written)
    if name in ("open", "exists", "is_file"):
        return functions.call_function(
            context,
            External("open" if name == "open" else "os.path.exists"),
            Call(call.node, [text, *call.args], call.kwargs),
        )
    if name in ("split", "rsplit", "splitlines"):
        return Sequence([create_unknown_string(text.provenance)], is_open=True)
    return (
        create_scalar(text.provenance) if name.startswith("is_") else create_unknown_string(text.provenance)
    )
