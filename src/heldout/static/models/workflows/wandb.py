"""Weights & Biases: a sweep ranks its runs by one logged metric."""

from functools import partial

from heldout.static.domain.coercion import get_keywords
from heldout.static.domain.context import DomainContext
from heldout.static.interpreter.iteration import enter_loop
from heldout.static.interpreter.objects import create_native_object
from heldout.static.interpreter.values import NONE, Call, Value, get_text
from heldout.static.models.workflows import metrics
from heldout.static.models.workflows.objects import read_yaml, return_argument
from heldout.static.models.workflows.registry import Model

_TRACKER = "wandb"


def _get_sweep_metric(sweep: Value | None) -> str:
    metric = get_keywords(sweep).get("metric")
    return get_text(get_keywords(metric and metric.resolve()).get("name")) or ""


def list_shipped_metrics(context: DomainContext) -> list[str]:
    """Return the metrics of the project's sweep files that name this program."""
    invocation = context.interpreter.invocation
    if _TRACKER not in invocation.state:
        repository, program = invocation.repository, invocation.program
        files = repository.list_files("yaml", invocation.consulted)
        invocation.consulted.update(files)
        sweeps = (read_yaml(context, file) for file in files if program.name in repository.read_text(file))
        invocation.state[_TRACKER] = [
            _get_sweep_metric(sweep)
            for sweep in sweeps
            if program.as_posix().endswith(
                "/" + str(get_text(get_keywords(sweep).get("program"))).lstrip("./")
            )
        ]
    names: list[str] = invocation.state[_TRACKER]
    return names


def _log(context: DomainContext, call: Call) -> Value:
    if scores := metrics.log_scores(context, _TRACKER, get_keywords(call.get(0, "data"))):
        for name in list_shipped_metrics(context):
            metrics.rank_by(context, call, scores, name)
    return NONE


def _start_run(context: DomainContext, call: Call) -> Value:
    run = create_native_object(
        log=partial(_log, context), __enter__=lambda inner: run, __exit__=lambda inner: NONE
    )
    return run


def _run_agent(context: DomainContext, call: Call) -> Value:
    """The identifier of a sweep is its configuration."""
    sweep, function = call.get(0, "sweep_id"), call.get(1, "function")
    if function is not None:
        event_index = len(context.events)
        with enter_loop(context.interpreter):
            context.interpreter.call(function, call.with_args())
        metrics.rank_by(
            context, call, metrics.collect_scores(context, _TRACKER, event_index), _get_sweep_metric(sweep)
        )
    return NONE


MODELS: dict[str, Model] = {
    "wandb.init": _start_run,
    "wandb.log": _log,
    "wandb.run.log": _log,
    "wandb.sweep": return_argument,
    "wandb.agent": _run_agent,
}
