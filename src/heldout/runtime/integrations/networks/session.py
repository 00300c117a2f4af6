"""The state that the integrations of neural networks share during an audit."""

import threading
from types import FrameType
from typing import Any, NamedTuple

from heldout.runtime.instrumentation.call_stacks import Stack
from heldout.runtime.instrumentation.recorder import RECORDER
from heldout.runtime.integrations.networks.datasets import DatasetResolver
from heldout.runtime.integrations.networks.history import WeightHistory
from heldout.tables.adapters import create_view


class TrainerCall(NamedTuple):
    """A call of a library that runs the training or evaluation loop itself."""

    frame_id: int
    stack: Stack
    is_scored: bool = False
    is_training: bool = False
    stops_training: bool = False


class _ThreadState(threading.local):
    outer_frame: FrameType | None = None  # of the call whose inner module calls are ignored
    module_call: Any = None
    keras_frame: FrameType | None = None
    trainer_call: TrainerCall | None = None


class Session:
    def __init__(self) -> None:
        self.datasets = DatasetResolver()
        self.history = WeightHistory()
        self.thread = _ThreadState()

    def is_suspended(self) -> bool:
        """Whether an enclosing call is recorded as a whole, as that of Keras, or of skorch on arrays."""
        if self.thread.keras_frame:
            return True
        call = RECORDER.thread.call
        if call is None:
            return False
        arguments: list[Any] = getattr(call, "args", [])  # a paused recorder has none
        return not (len(arguments) > 1 and create_view(arguments[1]) is None)


def get_session() -> Session:
    return RECORDER.registry.get_extension(Session)
