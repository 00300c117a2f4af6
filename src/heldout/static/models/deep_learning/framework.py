"""The interface of a framework's model, and the models that one program has loaded."""

from collections.abc import Callable
from importlib import import_module

from heldout.static.domain.context import DomainContext
from heldout.static.interpreter.objects import Instance
from heldout.static.interpreter.values import Call, Value

# Each module of this package defines `MODEL`, a subclass of `Framework`.
_IMPORTERS = {
    "accelerate": "accelerate deepspeed lightning lightning_fabric",
    "hugging_face": "datasets pytorch_pretrained_bert pytorch_transformers tokenizers transformers",
    "ignite": "ignite",
    "keras": "keras tensorflow tf_keras",
    "lightning": "lightning pytorch_lightning",
    "metrics": "datasets evaluate monai sacrebleu skimage torcheval torchmetrics",
    "prompts": "anthropic cohere datasets google groq langchain langchain_core langchain_openai litellm mistralai "
    "ollama openai together transformers vllm",
    "tensorflow": "tensorflow",
}


class Framework:
    """None passes a call on to the next model."""

    def __init__(self, context: DomainContext) -> None:
        self.context = context

    def call_function(self, qualified_name: str, call: Call) -> Value | None:
        return None

    def call_method(self, receiver: Value, name: str, call: Call) -> Value | None:
        """Handle a method that the program does not define."""
        return None

    def on_own_method(self, instance: Instance, name: str, call: Call, result: Value) -> Value | None:
        """May replace the `result` of a method that the program defines."""
        return None

    def on_update(self, previous: Value, result: Value) -> Value | None:
        """May replace the `result` of an augmented assignment."""
        return None


class LoadedFrameworks:
    def __init__(self) -> None:
        self._models: dict[str, Framework] = {}

    def load_models(self, context: DomainContext, package: str) -> None:
        for name, packages in _IMPORTERS.items():
            if name not in self._models and package in packages.split():
                self._models[name] = import_module(f"{__package__}.{name}").MODEL(context)

    def find_result(self, apply: Callable[[Framework], Value | None]) -> Value | None:
        for model in tuple(self._models.values()):  # a call may import another library
            if result := apply(model):
                return result
        return None

    def __bool__(self) -> bool:
        return bool(self._models)
