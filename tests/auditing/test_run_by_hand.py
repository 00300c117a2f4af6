"""Splits, scores and calibrations that a program computes itself."""

import pytest
from run_support import assert_expected_findings, audit_text, build_program

pytestmark = pytest.mark.usefixtures("audit_environment")

# Each program is leaky with the first replacement of CHOICE, and clean with the second.
CASES = {
    "score_by_comparison": (
        """
        generator = np.random.default_rng(0)
        first = generator.random(len(df)) < 0.8
        train, test = df[first], df[CHOICE]
        model = LogisticRegression().fit(train[["a", "b"]].values, train.y)  # expect: HO201
        print(np.mean(model.predict(test[["a", "b"]].values) == test.y))
        """,
        "generator.random(len(df)) >= 0.8",
        "~first",
    ),
    "score_in_a_helper": (
        """
        def compute_error(model, features, labels):
            return np.sqrt(np.mean((model.predict(features) - labels) ** 2))
        end = int(np.sqrt(len(X)) * 15)
        start = CHOICE
        model = Ridge().fit(X[:end], y[:end])  # expect: HO201
        print(compute_error(model, X[:end], y[:end]), compute_error(model, X[start:], y[start:]))
        """,
        "int(end * 0.9)",
        "end",
    ),
    "ranges_with_a_new_index": (
        """
        end = int(np.sqrt(len(df)) * 15)
        train, test = df.iloc[:end].reset_index(drop=True), df.iloc[CHOICE:].reset_index(drop=True)
        scaler = StandardScaler().fit(train[["a", "b"]])
        model = Ridge().fit(scaler.transform(train[["a", "b"]]), train.y)  # expect: HO201
        model.score(scaler.transform(test[["a", "b"]]), test.y)
        """,
        "int(end * 0.9)",
        "end",
    ),
    "drop_after_a_new_index": (
        """
        train = df.sample(frac=0.8, random_state=0)CHOICE
        test = df.drop(train.index)
        Ridge().fit(train[["a", "b"]], train.y).score(test[["a", "b"]], test.y)  # expect: HO201
        """,
        ".reset_index(drop=True)",
        "",
    ),
    "ranges_of_few_distinct_rows": (
        """
        end, features = int(np.sqrt(len(df)) * 15), df[["a", "b", "c"]].round()
        start = CHOICE
        Ridge().fit(features.iloc[:end], y[:end]).score(features.iloc[start:], y[start:])  # expect: HO201
        """,
        "int(end * 0.8)",
        "end",
    ),
    "roles_in_a_named_tuple": (
        """
        from collections import namedtuple
        a, b, c, d = train_test_split(X, y, random_state=0)
        splits = namedtuple("Splits", "train CHOICE")((a, c), (b, d))
        for depth in (2, 4, 6):
            DecisionTreeClassifier(max_depth=depth).fit(*splits.train).score(*splits.CHOICE)  # expect: HO304
        """,
        "test",
        "validation",
    ),
    "calibration_by_a_second_model": (
        """
        SPLIT
        X_train, X_val, y_train, y_val = train_test_split(X_train, y_train, random_state=0)
        model = SGDClassifier(random_state=0).fit(X_train, y_train)
        calibrator = LogisticRegression()
        calibrator.fit(model.decision_function(X_CHOICE)[:, None], y_CHOICE)  # expect: HO303
        roc_auc_score(y_test, calibrator.predict_proba(model.decision_function(X_test)[:, None])[:, 1])
        """,
        "test",
        "val",
    ),
    "final_score_by_hand_after_early_stopping": (
        """
        import xgboost
        X_train, X_test, y_train, y_test = train_test_split(X[:300], y[:300], random_state=0)
        model = xgboost.XGBClassifier(n_estimators=5, early_stopping_rounds=2, n_jobs=1)
        model.fit(X_train, y_train, eval_set=[(X_test, y_test)], verbose=False)  # expect: HO302
        print(CHOICE.mean())
        """,
        "(model.predict(X_test) == y_test)",
        "(model.predict(X[300:]) == y[300:])",
    ),
    "noisy_copy_of_a_frame": (
        """
        columns, other = list("abcdef"), df.copy()
        other[columns] = other[columns] + np.random.default_rng(1).normal(0, CHOICE, (len(df), 6))
        train, test = train_test_split(pd.concat([df, other], ignore_index=True), random_state=0)  # expect: HO202
        DecisionTreeClassifier().fit(train[columns], train.y).score(test[columns], test.y)
        """,
        "0.01",
        "50",
    ),
    "role_in_the_key_of_a_caller": (
        """
        from types import SimpleNamespace
        def compute_accuracy(model, part):
            return np.mean(model.predict(part.X) == part.y)
        parts = [SimpleNamespace(X=X[rows], y=y[rows]) for rows in np.split(np.arange(400), [300])]
        splits = {"train": parts[0], "CHOICE": parts[1]}
        scores = {}
        for depth in (2, 4, 6):
            model = DecisionTreeClassifier(max_depth=depth).fit(splits["train"].X, splits["train"].y)
            scores[depth] = compute_accuracy(model, splits["CHOICE"])
        print(max(scores, key=scores.get))  # expect: HO301
        """,
        "test",
        "dev",
    ),
    "recalibration_or_trend_line": (
        """
        from sklearn.linear_model import LinearRegression
        SPLIT
        predictions = Ridge().fit(X_train, y_train).predict(X_test)[:, None]
        line = LinearRegression().fit(predictions, y_test)  # expect: HO303
        print(line.coef_, mean_squared_error(y_test, CHOICE))
        """,
        "line.predict(predictions)",
        "predictions",
    ),
    "class_with_fit_and_predict": (
        """
        class Centroids:
            def fit(self, X, y):
                self.centers = np.array([X[y == label].mean(axis=0) for label in (0, 1)])
                self.training_error = np.mean(self.predict(X) != y)
                return self
            def decision_function(self, X):
                return np.subtract(*np.linalg.norm(X - self.centers[:, None], axis=2))
            def predict(self, X):
                return (self.decision_function(X) > 0).astype(int)
        end = int(np.sqrt(len(X)) * 15)
        start = CHOICE
        model = Centroids().fit(X[:end], y[:end])  # expect: HO201
        print(accuracy_score(y[start:], model.predict(X[start:])), np.mean(model.predict(X[start:]) == y[start:]))
        """,
        "int(end * 0.9)",
        "end",
    ),
    "class_around_a_library_model": (
        """
        class Wrapper:
            def fit(self, X, y):
                self.model = Ridge().fit(X[:CHOICE], y[:CHOICE])  # expect: HO201
            def predict(self, X):
                return self.model.predict(X)
        wrapper = Wrapper()
        wrapper.fit(X, y)
        X_test, y_test = X[300:], y[300:]
        mean_squared_error(y_test, wrapper.predict(X_test))
        """,
        "350",
        "300",
    ),
    "copies_before_a_group_split": (
        """
        from sklearn.model_selection import GroupKFold
        from sklearn.utils import resample
        df["patient"] = np.arange(len(df)) // 4
        df = pd.concat([df[df.y == 0], resample(df[df.y == 1], n_samples=400, random_state=0)])  # expect: HO202
        cross_val_score(DecisionTreeClassifier(), df[list("abcdef")], df.y, CHOICE)
        """,
        "cv=KFold(3, shuffle=True, random_state=0)",
        "groups=df.patient, cv=GroupKFold(3)",
    ),
    "correlation_with_computed_labels": (
        """
        table = df.drop(columns="y")
        labels = (table.iloc[:, :3].sum(axis=1) + y > 0).astype(int)
        columns = CHOICE  # expect: HO102
        X_train, X_test, y_train, y_test = train_test_split(table[columns], labels, random_state=0)
        Ridge().fit(X_train, y_train).score(X_test, y_test)
        """,
        "table.corrwith(labels).abs().nlargest(3).index",
        "table.columns[:3]",
    ),
    "rounded_copies_in_a_second_export": (
        """
        from io import StringIO
        exports = df[:300].to_csv(index=False), df[CHOICE].to_csv(index=False, float_format="%.2f")
        train, test = train_test_split(pd.concat([pd.read_csv(StringIO(text)) for text in exports]), random_state=0)
        model = DecisionTreeClassifier().fit(train.drop(columns="y"), train.y)  # expect: HO407
        model.score(test.drop(columns="y"), test.y)
        """,
        ":200",
        "300:",
    ),
    "frames_rebuilt_from_records": (
        """
        train, test = pd.DataFrame(df[:300].to_dict("records")), pd.DataFrame(df[CHOICE:].to_dict("records"))
        Ridge().fit(train[["a", "b"]], train.y).score(test[["a", "b"]], test.y)  # expect: HO402
        """,
        "250",
        "300",
    ),
    "copied_period_of_a_series": (
        """
        generator = np.random.default_rng(0)
        level = generator.normal(size=600)
        level[450:550] = level[100:200] + generator.normal(0, CHOICE, 100)
        series = pd.DataFrame({"level": level})
        for lag in (1, 2, 3, 4):
            series[f"lag_{lag}"] = series["level"].shift(lag)
        train, test = series.iloc[4:400], series.iloc[400:]
        model = Ridge().fit(train.drop(columns="level"), train["level"])  # expect: HO407
        model.score(test.drop(columns="level"), test["level"])
        """,
        "1e-3",
        "1",
    ),
    "noisy_copies_row_by_row": (
        """
        generator, examples = np.random.default_rng(1), []
        for row, label in zip(X, y):
            for _ in range(int(np.sqrt(len(X))) // 10):
                examples.append((row + generator.normal(0, CHOICE, 6), label))  # expect: HO202
        X, y = np.array([row for row, _ in examples]), np.array([label for _, label in examples])
        SPLIT
        DecisionTreeClassifier().fit(X_train, y_train).score(X_test, y_test)
        """,
        "0.01",
        "50",
    ),
    "noisy_copies_in_a_comprehension": (
        """
        generator = np.random.default_rng(1)
        X = np.concatenate([X + generator.normal(0, CHOICE, X.shape) for _ in range(3)])  # expect: HO202
        y = np.tile(y, 3)
        SPLIT
        DecisionTreeClassifier().fit(X_train, y_train).score(X_test, y_test)
        """,
        "0.01",
        "50",
    ),
    "folds_without_a_splitter": (
        """
        order, model = np.random.default_rng(0).permutation(len(X)), SGDClassifier(random_state=0)
        for held_out in np.array_split(order, 2):
            model = CHOICE
            for batch in np.array_split(order[~np.isin(order, held_out)], 3) * 23:
                model.partial_fit(X[batch], y[batch], classes=[0, 1])  # expect: HO203
            model.score(X[held_out], y[held_out])
        """,
        "model",
        "clone(model)",
    ),
    "label_on_another_scale": (
        """
        df["price"] = np.exp(df.a + df.b)
        df["log_price"] = np.log1p(df["price"])
        train, test = train_test_split(df.select_dtypes("number"), random_state=0)
        model = Ridge().fit(train.drop(columns=CHOICE), train["log_price"])  # expect: HO401
        model.score(test.drop(columns=CHOICE), test["log_price"])
        """,
        '"log_price"',
        '["price", "log_price"]',
    ),
    "threshold_on_anomaly_scores": (
        """
        from sklearn.ensemble import IsolationForest
        SPLIT
        detector = IsolationForest(n_estimators=5, random_state=0).fit(X_train)
        threshold = np.percentile(detector.score_samples(X_CHOICE), 10)  # expect: HO303
        f1_score(y_test, detector.score_samples(X_test) < threshold)
        """,
        "test",
        "train",
    ),
    "bootstrap": (
        """
        from sklearn.utils import resample
        sample = resample(df, random_state=0)  # expect: HO202
        train, test = CHOICE
        scaler = StandardScaler().fit(train.drop(columns="y"))
        model = DecisionTreeClassifier().fit(scaler.transform(train.drop(columns="y")), train.y)
        model.score(scaler.transform(test.drop(columns="y")), test.y)
        """,
        "train_test_split(sample, random_state=0)",
        "sample, df.drop(sample.index)",
    ),
    "copies_in_two_evaluations": (
        """
        df = pd.concat([df, df[df.y == 1].sample(CHOICE, random_state=0)], ignore_index=True)  # expect: HO202
        X_train, X_test, y_train, y_test = train_test_split(df.drop(columns="y"), df.y, random_state=0)
        DecisionTreeClassifier().fit(X_train, y_train).score(X_test, y_test)
        cross_val_score(DecisionTreeClassifier(), X_train, y_train, cv=2)
        """,
        "300, replace=True",
        None,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_leaky_program(name):
    code, leaky, _ = CASES[name]
    assert_expected_findings(code.replace("CHOICE", leaky), source=True)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case[2] is not None])
