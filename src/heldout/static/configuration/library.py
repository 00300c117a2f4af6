"""Finds the model of a configuration library. Its module is imported when a program first uses it."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib import import_module

from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.objects import Class
from heldout.static.interpreter.values import Call, Value
from heldout.static.stdlib.registry import StandardLibrary

# The modules here that model each package.
_MODULES = {
    **dict.fromkeys(("yaml", "ruamel", "json", "toml", "tomli", "tomllib", "pytomlpp", "dvc"), ("files",)),
    **dict.fromkeys(
        ("easydict", "attrdict", "dotmap", "munch", "addict", "box", "yacs", "omegaconf", "dynaconf"),
        ("mappings",),
    ),
    **dict.fromkeys(("typer", "fire", "tyro"), ("signatures",)),
    **dict.fromkeys(("pydantic", "pydantic_settings"), ("settings",)),
    **dict.fromkeys(("absl", "configargparse"), ("flags",)),
    **dict.fromkeys(("transformers", "trl", "simple_parsing", "draccus", "pyrallis"), ("record_parsers",)),
    **dict.fromkeys(("dacite", "cattrs", "cattr", "msgspec"), ("structuring",)),
    **dict.fromkeys(("importlib", "imp", "runpy", "exec"), ("modules",)),
    **dict.fromkeys(("mmengine", "mmcv", "fvcore", "detectron2"), ("mappings", "modules", "registries")),
    "jsonargparse": ("signatures", "flags"),
    "ml_collections": ("mappings", "flags"),
    "click": ("commands",),
    "gin": ("gin",),
    "hydra": ("hydra",),
    "sacred": ("sacred",),
}
_LIGHTNING_INTERFACES = ("lightning.pytorch.cli.LightningCLI", "pytorch_lightning.cli.LightningCLI")
# The only callables of their packages that have a model here.
_RARE_CALLABLES = {**dict.fromkeys(_LIGHTNING_INTERFACES, "lightning_cli"), "wandb.init": "tracking"}
# The module here whose `create_base_class` stands for each class.
_BASE_CLASSES = {
    **dict.fromkeys(
        ("pydantic.BaseModel", "pydantic.BaseSettings", "pydantic_settings.BaseSettings"), "settings"
    ),
    **dict.fromkeys(
        ("easydict.EasyDict", "munch.Munch", "addict.Dict", "box.Box", "yacs.config.CfgNode"), "mappings"
    ),
    **dict.fromkeys(_LIGHTNING_INTERFACES, "lightning_cli"),
    "tap.Tap": "record_parsers",
}
_ALIASES = re.compile(
    r"^(?:tensorflow(?:\.compat\.v1)?(?:\.app)?(?=\.flags\.)|tensorflow(?:\.compat\.v1)?(?=\.app\.run))"
)
FLAG_VALUES = "absl.flags.FLAGS"


@cache
def _load_models(module_name: str) -> Mapping[str, Model]:
    models: Mapping[str, Model] = import_module(f"{__package__}.{module_name}").MODELS
    return models


def _resolve_alias(name: str) -> str:
    return _ALIASES.sub("absl", name) if name.startswith("tensorflow.") else name


@lru_cache(maxsize=4096)
def _find_model(name: str) -> Model | None:
    name = _resolve_alias(name)
    if name in _RARE_CALLABLES:
        return _load_models(_RARE_CALLABLES[name])[name]
    models = (_load_models(module).get(name) for module in _MODULES.get(name.partition(".")[0], ()))
    return next(filter(None, models), None)


class ConfigurationLibrary(StandardLibrary):
    def has_function(self, name: str) -> bool:
        return _find_model(name) is not None or super().has_function(name)

    def call_function(self, context: Context, name: str, call: Call) -> Value | None:
        model = _find_model(name)
        return (model and model(context, call)) or super().call_function(context, name, call)

    def get_base_class(self, context: Context, name: str) -> Class | None:
        if name not in _BASE_CLASSES:
            return super().get_base_class(context, name)
        base: Class = import_module(f"{__package__}.{_BASE_CLASSES[name]}").create_base_class(context, name)
        return base

    def get_attribute(self, context: Context, name: str) -> Value | None:
        if name == "wandb.config":
            settings: Value | None = context.invocation.state.get(name)
            return settings
        if ".FLAGS" in name and (resolved := _resolve_alias(name)).startswith(FLAG_VALUES):
            from heldout.static.configuration.flags import get_flag_attribute

            return get_flag_attribute(context, resolved.removeprefix(FLAG_VALUES).lstrip("."))
        return super().get_attribute(context, name)
