"""`--diff` prints a patch that equals `--fix`, and that cannot issue commands in a CI log."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from fix_support import heldout, program

from heldout.cli import main

STEP = "X = StandardScaler().fit_transform(X)"
LEAKY = program(f"<XY>\n{STEP}\n<SPLIT>\n<SCORE>")
NOTEBOOK = {"cells": [{"cell_type": "code", "source": LEAKY.splitlines(keepends=True)}]}


def with_context(line):
    return LEAKY.replace(STEP, f"{line}\n{STEP}")


FILES = {
    "no final newline": ("src/train.py", LEAKY.encode()),
    "CRLF": ("train.py", LEAKY.replace("\n", "\r\n").encode()),
    "CR": ("train.py", LEAKY.replace("\n", "\r").encode()),
    "Latin-1": ("train.py", f"# coding: latin-1\n{with_context('# café')}".encode("latin-1")),
    "byte order mark": ("train.py", LEAKY.encode("utf-8-sig")),
    "notebook": ("train.ipynb", json.dumps(NOTEBOOK, indent=1).encode()),
    "UTF-16 notebook": ("my train.ipynb", json.dumps(NOTEBOOK).encode("utf-16")),
    "special characters in the name": ('my "größe"\t\\.py', LEAKY.encode()),
    "log commands in the name": ("a\n::error::\x1b[2J##[error].py", LEAKY.encode()),
    "log command in a string": ("train.py", with_context("'''\n::error::x\n'''").encode()),
    "control code in a comment": ("a\nb.py", with_context("# \x1b[2J").encode()),
}


@pytest.mark.parametrize(("name", "data"), FILES.values(), ids=FILES)
def test_the_patch_applies_and_is_safe_to_print(name, data, tmp_path, monkeypatch, capsysbinary):
    monkeypatch.chdir(tmp_path)
    (file := Path(name)).parent.mkdir(exist_ok=True)
    file.write_bytes(data)
    assert main(["check", "--no-cache", "--isolated", "--diff"]) == 1
    patch = capsysbinary.readouterr().out
    assert not re.search(rb"(?m)^\s*::|##\[|\x1b|\r(?!\n)", patch)
    subprocess.run(["git", "apply", "-p0"], input=patch, check=True)
    patched = file.read_bytes()
    file.write_bytes(data)
    heldout(file, "--fix")
    assert patched == file.read_bytes() != data


def test_the_patch_names_the_target_of_a_symbolic_link(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.py").write_text(LEAKY)
    Path("link.py").symlink_to("train.py")
    assert re.findall(r"(?m)^--- .*", heldout("link.py", "train.py", "--diff")) == ["--- train.py"]
