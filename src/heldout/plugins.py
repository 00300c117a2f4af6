"""The rules, library models, report formats and integrations: the built-in ones, then those of plugins.

Most users have no plugin, so pluggy and `importlib.metadata`, a quarter of a short check, are imported on demand.
"""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any

from heldout.errors import UsageError
from heldout.libraries import Callee, Libraries, LibraryError, built_in_callees, parse_callees

if TYPE_CHECKING:
    from pluggy import PluginManager

    from heldout.hooks import hookimpl as hookimpl
    from heldout.reports import Renderer
    from heldout.rules import Rule
    from heldout.runtime.instrumentation.integration import Integration
    from heldout.settings import Settings

GROUP = "heldout"  # of entry points


def __getattr__(name: str) -> object:
    if name != "hookimpl":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from heldout.hooks import hookimpl

    return hookimpl


@cache
def manager() -> PluginManager:
    from pluggy import PluginManager

    from heldout.hooks import PROJECT_NAME, Hooks

    plugins = PluginManager(PROJECT_NAME)
    plugins.add_hookspecs(Hooks)
    if _has_installed_plugins():
        from importlib.metadata import entry_points

        for entry in entry_points(group=GROUP):
            try:
                plugins.register(entry.load(), entry.name)
                plugins.check_pending()
            except Exception as error:
                raise UsageError(f"the plugin {entry.name!r} cannot be loaded: {error!r}") from error
    return plugins


@cache
def _has_installed_plugins() -> bool:
    for directory in sys.path:
        with suppress(OSError):
            for name in os.listdir(directory or "."):
                if name.endswith((".dist-info", ".egg-info")):
                    with (
                        suppress(OSError),
                        open(os.path.join(directory, name, "entry_points.txt"), "rb") as file,
                    ):
                        if f"[{GROUP}]".encode() in file.read():
                            return True
    return False


def list_plugins() -> list[object]:
    """Return the installed plugins, and those that a program has registered with `manager()`."""
    return list(manager().get_plugins()) if manager.cache_info().currsize or _has_installed_plugins() else []


def _call_hook(hook: str) -> list[Any]:
    """Return each plugin's result, in the order of registration."""
    return list(reversed(getattr(manager().hook, hook)())) if list_plugins() else []


@cache
def rules() -> tuple[Rule, ...]:
    from heldout.rules import BUILT_IN

    all_rules = (*BUILT_IN, *chain.from_iterable(_call_hook("heldout_rules")))
    names = [name for rule in all_rules for name in (rule.code, rule.name)]
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"a plugin adds a rule {duplicates[0]!r}, but that is taken")
    return all_rules


def list_custom_callees(settings: Settings | None) -> tuple[Callee, ...]:
    """Return the library models of plugins and of `settings`."""
    try:
        declared = (
            parse_callees(settings.callable, str(settings.file)) if settings and settings.callable else ()
        )
        return tuple(chain(*_call_hook("heldout_libraries"), declared))
    except LibraryError as error:
        raise UsageError(str(error)) from error


@cache
def _load_built_in_callees() -> tuple[Callee, ...]:
    return tuple(built_in_callees())


def libraries(settings: Settings | None = None) -> Libraries:
    return Libraries((*_load_built_in_callees(), *list_custom_callees(settings)))


@cache
def formats() -> Mapping[str, Renderer]:
    from heldout.reports import FORMATS

    results = (FORMATS, *_call_hook("heldout_formats"))
    return {name: render for result in results for name, render in result.items()}


@cache
def list_integrations() -> tuple[Integration, ...]:
    from heldout.runtime.integrations.built_in import BUILT_IN

    return *BUILT_IN, *chain.from_iterable(_call_hook("heldout_integrations"))
