"""Generated programs with a known answer: the source alone and the run alone must both give it."""

import random
from pathlib import Path

import pytest
from run_support import IMPORTS, audit_text, list_findings, parse_expected_findings

from heldout.libraries import Libraries, built_in_callees
from heldout.rules import BUILT_IN, merge, run_rules
from heldout.sources import read_source
from heldout.static.analysis import analyse

pytestmark = pytest.mark.usefixtures("audit_environment")

MORE_IMPORTS = """\
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.preprocessing import MinMaxScaler, Normalizer
X, y = make_classification(300, 6, weights=[0.7], random_state=1)
"""
LEARNERS = ("StandardScaler()", "MinMaxScaler()", "PCA(4)")
SPLITS = (
    "X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=2)",
    "X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.4, stratify=y)",
    "X_train, X_test, y_train, y_test = X[:200], X[200:], y[:200], y[200:]",
    "order = np.random.permutation(len(X)); a, b = order[:200], order[200:]\n"
    "X_train, X_test, y_train, y_test = X[a], X[b], y[a], y[b]",
)
MODELS = (
    "LogisticRegression()",
    "DecisionTreeClassifier()",
    "make_pipeline(StandardScaler(), SGDClassifier())",
)
SCORES = ("model.score(X_test, y_test)", "f1_score(y_test, model.predict(X_test))")
FIT = "model.fit(X_train, y_train)"
APPLY = "X_train, X_test = step.transform(X_train), step.transform(X_test)"
# What stands before and after the split.
PROTOCOLS = {
    "sound": ("", f"step.fit(X_train)\n{APPLY}\n{FIT}"),
    "stateless": ("X = Normalizer().fit_transform(X)", FIT),
    "resampled after": ("", f"X_train, y_train = SMOTE().fit_resample(X_train, y_train)\n{FIT}"),
    "learned before": ("X = step.fit_transform(X)  # expect: HO101", FIT),
    "learned from all": ("", f"step.fit(X)  # expect: HO101\n{APPLY}\n{FIT}"),
    "selected before": ("X = SelectKBest(k=3).fit_transform(X, y)  # expect: HO102", FIT),
    "learned twice": (
        "",
        f"X_train = step.fit_transform(X_train)\nX_test = step.fit_transform(X_test)  # expect: HO104\n{FIT}",
    ),
    "trained on all": ("", "model.fit(X, y)  # expect: HO201"),
    "resampled before": ("X, y = SMOTE().fit_resample(X, y)  # expect: HO202", FIT),
}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_both_analysers_report_the_expected_findings(protocol):
    libraries, choose = Libraries(built_in_callees()), random.Random(protocol).choice
    before, after = PROTOCOLS[protocol]
    imports = IMPORTS + "from imblearn.over_sampling import SMOTE\n" * ("SMOTE" in before + after)
    for split in SPLITS:
        objects = f"np.random.seed(0)\nstep, model = {choose(LEARNERS)}, {choose(MODELS)}"
        text = "\n".join([imports + MORE_IMPORTS, objects, before, split, after, choose(SCORES)])
        path = Path("generated.py").absolute()
        path.write_text(text)
        traces = analyse(read_source(path), libraries, read_source).traces
        static = merge(finding for trace in traces for finding, _ in run_rules(trace, BUILT_IN))
        assert [(result.code, result.at.line) for result in static] == parse_expected_findings(text), text
        # A run sees no slicing, so there a model of all rows is only scored on some of its own.
        observed = text if "train_test_split(X" in split else text.replace("HO201", "HO204")
        assert list_findings(audit_text(text)) == parse_expected_findings(observed), text
