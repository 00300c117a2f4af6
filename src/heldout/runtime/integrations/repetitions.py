"""Leave out the iterations of a long loop that repeat a recorded one with another split of the same rows.

An iteration starts at a split. Its signature lists its calls, and for each argument which earlier result it equals.
Iterations with equal signatures have equal verdicts, so the calls of a known signature are only *deferred*, with copies
of their arrays. They are recorded after all if anything else may depend on them: any other call, a model that
outlives its iteration or is pickled, or a prediction that no metric has received.
"""

import sys
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from heldout.runtime.instrumentation.call_stacks import Stack
from heldout.runtime.instrumentation.hooks import ActiveCall
from heldout.runtime.instrumentation.object_registry import WeakIdentityMap
from heldout.runtime.instrumentation.recorder import RECORDER, Call, WatchedFunction
from heldout.runtime.instrumentation.records import SEED_PARAMETERS, RepetitionRecord
from heldout.runtime.integrations.arguments import fingerprint_rows, to_float
from heldout.runtime.integrations.estimators import get_effect, get_parameters, hash_parameters, list_steps
from heldout.runtime.integrations.handler_names import Handler
from heldout.runtime.integrations.watcher import WATCHER
from heldout.tables.adapters import Positions
from heldout.tables.arrays import sort_unique
from heldout.tables.fingerprints import hash_array
from heldout.tables.labels import find_label_feature

RECORDED_ITERATIONS = 32
_MAX_ARRAY_BYTES = 4_000_000
_MAX_CALLS = 64  # of one iteration
_PRESCREENED_ROWS = 16
_SCALARS = (str, int, float, bool, type(None))
_METHOD_HANDLERS = (Handler.FIT, Handler.PREDICT_OR_TRANSFORM, Handler.SCORE)


class _UntrackedError(Exception):
    """A call has an argument that its iteration did not produce."""


def is_small_array(value: object) -> bool:
    return type(value) is np.ndarray and value.dtype.kind in "biuf" and 0 < value.nbytes <= _MAX_ARRAY_BYTES


def _hash_content(array: Any) -> Hashable:
    return array.shape, array.dtype.num, hash_array(array)


@dataclass(eq=False)
class _Iteration:
    signature: int = 0  # a hash of its calls so far
    # By content: an ordinal, and a copy.
    arrays: dict[Hashable, tuple[int, Any]] = field(default_factory=dict)
    array_count: int = 0
    # By id: the program's model, the index of the call that fitted it, and a shallow copy.
    models: dict[int, tuple[weakref.ref[Any], int, Any]] = field(default_factory=dict)
    unscored: set[Hashable] = field(default_factory=set)  # the contents of predictions
    # The stack if the summary counts the call, its score, and a function that records it.
    calls: list[tuple[Stack, float | None, Callable[[], object]]] = field(default_factory=list)

    def add_array(self, array: Any, is_private: bool = False) -> tuple[Hashable, Any]:
        if not is_small_array(array):
            raise _UntrackedError
        self.array_count += 1
        key, copy = _hash_content(array), array if is_private else array.copy()
        self.arrays[key] = self.array_count, copy
        return key, copy

    def is_needed(self, successor: _Iteration) -> bool:
        """`successor` may have fitted the same model objects again."""
        return bool(self.unscored) or any(
            reference() is not None and key not in successor.models
            for key, (reference, _, _) in self.models.items()
        )


class _DeferredCall:
    nested_handlers = ()

    def __init__(
        self, owner: RepetitionFilter, watched: WatchedFunction, stack: Stack, iteration: _Iteration
    ) -> None:
        self.owner, self.watched, self.stack, self.iteration = owner, watched, stack, iteration
        self.args: list[Any] = []
        self.kwargs: dict[str, Any] = {}
        self.fitted_model: Any = None
        self.scored: set[Hashable] = set()  # the contents that a metric receives

    def leave(self, result: Any) -> Any:
        try:
            with RECORDER.lock:
                if RECORDER.logs:
                    self.owner.complete(self, result)
        except Exception as error:
            RECORDER.record_error(error, self.stack, self.watched.name)
        finally:
            self.abandon()
        return result

    def abandon(self) -> None:
        RECORDER.thread.call = self.fitted_model = None


