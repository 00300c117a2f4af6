"""Estimators that build on one that is already fitted: `FrozenEstimator`, `cv="prefit"` and `init_model`."""

from heldout.static.domain import pipelines
from heldout.static.domain.coercion import get_library_object, to_data
from heldout.static.domain.context import get_argument
from heldout.static.domain.objects import LibraryObject
from heldout.static.interpreter.values import Call, Value, get_constant


def find_frozen_model(model: LibraryObject) -> LibraryObject | None:
    """Return the trained model that predicts for `model`, if fitting `model` leaves it unchanged."""
    for _ in range(pipelines.MAX_NESTING):
        if model.is_frozen:
            return model if model.trained else None
        if "same" not in model.traits or not (parts := pipelines.list_parts(model)):
            break
        model = parts[0]
    return None


def apply_frozen_steps(model: LibraryObject, features: Value) -> Value:
    """Return `features`, shaped by the frozen transformers in the pipeline `model`."""
    steps = frozenset(part.step for part in pipelines.list_nested(model) if part.is_frozen and part.step)
    return to_data(features).derive(steps) if steps else features


def is_calibration_only(search: LibraryObject) -> bool:
    """Whether a search for a threshold uses its model as it was trained."""
    parts = pipelines.list_parts(search) if "calibrates" in search.traits else []
    return bool(parts) and (parts[0].is_frozen or get_constant(search.get_setting("folds")) == "prefit")


def continue_training(model: LibraryObject, call: Call) -> None:
    """Link the fit that `call` has just made to that of a trained model which `model` keeps or resumes."""
    is_prefit = get_constant(model.kwargs.get("cv")) == "prefit"
    kept = (part for part in pipelines.list_nested(model)[1:] if part.is_frozen or is_prefit)
    earlier = get_library_object(get_argument(call, model.callee, "resumes")) or next(kept, None)
    if earlier and earlier is not model and (fit := model.fit) and fit is not earlier.fit:
        fit.continues = fit.continues or earlier.fit
