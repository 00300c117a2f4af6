"""Leaky programs and their clean twins, written as diffs in tests/static/cases/*.md.

A `-` line is only in the leaky program and a `+` line only in the clean one. `# expect: CODE` marks a
line with an error or a warning in the leaky program; no other line may have one. Each evaluation of the clean
program is verified, except on the lines marked `# unverified`.
"""

import re
from pathlib import Path
from typing import NamedTuple

from heldout.libraries import Libraries, built_in_callees
from heldout.rules import BUILT_IN, compute_verdicts, merge, run_rules
from heldout.rules.verdicts import merge_verdicts
from heldout.sources import read_source
from heldout.static.analysis import analyse

LIBRARIES = Libraries(built_in_callees())
CASE_FILES = sorted((Path(__file__).parents[1] / "static" / "cases").glob("*.md"))
PRELUDE = """\
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
"""
# Abbreviations for the statements that most programs share.
SHORTHAND = {
    "LOAD": 'df = pd.read_csv("rows.csv")',
    "XY": 'X, y = df.drop(columns="label"), df["label"]',
    "SPLIT": "X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)",
    "CARVE": "X_train, X_val, y_train, y_val = train_test_split(X_train, y_train, random_state=1)",
    "FIT": "model = SVC().fit(X_train, y_train)",
    "SCORE": "print(model.score(X_test, y_test))",
}
EXPECT = re.compile(r"# expect: (HO\d{3})")


class Case(NamedTuple):
    title: str
    leaky: str
    clean: str


class CheckResult(NamedTuple):
    """Each list holds (line, code or status) pairs in source order."""

    findings: list[tuple[int, str]]  # errors and warnings
    notes: list[tuple[int, str]]
    verdicts: list[tuple[int, str]]


def _extract_program(diff, sign):
    lines = [line[1:] for line in diff.splitlines() if line[:1] in (" ", sign)]
    text = re.sub(rf"\b({'|'.join(SHORTHAND)})\b", lambda word: SHORTHAND[word[0]], "\n".join(lines))
    return PRELUDE + (text if sign == "-" else EXPECT.sub("", text)) + "\n"


def read_cases(*paths):
    """Return the cases in `paths`, by default those of all case files."""
    return [
        Case(f"{path.stem}: {title}", _extract_program(diff, "-"), _extract_program(diff, "+"))
        for path in paths or CASE_FILES
        for title, diff in re.findall(r"^## (.*?)\n+```diff\n(.*?)```", path.read_text(), re.M | re.S)
    ]


def parse_expected_findings(program):
    lines = enumerate(program.splitlines(), 1)
    return [(number, code) for number, line in lines for code in EXPECT.findall(line)]


def compute_traces(path, **options):
    analysis = analyse(read_source(path), LIBRARIES, read_source, **options)
    assert not analysis.problems
    return analysis.traces


def compute_findings(path, **options):
    findings = (
        finding for trace in compute_traces(path, **options) for finding, _ in run_rules(trace, BUILT_IN)
    )
    return [finding for finding in merge(findings) if finding.level != "note"]


def check_file(path):
    findings, verdicts = [], []
    for trace in compute_traces(path):
        results = list(run_rules(trace, BUILT_IN))
        findings += [finding for finding, _ in results]
        verdicts += compute_verdicts(trace, results)
    findings = merge(findings)
    return CheckResult(
        [(finding.at.line, finding.code) for finding in findings if finding.level != "note"],
        [(finding.at.line, finding.code) for finding in findings if finding.level == "note"],
        [(verdict.at.line, verdict.status) for verdict in merge_verdicts(verdicts)],
    )


def write_program(directory, program, name="program.py"):
    path = directory / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(program)
    return path
