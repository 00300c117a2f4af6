"""A project with awkward names and code, and a report on it."""

import json

from heldout.findings import Cost, Evidence, Finding, Problem, Report, Verdict
from heldout.reports import FORMATS, Context
from heldout.rules import BUILT_IN
from heldout.sources import text_reader
from heldout.trace import Location

SCRIPT = """\
scaler = StandardScaler()
X = scaler.fit_transform(X)
X_train, X_test, y_train, y_test = train_test_split(
    X, y, random_state=0
)

model = SVC().fit(X_train, y_train)
print(model.score(X_test, y_test))
"""
MARKUP = '<img src=x onerror="document.title=1"> ]]> [a](b) ``` **b** 100%0A {0} @all \x1b[2J'
ODD_NAME = "a, b: <i>é#1%.py"
COST = Cost("accuracy", 0.97, 0.71, "on the 310 rows that the model never saw", (0.66, 0.76))


def script_finding(root, name="train.py", shift=0):
    path = str(root / name)
    (root / name).write_text("\n" * shift + SCRIPT)

    def at(line, column, end_line, end_column):
        return Location(path, line + shift, column, None, end_line + shift, end_column)

    evidence = (
        Evidence("split", "`X_test` is set aside here", at(3, 36, 5, 2)),
        Evidence("fit", "`model` is trained here", at(7, 9, 7, 36)),
        Evidence("evaluation", "scored on `X_test` here", at(8, 7, 8, 34)),
    )
    return Finding(
        "HO101", "fit-before-split", "warning", at(2, 5, 2, 28), "`scaler` learns from `X_test`",
        "learns too much", "The score is biased.", "Split first.", evidence, cost=COST, fixable=True,
    )  # fmt: skip


def notebook_finding(root):
    cells = [
        {"cell_type": "markdown", "source": ["# Title"]},
        {"cell_type": "code", "source": ["%matplotlib inline\n", "model.fit(X, y)"]},
    ]
    (root / "book.ipynb").write_text(json.dumps({"cells": cells, "nbformat": 4}, indent=1))
    at = Location(str(root / "book.ipynb"), 2, 1, 2, 2, 16)
    return Finding("HO201", "train-on-test", "error", at, "`model` saw it", "trains", "Memory.", "Refit.")


def markup_finding(root):
    (root / ODD_NAME).write_text(f"x = f('''{MARKUP}''')\n", "utf-8")
    at = Location(str(root / ODD_NAME), 1, 5)
    message = f"`{MARKUP}` and {MARKUP}\n::error::next line"
    return Finding("HO305", "no-final-test", "note", at, message, MARKUP, MARKUP, MARKUP)


def full_report(root):
    findings = script_finding(root), notebook_finding(root), markup_finding(root)
    problem = Problem(str(root / "old.py"), "Python 2 syntax", line=3)
    report = Report(
        findings, (problem,), 4, protocol=("split 75 + 25 rows",), notices=("One entry is stale.",)
    )
    script, markup = str(root / "train.py"), findings[-1].at
    return report.with_verdicts(
        [
            Verdict(Location(script, 6), "verified"),
            Verdict(Location(script, 7), "leaking"),
            Verdict(Location(script, 8), "unverified", MARKUP, markup, MARKUP),
        ]
    )


def rendered(output_format, report, root, colour=False):
    context = Context(root, colour, text_reader(), {rule.code: rule for rule in BUILT_IN})
    return FORMATS[output_format](report, context)
