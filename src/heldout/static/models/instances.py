"""The program's own functions and classes as metrics, networks, estimators and data sets."""

from collections.abc import Callable
from functools import partial

from heldout.libraries import Callee
from heldout.static.domain import candidates, implicit_scores, naming, scoring
from heldout.static.domain.coercion import BASE_LOADER, get_library_object, is_dataset, to_data
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import OPAQUE, ROW, Data
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.scores import Score
from heldout.static.interpreter.containers import Container, Sequence
from heldout.static.interpreter.objects import Class, Function, Instance, Scope
from heldout.static.interpreter.paths import Alternatives, list_cases
from heldout.static.interpreter.syntax import list_call_variables
from heldout.static.interpreter.values import NONE, Call, Constant, PartialString, Value
from heldout.static.models import datasets, effects, estimators, frames, networks, pretrained_tokenizers
from heldout.static.models.arguments import resolve_arguments
from heldout.static.models.functions import find_callee
from heldout.trace import Fit, role_in_name

# The effects that a class inherits from a library base class.
_INHERITED_EFFECTS = frozenset({"network", "stopper", "trainer", "splitter"})
_FIT_ARGUMENTS = "__heldout_fit__"


class _FitCall(Value):
    def __init__(self, call: Call, scope: Scope) -> None:
        self.call, self.scope = call, scope


def _is_inherited(callee: Callee | None) -> bool:
    return callee is not None and (callee.effect in _INHERITED_EFFECTS or "validates" in callee.traits)


def get_state(instance: Instance) -> LibraryObject:
    state: LibraryObject = instance.extension or LibraryObject(instance.cls.name, None, [], {})
    instance.extension = state
    return state


def on_instantiate(
    context: DomainContext, instance: Instance, call: Call, initialize: Callable[[], object]
) -> None:
    cls = instance.cls
    callees = (find_callee(context, base) for base in cls.external_bases)
    callee = next(filter(_is_inherited, callees), None)
    state = instance.extension = candidates.create_library_object(context, cls.name, callee, call)
    state.is_network |= cls.find("forward") is not None and cls.find("fit") is None
    if cls.find("transform") and not cls.find("predict"):
        state.effect = "stateless"  # inside a pipeline, where its methods are not analysed
    initialize()
    if state.is_network:
        candidates.adopt_parts(state, list(instance.slots.values()))
        networks.claim_parts(context, instance, state)
    elif cls.find("__init__") or not _inherit_rows(context, instance, call, ("load", "dataset", "subset")):
        datasets.on_instantiate(context, instance, call)


def _inherit_rows(
    context: DomainContext, instance: Instance, call: Call, base_effects: tuple[str, ...]
) -> bool:
    """A subclass of a library's data set or loader holds the rows that its base class is given or loads."""
    callees = (find_callee(context, base) for base in instance.cls.external_bases)
    callee = next((callee for callee in callees if callee and callee.effect in base_effects), None)
    if callee is not None:
        rows = effects.apply_effect(context, callee, resolve_arguments(context, call))
        context.heap.write(instance, BASE_LOADER, rows)
    return callee is not None


def on_base_initialization(context: DomainContext, instance: Instance, call: Call) -> None:
    state = get_state(instance)
    if not call.values:
        return
    if state.effect in ("trainer", "stopper"):
        context.modify(state)
        state.args, state.kwargs = call.args, dict(call.kwargs)
    elif instance.cls.derives_from("DataLoader"):  # a data set may select among the rows that it has loaded
        _inherit_rows(context, instance, call, ("dataset",))