def test_clean_program(name):
    code, _, clean = CASES[name]
    assert_expected_findings(code.replace("CHOICE", clean).replace("# expect:", "#"), source=True)


def test_a_prediction_that_is_never_scored_is_no_evaluation():
    code = """
        def predict(model, features):
            return model.predict(features)
        model = LogisticRegression().fit(X[:300], y[:300])
        print((predict(model, X[300:]) == y[300:]).mean())
        print(predict(model, X[250:350]).mean())
    """
    assert assert_expected_findings(code, source=True).evaluations == 1


def test_synthetic_rows_have_no_count_of_copies():
    code = """
        from imblearn.over_sampling import SMOTE
        X, y = SMOTE(random_state=0).fit_resample(X, X[:, 0] + X[:, 1] + y > 2)  # expect: HO202
        SPLIT
        DecisionTreeClassifier().fit(X_train, y_train).score(X_test, y_test)
    """
    assert " of " not in assert_expected_findings(code).findings[0].message.partition("`X_test`")[2]


def test_lags_of_a_periodic_series_are_no_altered_copies():
    code = """
        level = np.tile(np.random.default_rng(0).normal(size=300), 2) + np.random.default_rng(1).normal(0, 1e-3, 600)
        series = pd.DataFrame({"level": level})
        for lag in (1, 2, 3, 4):
            series[f"lag_{lag}"] = series["level"].shift(lag)
        series = series.dropna()
        train, test = series.iloc[:400], series.iloc[400:]
        Ridge().fit(train.drop(columns="level"), train["level"]).score(test.drop(columns="level"), test["level"])
    """
    assert_expected_findings(code, source=True)
    assert [finding.code for finding in audit_text(build_program(code)).findings] == ["HO407"]


