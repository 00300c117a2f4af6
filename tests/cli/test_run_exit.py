"""Compare how a program ends with and without the audit."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from run_support import run_heldout

pytestmark = pytest.mark.usefixtures("audit_environment")

PROGRAMS = tomllib.loads(Path(__file__).with_name("exit_programs.toml").read_text())


def capture_outcome(directory, *arguments):
    directory.mkdir()
    done = subprocess.run([sys.executable, *arguments], cwd=directory, capture_output=True)
    files = {
        str(path.relative_to(directory)): path.is_file() and path.read_bytes()
        for path in directory.rglob("*")
    }
    return done.returncode, re.sub(rb"0x\w+", b"", done.stderr), done.stdout, files


@pytest.mark.parametrize("name", PROGRAMS)
def test_exit_status_output_and_files_equal_those_of_python(name, tmp_path):
    script, report = tmp_path / "program.py", tmp_path / "report.txt"
    script.write_text(f"import os, sys\n{PROGRAMS[name]}")
    expected = capture_outcome(tmp_path / "plain", script)
    assert capture_outcome(tmp_path / "audited", "-m", "heldout", "run", "-o", report, script) == expected
    assert "no evaluation was followed" in report.read_text()


def test_report_goes_to_the_original_stderr():
    Path("program.py").write_text(
        "import os, sys\nos.dup2(os.open('log', os.O_CREAT | os.O_WRONLY), 2)\nsys.stderr.close()"
    )
    done = run_heldout("run", "program.py")
    assert done.returncode == 0 and "no evaluation was followed" in done.stderr
    assert Path("log").read_text() == ""
