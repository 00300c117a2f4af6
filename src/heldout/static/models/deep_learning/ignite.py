"""PyTorch Ignite: an `Engine` runs a step on each batch, and calls the handlers of its events."""

from typing import NamedTuple

from heldout.static.domain import choices, epochs, scoring, training
from heldout.static.domain.coercion import get_element, is_given, to_data, to_library_object
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import SUMMARY, Data, create_integer
from heldout.static.domain.scores import Score
from heldout.static.interpreter.iteration import enter_loop
from heldout.static.interpreter.objects import Function, Namespace, NativeFunction, create_native_object
from heldout.static.interpreter.provenance import NO_PROVENANCE, Provenance, filter_marks
from heldout.static.interpreter.values import NONE, Call, Value
from heldout.static.models.deep_learning.framework import Framework

_ENGINES = ("Engine", "DeterministicEngine", "create_supervised_trainer", "create_supervised_evaluator")
# For each handler that acts on a score: the position of its `score_function`.
_SELECTORS = {"EarlyStopping": 1, "Checkpoint": 3, "ModelCheckpoint": 2}
# For each helper that attaches such a handler: the position of its `evaluator`.
_SELECTING_HELPERS = {"add_early_stopping_by_val_score": 1, "save_best_model_by_val_score": 1}


class _Handler(NamedTuple):
    function: Value
    call: Call  # with the arguments that follow the engine


class _Engine(Namespace):
    def __init__(self, context: DomainContext, name: str, call: Call) -> None:
        super().__init__()
        self._context, self._name = context, name
        self._subject = call.get(0, "model", "process_function") or NONE
        self._model_name = context.quote_argument(call, self._subject)
        self._handlers: list[_Handler] = []
        self._is_running = False
        self._state = Namespace()
        self._state.slots = dict.fromkeys(("epoch", "iteration", "max_epochs"), create_integer())
        self._state.slots |= dict.fromkeys(("metrics", "output", "times"), Data(SUMMARY))
        methods = create_native_object(
            run=self._run, on=self._create_decorator, add_event_handler=self._add, terminate=self._terminate
        )
        self.slots = methods.slots | {"state": self._state}

    def list_scores(self) -> list[Score]:
        return filter_marks(self._state.slots["metrics"].collect_provenance(), Score)

    def add_handler(self, function: Value, call: Call) -> Value:
        if all(handler.call.node is not call.node for handler in self._handlers):
            self._handlers.append(_Handler(function, call))
        return function

    def _add(self, call: Call) -> Value:
        return self.add_handler(call.get(1, "handler") or NONE, call.with_args(*call.args[2:]))

    def _create_decorator(self, call: Call) -> Value:
        return NativeFunction(
            lambda inner: self.add_handler(inner.get(0) or NONE, call.with_args(*call.args[1:]))
        )

    def _terminate(self, call: Call) -> Value:
        epochs.record_early_stopping(self._context, self._context.interpreter.control)
        return NONE

    def _run(self, call: Call) -> Value:
        if self._is_running:
            return self._state
        self._is_running = True
        try:
            if call.get(1, "max_epochs", "max_iters") or self._name.endswith("trainer"):
                with enter_loop(self._context.interpreter) as epochs:
                    self._context.heap.write(self._state, "epoch", create_integer(frozenset({epochs})))
                    self._run_epoch(call)
            else:
                self._run_epoch(call)
        finally:
            self._is_running = False
        return self._state

    def _run_epoch(self, call: Call) -> None:
        context = self._context
        scores = self._process(call, call.get(0, "data") or context.create_unknown(call.node))
        context.heap.write(self._state, "metrics", Data(SUMMARY, scores))
        for function, extra in self._handlers:
            parameters = function.node.args if isinstance(function, Function) else None
            # Ignite omits the engine for a handler that has no parameter for it.
            omits_engine = parameters and not parameters.vararg and len(parameters.args) == len(extra.args)
            context.interpreter.call(function, extra if omits_engine else extra.with_args(self, *extra.args))

    def _process(self, call: Call, loader: Value) -> Provenance:
        """Return the scores of one pass over `loader`."""
        context = self._context
        if self._name.endswith("Engine"):
            with enter_loop(context.interpreter):
                batch = get_element(to_data(loader))
                output = context.interpreter.call(self._subject, call.with_args(self, batch))
            context.heap.write(self._state, "output", output)
            metric = scoring.apply_metric(context, "metrics", call.with_args(output, batch))
            return (
                metric.provenance if metric else frozenset(filter_marks(output.collect_provenance(), Score))
            )
        if (model := to_library_object(self._subject)) is None:
            return NO_PROVENANCE
        if self._name.endswith("evaluator"):
            return scoring.evaluate(context, call, model, loader, "metrics").provenance
        context.modify(model)
        model.is_network = model.keeps_weights = model.is_fed_by_loader = True
        training.record_fit(context, model, call, loader, None).name = self._model_name
        return NO_PROVENANCE


class Ignite(Framework):
    def call_function(self, qualified_name: str, call: Call) -> Value | None:
        if not qualified_name.startswith("ignite."):
            return None
        name = qualified_name.rpartition(".")[2]
        if name in _ENGINES:
            return _Engine(self.context, name, call)
        if name in _SELECTORS:
            is_scored = is_given(call.get(_SELECTORS[name], "score_function")) or "score_name" in call.kwargs
            return self._create_selector(name, call) if is_scored else None
        if name in _SELECTING_HELPERS and isinstance(
            engine := call.get(_SELECTING_HELPERS[name], "evaluator"), _Engine
        ):
            return engine.add_handler(self._create_selector(name, call), call.with_args())
        return call.get(0) if name in ("auto_model", "auto_dataloader") else None

    def _create_selector(self, name: str, call: Call) -> Value:
        """Return a handler that stops or saves by the metrics of the engine that calls it."""
        context, at = self.context, self.context.locate(call.node)

        def select(inner: Call) -> Value:
            if isinstance(engine := inner.get(0), _Engine) and (scores := engine.list_scores()):
                choices.record_choice(context, at, "stop", f"`{name}`", scores, picks_epoch=True)
            return NONE

        return NativeFunction(select)


MODEL = Ignite
