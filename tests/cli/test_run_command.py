"""`heldout run`, `heldout.audit()` and the IPython extension, as users meet them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from run_support import (
    IMPORTS,
    SPLIT,
    build_program,
    list_json_findings,
    parse_expected_findings,
    run_heldout,
    run_json,
)
from sklearn.datasets import make_regression
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split

import heldout as api

pytestmark = pytest.mark.usefixtures("audit_environment")

LEAK = "SPLIT\nprint(round(Ridge().fit(X, y).score(X_test, y_test), 3))  # expect: HO201\n"
SELF_PORTRAIT = """
import atexit, sys, threading, time, warnings
print(sys.argv, sys.path[0], __name__, __file__, __spec__ and __spec__.name, sorted(globals()))
print("numpy" in sys.modules, sys.modules["__main__"].__dict__ is globals(), input())
warnings.warn("careful")
atexit.register(print, "at exit")
threading.Thread(target=lambda: (time.sleep(0.05), print("late"))).start()
def fail():
    {}
fail()
"""


@pytest.mark.parametrize("ending", ["pass", "sys.exit(7)", "sys.exit('no data')", "1 / 0", "1 +"])
@pytest.mark.parametrize("target", [["my directory/show.py"], ["-m", "show"]], ids=["script", "module"])
def test_the_program_sees_the_same_environment_as_under_python(target, ending):
    Path("my directory").mkdir()
    for path in ("my directory/show.py", "show.py"):
        Path(path).write_text(SELF_PORTRAIT.format(ending))
    words = [*target, "--select", "x", "-o", "--", "-h"]
    plain = subprocess.run([sys.executable, *words], input="typed\n", capture_output=True, text=True)
    audited = run_heldout("run", "-o", "report.txt", *words, input="typed\n")
    assert (audited.returncode, audited.stdout, audited.stderr) == (
        plain.returncode,
        plain.stdout,
        plain.stderr,
    )
    assert "no evaluation was followed" in Path("report.txt").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent.py"], "absent.py: no such file"),
        (["."], "a directory, not a script"),
        ([], "name the program"),
        (["--select", "HO999", "ran.py"], "unknown rule 'HO999'"),
        (["cut.ipynb"], "the notebook is cut off"),
    ],
)
def test_wrong_usage(words, message):
    Path("ran.py").write_text("print('ran')")
    Path("cut.ipynb").write_text('{"cells": [')
    done = run_heldout("run", *words)
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr


def test_a_module_in_a_package_that_moves_away_and_fails():
    Path("lab").mkdir()
    Path("lab/__init__.py").touch()
    Path("lab/train.py").write_text(
        text := build_program(LEAK + "import os, sys\nos.chdir('/')\nsys.exit(5)")
    )
    done, report = run_json("run", "-m", "lab.train")
    assert done.returncode == 5 and list_json_findings(report) == parse_expected_findings(text)
    assert report["findings"][0]["path"] == "lab/train.py" and report["findings"][0]["seen_by"] == [
        "static",
        "runtime",
    ]


def test_the_report_goes_to_standard_error_and_ignores_hold():
    Path("train.py").write_text(
        build_program(LEAK + "Ridge(2).fit(X, y).predict(X_test)  # heldout: ignore[HO201]\n")
    )
    done = run_heldout("run", "--output-format", "concise", "train.py")
    assert done.returncode == 1 and float(done.stdout) > 0
    assert done.stderr.count("HO201") == 1 and "100 of 100 test rows reached this fit" in done.stderr


def test_only_the_block_is_audited():
    X, y = make_regression(200, 4, random_state=0)
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    Ridge().fit(X, y).score(X_test, y_test)
    with api.audit() as sound:
        Ridge().fit(X_train, y_train).score(X_test, y_test)
    with api.audit() as leaky:
        Ridge().fit(X, y).score(X_test, y_test)
        assert [finding.code for finding in leaky.findings] == ["HO201"]
    assert sound.findings == () and sound.report.evaluations == 1
    assert "error[HO201]" in str(leaky) and len(json.loads(leaky.render("json"))["findings"]) == 1


def write_notebook(*cells):
    nbformat = pytest.importorskip("nbformat").v4
    made = [
        nbformat.new_markdown_cell(text) if text.startswith("# ") else nbformat.new_code_cell(text)
        for text in cells
    ]
    return nbformat.new_notebook(cells=made)


def test_a_notebook():
    cells = (
        "# Title",
        IMPORTS,
        "\n\n!echo from the shell\nX = StandardScaler().fit_transform(X)",
        "%%capture\nprint('hidden')\n" + SPLIT,
        "%%time\nprint('shown')\nmodel = Ridge().fit(X, y)",
        "model.score(X_test, y_test)",
        "raise ValueError('the end')",
        "print('never')",
    )
    Path("study.ipynb").write_text(json.dumps(write_notebook(*cells)))
    done, report = run_json("run", "study.ipynb")
    assert done.returncode == 1 and "from the shell" in done.stdout and "the end" in done.stdout
    assert "hidden" not in done.stdout and "never" not in done.stdout
    places = [
        (finding["code"], finding["cell"], finding["line"], finding["seen_by"])
        for finding in report["findings"]
    ]
    assert places == [("HO101", 3, 4, ["static", "runtime"]), ("HO201", 5, 3, ["static", "runtime"])]
    assert any(line.startswith("study.ipynb:cell 4:3  split") for line in report["protocol"])


def test_the_extension_reports_under_the_cell_that_caused_it():
    nbclient = pytest.importorskip("nbclient")
    book = write_notebook(
        IMPORTS,
        "%load_ext heldout",
        SPLIT + "model = Ridge().fit(X, y)",
        "model.score(X_train, y_train)",
        "model.score(X_test, y_test)",
        "model.score(X_test, y_test)",
        "1 / 0\ndf = df.fillna(df.mean())",
        "p, q = train_test_split(df)\nRidge().fit(p[['a', 'b']], p.y).score(q[['a', 'b']], q.y)",
        "df['a'] = df['a'] - df['a'].mean()",
        "p, q = train_test_split(df)\nRidge().fit(p[['a', 'b']], p.y).score(q[['a', 'b']], q.y)",
        "%heldout concise",
        "%unload_ext heldout",
        "Ridge(5).fit(X, y).score(X_test, y_test)",
    )
    nbclient.NotebookClient(book, timeout=120, allow_errors=True).execute()
    said = {
        number: text
        for number, cell in enumerate(book.cells, 1)
        if "HO" in (text := "".join(output.get("text", "") for output in cell.outputs))
    }
    assert list(said) == [5, 10, 11], said
    assert (
        "error[HO201]" in said[5] and "session:cell 3:2" in said[5] and "model = Ridge().fit(X, y)" in said[5]
    )
    assert "warning[HO101]" in said[10] and "HO201" not in said[10] and "session:cell 9:1" in said[10]
    assert "HO201" in said[11] and "HO101" in said[11]
    assert "5 evaluations (2 verified, 3 leaking)" in said[11]


def test_notebook_cell_tags():
    book = write_notebook("print('skipped')", "print('first'); 1 / 0", "1 +", "print('last')")
    for cell, tag in zip(
        book.cells, ("skip-execution", "raises-exception", "raises-exception"), strict=False
    ):
        cell.metadata.tags = [tag]
    Path("study.ipynb").write_text(json.dumps(book))
    done = run_heldout("run", "study.ipynb")
    assert done.returncode == 0 and "skipped" not in done.stdout
    assert done.stdout.startswith("first\n") and done.stdout.endswith("last\n")