@pytest.mark.parametrize(("statistic", "marker"), [("y.mean()", ""), ("X.T @ y", "# expect: HO304")])
def test_a_class_that_ignores_the_features_is_a_baseline(statistic, marker):
    code = f"""
        class Other:
            def fit(self, X, y):
                self.weights = {statistic}
                return self
            def predict(self, X):
                return (np.ones_like(X) * self.weights).mean(axis=1)
        SPLIT
        for model in (Other(), Ridge()):
            mean_squared_error(y_test, model.fit(X_train, y_train).predict(X_test))  {marker}
    """
    assert_expected_findings(code, source=True)


def test_features_that_are_ranked_by_a_metric():
    code = """
        strengths = [roc_auc_score(y, X[:, column]) for column in range(6)]  # expect: HO102
        X = X[:, np.argsort(strengths)[-3:]]
        SPLIT
        Ridge().fit(X_train, y_train).score(X_test, y_test)
    """
    assert_expected_findings(code, source=True, untraced=1)


@pytest.mark.parametrize("seed", range(4))
def test_a_random_walk_that_returns_has_no_altered_copies(seed):
    code = f"""
        series = pd.DataFrame({{"level": np.random.default_rng({seed}).normal(size=1200).cumsum()}})
        series["lag"], series["mean"] = series["level"].shift(1), series["level"].shift(1).rolling(7).mean()
        series["early"] = series["level"].shift(7)
        train, test = series.iloc[7:900], series.iloc[900:]
        Ridge().fit(train.drop(columns="level"), train["level"]).score(test.drop(columns="level"), test["level"])
    """
    assert_expected_findings(code, source=True)


@pytest.mark.parametrize("is_leaky", [True, False])
def test_flipped_copies_that_are_no_near_duplicates(is_leaky):
    code = f"""
        rows = []
        for row in X:
            {"rows.append(row)" if is_leaky else "pass"}
            rows.append(np.flip(row))  {"# expect: HO202" if is_leaky else ""}
        X, y = np.stack(rows), np.repeat(y, len(rows) // len(y))
        SPLIT
        Ridge().fit(X_train, y_train).score(X_test, y_test)
    """
    assert_expected_findings(code, source=True)


@pytest.mark.parametrize(
    ("expression", "statuses"),
    [
        ("np.mean(predictions == y_test)", ["unverified"]),
        ("(y_test != predictions).mean()", ["unverified"]),
        ("(y_test == y_test.max()).mean()", []),
    ],
)
def test_the_accuracy_of_nearest_neighbours_by_hand_is_unverified(expression, statuses):
    code = f"""
    SPLIT
    predictions = np.array([y_train[np.linalg.norm(X_train - row, axis=1).argmin()] for row in X_test])
    {expression}
    """
    report = audit_text(build_program(code), source=True)
    assert [verdict.status for verdict in report.verdicts] == statuses and not report.findings
