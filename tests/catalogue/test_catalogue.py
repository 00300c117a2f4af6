import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from heldout.catalogue import get_reporting_commands
from heldout.cli import main
from heldout.libraries import CATALOGUE
from heldout.rules import BUILT_IN

CODES = sorted(rule.code for rule in BUILT_IN)
MANUAL = Path(__file__).parents[2] / "docs/rules.md"


def marked(file):
    lines = enumerate(file.read_text().splitlines(), 1)
    return [(marker[1], number) for number, line in lines if (marker := re.search(r"# expect: (\w+)", line))]


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def heldout(capsys):
    def run(*arguments):
        return main(list(arguments)), *capsys.readouterr()

    return run


def test_each_rule_has_a_directory_with_one_marked_line():
    assert sorted(directory.name for directory in CATALOGUE.glob("HO*")) == CODES
    for code in CODES:
        assert [found for found, _ in marked(CATALOGUE / code / "leaky.py")] == [code]
        assert marked(CATALOGUE / code / "clean.py") == []
        assert "**How to fix it.**" in (CATALOGUE / code / "README.md").read_text()


@pytest.mark.parametrize("twin", ["leaky.py", "clean.py"])
@pytest.mark.parametrize("code", CODES)
def test_check_finds_exactly_the_marked_line(code, twin, heldout):
    example = Path(shutil.copy(CATALOGUE / code / twin, twin))
    _, out, _ = heldout("check", twin, "--no-cache", "--extend-select", code, "--output-format", "json")
    report = json.loads(out)
    expected = marked(example) if "check" in get_reporting_commands(code) else []
    assert [(finding["code"], finding["line"]) for finding in report["findings"]] == expected
    assert report["evaluations"] and not report["problems"]


@pytest.mark.parametrize("twin", ["leaky.py", "clean.py"])
@pytest.mark.parametrize("code", [code for code in CODES if get_reporting_commands(code).startswith("run")])
def test_run_finds_exactly_the_marked_line(code, twin):
    example = Path(shutil.copy(CATALOGUE / code / twin, twin))
    Path("heldout.toml").write_text("test-budget = 1\n")
    command = [sys.executable, "-m", "heldout", "run", "--extend-select", code, "--output-format", "json"]
    for arguments in [["2"], ["3"]] if code == "HO306" else [[]]:
        subprocess.run([*command, "--output-file", "report.json", twin, *arguments], capture_output=True)
    report = json.loads(Path("report.json").read_text())
    assert [(finding["code"], finding["line"]) for finding in report["findings"]] == marked(example)
    assert report["evaluations"] and not report["problems"]


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize("code", CODES)
def test_the_examples_run(code, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["example.py"])
    for twin in ("leaky.py", "clean.py"):
        if "imblearn" in (CATALOGUE / code / twin).read_text():
            pytest.importorskip("imblearn")
        runpy.run_path(str(CATALOGUE / code / twin))
        assert re.search(r"\d\.\d", capsys.readouterr().out)


def test_the_manual_is_current(heldout):
    assert heldout("rule", "--all") == (0, MANUAL.read_text(), ""), "heldout rule --all > docs/rules.md"


def test_rule_lists(heldout):
    assert [line.split()[0] for line in heldout("rule")[1].splitlines()] == CODES
    assert [line[:5] for line in heldout("rule", "HO1")[1].splitlines()] == [
        "HO101",
        "HO102",
        "HO103",
        "HO104",
    ]


def test_rule_explains_by_code_or_name(heldout):
    status, out, _ = heldout("rule", "ho104")
    assert status == 0 and out == heldout("rule", "refit-on-test")[1]
    assert "scaler.fit_transform(X_test)  # <- HO104" in out
    assert "X_test = scaler.transform(X_test)" in out


def test_an_unknown_rule_is_a_usage_error(heldout):
    message = "heldout: unknown rule 'refit-on-tests'; did you mean 'refit-on-test'?\n"
    assert heldout("rule", "refit-on-tests") == (2, "", message)
