"""The rules. Each is written once, over a trace, for the analyser and the auditor alike."""

from heldout.rules import (
    best_epoch_per_fold,
    duplicate_rows,
    fit_before_split,
    fit_outside_cv,
    future_in_training,
    group_overlap,
    label_proxy,
    labels_before_split,
    model_reused_across_folds,
    near_duplicate_rows,
    no_final_test,
    no_holdout,
    peek_before_selection,
    refit_on_test,
    resample_before_split,
    small_test_set,
    stop_on_test,
    target_in_features,
    test_budget_spent,
    test_set_monitored,
    threshold_on_test,
    train_on_test,
    tune_on_test,
    unlike_splits,
)
from heldout.rules.engine import merge, run_rules
from heldout.rules.protocol import Protocol
from heldout.rules.rule import Breach, Rule
from heldout.rules.verdicts import compute_verdicts, find_assumed_disjoint, merge_verdicts

BUILT_IN: tuple[Rule, ...] = (
    fit_before_split.RULE,
    labels_before_split.RULE,
    fit_outside_cv.RULE,
    refit_on_test.RULE,
    train_on_test.RULE,
    resample_before_split.RULE,
    model_reused_across_folds.RULE,
    no_holdout.RULE,
    tune_on_test.RULE,
    stop_on_test.RULE,
    threshold_on_test.RULE,
    peek_before_selection.RULE,
    no_final_test.RULE,
    test_budget_spent.RULE,
    test_set_monitored.RULE,
    best_epoch_per_fold.RULE,
    target_in_features.RULE,
    duplicate_rows.RULE,
    group_overlap.RULE,
    future_in_training.RULE,
    unlike_splits.RULE,
    small_test_set.RULE,
    near_duplicate_rows.RULE,
    label_proxy.RULE,
)

__all__ = [
    "BUILT_IN",
    "Breach",
    "Protocol",
    "Rule",
    "compute_verdicts",
    "find_assumed_disjoint",
    "run_rules",
    "merge",
    "merge_verdicts",
]