def on_call(context: DomainContext, function: Value, call: Call, proceed: Callable[[], Value]) -> Value:
    if isinstance(function, Instance):
        return _call_instance(context, function, call, proceed)
    assert isinstance(function, Function)
    event_count = len(context.events)
    naming.name_spread_parts(function, call)
    result = (
        _call_metric(context, function.name, call, proceed)
        if scoring.is_metric_name(function.name) and not _scores_items(function, call)
        else proceed()
    )
    if context.loops and len(context.events) > event_count:
        result = context.interpreter.paths.distribute(
            implicit_scores.attribute_result, context, result, event_count
        )
    naming.release_test_names(call.values, result)
    for case in list_cases(result) if function.name == "from_pretrained" else ():
        if isinstance(case, Instance) and pretrained_tokenizers.is_tokenizer_class(case.cls):
            get_state(case).effect = pretrained_tokenizers.EFFECT  # the project has a copy of the library
    row = next((value for value in call.args if isinstance(value, Data) and value.kind == ROW), None)
    if row is None or not isinstance(result, (Alternatives, Data)):
        return result
    # A function that tests the values of a row to return one constant or another computes from those values.
    cases = list_cases(result)
    if isinstance(result, Alternatives) and all(
        isinstance(case, (Constant, PartialString)) or (isinstance(case, Data) and case.kind < OPAQUE)
        for case in cases
    ):
        return (
            row.erase_columns(result.collect_provenance())
            if row.column is None
            else row.derive(result.collect_provenance())
        )
    return result


def _scores_items(function: Function, call: Call) -> bool:
    """A network's `score` or `compute_scores` gives an output for each item, unless its body shows a metric."""
    receiver = get_library_object(call.args[0]) if function.owner and call.args else None
    return bool(receiver and receiver.is_network) and function.name.endswith(("score", "scores"))


def _has_layers(network: Instance, depth: int = 2) -> bool:
    """A module that the program defines is a layer only if it holds one."""
    return any(
        _has_layers(value, depth - 1) if isinstance(value, Instance) and depth else part.effect != "loss"
        for value in network.slots.values()
        if (part := get_library_object(value))
    )


def _call_instance(
    context: DomainContext, instance: Instance, call: Call, proceed: Callable[[], Value]
) -> Value:
    state, cls = get_state(instance), instance.cls
    is_loss = any(map(scoring.list_predictions, call.values)) and (
        scoring.is_metric_name(cls.name)
        or (state.is_network and len(call.values) > 1 and not _has_layers(instance))
    )
    method = next(filter(None, map(cls.find, ("__call__", "forward"))), None)
    if method is None or (state.is_network and not is_loss):
        result = estimators.call_object(context, state, resolve_arguments(context, call))
        if isinstance(result, Data) and isinstance(method, Function) and _returns_loss(method, call):
            scoring.add_own_loss(result)
        return result

    def run() -> Value:
        return context.interpreter.call(method, Call(call.node, [instance, *call.args], call.kwargs))

    return (
        _call_metric(context, cls.name, call, run)
        if is_loss
        else proceed()
        if cls.find("__call__")
        else run()
    )


def _returns_loss(forward: Function, call: Call) -> bool:
    """Whether `call` gives a network its labels, and `forward` passes them to a loss function."""
    given = {
        parameter.arg for parameter in forward.node.args.args[2 : len(call.args) + 1]
    } | call.kwargs.keys()
    return bool(given) and any(
        scoring.is_metric_name(name) and not given.isdisjoint(variables)
        for name, variables in list_call_variables(forward.node)
    )


def _call_metric(context: DomainContext, name: str, call: Call, proceed: Callable[[], Value]) -> Value:
    """A metric whose arithmetic is not recognised still says what it is by its name."""
    event_count = len(context.events)
    arguments = call.with_args(
        *(value.derive() if isinstance(value, Data) else value for value in call.values)
    )
    result = proceed()
    if (
        result is NONE
        or isinstance(result, Container)
        or any(isinstance(event, Score) for event in context.events[event_count:])
    ):
        return result
    scored: Value = context.interpreter.paths.distribute(
        lambda: scoring.guess_metric(context, name, arguments) or result
    )
    if scored is result:
        _report_unknown_inputs(context, arguments)
    return scored


