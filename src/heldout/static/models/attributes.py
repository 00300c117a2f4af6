"""The attributes of data and of library objects."""

import ast

from heldout.static.domain import epochs, scoring, selection, statistics
from heldout.static.domain.coercion import create_length, get_library_object
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import OPAQUE, SUMMARY, TABLE, Data, create_integer, create_scalar
from heldout.static.domain.marks import StepMark, remove_counts
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.scores import Residual, Score
from heldout.static.domain.views import ColumnNames, Grouped, Indexer
from heldout.static.interpreter.containers import Sequence
from heldout.static.interpreter.objects import Instance
from heldout.static.interpreter.provenance import filter_marks
from heldout.static.interpreter.values import Value
from heldout.static.models import estimators, expressions, pretrained_tokenizers

_SAME_CONTENT = frozenset(
    {"logits", "predictions", "values", "array", "str", "dt", "cat", "real", "A", "dataset", "tensors"}
)
# Attributes of other containers, which on a pandas frame are columns.
_ALSO_COLUMN_NAMES = frozenset(
    {"height", "name", "samples", "device", "data", "dataset", "predictions", "real", "A"}
)
_NAMESPACES = frozenset({"name", "list", "arr", "struct"})  # of a column expression
_WRAPPED_NETWORKS = frozenset({"module", "ema", "ema_model", "_orig_mod"})  # a wrapper stands for its network
_METADATA = frozenset({"dtype", "ndim", "name", "device", "feature_names", "target_names", "class_indices"})


def get_attribute(context: DomainContext, owner: Value, name: str, node: ast.AST) -> Value:
    state = get_library_object(owner)
    if state and (
        state is owner
        or name.endswith("_")
        or (state.trained and isinstance(owner, Data))
        or state.effect == pretrained_tokenizers.EFFECT
    ):
        return estimators.get_attribute(context, state, name, node)
    if state and state.is_network and name in _WRAPPED_NETWORKS:
        return owner
    if isinstance(owner, Data):
        return _get_data_attribute(context, owner, name, node)
    if isinstance(owner, Grouped):
        return Grouped(selection.select_column(context, node, owner.data, name), owner.keys, owner.is_window)
    if isinstance(owner, ColumnNames):
        return owner
    unknown = context.create_unknown(node, owner.collect_provenance())
    if isinstance(owner, Instance):
        unknown.name = name
        owner.slots[name] = unknown  # an unknown base class has set it, on every path
    return unknown


def _get_data_attribute(context: DomainContext, data: Data, name: str, node: ast.AST) -> Value:
    if data.members and name in data.members:
        return data.members[name]
    if name in ("loc", "at", "ix", "iloc", "iat"):
        return Indexer(data, is_by_label=name not in ("iloc", "iat"))
    if name == "dataset" and data.subset_of is not None:
        return data.subset_of
    if name in _NAMESPACES and expressions.is_expression(data):
        return data.copy()
    if data.has_source_columns and name in _ALSO_COLUMN_NAMES and data.type_name != "polars.DataFrame":
        return selection.select_column(context, node, data, name)
    if name in _SAME_CONTENT or (name == "data" and data.kind > OPAQUE and not data.is_aligned):
        return data.copy()
    if name == "shape":
        width = create_integer()
        width.set_term(("width", data.term))
        return Sequence([create_length(data), width], "tuple", is_open=True)
    if name in ("size", "num_rows", "height", "samples", "num_nodes"):
        return create_length(data)
    if data.kind <= SUMMARY:
        for score in filter_marks(data.provenance, Score):
            score.evaluation.is_only_logged = False  # `.history`
        part = data.derive()
        part.view_of = data  # `totals.loss[key] += value` changes `totals`
        if name == "index":  # the values that were counted
            part.provenance = remove_counts(data.provenance)
            part.counted_by = data.provenance - part.provenance
        return part
    if name in ("columns", "dtypes"):
        # The steps that decided which columns are present flow with the names of the columns.
        steps = frozenset(step for step in filter_marks(data.provenance, StepMark) if step.reads_labels)
        names = ColumnNames(data.dropped, data.has_known_columns and name == "columns", steps, data.derive())
        names.is_by_type = data.is_selected_by_type
        names.source = data.rows.first_source if name == "columns" and not steps else None
        return names
    if name == "index" or (name == "indices" and data.subset_of is not None):
        index = Data(TABLE, rows=data.rows)
        index.holds_positions, index.column, index.layout = True, "<index>", data.layout
        index.is_renumbered = data.is_renumbered
        return index
    if name in _METADATA:
        return create_scalar()
    if name == "loss" and filter_marks(data.provenance, Residual):
        return create_scalar(scoring.reduce_residuals(context, node, data.provenance))
    if name == "T":
        return statistics.transpose(data)
    if name == "frame" and data.is_aligned:
        frame = Data(TABLE, data.provenance, data.rows)
        frame.has_source_columns = True
        return frame
    if data.column and getattr(getattr(node, "value", None), "attr", "") in ("cat", "dt"):
        return data.derive()  # `.codes` and `.month` are no columns of the frame
    return selection.select_column(context, node, data, name)


def set_attribute(context: DomainContext, owner: Value, name: str, value: Value) -> None:
    if name == "stop_training":
        epochs.record_early_stopping(context, context.interpreter.control)
    if isinstance(owner, LibraryObject):
        context.modify(owner)
        owner.attributes, owner.kwargs = owner.attributes | {name: value}, owner.kwargs | {name: value}
    elif isinstance(owner, Data) and name == "columns":
        owner.replace_in_place(context.heap, owner.erase_columns())
    elif isinstance(owner, Data) and name != "index":
        owner.version += 1
        context.modify(owner).write_column(name, value.collect_provenance())
