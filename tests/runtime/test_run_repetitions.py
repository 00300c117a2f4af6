"""A long loop of splits is not recorded in full, and no iteration's leak is lost by that."""

import pytest
from run_support import assert_expected_findings

from heldout.runtime.integrations import repetitions, row_handlers
from heldout.runtime.replay.fit_replay import FitReplay

pytestmark = pytest.mark.usefixtures("audit_environment")

LOOP = """
    import copy
    for seed in range(24):
        X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=seed)
        {}
"""


@pytest.fixture(autouse=True)
def recorded_fits(monkeypatch):
    for module in (repetitions, row_handlers):
        monkeypatch.setattr(module, "RECORDED_ITERATIONS", 2)
    # Every iteration is recorded once PyTorch is imported, which an earlier test in this process may have done.
    monkeypatch.setattr(row_handlers, "_has_network_library", lambda: False)
    fits, replay_fit = [], FitReplay.replay_fit
    monkeypatch.setattr(FitReplay, "replay_fit", lambda *args: (fits.append(args[2]), replay_fit(*args)))
    return fits


@pytest.mark.parametrize(
    "body",
    [
        "Ridge().fit(X_train, y_train).score(X_test, y_test)",
        "mean_squared_error(y_test, Ridge(random_state=seed).fit(X_train, y_train).predict(X_test))",
        "scaler = StandardScaler(); Ridge().fit(scaler.fit_transform(X_train), y_train)"
        ".score(scaler.transform(X_test), y_test)",
    ],
)
def test_repeated_iterations_are_counted_but_not_recorded(body, recorded_fits):
    report = assert_expected_findings(LOOP.format(body), source=True)
    assert sum(fit.model.family == "Ridge" for fit in recorded_fits) < 12
    assert all("24 times" in line for line in report.protocol)


def test_repeated_folds_are_not_recorded(recorded_fits):
    code = """
        for train, test in KFold(24).split(X):
            make_pipeline(StandardScaler(), Ridge()).fit(X[train], y[train]).score(X[test], y[test])
    """
    assert "24 times" in "".join(assert_expected_findings(code).protocol)
    assert sum(fit.model.family == "Ridge" for fit in recorded_fits) < 12


@pytest.mark.parametrize(
    "body",
    [
        "Ridge().fit(*((X, y) if seed == 17 else (X_train, y_train))).score(X_test, y_test)  # expect: HO201",
        "Ridge().fit(*((X_test, y_test) if seed == 17 else (X_train, y_train))).score(X_test, y_test)  # expect: HO201",
        "X_train[:9] = X_test[:9] if seed == 17 else X_train[:9]; "
        "Ridge().fit(X_train, y_train).score(X_test, y_test)  # expect: HO201",
        "scaler = StandardScaler().fit(X if seed == 17 else X_train)  # expect: HO101\n        "
        "Ridge().fit(scaler.transform(X_train), y_train).score(scaler.transform(X_test), y_test)",
    ],
)
def test_a_leak_in_one_late_iteration_is_found(body):
    assert_expected_findings(LOOP.format(body))


@pytest.mark.parametrize("kept", ["model", "copy.deepcopy(model)"])
def test_a_model_that_outlives_its_iteration_has_known_rows(kept):
    body = f"""model = Ridge().fit(X_train, y_train)  # expect: HO201
        model.score(X_test, y_test)
        if seed == 17:
            best = {kept}
    best.score(X_test, y_test)"""
    assert_expected_findings(LOOP.format(body))


def test_predictions_that_are_scored_after_the_loop_are_traced():
    code = """
        predictions = []
        for train, test in KFold(20).split(X):
            predictions.append(Ridge().fit(X[train], y[train]).predict(X[test]))
        mean_squared_error(y, np.concatenate(predictions))
    """
    assert_expected_findings(code)


def test_labels_that_are_a_feature_in_one_late_fold_are_found():
    code = """
        for index, (train, test) in enumerate(KFold(24).split(X)):
            labels = X[:, 2] if index == 17 else X.sum(axis=1)
            Ridge().fit(X[train], labels[train]).score(X[test], labels[test])  # expect: HO401
    """
    assert_expected_findings(code)