class RepetitionFilter:
    stack: Stack = ()  # as a pending batch of the recorder

    def __init__(self) -> None:
        self.has_declarations = False  # each split then has other groups and times
        self._split_counts: Counter[int] = Counter()
        self._fold_inputs: WeakIdentityMap[Hashable] = WeakIdentityMap()  # the content of each
        self._has_unique_rows: dict[Hashable, bool] = {}
        # The previous one, whose variables are still bound, and the current one.
        self._iterations: list[_Iteration] = []
        self._omitted: dict[Stack, list[float | None]] = defaultdict(list)  # the score of each call

    def count_split(self, stack: Stack) -> None:
        self._split_counts[id(stack)] += 1
        if self._split_counts[id(stack)] == RECORDED_ITERATIONS:
            self._activate()

    def _activate(self) -> None:
        if RECORDER.intercept is None and "sklearn.base" in sys.modules:
            RECORDER.intercept = self._enter
            estimator_class = sys.modules["sklearn.base"].BaseEstimator
            WATCHER.install_hook(estimator_class, "__getstate__", lambda args, kwargs: RECORDER.flush())

    def defer_fold(
        self, stack: Stack, features: Any, fold: tuple[Positions, Positions], record: Callable[[], None]
    ) -> bool:
        """`features` is a copy of the splitter's input. Return False if the caller must record the fold."""
        self._activate()
        with RECORDER.lock:
            is_trained = np.zeros(len(features), bool)
            is_trained[fold[0]] = True
            if is_trained[fold[1]].any():
                return False
            if (key := self._fold_inputs.get(features)) is None:
                self._fold_inputs.set(features, key := _hash_content(features))
            signature = hash((id(stack), key))
            if not (
                RECORDER.intercept and self._is_repeatable(key, features) and self._is_recorded(signature)
            ):
                return False
            iteration = self._start_iteration()
            iteration.signature = signature
            iteration.calls.append((stack, None, record))
            for positions in filter(len, fold):
                iteration.add_array(features.take(positions, axis=0), is_private=True)
            return True

    def _is_repeatable(self, key: Hashable, features: Any) -> bool:
        """The ledger counts each test set, and another split could separate equal rows that no recorded one did."""
        if self.has_declarations or RECORDER.options.needs_sketches or RECORDER.options.tracks_random_state:
            return False
        if key not in self._has_unique_rows:
            fingerprints = fingerprint_rows(features)
            distinct_count = 0 if fingerprints is None else len(sort_unique(fingerprints))
            self._has_unique_rows[key] = distinct_count == len(features)
        return self._has_unique_rows[key]

    def _is_recorded(self, signature: int) -> bool:
        """If not, the caller records the call now."""
        is_recorded = signature in RECORDER.recorded_signatures
        RECORDER.recorded_signatures.add(signature)
        return is_recorded

    def _start_iteration(self) -> _Iteration:
        if len(self._iterations) == 2:
            self._retire(self._iterations.pop(0), self._iterations[0])
        self._iterations.append(iteration := _Iteration())
        RECORDER.pending_batches[__name__] = self
        return iteration

    def _enter(
        self, watched: WatchedFunction, args: list[Any], kwargs: dict[str, Any], stack: Stack
    ) -> ActiveCall:
        with RECORDER.lock:
            try:
                call = self._defer(watched, args, kwargs, stack)
            except _UntrackedError:
                if self._iterations:
                    RECORDER.flush()
            except Exception as error:
                RECORDER.record_error(error, stack, watched.name)
            else:
                RECORDER.thread.call = call  # type: ignore[assignment]
                return call
        return Call(watched, args, kwargs, stack, None)

    def _defer(
        self, watched: WatchedFunction, args: list[Any], kwargs: dict[str, Any], stack: Stack
    ) -> _DeferredCall:
        """Raise `_UntrackedError` unless a call with the same signature has been recorded."""
        current = self._iterations[-1] if self._iterations else None
        is_start = watched.handler == Handler.SPLIT and bool(args) and is_small_array(args[0])
        if watched.handler == Handler.SPLIT and watched.callee in RECORDER.options.custom_callees:
            raise _UntrackedError  # its parts may overlap
        if is_start:
            key = _hash_content(args[0])
            is_start = not (current and key in current.arrays)
        if (
            is_start
            and self._split_counts[id(stack)] >= RECORDED_ITERATIONS
            and self._is_repeatable(key, args[0])
        ):
            current = _Iteration()
        elif is_start or current is None or len(current.calls) >= _MAX_CALLS:
            raise _UntrackedError
        call = _DeferredCall(self, watched, stack, current)
        descriptors = (
            self._describe_model(call, args[0]) if watched.handler in _METHOD_HANDLERS and args else []
        )
        if not descriptors and watched.handler not in (Handler.SPLIT, Handler.METRIC):
            raise _UntrackedError
        for value in args[len(call.args) :]:
            descriptor, copy = self._describe_argument(call, value, is_start)
            descriptors.append(descriptor)
            call.args.append(copy)
        for name, value in kwargs.items():
            if name not in SEED_PARAMETERS:
                descriptor, call.kwargs[name] = self._describe_argument(call, value, is_start)
                descriptors.append((name, descriptor))
        signature = hash((current.signature, id(stack), id(watched), *descriptors))
        if not self._is_recorded(signature):
            raise _UntrackedError
        if is_start:
            call.iteration = self._start_iteration()
        call.iteration.signature = signature
        return call

    def _describe_model(self, call: _DeferredCall, model: Any) -> list[Hashable]:
        if call.watched.handler != Handler.FIT:
            reference, index, copy = call.iteration.models.get(id(model), (None, 0, None))
            if reference is None or reference() is not model:
                raise _UntrackedError
            call.args.append(copy)
            return [index]
        if call.watched.name not in ("fit", "fit_transform") or not _is_self_contained(model):
            raise _UntrackedError
        parameters = {
            name: value for name, value in get_parameters(model).items() if name not in SEED_PARAMETERS
        }
        is_flat = all(type(value) in _SCALARS for value in parameters.values())
        call.args.append(None)
        call.fitted_model = model
        return [id(type(model)), *(parameters if is_flat else hash_parameters(parameters)).items()]

    def _describe_argument(self, call: _DeferredCall, value: Any, is_start: bool) -> tuple[Hashable, Any]:
        """Return its part of the signature, and a copy."""
        if type(value) in _SCALARS:
            return value, value
        if not is_small_array(value):
            raise _UntrackedError
        key = _hash_content(value)
        if is_start:
            return key, value.copy()
        if known := call.iteration.arrays.get(key):
            if call.watched.handler == Handler.METRIC:
                call.scored.add(key)
            return known
        # The labels of a fold do not pass through its splitter.
        is_labels = value.ndim == 1 and len(call.args) == (0 if call.watched.handler == Handler.METRIC else 2)
        if not is_labels or (call.fitted_model is not None and _has_label_feature(call.args[1], value)):
            raise _UntrackedError
        return value.dtype, value.copy()

    def complete(self, call: _DeferredCall, result: Any) -> None:
        iteration, watched, model = call.iteration, call.watched, call.fitted_model
        if model is not None:
            call.args[0] = copy = object.__new__(type(model))
            vars(copy).update(vars(model))
            iteration.models[id(model)] = weakref.ref(model), len(iteration.calls), copy
        is_tracked = iteration in self._iterations
        try:
            if watched.handler == Handler.SPLIT:
                result = [iteration.add_array(part)[1] for part in result]
            elif watched.name == "fit":
                result = call.args[0]
            elif watched.handler in (Handler.FIT, Handler.PREDICT_OR_TRANSFORM):
                key, result = iteration.add_array(result)
                if not watched.name.endswith("transform"):
                    iteration.unscored.add(key)
        except _UntrackedError:
            is_tracked = False
        iteration.unscored -= call.scored
        record = partial(_record_call, watched, call.args, call.kwargs, call.stack, result)
        score = None if type(result) in (np.ndarray, list) else to_float(result)
        is_counted = score is not None or watched.handler in (Handler.SPLIT, Handler.FIT)
        iteration.calls.append((call.stack if is_counted else (), score, record))
        if not is_tracked:
            RECORDER.flush()
            _record_iteration(iteration)

    def _retire(self, iteration: _Iteration, successor: _Iteration) -> None:
        if iteration.is_needed(successor):
            _record_iteration(iteration)
        for stack, score, _ in iteration.calls:
            if stack:
                self._omitted[stack].append(score)

    def build_record(self) -> None:
        """Called by the recorder before it adds another record, and at the end of the audit."""
        iterations, self._iterations = self._iterations, []
        if len(iterations) == 2:
            self._retire(*iterations)
        for iteration in iterations[-1:]:
            _record_iteration(iteration)
        omitted, self._omitted = self._omitted, defaultdict(list)
        for stack, scores in omitted.items():
            RECORDER.add(
                stack, RepetitionRecord(len(scores), [score for score in scores if score is not None])
            )


