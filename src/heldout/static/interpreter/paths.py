"""Forking and joining: the path condition, values that differ by path, and non-local control flow."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

from heldout.conditions import ALWAYS, Option, PathCondition, intersect_conditions
from heldout.static.interpreter.heap import Cases, Heap, Slot, read_clock
from heldout.static.interpreter.provenance import Provenance
from heldout.static.interpreter.values import Constant, Value, collect_provenance

MAX_ALTERNATIVES = 12  # of one value
KEPT_ALTERNATIVES = 3  # of a value that has more: those nearest to the default configuration
MAX_CASE_PRODUCT = 24  # of the case splits that enclose one operation
MAX_OWN_JOIN_DEPTH = 8  # of nested splits on the joins inside an operation
MAX_LITERALS = 96  # of the path condition; dropping the oldest only makes more paths seem feasible

type Branch = tuple[PathCondition, Callable[[], Value]]


class Jump(Exception):
    """A `return`, `break`, `continue` or `raise`. `target` identifies the call or loop that it leaves."""

    def __init__(self, kind: str, target: object, value: Value) -> None:
        self.kind, self.target, self.value = kind, target, value


class PathEnded(Exception):
    """No path continues from this point."""


class CaseSplit(Exception):
    """An operation needs one case of `alternatives`. It is undone, and repeated once for each case."""

    def __init__(self, alternatives: Alternatives) -> None:
        self.alternatives = alternatives


class Alternatives(Value):
    """The values that reach a join, each with the condition of its path."""

    def __init__(self, paths: Paths, cases: Cases[Value]) -> None:
        self.paths, self.cases = paths, cases
        self.join_index = paths.join_count
        self._widened: Value | None = None
        self._feasible_under: PathCondition | None = None
        self._feasible_indices: list[int] = []

    def get_feasible_cases(self) -> list[tuple[PathCondition, Value]]:
        """Return the cases that the current path allows. Each condition includes the selection of its case."""
        selected = self.paths.condition.literals.get(self)
        if selected == "widened":
            return [(ALWAYS, self.widen())]
        if isinstance(selected, int):
            return [(ALWAYS, self.cases[selected][1])]
        return [
            (self.cases[index][0] & PathCondition({self: index}), self.cases[index][1])
            for index in self._get_feasible_indices()
        ]

    def _get_feasible_indices(self) -> list[int]:
        condition = self.paths.condition
        if condition is not self._feasible_under:
            self._feasible_under = condition
            self._feasible_indices = [
                index
                for index, (guard, _) in enumerate(self.cases)
                if guard.is_compatible(condition) and (self, index) not in condition.literals
            ] or list(range(len(self.cases)))
        return self._feasible_indices

    def get_feasible_values(self) -> list[Value]:
        if self in self.paths.condition.literals:
            return [value for _, value in self.get_feasible_cases()]
        cases = self.cases
        return list({id(cases[index][1]): cases[index][1] for index in self._get_feasible_indices()}.values())

    def resolve(self) -> Value:
        values = self.get_feasible_values()
        if len(values) > 1:
            raise CaseSplit(self)
        return values[0].resolve()

    def collect_provenance(self) -> Provenance:
        return collect_provenance(self.get_feasible_values())

    def widen(self) -> Value:
        """Return one less precise value that stands for all the cases."""
        if self._widened is None:
            self._widened = self.paths.widen([value for _, value in self.cases])
        return self._widened


def list_cases(value: Value) -> list[Value]:
    """Return the values that `value` may be on the current path, without a case split."""
    return value.get_feasible_values() if type(value) is Alternatives else [value]


class OptionValue(Constant):
    """A value that is computed from the default of an option. A test of it takes both branches."""

    def __init__(self, paths: Paths, value: Any, option: Option, symbol: Value) -> None:
        self.paths, self.value, self.option = paths, value, option
        self.symbol = symbol  # stands for the value where the option is overridden

    @property
    def term(self) -> Hashable:
        return self.symbol.term

    @property
    def is_placeholder(self) -> bool:
        return self.value is None

    def resolve(self) -> Value:
        literals = self.paths.condition.literals
        if self.option not in literals:
            return self
        key = "value", self.term
        return Constant(literals[key]) if key in literals else self.symbol


def _get_identity(value: Value) -> object:
    return (type(value.value), value.value) if type(value) is Constant else value


def _group_cases(
    cases: Cases[Value], get_key: Callable[[Value], object]
) -> dict[object, list[tuple[PathCondition, Value]]]:
    groups: dict[object, list[tuple[PathCondition, Value]]] = {}
    for case in cases:
        groups.setdefault(get_key(case[1]), []).append(case)
    return groups


def _count_overrides(case: tuple[PathCondition, Value]) -> int:
    return len(case[0].overridden_options)


def _can_widen_exactly(cases: Cases[Value]) -> bool:
    """Whether one value can stand for the cases without being unknown, as for numbers and strings."""
    return all(value.is_widened_without_gap for _, value in cases)


class Checkpoint(NamedTuple):
    log_index: int
    event_count: int
    deferred_count: int
    condition: PathCondition


class _Outcome(NamedTuple):
    """The state at the end of one path."""

    condition: PathCondition
    writes: dict[Slot, Any]
    result: Any  # a value, or a `Jump`
    horizon: int  # an object that another path created after this time does not exist on this one


class Paths:
    def __init__(
        self, merge: Callable[[Cases[Value]], Value | None], widen: Callable[[Sequence[Value]], Value]
    ) -> None:
        """`merge` may replace the cases of a join by one value. `widen` must."""
        self.heap = Heap()
        self.condition = ALWAYS
        self.events: list[object] = []  # what the domain has recorded; an undone operation leaves none
        self.permanent_events: dict[int, object] = {}  # by id: those of a module, which runs only once
        self.fork_depth = 0
        self.branch_count = 0  # of all forks so far
        self.widen, self._merge = widen, merge
        self._deferred: list[_Outcome] = []  # paths that jumped out of a branch
        self._region_log_index = 0
        self._case_product = 1
        self.max_case_product = MAX_CASE_PRODUCT
        self.max_override_count = 1  # of the options that one case split may take from their defaults
        self.splits_on_overrides = True
        self._own_join_depth = 0
        self.join_count = 0  # of the joins that had several cases
        self._selections: dict[
            int, tuple[int, int]
        ] = {}  # by join index: the case count and the case to take
        self._is_widening = False  # every join gives one value
        self._keeps_default = True  # False on a path that already stands for the cases which were not kept

    @property
    def is_forked(self) -> bool:
        """Whether some path other than the current one may continue."""
        return bool(self.fork_depth or self._deferred)

    def create_checkpoint(self) -> Checkpoint:
        return Checkpoint(len(self.heap.log), len(self.events), len(self._deferred), self.condition)

    def restore(self, checkpoint: tuple[int, int, int, PathCondition]) -> None:
        log_index, event_count, deferred_count, self.condition = checkpoint
        self.heap.roll_back(log_index)
        self.events[event_count:] = [
            event for event in self.events[event_count:] if id(event) in self.permanent_events
        ]
        del self._deferred[deferred_count:]

    def distribute[*Args](self, operation: Callable[[*Args], Any], *args: *Args) -> Any:
        """Run `operation` once for each combination of the alternatives that it inspects."""
        checkpoint = len(self.heap.log), len(self.events), len(self._deferred), self.condition
        join_count = self.join_count
        try:
            return operation(*args)
        except CaseSplit as split:
            alternatives = split.alternatives
        self.restore(checkpoint)
        run = partial(operation, *args)
        if alternatives.join_index > join_count:
            return self._split_own_join(run, alternatives.join_index - join_count, alternatives.cases)
        cases, repeat = alternatives.get_feasible_cases(), partial(self.distribute, run)
        widened = PathCondition({alternatives: "widened"}), repeat
        return self._fork_cases(cases, [(guard, repeat) for guard, _ in cases], widened)

    def _split_own_join(self, operation: Callable[[], Any], offset: int, cases: Cases[Value]) -> Value:
        """Split on a join inside `operation`. A repetition joins anew, so `offset` identifies that join."""
        variable = object()

        def run_case(index: int) -> Any:
            join_index = self.join_count + offset
            self._selections[join_index] = len(cases), index
            try:
                return operation()
            finally:
                self._selections.pop(join_index, None)

        def run_widened() -> Any:
            was_widening, self._is_widening = self._is_widening, True
            try:
                return self.distribute(operation)
            finally:
                self._is_widening = was_widening

        branches = [
            (PathCondition({variable: index}), partial(self.distribute, run_case, index))
            for index in range(len(cases))
        ]
        # An operation whose joins differ between repetitions would be split without end.
        if self._own_join_depth >= MAX_OWN_JOIN_DEPTH:
            widened: Value = run_widened()
            return widened
        self._own_join_depth += 1
        try:
            return self._fork_cases(cases, branches, (PathCondition({variable: None}), run_widened))
        finally:
            self._own_join_depth -= 1

    def _fork_cases(self, cases: Cases[Value], branches: Sequence[Branch], widened: Branch) -> Value:
        """Run a branch for each case. Past the limit, run that of the default case, and `widened` for the rest."""
        outer_product, keeps_default = self._case_product, self._keeps_default

        def run_rest() -> Value:
            self._keeps_default = False
            return widened[1]()

        if indices := self._select_configurations(cases):
            cases, branches = [cases[index] for index in indices], [branches[index] for index in indices]
        # Overrides are analysed one at a time, so their number adds to the cost and does not multiply it.
        factor = sum(not _count_overrides(case) for case in cases) or len(cases)
        if outer_product * factor <= self.max_case_product >= len(cases):
            self._case_product *= factor
        elif keeps_default and not _can_widen_exactly(cases):
            default = min(range(len(cases)), key=lambda index: _count_overrides(cases[index]))
            branches = [branches[default], (widened[0], run_rest)]
        else:
            branches = [widened]
        try:
            return self.fork(branches)
        finally:
            self._case_product, self._keeps_default = outer_product, keeps_default

    def _select_configurations(self, cases: Cases[Value]) -> list[int]:
        """Each option is analysed with the others at their defaults, so no case adds a second override."""
        overridden = set(self.condition.overridden_options)
        return [
            index
            for index, (guard, _) in enumerate(cases)
            if len(overridden.union(guard.overridden_options))
            <= max(len(overridden), self.max_override_count * self.splits_on_overrides)
        ]

    def fork(self, branches: Sequence[Branch]) -> Value:
        """Run each branch from the current state, and join those that complete normally."""
        horizon, condition = read_clock(), self.condition
        return self._explore([(condition & guard, horizon, run) for guard, run in branches])

    def intercept(self, body: Callable[[], Value], handle: Callable[[Value | Jump], Value]) -> Value:
        """Run `body`, then `handle` on each path that leaves it, normally or by a jump."""
        heap, outer_log_index, deferred_count = self.heap, self._region_log_index, len(self._deferred)
        log_index = self._region_log_index = len(heap.log)
        result: Value | Jump | None
        try:
            result = body()
        except Jump as jump:
            result = jump.with_traceback(None)
        except PathEnded:
            result = None
        finally:
            self._region_log_index = outer_log_index
        if len(self._deferred) == deferred_count:
            if result is None:
                raise PathEnded
            return handle(result)
        exits = self._deferred[deferred_count:]
        del self._deferred[deferred_count:]
        if result is not None:
            exits.append(_Outcome(self.condition, heap.collect_writes(log_index), result, read_clock()))
        heap.roll_back(log_index)

        def resume(outcome: _Outcome) -> Callable[[], Value]:
            def run() -> Value:
                for (owner, key), value in outcome.writes.items():
                    heap.write(owner, key, value)
                return handle(outcome.result)

            return run

        return self._explore([(outcome.condition, outcome.horizon, resume(outcome)) for outcome in exits])

    def _explore(self, branches: Sequence[tuple[PathCondition, int, Callable[[], Value]]]) -> Value:
        heap, outcomes, outer_condition = self.heap, [], self.condition
        log_index = len(heap.log)
        self.fork_depth += 1
        self.branch_count += len(branches)
        try:
            for self.condition, horizon, run in branches:
                try:
                    value = run()
                    writes = heap.collect_writes(log_index)
                    outcomes.append(_Outcome(self.condition, writes, value, horizon))
                except Jump as jump:
                    writes = heap.collect_writes(self._region_log_index)
                    deferred = _Outcome(self.condition, writes, jump.with_traceback(None), read_clock())
                    self._deferred.append(deferred)
                except PathEnded:
                    pass
                heap.roll_back(log_index)
        finally:
            self.fork_depth -= 1
            self.condition = outer_condition
        if not outcomes:
            raise PathEnded
        return self._join_outcomes(outcomes)

    def _join_outcomes(self, outcomes: list[_Outcome]) -> Value:
        shared = intersect_conditions(outcome.condition for outcome in outcomes)
        guards = [outcome.condition - shared for outcome in outcomes]
        if len(shared.literals) > MAX_LITERALS:
            literals = enumerate(shared.literals.items(), MAX_LITERALS // 2 - len(shared.literals))
            shared = PathCondition({k: v for age, (k, v) in literals if age >= 0 or type(k) is Option})
        self.condition = shared
        joined = []
        for slot in {slot: None for outcome in outcomes for slot in outcome.writes}:
            owner, key = slot
            created_at, previous = owner.created_at, owner.read_slot(key)
            cases = [
                (guard, outcome.writes.get(slot, previous))
                for guard, outcome in zip(guards, outcomes, strict=True)
                if slot in outcome.writes or created_at < outcome.horizon
            ]
            joined.append((owner, key, cases))
        # Values are merged by their state after the join, so objects that one path created go first.
        for owner, key, cases in joined:
            if len(cases) == 1:
                self.heap.write(owner, key, cases[0][1])
        for owner, key, cases in sorted(joined, key=lambda entry: entry[1] is not None):
            if len(cases) > 1:
                self.heap.write(owner, key, owner.join_slot(key, cases, self.join_values))
        return self.join_values(
            [(guard, outcome.result) for guard, outcome in zip(guards, outcomes, strict=True)]
        )

    def _merge_alike(self, cases: list[tuple[PathCondition, Value]]) -> list[tuple[PathCondition, Value]]:
        """Merge each group of cases whose shared condition still tells it from all the other cases."""
        groups, merged_cases = _group_cases(cases, lambda value: value.merge_key or _get_identity(value)), []
        for group in groups.values():
            if len(group) > 1 and len(groups) > 1:
                guard = intersect_conditions(guard for guard, _ in group)
                others = (case[0] for other in groups.values() if other is not group for case in other)
                if not any(map(guard.is_compatible, others)):
                    is_one_value = len(_group_cases(group, _get_identity)) == 1
                    merged = group[0][1] if is_one_value else self._merge(group)
                    group = group if merged is None else [(guard, merged)]
            merged_cases += group
        return merged_cases

    def join_values(self, cases: Cases[Value]) -> Value:
        first = cases[0][1]
        if all(value is first for _, value in cases):
            return first
        flat: list[tuple[PathCondition, Value]] = []
        for guard, value in cases:
            if type(value) is Alternatives:
                nested = value.get_feasible_cases()
                flat += [(guard & inner, case) for inner, case in nested if guard.is_compatible(inner)]
            else:
                flat.append((guard, value))
        groups = _group_cases(flat or cases, _get_identity)
        if len(groups) == 1:
            return (flat or cases)[0][1]
        if (merged := self._merge(flat)) is not None:
            return merged
        if len(flat) > 2:
            flat = self._merge_alike(flat)
            groups = _group_cases(flat, _get_identity)
        if self._is_widening or (len(groups) > MAX_ALTERNATIVES and _can_widen_exactly(flat)):
            return self.widen([group[0][1] for group in groups.values()])
        if len(flat) > MAX_ALTERNATIVES:
            flat = [
                (intersect_conditions(guard for guard, _ in group), group[0][1]) for group in groups.values()
            ]
            if len(flat) > MAX_ALTERNATIVES:
                flat.sort(key=_count_overrides)
                guards, values = zip(*flat[KEPT_ALTERNATIVES:], strict=True)
                flat[KEPT_ALTERNATIVES:] = [(intersect_conditions(guards), self.widen(values))]
        else:
            flat = [(guard, group[0][1]) for group in groups.values() for guard, _ in group]
        self.join_count += 1
        case_count, index = self._selections.get(self.join_count, (0, 0))
        if case_count != len(flat):
            return Alternatives(self, flat)
        self.condition &= flat[index][0]
        return flat[index][1]
