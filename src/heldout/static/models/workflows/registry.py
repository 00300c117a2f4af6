"""Finds the model of a workflow framework's function. Its module is imported when a program first uses it."""

import sys
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module

from heldout.static.domain.context import DomainContext
from heldout.static.domain.data import Data
from heldout.static.interpreter.objects import Instance
from heldout.static.interpreter.values import Call, Value

type Model = Callable[[DomainContext, Call], Value]

RAY_DATASET = "ray.data.Dataset"
# The modules here that model each package.
_MODULES = {
    "kedro": ("kedro",),
    "metaflow": ("metaflow",),
    "mlflow": ("mlflow",),
    "prefect": ("tasks",),
    "ray": ("tasks", "ray_data", "ray_train"),
    "wandb": ("wandb",),
    "zenml": ("tasks",),
}


@cache
def _load_models(package: str) -> Mapping[str, Model]:
    modules = (import_module(f"{__package__}.{name}") for name in _MODULES[package])
    return {name: model for module in modules for name, model in module.MODELS.items()}


def find_model(qualified_name: str) -> Model | None:
    """Look the name up in full, then as `package.*.name`, which stands for any module of the package."""
    package = qualified_name.partition(".")[0]
    if package not in _MODULES:
        return None
    models = _load_models(package)
    return models.get(qualified_name) or models.get(f"{package}.*.{qualified_name.rpartition('.')[2]}")


def call_method(context: DomainContext, receiver: Value, name: str, call: Call) -> Value | None:
    """Returns None unless `receiver` is a data set of a framework."""
    if not isinstance(receiver, Data) or receiver.type_name != RAY_DATASET:
        return None
    result: Value = import_module(f"{__package__}.ray_data").call_method(context, receiver, name, call)
    return result


def on_instantiate(context: DomainContext, instance: Instance, call: Call) -> None:
    if any(
        base.name.startswith("metaflow.") and base.short_name == "FlowSpec"
        for base in instance.cls.external_bases
    ):
        import_module(f"{__package__}.metaflow").run_flow(context, instance, call)


def on_entry_point_return(context: DomainContext, result: Value, call: Call) -> None:
    """A function that nothing in the project calls may return a pipeline for its framework to run."""
    if kedro := sys.modules.get(f"{__package__}.kedro"):  # without it, no node was created
        kedro.run_pipelines(context, result, call)
