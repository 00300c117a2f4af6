import json
import re

import pytest
from report_samples import COST, full_report, notebook_finding, rendered, script_finding

from heldout.findings import Problem, Report
from heldout.reports import FORMATS
from heldout.trace import Location


def test_full(tmp_path):
    assert rendered("full", Report((script_finding(tmp_path),), files=1, evaluations=1), tmp_path) == """\
warning[HO101]: `scaler` learns from `X_test`
 --> train.py:2:5
  |
2 | X = scaler.fit_transform(X)
  |     ^^^^^^^^^^^^^^^^^^^^^^^ learns too much
3 | X_train, X_test, y_train, y_test = train_test_split(
  |                                    -----------------
4 |     X, y, random_state=0
  |     --------------------
5 | )
  | - `X_test` is set aside here
...
7 | model = SVC().fit(X_train, y_train)
  |         --------------------------- `model` is trained here
8 | print(model.score(X_test, y_test))
  |       --------------------------- scored on `X_test` here
  |
  = why: The score is biased.
  = cost: accuracy 0.97 as reported; 0.71 on the 310 rows that the model never saw (95% interval 0.66 to 0.76)
  = help: Split first.
  = fix: available; `heldout check --diff` shows it and `--fix` applies it

Found 1 warning (1 fixable with --fix).
Checked 1 file: 1 evaluation.
"""  # fmt: skip


def test_concise_names_the_cell(tmp_path):
    text = rendered("concise", Report((notebook_finding(tmp_path),)), tmp_path)
    assert text.splitlines()[0] == "book.ipynb:cell 2:2:1: error[HO201] `model` saw it"


def test_colour_adds_nothing_but_colour(tmp_path):
    report = full_report(tmp_path)
    coloured = rendered("full", report, tmp_path, colour=True)
    assert "\x1b[1;31merror[HO201]" in coloured
    assert re.sub(r"\x1b\[[\d;]+m", "", coloured) == rendered("full", report, tmp_path)


def test_marks_line_up_under_tabs_wide_letters_and_long_lines(tmp_path):
    finding = script_finding(tmp_path)
    (tmp_path / "train.py").write_text(f"if x:\n\t数据 = f(x)\ny = {'1 + ' * 500}f(x)\n", "utf-8")

    def excerpt(line, column):
        at = finding.at._replace(line=line, column=column, end_line=line, end_column=column + 4)
        return rendered("full", Report((finding._replace(at=at, evidence=()),)), tmp_path).splitlines()[3:5]

    assert excerpt(2, 7) == ["2 |     数据 = f(x)", "  |            ^^^^ learns too much"]
    code, marks = excerpt(3, 2005)
    assert len(code) < 100
    assert code.index("f(x)") == marks.index("^^^^")


def test_evidence_outlives_its_file(tmp_path):
    finding = script_finding(tmp_path)
    (tmp_path / "train.py").unlink()
    assert "7 | (`model` is trained here)" in rendered("full", Report((finding,)), tmp_path)


@pytest.mark.parametrize(
    ("report", "verdict"),
    [
        (Report(files=1, evaluations=2), "No findings."),
        (Report(files=1), "No findings, but no evaluation was followed."),
        (Report((), (Problem("a.py", "bad"),), 2, 1), "No findings in what could be checked."),
        (Report(evaluations=1, untraced=(Location("a.py", 1),)), "No findings in what could be checked."),
    ],
)
def test_the_verdict_claims_only_what_was_checked(report, verdict, tmp_path):
    assert rendered("full", report, tmp_path).splitlines()[-2] == verdict


@pytest.mark.parametrize("output_format", FORMATS)
def test_every_format_shows_problems_and_cost_and_no_control_character(output_format, tmp_path):
    text = rendered(output_format, full_report(tmp_path), tmp_path)
    for expected in ("old.py", "Python 2 syntax", "0.97", "0.71", COST.method, "HO201"):
        assert expected in text
    assert "\x1b" not in text
    assert str(tmp_path) not in text


def test_json(tmp_path):
    document = json.loads(rendered("json", full_report(tmp_path), tmp_path))
    script, notebook, _ = document["findings"]
    assert document["version"] == 1
    assert [script[key] for key in ("path", "cell", "line", "column")] == ["train.py", None, 2, 5]
    assert [stop["line"] for stop in script["evidence"]] == [3, 7, 8]
    assert script["cost"]["honest"] == 0.71
    assert (notebook["cell"], notebook["cost"], notebook["seen_by"]) == (2, None, ["static"])
    assert document["problems"] == [{"path": "old.py", "message": "Python 2 syntax", "cell": None, "line": 3}]


def test_json_has_null_for_a_score_that_is_not_a_number(tmp_path):
    finding = script_finding(tmp_path)._replace(cost=COST._replace(reported=float("nan")))
    assert (
        json.loads(rendered("json", Report((finding,)), tmp_path))["findings"][0]["cost"]["reported"] is None
    )


@pytest.mark.parametrize(
    ("cost", "expected"),
    [
        (
            COST._replace(honest=None, method="no clean row is left"),
            "cannot be measured: no clean row is left",
        ),
        (COST._replace(within_noise=True), "the difference is within noise"),
        (COST._replace(reported=18234.5, honest=18251.2), "18234 as reported; 18251 on"),
    ],
)
def test_cost_is_put_plainly(cost, expected, tmp_path):
    assert expected in rendered("concise", Report((script_finding(tmp_path)._replace(cost=cost),)), tmp_path)
