"""Whether a model carries its weights from one fold into the next."""

import ast
import re
from collections.abc import Hashable
from dataclasses import replace
from itertools import filterfalse

from heldout.static.domain.coercion import get_library_object
from heldout.static.domain.context import DomainContext
from heldout.static.domain.marks import TrainingLoop
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.rows import Partition, SymbolicRows, unite_rows
from heldout.static.domain.scores import Score
from heldout.static.interpreter.values import Call, Value, get_constant
from heldout.trace import Fit, Split

_WEIGHTED_LAYER = re.compile(r"(Lazy)?Linear|Dense|Embedding|\w*Conv\w*|LSTM|GRU|(Simple)?RNN|Bidirectional")
_SETTING_WEIGHTS = frozenset({"reset_parameters", "set_weights", "uniform_", "normal_", "copy_", "assign"})
METHODS = _SETTING_WEIGHTS | {"requires_grad_", "parameters"}


def list_trainable_layers(part: LibraryObject) -> frozenset[Hashable]:
    if part.layers or not _WEIGHTED_LAYER.fullmatch(part.family):
        return part.layers
    return frozenset([part] if get_constant(part.kwargs.get("trainable")) is not False else [])


def on_attribute_store(context: DomainContext, name: str, value: Value) -> None:
    context.has_frozen_layers |= name in ("trainable", "requires_grad") and get_constant(value) is not True


def on_method_call(context: DomainContext, receiver: Value, name: str, call: Call) -> None:
    """Record what one of `METHODS` does to the weights."""
    state = get_library_object(receiver)
    is_layer = state is not None and bool(_WEIGHTED_LAYER.fullmatch(state.family))
    if name not in _SETTING_WEIGHTS:
        # An optimiser that is given the parameters of one layer trains no other.
        context.has_frozen_layers |= name == "requires_grad_" or is_layer
    elif layer := state if is_layer else _identify_keras_layer(context, call.node):
        for loop in context.loops:
            loop.reset_layers[layer] = context.condition
    elif name != "assign" or call.args:
        context.record_weight_reset()


def _identify_keras_layer(context: DomainContext, node: ast.AST) -> Hashable:
    """Return a key for the receiver of a method call, if that is `.layers[0]` or `.get_layer("name")`."""
    match getattr(getattr(node, "func", None), "value", None):
        case ast.Subscript(ast.Attribute(attr="layers"), key) | ast.Call(
            ast.Attribute(attr="get_layer"), [key]
        ) if isinstance(key, (ast.Constant, ast.Name, ast.UnaryOp)):
            constant = get_constant(context.interpreter.evaluate(key))
            return None if constant is None else ("layer", constant)
    return None


def _is_reset(context: DomainContext, model: LibraryObject, fit: Fit, loop: TrainingLoop) -> bool:
    is_rebuilt_for_next_fold = loop.last_built.get(model.family, 0) > fit.order
    has_new_layers = any(map(_WEIGHTED_LAYER.fullmatch, loop.last_built))
    # The old layers may be those that learn nothing.
    if is_rebuilt_for_next_fold or (context.has_frozen_layers and (loop.reset_layers or has_new_layers)):
        return True
    if loop.reset_layers and len(loop.reset_layers) >= len(model.layers):
        return True
    if not loop.reset_conditions:
        return model.initialization_order >= loop.order
    # One branch may reset all the weights, and another only one layer.
    return model.created_at > loop.order or all(
        any(map(condition.is_compatible, loop.reset_conditions)) for condition in loop.reset_layers.values()
    )


def _find_fold_split(rows: SymbolicRows) -> Split | None:
    """The training side of a fold may be split again, for early stopping."""
    splits = (rows.origin.split, *(own.get_split() for own in reversed(rows.partitions) if own.index == 0))
    return next((split for split in splits if split and split.folds), None)


def _find_fold_loop(context: DomainContext, rows: SymbolicRows) -> TrainingLoop | None:
    """Return the loop whose other iterations train on the rows that this one holds out."""
    if any(own.is_forward for own in rows.partitions):
        return None
    redrawing = (own.redrawn_in for own in rows.partitions if own.redrawn_in in context.loops)
    loop = next((loop for loop in reversed(context.loops) if loop.is_over_folds), None)
    if loop is not None:
        is_loaded_anew = any(source.loop and source.loop.order >= loop.order for source in rows.sources)
        if _find_fold_split(rows) or (loop.fold_split and is_loaded_anew):
            return loop
    return next(redrawing, None)


def continue_across_folds(context: DomainContext, model: LibraryObject, fit: Fit, rows: SymbolicRows) -> None:
    """One fold stands for all, so the fit of the previous fold is added here."""
    loop = _find_fold_loop(context, rows)
    split = _find_fold_split(rows) or rows.origin.split or (loop.fold_split if loop else None)
    if loop is None or split is None:
        return

    event_count = len(context.events)

    def is_of_fold(own: Partition) -> bool:
        is_inner_fold = own.split is not None and own.split.folds and own.split.order > loop.order
        return own.split is split or own.redrawn_in is loop or is_inner_fold

    def link_unless_reset() -> None:
        if _is_reset(context, model, fit, loop):
            return
        subsets = (
            subset._replace(partitions=tuple(filterfalse(is_of_fold, subset.partitions)))
            for subset in rows.subsets
        )
        loaded = [source for source in loop.sources if loop.fold_split and isinstance(source, SymbolicRows)]
        other_fold = Partition(context.get_partitioning("random", None), 0, split, is_by_splitter=True)
        earlier_rows = unite_rows([SymbolicRows(tuple(subsets)), *loaded]).take(other_fold)
        earlier = replace(fit, features=replace(fit.features, rows=earlier_rows))
        # A join may have copied the fit.
        scored = (event.fit for event in context.events[event_count:] if type(event) is Score)
        for same in (fit, *(other for other in scored if other and other.order == fit.order)):
            same.continues = earlier

    loop.exit_callbacks.append(link_unless_reset)
