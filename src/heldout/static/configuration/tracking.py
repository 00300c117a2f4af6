"""`wandb.config`, which gives back the settings that the run was started with."""

from heldout.static.configuration.conversion import get_entries
from heldout.static.configuration.mappings import create_configuration
from heldout.static.interpreter.containers import create_dictionary
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.objects import Namespace
from heldout.static.interpreter.values import Call, External, Value
from heldout.static.models.dispatch import MachineLearningDomain
from heldout.static.models.workflows.wandb import list_shipped_metrics


def _start_run(context: Context, call: Call) -> Value:
    assert isinstance(context.domain, MachineLearningDomain)
    run, entries = (
        context.domain.call_value(External("wandb.init"), call),
        get_entries(call.get(None, "config")),
    )
    # A sweep replaces the settings, and a loop that starts several runs is one.
    is_swept = (
        context.loops
        or context.unroll_factor > 1
        or (entries and list_shipped_metrics(context.domain.context))
    )
    if entries and isinstance(run, Namespace) and not is_swept:
        settings = create_dictionary(entries)
        settings.content.is_open = True
        run.slots["config"] = context.invocation.state["wandb.config"] = create_configuration(
            context, settings
        )
    else:
        context.invocation.state.pop("wandb.config", None)
    return run


MODELS: dict[str, Model] = {"wandb.init": _start_run}
