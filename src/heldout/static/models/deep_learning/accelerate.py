"""Hugging Face Accelerate, DeepSpeed and Lightning Fabric, which wrap the objects of a hand-written training loop."""

from heldout.static.domain import epochs
from heldout.static.domain.data import Data
from heldout.static.interpreter.containers import create_tuple
from heldout.static.interpreter.values import NONE, Call, Value
from heldout.static.models.deep_learning.framework import Framework

_WRAPPING_EACH = frozenset({"prepare", "setup", "setup_dataloaders", "setup_optimizers"})
_WRAPPING_FIRST = frozenset({
    "prepare_model", "prepare_data_loader", "unwrap_model", "get_state_dict", "gather", "gather_for_metrics",
    "pad_across_processes", "reduce", "skip_first_batches", "setup_module", "to_device", "all_gather", "all_reduce",
})  # fmt: skip


class Accelerate(Framework):
    def call_function(self, qualified_name: str, call: Call) -> Value | None:
        if qualified_name != "deepspeed.initialize" or not (model := call.get(1, "model")):
            return None
        optimizer, scheduler = (self.context.create_unknown(call.node) for _ in range(2))
        return create_tuple(model, optimizer, call.get(None, "training_data") or NONE, scheduler)

    def call_method(self, receiver: Value, name: str, call: Call) -> Value | None:
        if not (isinstance(receiver, Data) and receiver.type_name.endswith((".Accelerator", ".Fabric"))):
            return None
        if name in _WRAPPING_EACH and len(call.args) > 1:
            return create_tuple(*call.args)
        if name in _WRAPPING_EACH or name in _WRAPPING_FIRST:
            return next(iter(call.values), None)
        if name.startswith("save"):
            epochs.record_early_stopping(self.context)
            return NONE
        return None


MODEL = Accelerate
