"""The integration of a deep-learning library. Its probes import NumPy, so they load only with the library."""

from collections.abc import Mapping
from functools import partial
from importlib import import_module
from typing import Any

from heldout.runtime.instrumentation.integration import Instrumenter, Integration
from heldout.runtime.integrations.networks.probing import Prober, report_failure


class NetworkIntegration(Integration):
    def __init__(self, library: str, installers: Mapping[str, str]) -> None:
        """`installers` has, for each module of the library, the function in this package that probes it."""
        self._library, self._installers = library, installers

    def install(self, instrumenter: Instrumenter) -> None:
        for module_name, installer in self._installers.items():
            instrumenter.on_import(module_name, partial(self._install_probes, installer))

    def _install_probes(self, installer: str, module: Any) -> None:
        module_name, _, function_name = installer.partition(".")
        try:
            getattr(import_module(f"{__package__}.{module_name}"), function_name)(
                Prober(self._library, module)
            )
        except Exception as error:
            report_failure(self._library, error)
