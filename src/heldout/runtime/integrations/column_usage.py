"""Which columns of its input reach the predictor inside a pipeline."""

from typing import Any

import numpy as np

from heldout.runtime.integrations.estimators import get_attributes, get_effect, list_steps
from heldout.tables.adapters import TableView
from heldout.tables.arrays import Mask

# Their transformers keep every column, or choose the columns by how well they predict.
_TRANSPARENT_PACKAGES = ("preprocessing", "impute", "decomposition", "feature_selection")


def find_used_columns(model: Any, view: TableView) -> Mask:
    """Return False for each column that a step of `model` may drop."""
    attributes, effect = get_attributes(model), get_effect(model)
    if effect == "search" and attributes.get("estimator") is not None:
        return find_used_columns(attributes["estimator"], view)
    is_used = np.ones(view.width, bool)
    steps = list_steps(model)[:-1] if effect == "pipeline" else []
    for index, step in enumerate(steps):
        if index == 0 and "transformers" in get_attributes(step):
            is_used = _find_selected_columns(get_attributes(step), view)
        elif not _is_transparent(step):
            return np.zeros(view.width, bool)
    return is_used


def _is_transparent(step: Any) -> bool:
    library, _, rest = type(step).__module__.partition(".")
    is_library_step = library == "sklearn" and rest.startswith(_TRANSPARENT_PACKAGES)
    return get_effect(step) == "sampler" or (is_library_step and "func" not in get_attributes(step))


def _find_selected_columns(attributes: Any, view: TableView) -> Mask:
    """Read a ColumnTransformer. A selector that is no list of names or positions may select any column."""
    keeps_remainder = attributes.get("remainder") != "drop"
    is_used = np.full(view.width, keeps_remainder)
    positions: dict[object, int] = {
        key: index for index in range(view.width) for key in (index, index - view.width)
    }
    positions |= {name: index for index, name in enumerate(view.column_names) if isinstance(name, str)}
    for _, transformer, selector in attributes["transformers"]:
        keys = selector.tolist() if hasattr(selector, "tolist") else selector
        keys = keys if isinstance(keys, list | tuple) else [keys]
        is_dropped = isinstance(transformer, str) and transformer == "drop"
        if all(type(key) in (str, int) and key in positions for key in keys):
            is_used[[positions[key] for key in keys]] = not is_dropped
        elif is_dropped:
            return np.zeros(view.width, bool)
    return is_used
