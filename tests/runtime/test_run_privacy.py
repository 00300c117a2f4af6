"""A column name reaches a report only if it cannot be a cell value."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from run_support import audit_text, build_program

from heldout.rendering import render

pytestmark = pytest.mark.usefixtures("audit_environment")

PREPARE = """
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import OneHotEncoder
visits = pd.read_csv("visits.csv")
y = (visits.diagnosis == visits.diagnosis.min()).astype(int)
long = visits.assign(present=1.0, row=visits.index)
"""
TRAIN = """
X = X.assign(noise=visits.age)
SPLIT
Ridge().fit(X_train, y_train).score(X_test, y_test)
"""


@pytest.fixture(autouse=True)
def write_input_files(audit_environment):
    random = np.random.default_rng(0)
    diagnosis = random.choice(["secreta", "secretb", "secretc"], 200)
    visits = pd.DataFrame({"age": random.normal(size=200), "diagnosis": diagnosis})
    visits.assign(treated=(diagnosis == "secreta") * 1).to_csv("visits.csv", index=False)
    pd.get_dummies(visits, dtype=int).to_csv("encoded.csv", index=False)
    for name in ("visits.csv", "encoded.csv"):
        os.utime(name, (0, 0))


@pytest.mark.parametrize(
    "code",
    [
        "X = pd.get_dummies(visits[['diagnosis']])",
        "X = pd.get_dummies(visits.diagnosis); y = X.iloc[:, 0].astype(int)",
        "X = long.pivot(index='row', columns='diagnosis', values=['present']).fillna(0)\n"
        "X.columns = X.columns.map('_'.join)",
        "X = pd.crosstab(visits.diagnosis, visits.index).T",
        "X = OneHotEncoder(sparse_output=False).set_output(transform='pandas').fit_transform(visits[['diagnosis']])",
        "words = CountVectorizer().fit(visits.diagnosis)\n"
        "X = pd.DataFrame(words.transform(visits.diagnosis).toarray(), columns=words.get_feature_names_out())",
        "pd.crosstab(visits.index, visits.diagnosis).to_csv('wide.csv', index=False); X = pd.read_csv('wide.csv')",
        "X = pd.read_csv('encoded.csv').iloc[:, 1:]",
    ],
)
def test_computed_column_name_is_replaced_by_its_index(code):
    report = audit_text(build_program(PREPARE + code + TRAIN), source=True, test_budget=5)
    assert any("holds `column 0`" in finding.message for finding in report.findings)
    assert "secret" not in render(report) + repr(report) + Path("heldout-ledger.jsonl").read_text()


@pytest.mark.parametrize(
    ("code", "name"),
    [("X = visits.iloc[:, 2:]", "treated"), ("X = visits[[]].assign(outcome=y)", "outcome")],
)
def test_column_name_from_a_header_or_the_source_is_reported(code, name):
    report = audit_text(build_program(PREPARE + code + TRAIN), source=True)
    assert any(f"holds `{name}`" in finding.message for finding in report.findings)
