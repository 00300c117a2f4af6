"""The hooks that a plugin may implement."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from heldout.libraries import Callee
    from heldout.reports import Renderer
    from heldout.rules import Rule
    from heldout.runtime.instrumentation.integration import Integration

PROJECT_NAME = "heldout"
hookimpl = pluggy.HookimplMarker(PROJECT_NAME)
_hookspec = pluggy.HookspecMarker(PROJECT_NAME)


class Hooks:
    @_hookspec
    def heldout_rules(self) -> Iterable[Rule]:
        """Rules to add. Their codes and names must be new."""
        return ()

    @_hookspec
    def heldout_libraries(self) -> Iterable[Callee]:
        """Library models to add. They replace built-in ones of the same name."""
        return ()

    @_hookspec
    def heldout_formats(self) -> Mapping[str, Renderer]:
        """Report formats to add, by the name that `--output-format` takes."""
        return {}

    @_hookspec
    def heldout_integrations(self) -> Iterable[Integration]:
        """Integrations to add, through which a run observes further libraries."""
        return ()
