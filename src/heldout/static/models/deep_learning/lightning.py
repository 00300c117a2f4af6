"""Lightning: `Trainer` calls the hooks of a module and of a data module, and acts on what they log."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from heldout.static.domain import choices, scoring, training
from heldout.static.domain.coercion import (
    get_element,
    get_keywords,
    get_library_object,
    to_data,
    to_library_object,
)
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import SUMMARY, Data, create_integer
from heldout.static.domain.objects import LibraryObject
from heldout.static.domain.scores import Score
from heldout.static.interpreter.containers import Container, Dictionary, Sequence
from heldout.static.interpreter.iteration import enter_loop
from heldout.static.interpreter.mutation import store_entry
from heldout.static.interpreter.objects import Class, Instance, Namespace
from heldout.static.interpreter.paths import Alternatives, PathEnded, list_cases
from heldout.static.interpreter.provenance import NO_PROVENANCE, Provenance, filter_marks
from heldout.static.interpreter.values import NONE, Call, Constant, Value, get_constant, get_text
from heldout.static.models.deep_learning.framework import Framework

_PACKAGES = ("lightning.", "pytorch_lightning.")
# For each method of `Trainer`: the prefix of its loader hook, and that of its step.
_STAGES = {"validate": ("val", "validation"), "test": ("test", "test"), "predict": ("predict", "predict")}
_CALLBACK_KEYWORDS = ("callbacks", "checkpoint_callback", "early_stop_callback")

# The name of each logged metric, with the scores of the rows that it was computed on. A name may hold `*`.
type Logged = dict[str, Provenance]


class _Run(NamedTuple):
    """One call of a `Trainer` method."""

    call: Call
    module: Value
    model: LibraryObject
    data_source: Value  # the data module, or else the module


def _is_lightning(value: Value) -> bool:
    if isinstance(value, Instance):
        return any(base.name.startswith(_PACKAGES) for base in value.cls.external_bases)
    return isinstance(value, LibraryObject) and bool(value.callee and value.callee.name.startswith(_PACKAGES))


def _has_hook(owner: Value | None, name: str) -> bool:
    return isinstance(owner, Instance) and owner.cls.find(name) is not None


def _list_members(value: Value | None) -> list[Value]:
    """Return the loaders or callbacks in a list or a dictionary, or the single one."""
    value = value and value.resolve()
    if isinstance(value, Container):
        return [leaf for member in value.iterate_members() for leaf in _list_members(member)]
    return [] if value is None or isinstance(value, Constant) else [value]


def _find_scores(logged: Logged, monitor: Value, first_validation: Provenance) -> Provenance:
    """Return the scores behind a monitored name. If its logging was not analysed, its words decide."""
    name = get_text(monitor)
    if name in logged:
        return logged[name]
    if name is None or not name.strip("*"):
        return first_validation
    matches = [own for own in logged if own.strip("*") and (fnmatchcase(name, own) or fnmatchcase(own, name))]
    if len({logged[own] for own in matches}) == 1:
        return logged[matches[0]]
    return first_validation if "val" in name or "test" in name else NO_PROVENANCE


class Lightning(Framework):
    def __init__(self, context: DomainContext) -> None:
        super().__init__(context)
        self._logged_names: list[str] = []  # by the hook that is being analysed
        self._fitted_modules: list[Instance] = []

    def call_method(self, receiver: Value, name: str, call: Call) -> Value | None:
        if isinstance(receiver, Class) and name == "load_from_checkpoint":
            return next((module for module in reversed(self._fitted_modules) if module.cls is receiver), None)
        state = get_library_object(receiver)
        if state is None or not _is_lightning(receiver):
            return None
        if state.effect == "trainer":
            return self._call_trainer(state, name, call) if name == "fit" or name in _STAGES else None
        if name == "log":
            self._logged_names.append(get_text(call.get(0, "name")) or "*")
        elif name == "log_dict":
            given = call.get(0, "dictionary")
            self._logged_names += [get_text(key) or "*" for key, _ in getattr(given, "pairs", ())]
        elif name == "save_hyperparameters" and isinstance(receiver, Instance):
            self.context.heap.write(receiver, "hparams", self._collect_hyperparameters(call))
        else:
            return None
        return NONE

    def _collect_hyperparameters(self, call: Call) -> Value:
        given, interpreter = call.get(0), self.context.interpreter
        if isinstance(given, (Namespace, Data)):
            return given
        hyperparameters = Namespace()
        variables = interpreter.scope.slots if interpreter.frames else {}
        hyperparameters.slots = get_keywords(given) or dict(variables)
        if interpreter.frames and (keywords := interpreter.frames[-1].function.node.args.kwarg):
            hyperparameters.slots |= get_keywords(variables.get(keywords.arg))
        return hyperparameters

    def _call_hook(self, owner: Value, name: str, call: Call, *args: Value) -> Value:
        if not _has_hook(owner, name):
            return NONE
        interpreter, paths = self.context.interpreter, self.context.interpreter.paths
        checkpoint = paths.create_checkpoint()
        try:
            result: Value = paths.distribute(interpreter.call_method, owner, name, call.with_args(*args))
        except PathEnded:  # it is abstract, or rejects a value that was not analysed
            paths.restore(checkpoint)
            return self.context.create_unknown(call.node)
        return result

    def _call_trainer(self, trainer: LibraryObject, name: str, call: Call) -> Value:
        context, previous = self.context, trainer.attributes
        module = next(iter(_list_members(call.get(0, "model"))), None) or previous.get("lightning_module")
        module = module or context.create_unknown(call.node)
        model = to_library_object(module) or LibraryObject("model", None, [], {})
        loaders = call.get(1, "train_dataloaders", "train_dataloader", "dataloaders", "test_dataloaders")
        data_module = next(iter(_list_members(call.get(None, "datamodule"))), None)
        if isinstance(loaders, Instance) and any(
            _has_hook(loaders, f"{own}_dataloader") for own in ("train", "test")
        ):
            data_module, loaders = loaders, None
        data_module = data_module or (previous.get("datamodule") if name != "fit" else None)
        run = _Run(call, module, model, data_module or module)
        for owner in dict.fromkeys((run.data_source, module)):
            self._set_up(owner, call, name)
        if name == "predict":
            loader = next(iter(self._list_loaders(run, "predict", loaders)), None)
            data = to_data(loader or context.create_unknown(call.node))
            return scoring.predict(context, model, data, data.variable)
        if name == "fit":
            logged = self._fit(trainer, run, loaders)
        else:
            given = self._list_loaders(run, _STAGES[name][0], loaders) or [context.create_unknown(call.node)]
            logged = self._evaluate(run, _STAGES[name][1], given)
        # One dictionary serves all the calls, so that its entries can differ by path.
        metrics = previous.get("callback_metrics")
        if not isinstance(metrics, Dictionary):
            metrics = Dictionary(is_open=True)
        for key in filter(None, logged):
            store_entry(context.interpreter, metrics, Constant(key), Data(SUMMARY, logged[key]))
        updates = {
            "lightning_module": module,
            "model": module,
            "callback_metrics": metrics,
            "logged_metrics": metrics,
        }
        context.modify(trainer).attributes = (
            previous | updates | ({"datamodule": data_module} if data_module else {})
        )
        return NONE if name == "fit" else Data(SUMMARY, NO_PROVENANCE.union(*logged.values()))

    def _set_up(self, owner: Value, call: Call, stage: str) -> None:
        """`setup` runs for each stage, so a split without a seed differs between training and testing."""
        if not isinstance(owner, Instance):
            return
        context, state = self.context, owner.extension
        if "<prepared>" not in state.attributes:
            context.modify(state).attributes = state.attributes | {"<prepared>": NONE}
            self._call_hook(owner, "prepare_data", call)
        before, had_seed, context.has_global_seed = dict(owner.slots), context.has_global_seed, False
        try:
            self._call_hook(owner, "setup", call, Constant(stage))
            is_seeded = context.has_global_seed
        finally:
            context.has_global_seed |= had_seed
        # What it assigns under a guard such as `if not self.train_set`, or after seeding, stays as it was.
        for name, old in before.items():
            new = owner.slots.get(name, old)
            has_rows = all(isinstance(case, (Data, Instance, Container)) for case in list_cases(old))
            is_guarded = isinstance(new, Alternatives) and set(list_cases(old)) <= set(list_cases(new))
            is_repeated = "<set up>" in state.attributes
            if new is not old and has_rows and is_repeated and (is_guarded or is_seeded):
                context.heap.write(owner, name, old)
        context.modify(state).attributes = state.attributes | {"<set up>": NONE}

    def _list_loaders(self, run: _Run, prefix: str, given: Value | None) -> list[Value]:
        if loaders := _list_members(given):
            return loaders
        if not isinstance(run.data_source, Instance):
            return [self.context.create_unknown(run.call.node)] if run.data_source is not run.module else []
        return _list_members(self._call_hook(run.data_source, f"{prefix}_dataloader", run.call))

    def _run_hooks(self, run: _Run, step: str, loader: Value, *extra: Value) -> list[str]:
        """Analyse one step on a batch of `loader`, and return the names that it logs."""
        self._logged_names = []
        with enter_loop(self.context.interpreter):
            batch = get_element(to_data(loader))
            output = self._call_hook(run.module, f"{step}_step", run.call, batch, create_integer(), *extra)
        self._call_hook(run.module, f"{step}_epoch_end", run.call, Sequence([output], is_open=True))
        return self._logged_names

    def _evaluate(self, run: _Run, step: str, loaders: list[Value], *, is_monitored: bool = False) -> Logged:
        """The empty name holds the scores of the first loader."""
        logged: Logged = {}
        for index, loader in enumerate(loaders):
            scores = scoring.evaluate(
                self.context,
                run.call,
                run.model,
                loader,
                "loss" if is_monitored else step,
                is_monitored=is_monitored,
            ).provenance
            names = self._run_hooks(run, step, loader, Constant(index))
            suffixed = [f"{name}/dataloader_idx_{index}" for name in names if len(loaders) > 1]
            logged = dict.fromkeys([*names, *suffixed, ""], scores) | logged
        self._logged_names = []
        self._call_hook(run.module, f"on_{step}_epoch_end", run.call)
        return dict.fromkeys(self._logged_names, logged.get("", NO_PROVENANCE)) | logged

    def _fit(self, trainer: LibraryObject, run: _Run, loaders: Value | None) -> Logged:
        context, call, model = self.context, run.call, run.model
        train = next(iter(self._list_loaders(run, "train", loaders)), None) or context.create_unknown(
            call.node
        )
        validation = self._list_loaders(run, "val", call.get(2, "val_dataloaders"))
        context.modify(model)
        model.is_network = model.keeps_weights = model.is_fed_by_loader = True
        if isinstance(run.module, Instance):
            self._fitted_modules.append(run.module)
        with enter_loop(context.interpreter):
            training.record_fit(context, model, call, train, None)
            event_count = len(context.events)
            logged = dict.fromkeys(self._run_hooks(run, "training", train), NO_PROVENANCE)
            for event in context.events[event_count:]:
                if isinstance(event, Score):
                    event.prediction.trained_on = to_data(train).rows
            logged |= self._evaluate(run, "validation", validation, is_monitored=True)
        self._record_choice(trainer, run, logged)
        return logged

    def _record_choice(self, trainer: LibraryObject, run: _Run, logged: Logged) -> None:
        context = self.context
        given = [
            *map(trainer.kwargs.get, _CALLBACK_KEYWORDS),
            self._call_hook(run.module, "configure_callbacks", run.call),
        ]
        monitors: list[tuple[LibraryObject, Value | None]] = [
            (callback, callback.get_setting("monitor"))
            for value in given
            for callback in map(get_library_object, _list_members(value))
            # `save_top_k` keeps no checkpoint if it is 0, and all of them if it is -1.
            if callback
            and callback.effect == "stopper"
            and get_constant(callback.get_setting("count")) not in (0, -1)
        ]
        monitors += _list_plateau_schedulers(self._call_hook(run.module, "configure_optimizers", run.call))
        recorded: set[Provenance] = set()
        for actor, monitor in monitors:
            if monitor is None or monitor is NONE:
                if "needs_monitor" in actor.traits:
                    continue
                monitor = Constant("val_loss")  # the default of old releases
            scores = _find_scores(logged, monitor, logged.get("", NO_PROVENANCE))
            context.modify(actor).result = scores
            if scores and scores not in recorded:
                recorded.add(scores)
                choices.record_choice(
                    context,
                    actor.configured_at or context.locate(run.call.node),
                    "stop",
                    f"`{actor.family}`",
                    filter_marks(scores, Score),
                    picks_epoch=actor.effect == "stopper",
                )


def _list_plateau_schedulers(
    configuration: Value, monitor: Value | None = None
) -> list[tuple[LibraryObject, Value]]:
    """Return each `ReduceLROnPlateau` in the result of `configure_optimizers`, with the name that it monitors."""
    found = []
    for case in list_cases(configuration):
        if isinstance(case, Container):
            own = case.get_keywords().get("monitor", monitor) if isinstance(case, Dictionary) else monitor
            found += [
                pair for member in case.iterate_members() for pair in _list_plateau_schedulers(member, own)
            ]
        elif monitor and (scheduler := get_library_object(case)) and "Plateau" in scheduler.family:
            found.append((scheduler, monitor))
    return found


MODEL = Lightning
