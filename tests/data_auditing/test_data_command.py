"""`heldout data`: its reports, settings, baseline and exit status."""

import csv
import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from data_support import make_image, make_table, prepend_rows

from heldout.cli import main
from heldout.reports import FORMATS

ROOT = Path(__file__).parents[2]
TRAIN = make_table(200, 0).assign(city="<b>secret")
FILES = ["train.csv", "test.csv"]


@pytest.fixture(autouse=True)
def data_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clean = make_table(100, 1).assign(city="<b>secret")
    TRAIN.to_csv("train.csv", index=False)
    clean.to_csv("clean.csv", index=False)
    prepend_rows(TRAIN[50:60], clean).to_csv("test.csv", index=False)


@pytest.fixture
def run_data(capsys):
    return lambda *arguments: (main(["data", *arguments]), *capsys.readouterr())


def read_matches():
    with open("matches.csv", newline="") as stream:
        return list(csv.reader(stream))


def test_a_leak_fails_and_its_pairs_are_listed(run_data):
    status, out, _ = run_data(*FILES, "--matches-file", "matches.csv")
    assert status == 1 and "10 of 110 rows of `test.csv` repeat rows of `train.csv`" in out
    assert "Test row 0 matches training row 50" in out
    expected = [[str(row), str(50 + row), "HO402", "1.0"] for row in range(10)]
    assert read_matches() == [["test_row", "train_row", "code", "similarity"], *expected]
    assert run_data(*FILES, "--exit-zero")[0] == 0
    assert run_data(*FILES, "--ignore", "HO402", "--matches-file", "matches.csv")[0] == 0
    assert len(read_matches()) == 1


def test_a_clean_pair_says_what_was_not_checked(run_data):
    status, out, _ = run_data("train.csv", "clean.csv")
    assert status == 0 and "No findings." in out and "Labels were not checked" in out


@pytest.mark.parametrize("output_format", FORMATS)
def test_no_report_holds_a_value(run_data, output_format):
    status, out, _ = run_data(*FILES, "--output-format", output_format)
    assert status == 1 and "HO402" in out
    assert "secret" not in out and str(TRAIN["income"][50]) not in out


def test_examples_are_shown_on_request_as_text(run_data):
    out = run_data(*FILES, "--output-format", "html", "--show-examples")[1]
    assert out.count(f"<td>{TRAIN['income'][50]}</td>") == 2
    assert "&lt;b&gt;secret" in out and "<b>" not in out


def test_image_pairs_are_pictured_and_their_names_stay_text(run_data):
    for name, seed in {"a/cat/1.png": 1, "a/dog/2.png": 2, "b/=1+1;=2.jpg": 1, "b/3.jpg": 3}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        make_image(seed).save(name)
    out = run_data("a", "b", "--output-format", "html", "--show-examples", "--matches-file", "matches.csv")[1]
    assert out.count('<img src="data:image/png;base64,') == 2
    assert Path("matches.csv").read_text().splitlines()[1].startswith('"./=1+1;=2.jpg","cat/1.png","HO407",')
    assert "<img" not in run_data("a", "b", "--output-format", "html")[1]


def test_the_setting_lists_pairs_and_an_unreadable_one_stops_no_other(run_data):
    Path("heldout.toml").write_text("""
data = [
  { train = "train.csv", test = "absent.csv" },
  { train = "train.csv", test = "test.csv", label-column = "label", group-column = "age" },
]""")
    status, out, _ = run_data("--output-format", "json")
    report = json.loads(out)
    assert status == 2 and [problem["path"] for problem in report["problems"]] == ["absent.csv"]
    assert [(finding["code"], finding["columns"]) for finding in report["findings"]] == [
        ("HO402", []),
        ("HO403", ["age"]),
    ]


def test_a_baseline_hides_a_known_finding_but_not_a_new_column(run_data):
    assert run_data(*FILES, "--group-column", "age", "--write-baseline", "known.jsonl")[0] == 0
    assert run_data(*FILES, "--group-column", "age", "--baseline", "known.jsonl")[0] == 0
    assert run_data(*FILES, "--group-column", "city", "--baseline", "known.jsonl")[0] == 1


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        ([], "", "name TRAIN and TEST"),
        (["train.csv"], "", "name two paths"),
        (["train.csv", "absent.csv"], "", "no such file"),
        ([*FILES, "--matches-file", "test.csv"], "", "would overwrite"),
        ([*FILES, "--show-examples"], "", "--output-format html"),
        ([], 'data = [{ train = "train.csv" }]', "needs `train` and `test`"),
        ([], 'data = [{ train = "a", test = "b", label_column = "y" }]', "did you mean 'label-column'"),
    ],
)
def test_usage_errors(run_data, arguments, settings, cause):
    Path("heldout.toml").write_text(settings)
    status, out, error = run_data(*arguments)
    assert (status, out) == (2, "") and cause in error


def test_a_missing_dependency_names_the_extra(run_data, monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    status, _, error = run_data(*FILES)
    assert status == 2 and "pip install 'heldout[data]'" in error


@pytest.mark.slow
def test_the_command_does_not_import_pandas():
    program = "import sys; from heldout.cli import main; main(sys.argv[1:]); print('pandas' in sys.modules)"
    out = subprocess.run(
        [sys.executable, "-c", program, "data", *FILES], capture_output=True, text=True
    ).stdout
    assert "HO402" in out and out.endswith("False\n")


def test_the_hook_installs_the_data_extra():
    hooks = {hook["id"]: hook for hook in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())}
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert hooks["heldout-data"]["additional_dependencies"] == extras["data"]
