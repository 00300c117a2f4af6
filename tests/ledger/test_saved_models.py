"""A model keeps its identity through a file: within an audit, and in the ledger across audits."""

import json
from pathlib import Path

import pytest
from run_support import assert_expected_findings, audit_text, build_program

pytestmark = pytest.mark.usefixtures("audit_environment")

# For each library: the statement that trains on ROWS and saves, and the expression that loads and predicts.
PICKLE = (
    "Path('model').write_bytes(pickle.dumps({}.fit(ROWS)))",
    "pickle.loads(Path('model').read_bytes()).predict(X_test)",
)
MODELS = {
    "sklearn.linear_model": (PICKLE[0].format("LogisticRegression(C=SIZE)"), PICKLE[1]),
    "sklearn.neighbors": (PICKLE[0].format("sklearn.neighbors.KNeighborsClassifier(SIZE)"), PICKLE[1]),
    "sklearn.ensemble": (
        PICKLE[0].format("sklearn.ensemble.HistGradientBoostingClassifier(max_iter=SIZE)"),
        PICKLE[1],
    ),
    "xgboost": (
        "xgboost.XGBClassifier(n_estimators=SIZE, n_jobs=1).fit(ROWS).save_model('model.json')",
        "xgboost.Booster(model_file='model.json').inplace_predict(X_test)",
    ),
    "lightgbm": (
        "lightgbm.train({'verbose': -1}, lightgbm.Dataset(ROWS), SIZE).save_model('model')",
        "lightgbm.Booster(model_file='model').predict(X_test)",
    ),
    "catboost": (
        "catboost.CatBoostClassifier(SIZE, verbose=0, thread_count=1).fit(ROWS).save_model('model')",
        "catboost.CatBoostClassifier().load_model('model').predict(X_test)",
    ),
}


def build_stages(library, rows="X_train, y_train", size=3):
    pytest.importorskip(library)
    training, prediction = MODELS[library]
    prefix = f"import pickle, {library}\nfrom pathlib import Path\nSPLIT\n"
    return prefix + training.replace("ROWS", rows).replace(
        "SIZE", str(size)
    ), f"{prefix}roc_auc_score(y_test, {prediction})"


@pytest.mark.parametrize("library", MODELS)
def test_a_loaded_model_knows_its_training_rows(library):
    training, evaluation = build_stages(library, "X, y")
    assert_expected_findings(f"{training}  # expect: HO201\n{evaluation}")
    assert_expected_findings("\n".join(build_stages(library)))


@pytest.mark.parametrize("library", MODELS)
def test_the_ledger_charges_each_model_of_an_earlier_audit_once(library):
    codes = []
    for size in (3, 3, 5):
        training, evaluation = build_stages(library, size=size)
        audit_text(build_program(training))
        codes.append(
            [finding.code for finding in audit_text(build_program(evaluation), test_budget=1).findings]
        )
    assert codes == [[], [], ["HO306"]]


def test_a_model_that_is_scored_before_and_after_saving_is_one_model():
    training, evaluation = build_stages("sklearn.linear_model")
    for program in (f"{training}\n{evaluation}", evaluation):
        assert not audit_text(build_program(program), test_budget=1).findings
    assert [json.loads(line)["family"] for line in Path("heldout-ledger.jsonl").read_text().splitlines()] == [
        "LogisticRegression"
    ]
