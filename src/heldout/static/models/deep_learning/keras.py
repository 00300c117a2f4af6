"""Keras: the program's own callbacks, the statistics of `ImageDataGenerator`, and generators as data sets."""

from heldout.static.domain import monitoring
from heldout.static.domain.coercion import is_given, to_data
from heldout.static.domain.context import get_first_argument
from heldout.static.domain.data import Data, create_integer
from heldout.static.domain.objects import Fitted, LibraryObject
from heldout.static.interpreter.containers import Dictionary, Sequence
from heldout.static.interpreter.iteration import enter_loop
from heldout.static.interpreter.objects import Instance
from heldout.static.interpreter.values import (
    NONE,
    Call,
    Constant,
    Value,
    concatenate_strings,
    create_unknown_string,
)
from heldout.static.models import loading, methods
from heldout.static.models.deep_learning.framework import Framework

_LEARNING_OPTIONS = ("featurewise_center", "featurewise_std_normalization", "zca_whitening")


class Keras(Framework):
    def call_function(self, qualified_name: str, call: Call) -> Value | None:
        if not qualified_name.endswith(".Dataset.from_generator") or not (
            generator := call.get(0, "generator")
        ):
            return None
        arguments = call.get(None, "args")
        items = self.context.interpreter.call(
            generator, call.with_args(*(arguments.items if isinstance(arguments, Sequence) else ()))
        )
        return to_data(items).derive()

    def call_method(self, receiver: Value, name: str, call: Call) -> Value | None:
        if isinstance(receiver, LibraryObject) and receiver.effect == "generator":
            return self._call_image_generator(receiver, name, call)
        if name in ("fit", "fit_generator") and isinstance(given := call.get(None, "callbacks"), Sequence):
            callbacks = [
                callback
                for callback in given.resolve_items()
                if isinstance(callback, Instance)
                and callback.cls.find("on_epoch_end")
                and not monitoring.describe_steering_callback(callback)
            ]
            return self._fit_with_callbacks(receiver, name, call, callbacks) if callbacks else None
        return None

    def _call_image_generator(self, generator: LibraryObject, name: str, call: Call) -> Value | None:
        context = self.context
        if name == "fit" and any(is_given(generator.kwargs.get(option)) for option in _LEARNING_OPTIONS):
            rows = to_data(get_first_argument(call, "x")).rows
            context.modify(generator).fitted = Fitted(
                context.create_step(call.node, context.quote_receiver(call), rows)
            )
            return NONE
        if not name.startswith("flow") or (step := generator.step) is None:
            return None
        return to_data(loading.call_generator_method(context, generator, name, call)).derive(
            frozenset({step})
        )

    def _fit_with_callbacks(self, model: Value, name: str, call: Call, callbacks: list[Instance]) -> Value:
        context = self.context
        with enter_loop(context.interpreter) as epochs:
            history = methods.call_method(context, model, name, call)
            validation_key = concatenate_strings([Constant("val_"), create_unknown_string()])
            logs = Dictionary([(validation_key, history)] if isinstance(history, Data) else [], is_open=True)
            for callback in callbacks:
                context.heap.write(callback, "model", model)
                if callback.cls.find("on_train_begin"):
                    context.interpreter.call_method(callback, "on_train_begin", call.with_args(Dictionary()))
                epoch = create_integer(frozenset({epochs}))
                context.interpreter.call_method(callback, "on_epoch_end", call.with_args(epoch, logs))
        return history


MODEL = Keras
