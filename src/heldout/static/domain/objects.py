"""Library objects: models, transformers, splitters, callbacks. Their state differs between branches."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from heldout.conditions import intersect_conditions
from heldout.libraries import Callee
from heldout.location import Location
from heldout.static.domain.marks import StepMark
from heldout.static.domain.rows import SymbolicRows
from heldout.static.interpreter.containers import Identified
from heldout.static.interpreter.heap import Cases, HeapObject, Join, read_clock
from heldout.static.interpreter.paths import list_cases
from heldout.static.interpreter.provenance import NO_PROVENANCE, Provenance
from heldout.static.interpreter.values import Value
from heldout.trace import Fit

MAX_TRAINING_ALTERNATIVES = 10

type Snapshot = dict[str, Any]


class Mutable(HeapObject):
    """Has one slot, a snapshot of its attributes. Call `Heap.save` before changing an existing object."""

    def read_slot(self, key: Hashable) -> Snapshot:
        return self.__dict__.copy()

    def write_slot(self, key: Hashable, value: Snapshot) -> None:
        self.__dict__ = value.copy()


class Trained(Value):
    """The state of a model after one fit. It is a value so that a join can keep several."""

    def __init__(self, fit: Fit, data: Value | None, is_gradient_step: bool = False) -> None:
        self.fit, self.data, self.is_gradient_step = fit, data, is_gradient_step

    @property
    def identity(self) -> Hashable:
        rows = self.fit.features.rows
        assert isinstance(rows, SymbolicRows)
        at = None if self.is_gradient_step else self.fit.at  # as with and without mixed precision
        return at, rows.key, frozenset(step.at for step in self.fit.features.steps)


class Fitted(Value):
    """The state of a transformer after one fit."""

    def __init__(self, step: StepMark) -> None:
        self.step = step


class LibraryObject(Mutable, Identified):
    name = ""  # by which the program first called it
    trained: Value | None = None  # `Trained`, or alternatives of such
    fitted: Value | None = None  # likewise `Fitted`
    restored_from: str | None = None  # the path of the input file that gave its state
    configured_at: Location | None = None  # the line of a configuration file that describes it
    copied_at = 0  # the clock when it was made as a copy of a trained model
    owner: LibraryObject | None = None  # the network that it is a layer or a part of
    shares_state = False  # `state_dict()` has returned the tensors that training changes
    keeps_weights = False
    is_fed_by_loader = False
    is_network = False
    is_frozen = False
    is_pretrained = False
    result: Provenance = NO_PROVENANCE  # the scores and the choice of its last search
    output_kind: str | None = None  # what its loss says of its target
    teachers: frozenset[Fit] = frozenset()  # whose outputs its loss compares with its own
    is_autoencoder = False  # its loss compares its outputs with its inputs
    layers: frozenset[Hashable] = frozenset()  # those that are known to have trainable weights
    construction: Hashable = None  # tells networks apart

    def __init__(
        self, family: str, callee: Callee | None, args: list[Value], kwargs: dict[str, Value]
    ) -> None:
        self.family, self.callee, self.args, self.kwargs = family, callee, args, kwargs
        self.created_at = self.initialization_order = read_clock()  # the latter is that of its weights
        self.effect = callee.effect if callee else ""
        self.traits = callee.traits if callee else frozenset()
        self.attributes: dict[str, Value] = {}  # like `kwargs`, replaced and never changed in place

    @property
    def fit(self) -> Fit | None:
        state = self.trained and self.trained.resolve()
        return state.fit if isinstance(state, Trained) else None

    @property
    def step(self) -> StepMark | None:
        state = self.fitted and self.fitted.resolve()
        return state.step if isinstance(state, Fitted) else None

    def get_setting(self, meaning: str) -> Value | None:
        value = self.callee.argument(meaning, self.args, self.kwargs) if self.callee else None
        return value and value.resolve()

    def clone(self, is_fitted: bool = False) -> LibraryObject:
        clone = LibraryObject(self.family, self.callee, self.args, self.kwargs)
        clone.provenance, clone.construction = self.provenance, self.construction
        clone.effect, clone.is_network = self.effect, self.is_network
        if is_fitted:
            clone.trained, clone.fitted, clone.keeps_weights = self.trained, self.fitted, self.keeps_weights
            clone.copied_at = clone.created_at
        return clone

    def join_slot(self, key: Hashable, cases: Cases[Snapshot], join: Join) -> Snapshot:
        """Using an unfitted object raises, so a path on which it is unfitted adds no alternative."""
        joined: Snapshot = {}
        for _, state in cases:
            for name, value in state.items():
                known: Any = joined.setdefault(name, value)
                if name == "initialization_order":
                    joined[name] = max(known, value)
                elif known is not value and isinstance(value, (bool, frozenset, dict)):
                    joined[name] = known | value
        if fitted := [(guard, state["fitted"]) for guard, state in cases if state.get("fitted")]:
            joined["fitted"] = join(fitted)
        if trained := [(guard, state["trained"]) for guard, state in cases if state.get("trained")]:
            joined["trained"] = _join_training_states(trained, join)
        return joined


def _join_training_states(cases: Cases[Value], join: Join) -> Value:
    states = {state: None for _, value in cases for state in list_cases(value) if isinstance(state, Trained)}
    if len(states) < 2 or 1 < len({state.identity for state in states}) <= MAX_TRAINING_ALTERNATIVES:
        joined: Value = join(cases)
        return joined
    # Repetitions of one training step on the same rows differ in nothing that a rule reads.
    latest = max(states, key=lambda state: (not state.fit.condition.overridden_options, state.fit.order))
    condition = intersect_conditions(state.fit.condition for state in states)
    return (
        latest
        if condition == latest.fit.condition
        else Trained(replace(latest.fit, condition=condition), latest.data, latest.is_gradient_step)
    )
