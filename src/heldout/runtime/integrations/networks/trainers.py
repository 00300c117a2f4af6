"""Lightning and Hugging Face run the PyTorch loop themselves. Their calls tell what each inference is for."""

from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

from heldout.runtime.instrumentation.recorder import RECORDER
from heldout.runtime.integrations.networks.probing import Prober
from heldout.runtime.integrations.networks.session import TrainerCall, get_session
from heldout.runtime.integrations.networks.torch_probes import get_tracker
from heldout.trace import role_in_name


def _is_held_out_metric(name: object) -> bool:
    return isinstance(name, str) and role_in_name(name) in ("validation", "test")


def _enter(is_scored: bool, stops_training: Callable[[Any], bool] | None, frame: FrameType) -> None:
    """`stops_training` is given for a call that trains."""
    thread = get_session().thread
    if thread.trainer_call is None and (stack := RECORDER.stack_inspector.get_user_stack(frame)):
        stops = stops_training is not None and stops_training(frame.f_locals["self"])
        thread.trainer_call = TrainerCall(id(frame), stack, is_scored, stops_training is not None, stops)


def _leave(frame: FrameType, result: Any) -> None:
    thread = get_session().thread
    if thread.trainer_call and thread.trainer_call.frame_id == id(frame):
        thread.trainer_call = None
        get_tracker().record_inferences()


def _has_lightning_monitor(trainer: Any) -> bool:
    return any(_is_held_out_metric(vars(callback).get("monitor")) for callback in trainer.callbacks)


def _keeps_best_checkpoint(trainer: Any) -> bool:
    callbacks = trainer.callback_handler.callbacks
    return bool(trainer.args.load_best_model_at_end) or any(
        type(callback).__name__ == "EarlyStoppingCallback" for callback in callbacks
    )


def probe_lightning(prober: Prober) -> None:
    prober.install("Trainer.fit", partial(_enter, True, _has_lightning_monitor), _leave)
    for method in ("validate", "test", "predict"):
        prober.install(f"Trainer.{method}", partial(_enter, method != "predict", None), _leave)


def probe_transformers(prober: Prober) -> None:
    prober.install("Trainer.train", partial(_enter, True, _keeps_best_checkpoint), _leave)
    for method in ("evaluate", "predict"):
        prober.install(f"Trainer.{method}", partial(_enter, method != "predict", None), _leave)