def _report_unknown_inputs(context: DomainContext, call: Call) -> None:
    """A metric of held-out rows is an evaluation, even if an unknown library has made the predictions."""
    arrays = [value for value in call.values if isinstance(value, Data) and value.kind >= OPAQUE]
    gap = next((data.gap or data.rows.gap for data in arrays), None)
    is_held_out = any(data.rows.origin.role in ("test", "validation") for data in arrays)
    if len(arrays) == 2 and is_held_out and gap and not scoring.list_predictions(Sequence(arrays)):
        context.record_untraced_score(call.node, gap.to_gap())


def on_method_call(
    context: DomainContext, instance: Instance, name: str, call: Call, proceed: Callable[[], Value]
) -> Value:
    state, cls = get_state(instance), instance.cls
    if name == "step" and cls.derives_from("Optimizer"):  # its arithmetic on the weights is of no interest
        return context.interpreter.domain.call_method(instance, name, call)
    if state.effect == pretrained_tokenizers.EFFECT and name in pretrained_tokenizers.ENCODING_METHODS:
        return pretrained_tokenizers.encode_rows(state, resolve_arguments(context, call))
    if state.is_network and name in ("forward", "call"):
        return estimators.call_object(context, state, resolve_arguments(context, call))
    if state.is_network and call.values and (cls.find(name) or name in instance.slots) and name[:2] != "__":
        proceed = partial(networks.call_method, context, state, call, proceed)
    if not cls.find(name) or (name != "fit" and name not in estimators.PREDICTING):
        return proceed()
    event_count = len(context.events)
    result = proceed()

    def apply_protocol() -> Value:
        """A model that is written from scratch shows no library call, but keeps to the estimator protocol."""
        if name == "fit":
            if cls.find("predict") and not any(
                isinstance(event, Fit) for event in context.events[event_count:]
            ):
                estimators.call_method(context, state, name, resolve_arguments(context, call))
            elif cls.find("predict") and not cls.find("score"):
                context.heap.write(instance, _FIT_ARGUMENTS, _FitCall(call, context.interpreter.scope))
        elif state.trained and not scoring.list_predictions(result):
            return estimators.call_method(context, state, name, resolve_arguments(context, call)) or result
        return result

    applied: Value = context.interpreter.paths.distribute(apply_protocol)
    return applied


def create_pretrained(context: DomainContext, cls: Class, call: Call) -> Instance:
    """`from_pretrained`, which a class of the program inherits from a library's base class."""
    instance = Instance(cls)
    state = instance.extension = candidates.create_library_object(context, cls.name, None, call)
    if pretrained_tokenizers.is_tokenizer_class(cls):
        state.effect = pretrained_tokenizers.EFFECT
    else:
        state.is_network = state.is_pretrained = True
    return instance


def call_inherited_method(context: DomainContext, instance: Instance, name: str, call: Call) -> Value:
    """Call a method that only a library base class defines."""
    if name == "fit_transform" and instance.cls.find("transform"):
        context.interpreter.call_method(instance, "fit", call)
        return context.interpreter.call_method(instance, "transform", call.with_args(*call.args[:1]))
    state, fit = get_state(instance), instance.slots.get(_FIT_ARGUMENTS)
    if name == "score" and state.trained is None and isinstance(fit, _FitCall):
        # The inherited method scores the whole estimator, although its `fit` has trained only its parts.
        outer_scope, context.interpreter.scope = context.interpreter.scope, fit.scope
        try:
            estimators.call_method(context, state, "fit", resolve_arguments(context, fit.call))
        finally:
            context.interpreter.scope = outer_scope
    result = estimators.call_method(context, state, name, call)
    if result is None and is_dataset(instance):
        return frames.call_method(context, to_data(instance), name, call)
    is_chained = result is None and not call.args and not role_in_name(name)
    return instance if result is state or is_chained else result or context.create_unknown(call.node)
