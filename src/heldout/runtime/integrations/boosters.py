"""Identify a boosted model by its trees. They are the same in the library's own file format and in a pickle."""

from typing import Any

from heldout.tables.fingerprints import hash_array, hash_text


def compute_booster_digest(model: Any) -> int | None:
    """Return None if `model` is not a trained model of XGBoost, LightGBM or CatBoost."""
    booster = getattr(model, "__dict__", {}).get("_Booster") or model
    classes = {(base.__module__.partition(".")[0], base.__name__) for base in type(booster).__mro__}
    if ("xgboost", "Booster") in classes and (count := booster.num_boosted_rounds()):
        try:
            trees = booster[:1].get_dump() + booster[count - 1 :].get_dump()
        except ValueError:  # a linear booster has no trees to slice
            trees = booster.get_dump()
        # The feature names of the splits depend on the file format, and the leaves do not.
        leaves = [line.rpartition("leaf=")[2] for tree in trees for line in tree.split() if "[" not in line]
        return hash_text(repr((count, leaves)))
    if ("lightgbm", "Booster") in classes and booster.num_trees():
        # A saved model ends at the best iteration.
        rounds = booster.best_iteration if booster.best_iteration > 0 else booster.current_iteration()
        count = min(rounds * booster.num_model_per_iteration(), booster.num_trees())
        return hash_text(
            repr((count, [booster.get_leaf_output(tree, 0) for tree in (0, count // 2, count - 1)]))
        )
    if ("catboost", "CatBoost") in classes and booster.is_fitted():
        return hash_array(booster.get_leaf_values())
    return None
