import json
from typing import NamedTuple

import pytest

from heldout.cli import main

pytest_plugins = ["pytester"]
pytest.register_assert_rewrite("network_support", "run_support")


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def report(self):
        return json.loads(self.out)

    @property
    def found(self):
        return [(finding["path"], finding["code"]) for finding in self.report["findings"]]

    @property
    def paths(self):
        return [path for path, _ in self.found]

    @property
    def problems(self):
        return {problem["path"]: problem["message"] for problem in self.report["problems"]}

    @property
    def notices(self):
        return "\n".join(self.report["notices"])


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    for name in ("HELDOUT_CACHE_DIR", "HELDOUT_DEBUG", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.fixture
def check(capsys):
    def check(*arguments):
        status = main(["check", "--output-format", "json", *arguments])
        return Result(status, *capsys.readouterr())

    return check


@pytest.fixture
def audit_environment(tmp_path, monkeypatch):
    """An empty working directory, for tests that run a program."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HELDOUT_DEBUG", "1")  # an internal error fails the test
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    monkeypatch.delenv("FORCE_COLOR", raising=False)
