from pathlib import Path

import numpy as np
import pytest
from run_support import assert_expected_findings, audit_text, build_program, run_heldout, run_json
from sklearn import metrics

from heldout.auditing.selection_bias import _create_fast_scorer, estimate_selection_cost
from heldout.runtime.instrumentation.records import MetricResult
from heldout.runtime.replay.scores import compute_confidence_interval, is_lower_better

pytestmark = pytest.mark.usefixtures("audit_environment")


def create_metric_result(name, labels, predictions):
    function = getattr(metrics, name)
    return MetricResult(
        name, float(function(labels, predictions)), f"sklearn.metrics:{name}", {}, labels, predictions
    )


def test_overlap_is_scored_again_on_the_rows_never_seen(capsys):
    report = assert_expected_findings("""
        tree = DecisionTreeClassifier(random_state=0).fit(X[:280], y[:280])  # expect: HO201
        print(f1_score(y[200:], tree.predict(X[200:])))
        unseen = tree.tree_.predict(X[280:].astype("float32")).argmax(axis=1)
        print(2 * (unseen * y[280:]).sum() / (unseen + y[280:]).sum())
    """)
    cost = report.findings[0].cost
    assert [cost.reported, cost.honest] == pytest.approx(
        [float(line) for line in capsys.readouterr().out.split()]
    )
    assert (cost.metric, cost.method) == ("f1_score", "on the 120 rows that the model never saw")
    assert cost.interval[0] < cost.honest < cost.interval[1]


def test_groups_are_scored_again_on_new_groups():
    report = assert_expected_findings("""
        import heldout
        heldout.declare(X, groups=np.where(np.arange(400) % 2, np.arange(400), -1))
        Ridge().fit(X[:300], y[:300]).score(X[300:], y[300:])  # expect: HO403
    """)
    cost = report.findings[0].cost
    assert cost.method == "on the 50 rows of groups that the model never saw" and cost.within_noise


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (
            "SPLIT\nRidge().fit(X, y).score(X_test, y_test)",
            "there are no held-out rows that the model never saw",
        ),
        (
            "cross_val_score(Ridge(), np.vstack([X, X[:99]]), [*y, *y[:99]], cv=KFold(3, shuffle=True, random_state=0))",
            "predictions behind this score were not seen",
        ),
    ],
)
def test_what_cannot_be_measured_says_why(code, reason):
    cost = audit_text(build_program(code)).findings[0].cost
    assert cost.honest is None and reason in cost.method


def test_the_best_of_many_random_models_scores_at_chance_level():
    costs = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        labels = random.integers(2, size=200)
        guesses = random.integers(2, size=(100, 200))
        costs.append(
            estimate_selection_cost(
                [
                    MetricResult(
                        "accuracy_score",
                        (labels == guess).mean(),
                        "sklearn.metrics:accuracy_score",
                        {},
                        labels,
                        guess,
                    )
                    for guess in guesses
                ]
            )
        )
    assert np.mean([cost.reported for cost in costs]) > 0.57
    assert np.mean([cost.honest for cost in costs]) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    "name",
    [
        "accuracy_score",
        "f1_score",
        "roc_auc_score",
        "log_loss",
        "r2_score",
        "mean_squared_error",
        "mean_absolute_error",
    ],
)
def test_the_fast_scorer_ranks_as_the_metric_does(name):
    random = np.random.default_rng(0)
    labels, counts = random.integers(2, size=150), random.integers(3, size=150).astype(float)
    chances = [np.round(random.uniform(0.05, 0.95, 150), 2) for _ in range(8)]
    shape = {
        "accuracy_score": np.round,
        "f1_score": np.round,
        "log_loss": lambda p: np.column_stack([1 - p, p]),
    }
    outcomes = [create_metric_result(name, labels, shape.get(name, np.asarray)(chance)) for chance in chances]
    true = np.array(
        [getattr(metrics, name)(labels, result.predictions, sample_weight=counts) for result in outcomes]
    )
    quick = np.array([_create_fast_scorer(result)(counts) for result in outcomes])
    assert np.corrcoef(quick, -true if is_lower_better(name) else true)[0, 1] == pytest.approx(1)


def test_a_metric_without_a_fast_scorer():
    labels = np.arange(100) % 3
    cost = estimate_selection_cost(
        [
            create_metric_result("cohen_kappa_score", labels, candidate)
            for candidate in (np.roll(labels, 1), labels)
        ]
    )
    assert (cost.reported, cost.honest, cost.within_noise) == (1, 1, True)


def test_the_interval_is_as_wide_as_the_scores_true_spread():
    halves = []
    for seed in range(10):
        errors = np.random.default_rng(seed).normal(size=5000)
        low, high = compute_confidence_interval(
            create_metric_result("mean_squared_error", errors, np.zeros(5000))
        )
        halves.append((high - low) / 2)
    assert np.mean(halves) == pytest.approx(2.1 * (2 / 5000) ** 0.5, rel=0.25)


def test_measure_fixes_an_imported_module_and_names_an_unseeded_split():
    Path("noise.py").write_text(
        build_program("""
from pathlib import Path
from sklearn.feature_selection import SelectKBest
def experiment():
    assert Path(__file__).with_name("main.py").exists()
    X = np.random.default_rng(0).normal(size=(160, 4000))
    y = np.arange(160) % 2
    X = SelectKBest(k=60).fit_transform(X, y)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.4)
    return LogisticRegression().fit(X_train, y_train).score(X_test, y_test)
""")
    )
    Path("main.py").write_text(
        "import os, sys\nfrom noise import experiment\nprint(sys.argv[1], score := experiment())\n"
        "open('score', 'w').write(str(score)), os.mkdir(f'run-{score}')\n"
    )
    before = Path("noise.py").read_bytes()
    done, report = run_json("measure", "main.py", "score")
    (finding,) = report["findings"]
    cost = finding["cost"]
    assert done.returncode == 1 and Path("noise.py").read_bytes() == before
    assert done.stdout == f"score {cost['reported']}\nscore {cost['honest']}\n"
    assert (
        cost["reported"] > 0.75
        and cost["interval"][0] < 0.5 < cost["interval"][1]
        and not cost["within_noise"]
    )
    assert float(Path("score").read_text()) == cost["reported"]
    assert [path.name for path in Path().glob("run-*")] == [f"run-{cost['reported']}"]
    assert any(notice.startswith("No seed is passed at noise.py:20") for notice in report["notices"])


def test_measure_runs_once_where_there_is_nothing_to_compare():
    assert "runs twice" in run_heldout("measure", "--help").stdout
    for ending, status, notice in (
        ("", 0, "nothing to fix"),
        ("raise SystemExit(4)", 4, "The program failed"),
    ):
        Path("plain.py").write_text(f"print('ran')\n{ending}")
        done = run_heldout("measure", "plain.py")
        assert (done.returncode, done.stdout) == (status, "ran\n") and notice in done.stderr
