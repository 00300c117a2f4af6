"""Ray Train and Ray Tune: they run a training function, and rank its checkpoints or trials by a reported metric."""

from heldout.gaps import GapReason
from heldout.static.domain.coercion import get_keywords
from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import SUMMARY, Data, create_scalar
from heldout.static.interpreter.containers import Dictionary
from heldout.static.interpreter.iteration import enter_loop
from heldout.static.interpreter.objects import Function, Namespace, NativeFunction, create_native_object
from heldout.static.interpreter.values import NONE, Call, Value, get_text
from heldout.static.models.workflows import metrics
from heldout.static.models.workflows.objects import create_options, get_option, return_argument
from heldout.static.models.workflows.registry import Model

_TRACKER = "ray"
_SELECTING_METHODS = ("get_best_result", "get_best_trial", "get_best_config", "get_best_logdir")
_BEST_ATTRIBUTES = ("best_config", "best_trial", "best_result", "best_checkpoint")


class _Trainer(Namespace):
    def __init__(self, context: DomainContext, call: Call) -> None:
        super().__init__()
        self._context, self._options = context, call
        self.slots = {"fit": NativeFunction(self._fit)}

    def train(self, call: Call, config: Value | None) -> None:
        context, function = self._context, self._options.get(0, "train_loop_per_worker") or NONE
        context.heap.write(context.process, "dataset_shards", self._options.get(None, "datasets") or NONE)
        takes_config = not isinstance(function, Function) or bool(function.node.args.args)
        context.interpreter.call(function, call.with_args(*[config or Dictionary()] * takes_config))

    def _fit(self, call: Call) -> Value:
        context = self._context
        # Options are read first, since a case split on one of them would repeat the training.
        checkpoints = get_option(self._options.get(None, "run_config"), "checkpoint_config")
        metric = get_text(get_option(checkpoints, "checkpoint_score_attribute"))
        event_index = len(context.events)
        self.train(call, self._options.get(None, "train_loop_config"))
        scores = metrics.collect_scores(context, _TRACKER, event_index)
        return Data(SUMMARY, metrics.rank_by(context, call, scores, metric or "", "stop"))


def _get_shard(context: DomainContext, call: Call) -> Value:
    shards = get_keywords(context.process.slots.get("dataset_shards", NONE).resolve())
    return shards.get(get_text(call.get(0, "dataset_name")) or "") or context.create_unknown(
        call.node, reason=GapReason.UNKNOWN_ARGUMENT, subject="datasets"
    )


def _report(context: DomainContext, call: Call) -> Value:
    metrics.log_scores(context, _TRACKER, metrics.get_logged_values(call, "metrics"))
    return NONE


def _run_trials(context: DomainContext, call: Call, trainable: Value, settings: Value | None) -> Value:
    """`settings` holds the options `metric`, `scheduler` and `search_alg`."""
    metric = get_text(get_option(settings, "metric")) or next(
        filter(
            None,
            (
                get_text(get_option(get_option(settings, part), "metric"))
                for part in ("search_alg", "scheduler")
            ),
        ),
        None,
    )
    event_index = len(context.events)
    with enter_loop(context.interpreter) as trials:
        config = create_scalar(frozenset({trials}))
        if isinstance(trainable, _Trainer):
            trainable.train(call, config)
        else:
            returned = context.interpreter.call(trainable, call.with_args(config)).resolve()
            metrics.log_scores(context, _TRACKER, get_keywords(returned) or {"_metric": returned})
    scores = metrics.collect_scores(context, _TRACKER, event_index)
    # Without a name for the metric, the program can rank the trials by no score other than its only one.
    metric = metric or (next(iter(scores)) if len(scores) == 1 else "")
    best = Data(SUMMARY, metrics.rank_by(context, call, scores, metric))
    best.score_columns = scores

    def select(inner: Call) -> Value:
        name = get_text(inner.get(0, "metric")) or metric
        return best if name == metric else Data(SUMMARY, metrics.rank_by(context, inner, scores, name))

    results = Namespace()
    results.slots = dict.fromkeys(_BEST_ATTRIBUTES, best) | dict.fromkeys(
        _SELECTING_METHODS, NativeFunction(select)
    )
    results.slots["get_dataframe"] = NativeFunction(lambda inner: best)
    return results


def _create_tuner(context: DomainContext, call: Call) -> Value:
    trainable, settings = call.get(0, "trainable") or NONE, call.get(None, "tune_config")
    return create_native_object(fit=lambda inner: _run_trials(context, inner, trainable, settings))


def _run_experiment(context: DomainContext, call: Call) -> Value:
    return _run_trials(context, call, call.get(0, "run_or_experiment") or NONE, create_options(context, call))


_TRAINERS = ("TorchTrainer", "TensorflowTrainer", "DataParallelTrainer", "XGBoostTrainer", "LightGBMTrainer")
_OPTIONS = (
    "RunConfig", "CheckpointConfig", "TuneConfig", "ASHAScheduler", "AsyncHyperBandScheduler", "HyperBandScheduler",
    "MedianStoppingRule", "PopulationBasedTraining", "OptunaSearch", "HyperOptSearch", "BayesOptSearch",
)  # fmt: skip
_WRAPPERS = (
    "prepare_model",
    "prepare_data_loader",
    "prepare_optimizer",
    "with_resources",
    "ConcurrencyLimiter",
)
MODELS: dict[str, Model] = {
    **{f"ray.*.{name}": _Trainer for name in _TRAINERS},
    **{f"ray.*.{name}": create_options for name in _OPTIONS},
    **{f"ray.*.{name}": return_argument for name in _WRAPPERS},
    "ray.*.get_dataset_shard": _get_shard,
    "ray.*.report": _report,
    "ray.*.Tuner": _create_tuner,
    "ray.tune.run": _run_experiment,
}
