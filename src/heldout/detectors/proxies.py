"""Find features that predict the label almost perfectly on their own.

An error is relative to that of a constant prediction: 0 is perfect, and 1 is useless. It is the balanced error rate
for classes, and the squared error of the ranks otherwise.
"""

import numpy as np

from heldout.detectors.predictors import Target, compute_joint_error, compute_single_error
from heldout.tables.adapters import FloatArray
from heldout.tables.arrays import Mask
from heldout.trace.observations import Proxy

_MAX_CLASS_ERROR, _MAX_RANK_ERROR = 0.06, 0.03
_MIN_ERROR_RATIO, _MIN_ERROR_GAP = 3, 0.1  # between a proxy and all other features together
_MAX_PROXY_FRACTION = 1 / 3  # where more features are that good, the task is easy


def find_label_proxies(features: FloatArray, is_categorical: Mask, target: Target) -> list[Proxy]:
    """`features` holds the rows that `target` was selected from."""
    with np.errstate(all="ignore"):
        features = np.asfortranarray(features[target.rows])
        errors = np.array(
            [
                compute_single_error(cells, bool(flag), target)
                for cells, flag in zip(features.T, is_categorical, strict=True)
            ]
        )
        max_error = _MAX_CLASS_ERROR if target.class_count else _MAX_RANK_ERROR
        candidates = np.flatnonzero(errors <= max_error)
        if not len(candidates) or len(errors) < 2:
            return []
        # One proxy must not hide another, so all are left out of the other features.
        is_easy = len(candidates) > max(1, _MAX_PROXY_FRACTION * len(errors))
        others = np.argsort(errors)[1 if is_easy else len(candidates) :]
        joint_error = min(compute_joint_error(features, is_categorical, others, target), errors[others[0]], 1)
        return [
            Proxy(
                int(column),
                target.convert_to_score(errors[column]),
                target.convert_to_score(joint_error),
                by_missingness=compute_single_error(np.isnan(features[:, column]) * 1.0, True, target)
                <= max_error,
                is_dominant=bool(
                    joint_error >= max(_MIN_ERROR_RATIO * errors[column], errors[column] + _MIN_ERROR_GAP)
                ),
            )
            for column in candidates
        ]
