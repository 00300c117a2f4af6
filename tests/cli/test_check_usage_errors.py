"""Mistakes on the command line or in a comment must neither lose work nor hide a leak."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.usefixtures("project")

LEAK = """\
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC
df = pd.read_csv("rows.csv")
X = df[["a"]].fillna(df.a.mean())  {comment}
X_train, X_test, y_train, y_test = train_test_split(X, df.label)
SVC().fit(X_train, y_train).score(X_test, y_test)
"""


def check(directory, *flags, comment=""):
    (directory / "train.py").write_text(LEAK.format(comment=comment))
    command = [sys.executable, "-m", "heldout", "check", "--no-cache", *flags]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["-o", "train.py"], "would overwrite"),
        (["--select", ""], "no rule is selected"),
        (["--statistics", "--output-format", "json"], "takes no --output-format"),
    ],
)
def test_invalid_flags_are_rejected(tmp_path, flags, complaint):
    done = check(tmp_path, *flags)
    assert (done.returncode, complaint in done.stderr) == (2, True)
    assert (tmp_path / "train.py").read_text() == LEAK.format(comment="")


@pytest.mark.parametrize("rest", [" HO102", "(HO102)", ": HO102", "[HO101", "[]"])
def test_a_malformed_ignore_silences_nothing_and_is_named(tmp_path, rest):
    done = check(tmp_path, comment=f"# heldout: ignore{rest}")
    assert done.returncode == 1
    assert "Malformed ignore comment: train.py:5" in done.stdout


def test_a_bare_ignore_may_give_a_reason(tmp_path):
    assert check(tmp_path, comment="# heldout: ignore because it is a demo").returncode == 0
