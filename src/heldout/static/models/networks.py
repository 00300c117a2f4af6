"""The program's own networks: their layers, and the methods other than `forward` that predict."""

import re
from collections.abc import Callable

from heldout.static.domain import scoring
from heldout.static.domain.coercion import get_library_object, select_row_source
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import ROW, Data
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.scores import OUTPUT_MARKS
from heldout.static.interpreter.containers import Container
from heldout.static.interpreter.objects import Instance
from heldout.static.interpreter.paths import list_cases
from heldout.static.interpreter.values import Call, Value
from heldout.static.models.reads import collect_reads

_LAYER_TYPE = re.compile(r"\.(nn|layers|models)\.")
_WITHOUT_WEIGHTS = re.compile(
    r"Pool|Pad|Dropout|Flatten|Upsampl|Identity|Softmax|Sigmoid|Tanh|ELU|ReLU|Similarity|Distance|Random|Resiz|Rescal"
)


def _get_weighted_part(value: Value) -> LibraryObject | None:
    part = get_library_object(value)
    if part is None or scoring.is_metric_name(part.family):
        return None
    is_layer = isinstance(value, Data) and _LAYER_TYPE.search(value.type_name)
    return part if part.is_network or (is_layer and not _WITHOUT_WEIGHTS.search(part.family)) else None


def claim_parts(context: DomainContext, instance: Instance, network: LibraryObject) -> None:
    """Make `network` the owner of the layers in the attributes of `instance`."""
    for value in instance.slots.values():
        for case in list_cases(value):
            for leaf in case.collect_leaves() if isinstance(case, Container) else [case]:
                part = _get_weighted_part(leaf)
                if (
                    part
                    and part is not network
                    and (part.owner is None or part.created_at < network.created_at)
                ):
                    context.modify(part).owner = network


def call_method(
    context: DomainContext, network: LibraryObject, call: Call, proceed: Callable[[], Value]
) -> Value:
    """A method that computes its result from rows and from the network's weights predicts."""
    with collect_reads(context) as reads:
        result = proceed()
    parts = (_get_weighted_part(case) for value in reads for case in list_cases(value))
    if not any(part and part.owner is network for part in parts):
        return result
    if any(type(mark) in OUTPUT_MARKS for mark in result.collect_provenance()):
        return result
    leaves = [
        leaf
        for case in list_cases(result)
        for leaf in (case.collect_leaves() if isinstance(case, Container) else [case])
    ]
    if any(map(get_library_object, leaves)) or not any(isinstance(leaf, Data) for leaf in leaves):
        return result

    def predict() -> Value:
        given = select_row_source(value.resolve() for value in call.values)
        if given is None or given.kind < ROW:
            return result
        if scoring.list_predictions(given):
            return result
        return scoring.predict(
            context, network, given, context.quote_argument(call, given), context.locate(call.node)
        )

    predicted: Value = context.interpreter.paths.distribute(predict)
    return predicted
