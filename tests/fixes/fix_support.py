"""A small table, and ways to check, fix and run programs that use it."""

import json
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from textwrap import dedent

import pytest

from heldout.cli import main

PREAMBLE = """\
import numpy as np
import pandas as pd
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.preprocessing import StandardScaler

df = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["a", "b", "c"])
df["label"] = (df["a"] + df["b"] > 1).astype(int)
"""
SAMPLER_IMPORT = "from imblearn.over_sampling import SMOTE\n"
XY = 'X, y = df.drop(columns="label"), df["label"]'
SPLIT = "X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=1)"
SCORE = "print(LogisticRegression().fit(X_train, y_train).score(X_test, y_test))"


def program(body):
    return SAMPLER_IMPORT * ("SMOTE" in body) + PREAMBLE + spelled_out(body)


def spelled_out(body):
    return dedent(body).lstrip("\n").replace("<XY>", XY).replace("<SPLIT>", SPLIT).replace("<SCORE>", SCORE)


def heldout(*arguments):
    with redirect_stdout(StringIO()) as out, redirect_stderr(StringIO()):
        status = main(["check", "--no-cache", "--isolated", *map(str, arguments)])
    assert status in (0, 1), out.getvalue()
    return out.getvalue()


def findings(file, *flags):
    report = json.loads(heldout(file, "--output-format", "json", *flags))
    assert report["problems"] == []
    return report["findings"]


def run(file):
    if b"imblearn" in file.read_bytes():
        pytest.importorskip("imblearn")
    variables = {}
    exec(compile(file.read_bytes(), file.name, "exec"), variables)
    return variables
