import json
import re
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from textwrap import dedent

import pytest
from threadpoolctl import threadpool_limits

from heldout.auditing.auditor import Auditor, Scope
from heldout.settings import load_settings

IMPORTS = """\
import numpy as np, pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.metrics import accuracy_score, f1_score, mean_squared_error, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
X, y = make_classification(400, 6, n_redundant=0, flip_y=0.2, random_state=0)
df = pd.DataFrame(X, columns=list("abcdef")).assign(y=y)
"""
SPLIT = "X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)\n"


def build_program(code):
    return IMPORTS + dedent(code).replace("SPLIT\n", SPLIT)


def parse_expected_findings(text):
    lines = enumerate(text.splitlines(), 1)
    return [(marker[1], number) for number, line in lines if (marker := re.search(r"# expect: (\w+)", line))]


def list_findings(report):
    return [(finding.code, finding.at.line) for finding in report.findings]


def audit_text(text, source=False, **settings):
    """Audit a program in this process. Without `source`, there is no static analysis."""
    if "imblearn" in text:
        pytest.importorskip("imblearn")
    path = str(Path("program.py").absolute()) if source else "<program>"
    if source:
        Path(path).write_text(text)
    auditor = Auditor(load_settings(**settings))
    variables = {"__name__": "__main__"}
    auditor.log.open()
    try:  # in a thread of its own, the program's are the only frames on the stack
        thread = ThreadPoolExecutor(1, initializer=threadpool_limits, initargs=(1, "openmp"))
        with thread, warnings.catch_warnings(action="ignore"):
            thread.submit(exec, compile(text, path, "exec"), variables).result()
    finally:
        auditor.log.close()
    return auditor.build_report(Scope(whole_program=True, program=path))


def assert_expected_findings(code, source=False, untraced=0, **settings):
    """Assert that the findings are those marked `# expect:`, and that `untraced` evaluations are unverified."""
    text = build_program(code)
    report = audit_text(text, source, **settings)
    assert list_findings(report) == parse_expected_findings(text)
    assert not report.problems
    assert len(report.untraced) == untraced
    assert report.evaluations or untraced
    return report


def run_heldout(*arguments, **options):
    return subprocess.run(
        [sys.executable, "-m", "heldout", *arguments], capture_output=True, text=True, **options
    )


def run_json(verb, *arguments):
    process = run_heldout(verb, "--output-format", "json", "--output-file", "report.json", *arguments)
    assert Path("report.json").exists(), process.stderr
    return process, json.loads(Path("report.json").read_text())


def list_json_findings(report):
    return [(finding["code"], finding["line"]) for finding in report["findings"]]