def _has_label_feature(features: Any, labels: Any) -> bool:
    """Such a feature is monotonic in the labels, which a few rows usually rule out."""
    if features.ndim != 2 or len(features) != len(labels):
        return False
    rows = features.take(labels[:_PRESCREENED_ROWS].argsort(), axis=0)
    is_monotonic = (rows[1:] >= rows[:-1]).all(axis=0) | (rows[1:] <= rows[:-1]).all(axis=0)
    return bool(is_monotonic.any() and find_label_feature(features, labels, ()))


def _is_self_contained(model: Any) -> bool:
    """Whether a fit of `model` depends on no earlier one, and has no folds of its own."""
    if not type(model).__module__.startswith("sklearn."):
        return False
    if (effect := get_effect(model)) == "pipeline":
        return all(map(_is_self_contained, list_steps(model)))
    attributes = vars(model)
    is_plain = effect in ("model", "transformer", "stateless") and attributes.get("estimator") is None
    return is_plain and not attributes.get("warm_start")


def _record_call(
    watched: WatchedFunction, args: list[Any], kwargs: dict[str, Any], stack: Stack, result: Any
) -> None:
    Call(watched, args, kwargs, stack, None).leave(result)


def _record_iteration(iteration: _Iteration) -> None:
    calls, iteration.calls = iteration.calls, []
    pending = RECORDER.pending_batches.pop(__name__, None)  # the later iteration stays deferred
    outer, RECORDER.thread.call = RECORDER.thread.call, None
    try:
        for _, _, record in calls:
            record()
    except Exception as error:
        RECORDER.record_error(error, (), "a repeated split")
    finally:
        RECORDER.thread.call = outer
        if pending:
            RECORDER.pending_batches[__name__] = pending
    for reference, _, copy in iteration.models.values():
        if (model := reference()) is not None and (token := RECORDER.registry.models.get(copy)):
            RECORDER.registry.models.set(model, token)
