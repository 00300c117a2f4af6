"""What makes two fits different candidates: the class, the parameters and the features of the model."""

import re
from collections.abc import Hashable
from functools import lru_cache

from heldout.libraries import Callee
from heldout.static.domain.coercion import get_library_object, to_data
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import ROW, SUMMARY, TABLE, Data
from heldout.static.domain.first_iteration import is_first_iteration_call
from heldout.static.domain.marks import ChoiceMark, StepMark, TrainingLoop
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.pipelines import list_nested
from heldout.static.domain.weights import list_trainable_layers
from heldout.static.interpreter.containers import Container, Sequence
from heldout.static.interpreter.objects import Function
from heldout.static.interpreter.provenance import GapMark, Provenance, filter_marks, remove_marks
from heldout.static.interpreter.values import Call, Constant, Value, collect_provenance
from heldout.trace import Features

# Parameters that make no new candidate.
_INCIDENTAL = re.compile(
    r"seed|random_state|verbos|silent|n_?jobs|thread|device|gpu|name|path|dir|fold|probability|cache",
    re.IGNORECASE,
)
_is_incidental = lru_cache(maxsize=4096)(_INCIDENTAL.search)


def list_settings(
    args: list[Value], kwargs: dict[str, Value], function: Function | None = None
) -> list[tuple[Hashable, Value]]:
    parameters = function.node.args.args if function else []
    positional = [
        (index, value)
        for index, value in enumerate(args)
        if not (isinstance(value, Data) and _is_incidental(value.name))
        and not (index < len(parameters) and _is_incidental(parameters[index].arg))
    ]
    return [*positional, *[setting for setting in kwargs.items() if not _is_incidental(setting[0])]]


def collect_constants(args: list[Value], kwargs: dict[str, Value]) -> frozenset[Hashable]:
    leaves = (
        (key, leaf)
        for key, value in list_settings(args, kwargs)
        for leaf in (value.collect_leaves() if isinstance(value, Container) else [value])
    )
    return frozenset((key, leaf.value) for key, leaf in leaves if isinstance(leaf, Constant))


def is_setting(value: Value) -> bool:
    return not isinstance(value, Data) or value.kind <= SUMMARY


def create_library_object(
    context: DomainContext, family: str, callee: Callee | None, call: Call
) -> LibraryObject:
    created = LibraryObject(family, callee, call.args, dict(call.kwargs))
    for loop in context.loops:
        if loop.is_over_folds and is_first_iteration_call(context, loop, call.node):
            created.initialization_order = loop.order - 1
        else:
            loop.last_built[family] = created.created_at
    created.is_network = created.effect == "network"
    if callee is None or created.is_network:
        # Networks differ in ways that are not analysed, so the code and constants that built one identify it.
        frames = context.interpreter.frames
        created.construction = (
            call.node,
            tuple(collect_constants(frame.call.args, frame.call.kwargs) for frame in frames[-4:]),
        )
        settings = (
            value
            for frame in frames[-2:]
            for _, value in list_settings(frame.call.args, frame.call.kwargs, frame.function)
            if is_setting(value)
        )
        created.provenance = remove_marks(collect_provenance(settings), GapMark)
        created.provenance -= _find_size_statistics(created.provenance)
    if created.is_network:
        adopt_parts(created, call.values)
    return created


def _find_size_statistics(provenance: Provenance) -> Provenance:
    """Given to a network, a maximum sizes a layer and a variance scales the loss. A mean is for normalising."""
    steps = filter_marks(provenance, StepMark)
    return frozenset(step for step in steps if step.configuration in ("max", "amax", "var"))


def adopt_parts(network: LibraryObject, values: list[Value]) -> None:
    """A network that is built around an older one shares its weights, so it is no younger than that one."""
    for value in values:
        for part in value.collect_leaves() if isinstance(value, Container) else [value]:
            inner = get_library_object(part)
            network.provenance = network.provenance.union(
                set(filter_marks(part.provenance, StepMark)) - _find_size_statistics(part.provenance)
            )  # adapted layers
            if inner is not None:
                network.layers |= list_trainable_layers(inner)
            if inner is not None and inner.step is not None:
                network.provenance |= {inner.step}
            elif inner is not None and (inner.is_network or inner.is_pretrained) and not inner.is_frozen:
                network.initialization_order = min(network.initialization_order, inner.initialization_order)


def configure(context: DomainContext, network: LibraryObject, settings: list[Value]) -> None:
    """Add layers, an optimiser or a batch size. Those given after training began are stages of one candidate."""
    if network.trained is not None:
        return
    described = [
        Constant((inner.family, collect_constants(inner.args, inner.kwargs)))
        if isinstance(setting, Data) and (inner := setting.library_object)
        else setting
        for setting in settings
    ]
    varying = filter_marks(
        collect_provenance(setting for setting in settings if to_data(setting).kind < ROW), TrainingLoop
    )
    constants = Sequence(
        (value for value in described if isinstance(value, Constant)), provenance=frozenset(varying)
    )
    context.modify(network).kwargs = network.kwargs | {f"<{len(network.kwargs)}>": constants}


def collect_setting_provenance(estimator: LibraryObject) -> Provenance:
    nested = list_nested(estimator)
    values = (value for part in nested for _, value in list_settings(part.args, part.kwargs))
    return collect_provenance(
        [*nested, *(value for value in values if not isinstance(value, Data) or value.kind != TABLE)]
    )


def get_configuration(estimator: LibraryObject) -> Hashable:
    return estimator.family, estimator.construction, collect_constants(estimator.args, estimator.kwargs)


def identify_candidate(
    model: LibraryObject, data: Data, features: Features, provenance: Provenance
) -> Hashable:
    """The same steps and model make one candidate, whether in a pipeline or one after the other."""
    parts = (part for part in list_nested(model) if part.effect != "pipeline" and "same" not in part.traits)
    settings = frozenset(map(get_configuration, parts))
    if model.is_network:
        return settings
    settings |= {getattr(mark, "configuration", None) for mark in (*features.steps, *features.resamples)}
    return (
        settings,
        frozenset(filter_marks(provenance, ChoiceMark)),
        frozenset(data.columns or ()),
        data.dropped,
    )
