"""The interface between the auditor and a library."""

from collections.abc import Callable
from typing import Any, Literal, Protocol

MethodKind = Literal["fit", "partial_fit", "transform", "predict", "score"]


class Instrumenter(Protocol):
    """What an integration can ask of the auditor. All of it is undone when the audit ends."""

    def on_import(self, name: str, action: Callable[[Any], None]) -> None:
        """Call `action` with the module `name` now, or as soon as the program imports it."""

    def watch_class(self, cls: type) -> None:
        """Record the methods of `cls` that have scikit-learn's names: `fit`, `predict`, `score` and so on."""

    def watch_method(self, cls: type, name: str, kind: MethodKind) -> None:
        """Record the method `name`, which takes features and then labels, like scikit-learn's `kind`."""


class Integration:
    """Connects one library to the auditor. An instance is pickled, and sent to each child process."""

    def install(self, instrumenter: Instrumenter) -> None:
        """Called when an audit starts. Import no library here: use `instrumenter.on_import`."""

    def read_dataset(self, dataset: object) -> object:
        """Return the rows behind a container of this library, in its order, or None for any other object.

        The result is an array, a frame, or a list of texts or file paths. Do not iterate over `dataset`.
        """
        return None
