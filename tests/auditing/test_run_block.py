"""An audit speaks only of its own block, and a failed run says that it failed."""

import subprocess
import sys
from pathlib import Path

import pytest
from run_support import IMPORTS, run_json

pytestmark = pytest.mark.usefixtures("audit_environment")

LIBRARY = """
def leaky():
    X_train, X_test, y_train, y_test = train_test_split(df.fillna(df.mean())[["a"]], y, random_state=0)
    LogisticRegression().fit(X_train, y_train).score(X_test, y_test)
def sound():
    X_train, X_test, y_train, y_test = train_test_split(df[["a"]], y, random_state=0)
    DecisionTreeClassifier().fit(X_train, y_train).score(X_test, y_test)
"""
TWO_AUDITS = """
import heldout, models
with heldout.audit() as first:
    models.leaky()
with heldout.audit() as second:
    models.sound()
print([([each.code for each in audit.findings], audit.report.evaluations) for audit in (first, second)])
"""


def test_what_ran_before_the_block_is_not_reported():
    Path("models.py").write_text(IMPORTS + LIBRARY)
    Path("main.py").write_text(TWO_AUDITS)
    done = subprocess.run([sys.executable, "main.py"], capture_output=True, text=True)
    assert done.stdout.strip() == "[(['HO101'], 1), ([], 1)]", done.stderr


def test_a_program_that_fails_is_not_called_clean():
    Path("main.py").write_text("[][0]\n")
    done, report = run_json("run", "main.py")
    assert done.returncode == 1
    assert "ended with status 1" in report["problems"][0]["message"]
