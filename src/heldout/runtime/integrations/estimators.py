"""Describe an estimator from its class and attributes, without fitting or predicting."""

from collections.abc import Iterator
from inspect import unwrap
from itertools import islice
from types import FunctionType
from typing import Any

import numpy as np

from heldout.libraries import Callee
from heldout.runtime.instrumentation.call_stacks import WATCHED_PACKAGES
from heldout.runtime.instrumentation.recorder import RECORDER
from heldout.runtime.instrumentation.records import ModelDescription, ModelReference
from heldout.runtime.integrations.boosters import compute_booster_digest
from heldout.tables.fingerprints import hash_array, hash_text

_SCALARS = (str, int, float, bool, type(None), np.generic)
_STEP_LIST_ATTRIBUTES = ("steps", "transformers", "transformer_list")
_NON_MODEL_PARAMETERS = frozenset({
    "n_jobs", "nthread", "num_threads", "thread_count", "verbose", "verbosity", "silent", "logging_level",
    "memory", "copy", "copy_X", "train_dir", "allow_writing_files",
})  # fmt: skip
_MAX_ATTRIBUTES_READ = 48


def get_attributes(model: Any) -> dict[str, Any]:
    attributes = getattr(model, "__dict__", None)
    return attributes if isinstance(attributes, dict) else {}


def find_callee(model: Any) -> Callee | None:
    """Return the library model of its class, or of the nearest base class that has one."""
    cache, cls = RECORDER.registry.callees_by_class, type(model)
    if cls not in cache:
        find = RECORDER.options.libraries.find
        cache[cls] = next(
            filter(None, (find(f"{base.__module__}.{base.__name__}") for base in cls.__mro__)), None
        )
    callee: Callee | None = cache[cls]
    return callee and callee.select_variant(get_attributes(model).get)


def get_effect(model: Any) -> str:
    if callee := find_callee(model):
        return callee.effect
    cls = type(model)
    if hasattr(cls, "fit_resample"):
        return "sampler"
    return "transformer" if hasattr(cls, "transform") and not hasattr(cls, "predict") else "model"


def list_steps(model: Any) -> list[Any]:
    """Return the steps of a pipeline or of a union of transformers."""
    entries = next(filter(None, map(get_attributes(model).get, _STEP_LIST_ATTRIBUTES)), ())
    steps = [entry[1] for entry in entries if isinstance(entry, tuple | list)]
    return [
        step for step in (*steps, get_attributes(model).get("remainder")) if not isinstance(step, str | None)
    ]


def find_final_estimator(model: Any) -> Any:
    """Return the predictor inside any pipelines and searches."""
    effect = get_effect(model)
    if effect == "search" and (inner := get_attributes(model).get("estimator")) is not None:
        return find_final_estimator(inner)
    steps = list_steps(model) if effect == "pipeline" and "steps" in get_attributes(model) else ()
    return find_final_estimator(steps[-1]) if steps else model


def _infer_traits(model: Any) -> set[str]:
    """Return the traits of the library model, plus the inferred "predicts", "learns" and "reads_labels"."""
    effect, callee = get_effect(model), find_callee(model)
    traits = set(callee.traits) if callee else set()
    if effect in ("pipeline", "search"):
        inner = list_steps(model) if effect == "pipeline" else [get_attributes(model).get("estimator")]
        traits_by_member = [_infer_traits(member) for member in inner]
        traits = set().union(
            *(member_traits & {"learns", "reads_labels"} for member_traits in traits_by_member),
            *traits_by_member[-1:],
        )
    elif effect == "model":
        traits |= {"predicts", "learns"} | (set() if "unsupervised" in traits else {"reads_labels"})
    elif effect == "transformer":
        is_constant = (
            get_attributes(model).get("strategy") == "constant" or get_attributes(model).get("prefit") is True
        )
        # A custom transformer may store only column names or categories.
        if not is_constant and (callee or any(_hash_learned_floats(model))):
            traits.add("learns")
    return traits


def _get_fitted_state(model: Any) -> list[Any]:
    """Return the attributes that fitting set. Only the libraries reliably name them with a trailing `_`."""
    attributes = get_attributes(model)
    if _is_from_library(model):
        return [value for name, value in attributes.items() if name.endswith("_") or name == "steps"]
    parameters = get_parameters(model)
    return [value for name, value in attributes.items() if name not in parameters]


def _is_from_library(model: Any) -> bool:
    return type(model).__module__.partition(".")[0] in WATCHED_PACKAGES


def _hash_learned_floats(model: Any) -> Iterator[int]:
    """Yield hashes of the first few floats in the fitted state."""
    queue = _get_fitted_state(model)
    for value in queue:
        capacity = max(_MAX_ATTRIBUTES_READ - len(queue), 0)
        if isinstance(value, _SCALARS):
            if isinstance(value, float) and value == value and not value.is_integer():
                yield hash(value)
        elif isinstance(value, np.ndarray):
            if value.dtype.kind == "f" and value.size:
                yield hash_array(value.flat[:32]) | 1
            elif value.dtype.kind == "O":
                queue += value.flat[: min(capacity, 2)].tolist()
        elif isinstance(value, list | tuple):
            queue += value[-min(capacity, 3) :] if capacity else ()
        elif type(value) is dict:
            queue += [item for item, _ in zip(value.values(), range(min(capacity, 4)), strict=False)]
        elif type(value).__name__ == "Tree" and type(value).__module__.startswith("sklearn."):
            queue += [value.threshold, value.impurity]
        elif type(value).__name__ in ("Series", "DataFrame") and type(value).__module__.startswith("pandas"):
            queue.append(value.iloc[:32].to_numpy())
        else:
            queue += _get_fitted_state(value)[:capacity]


