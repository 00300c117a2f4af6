"""Files that users made with a released commit keep working. Never edit those in `released/`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

RELEASE = Path(__file__).parent / "released/0cdab31"
LEDGER = Path("heldout-ledger.jsonl")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    shutil.copytree(RELEASE, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HELDOUT_DEBUG", "1")


def run_python(*arguments, **variables):
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, env=os.environ | variables
    )


def run_heldout(command, *arguments):
    output = "--output-format", "json", "--output-file", "report.json"
    process = run_python("-m", "heldout", command, *output, *arguments)
    assert process.returncode in (0, 1), process.stderr
    report = json.loads(Path("report.json").read_text())
    assert report["problems"] == []
    return report


def list_findings(report):
    return [(finding["path"], finding["code"], finding["line"]) for finding in report["findings"]]


def test_the_baseline_hides_its_finding():
    report = run_heldout("check")
    assert list_findings(report) == []
    assert "hides 1 known finding" in " ".join(report["notices"])


def test_the_settings_describe_a_splitter_and_exclude_a_directory():
    Path("archive").mkdir()
    for copy in ("new.py", "archive/old.py"):
        shutil.copy("legacy.py", copy)
    assert list_findings(run_heldout("check")) == [("new.py", "HO101", 8)]


@pytest.mark.parametrize("neighbor_count", ["1", "3"])
def test_the_ledger_recognises_its_models(neighbor_count):
    assert list_findings(run_heldout("run", "train.py", neighbor_count)) == []
    assert LEDGER.read_bytes() == (RELEASE / LEDGER).read_bytes()


def test_the_ledger_recognises_its_test_set():
    assert list_findings(run_heldout("run", "train.py", "5")) == [("train.py", "HO306", 8)]
    assert LEDGER.read_bytes().startswith((RELEASE / LEDGER).read_bytes())
    history = run_python("-m", "heldout", "ledger").stdout
    assert history.count("Test set") == 1 and "fc92891b" in history and "3 models" in history


def test_the_plugin_adds_a_rule_a_library_and_a_format():
    metadata_directory = Path("plugin/heldout_acme-1.0.dist-info")  # as an installer writes it
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: heldout-acme\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text("[heldout]\nacme = heldout_acme\n")
    Path("fraud.py").write_text(Path("legacy.py").read_text().replace("vendor.data", "acme.data"))
    process = run_python(
        "-m", "heldout", "check", "fraud.py", "--output-format", "places", PYTHONPATH="plugin"
    )
    assert process.stdout.splitlines() == ["HO101\tfraud.py:8:5", "AC001\tfraud.py:10:7"], process.stderr


def test_the_api_program_runs():
    process = run_python("api.py")
    assert (process.returncode, process.stderr) == (0, "")
    assert list_findings(json.loads(process.stdout)) == [("api.py", "HO403", 20)]
    assert Path("api-ledger.jsonl").exists()
