"""Packages in which each class accumulates a score and each function computes one, whatever its name."""

from heldout.libraries import Callee
from heldout.static.domain import scoring
from heldout.static.domain.objects import LibraryObject
from heldout.static.interpreter.provenance import NO_PROVENANCE
from heldout.static.interpreter.values import NONE, Call, Value
from heldout.static.models.deep_learning.framework import Framework

_PACKAGES = ("torchmetrics.", "torcheval.metrics.", "monai.metrics.", "skimage.metrics.", "sacrebleu.")
# A library table would make `evaluate` a library everywhere, although many projects have a module of that name.
_LOADERS = frozenset({"evaluate.load", "evaluate.combine", "datasets.load_metric"})


class Metrics(Framework):
    def call_function(self, qualified_name: str, call: Call) -> Value | None:
        name = qualified_name.rpartition(".")[2]
        if (
            not (qualified_name.startswith(_PACKAGES) or qualified_name in _LOADERS)
            or ".utilities." in qualified_name
        ):
            return None
        if name[:1].isupper() or qualified_name in _LOADERS:
            return LibraryObject(name, Callee(qualified_name, "loss", {}, frozenset()), [], {})
        return scoring.guess_metric(self.context, name, call)

    def call_method(self, receiver: Value, name: str, call: Call) -> Value | None:
        if not (isinstance(receiver, LibraryObject) and receiver.effect == "loss"):
            return None
        if name == "clone":
            return receiver.clone()
        if name == "reset":
            self.context.modify(receiver).result = NO_PROVENANCE
            return NONE
        return None


MODEL = Metrics