def _hash_other_state(model: Any) -> Iterator[int]:
    """Yield hashes of a vocabulary, categories or private arrays, for a model without public learned floats."""
    parameters = get_parameters(model)
    queue = [value for name, value in get_attributes(model).items() if name not in parameters]
    for value in queue:
        if isinstance(value, np.ndarray) and value.size:
            items = value.flat[:32]
            if value.dtype.names:  # the nodes of a tree, which have padding
                yield hash_text(repr(items.tolist()))
            else:
                yield hash((value.shape, hash_text(_serialize_parameter(items))))
        elif type(value) is dict and all(type(item) is str for item in islice(value, 32)) and len(value) > 32:
            yield hash((len(value), hash_text(repr(list(islice(value, 32))))))
        elif len(queue) < 2 * _MAX_ATTRIBUTES_READ:
            if isinstance(value, list | tuple):
                queue += value[-2:]
            elif type(value).__module__.startswith(("sklearn.", "scipy.sparse.")):
                queue += get_attributes(value).values()


def compute_state_digest(model: Any) -> int | None:
    """Identify a fitted model by its content, so that a copy or a loaded file has the same digest."""
    final_estimator = find_final_estimator(model)
    if digest := compute_booster_digest(final_estimator):
        return digest
    numbers = [*_hash_learned_floats(model)]
    if _is_from_library(final_estimator) and not any(_hash_learned_floats(final_estimator)):
        numbers += _hash_other_state(final_estimator)
        if numbers:  # models that store their training rows differ only in their parameters
            numbers += hash_parameters(get_parameters(final_estimator)).values()
    return hash((hash_text(type(model).__name__), *sorted(numbers))) if numbers else None


def get_parameters(model: Any) -> dict[str, Any]:
    """Return the constructor parameters, from the attributes in which each library stores them."""
    attributes = get_attributes(model)
    parameters = {
        name: value
        for name, value in attributes.items()
        if not name.endswith("_") and not name.startswith("_")
    }
    if not _is_from_library(model):
        constructor = getattr(unwrap(type(model).__init__), "__code__", None)
        parameters = {
            name: value
            for name, value in parameters.items()
            if constructor and name in constructor.co_varnames
        }
    for name in ("kwargs", "_other_params", "_init_params"):
        if isinstance(attributes.get(name), dict):
            parameters.pop(name, None)
            parameters.update(attributes[name])
    return parameters


def _serialize_parameter(value: Any, depth: int = 6) -> str:
    if isinstance(value, _SCALARS):
        return repr(value.item() if isinstance(value, np.generic) else value)
    if isinstance(value, type | FunctionType):
        return value.__qualname__
    if isinstance(value, np.ndarray):
        value = value.flat[:256].tolist()
    if depth and isinstance(value, list | tuple | range):
        return f"[{','.join(_serialize_parameter(item, depth - 1) for item in value[:256])}]"
    inner = value if isinstance(value, dict) else get_parameters(value)
    fields = (
        f"{name}={_serialize_parameter(item, depth - 1)}"
        for name, item in inner.items()
        if depth and _affects_model(name)
    )
    return f"{type(value).__name__}({','.join(sorted(fields))})"


def _affects_model(name: object) -> bool:
    return name not in _NON_MODEL_PARAMETERS


def hash_parameters(parameters: dict[str, Any]) -> dict[str, int]:
    return {
        str(name): hash_text(_serialize_parameter(value))
        for name, value in parameters.items()
        if _affects_model(name)
    }


def describe_unfitted(model: Any) -> ModelDescription:
    best = get_attributes(model).get("best_estimator_", model)
    parameters = get_parameters(final_estimator := find_final_estimator(best))
    if final_estimator is not best:
        parameters["steps before it"] = list_steps(best)[:-1]
    traits = frozenset(_infer_traits(model))
    return ModelDescription(
        RECORDER.registry.allocate_token(),
        type(final_estimator).__name__,
        traits,
        hash_parameters(parameters),
    )


def register_fit(model: Any) -> ModelDescription:
    """Describe a newly fitted `model`, and associate it and its final estimator with this fit."""
    description, best = describe_unfitted(model), get_attributes(model).get("best_estimator_", model)
    for estimator in (model, best, find_final_estimator(best)):
        RECORDER.registry.models.set(estimator, description.token)
    return description._replace(state_digest=compute_state_digest(best))


def get_model_reference(model: Any) -> ModelReference:
    registry = RECORDER.registry
    # A pipeline of fitted steps.
    token = registry.models.get(model) or registry.models.get(find_final_estimator(model))
    if token:
        return ModelReference(token)
    best = get_attributes(model).get("best_estimator_", model)
    final_estimator = find_final_estimator(best)
    is_baseline = (callee := find_callee(final_estimator)) and "baseline" in callee.traits
    return ModelReference(
        None, compute_state_digest(best), "" if is_baseline else type(final_estimator).__name__
    )
