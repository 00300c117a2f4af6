"""A plugin's integration, and Arrow tables."""

import sys
from pathlib import Path

import numpy as np
import pytest
from run_support import assert_expected_findings, audit_text, build_program

from heldout import plugins
from heldout.runtime import Integration
from heldout.tables.adapters import create_view
from heldout.tables.fingerprints import fingerprint_view

pytestmark = pytest.mark.usefixtures("audit_environment")

LIBRARY = """
class Store:
    def __init__(self, frame): self.frame = frame
class Learner:
    def learn(self, store, labels): return self
    def assess(self, store, labels): return 0.5
"""
PROGRAM = """
import acme, heldout
SPLIT
test_store = acme.Store(X_test)
heldout.declare(test_store, "test")
learner = acme.Learner().learn(acme.Store({})){}
learner.assess(test_store, y_test)
"""


class AcmeIntegration(Integration):
    def install(self, instrumenter):
        def watch(acme):
            instrumenter.watch_method(acme.Learner, "learn", "fit")
            instrumenter.watch_method(acme.Learner, "assess", "score")

        instrumenter.on_import("acme", watch)

    def read_dataset(self, dataset):
        return dataset.frame if type(dataset).__module__ == "acme" else None


class BrokenIntegration(Integration):
    def install(self, instrumenter):
        raise KeyError("moved")


@pytest.fixture
def register_integration(monkeypatch):
    class Plugin:
        integrations = []

        @plugins.hookimpl
        def heldout_integrations(self):
            return self.integrations

    Path("acme.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(Path.cwd())
    plugins.manager().register(plugin := Plugin())
    plugins.list_integrations.cache_clear()
    yield plugin.integrations.append
    plugins.manager().unregister(plugin)
    plugins.list_integrations.cache_clear()
    sys.modules.pop("acme", None)


@pytest.mark.parametrize(
    ("arguments", "marker"), [("X), (y", "  # expect: HO201"), ("X_train), (y_train", "")]
)
def test_integration_connects_a_model_and_its_container(register_integration, arguments, marker):
    register_integration(AcmeIntegration())
    assert_expected_findings(PROGRAM.format(arguments, marker))


def test_failing_integration_is_a_problem(register_integration, monkeypatch):
    monkeypatch.delenv("HELDOUT_DEBUG")
    register_integration(BrokenIntegration())
    report = audit_text(build_program("SPLIT\nRidge().fit(X, y).score(X_test, y_test)"))
    assert "BrokenIntegration" in report.problems[0].message
    assert [finding.code for finding in report.findings] == ["HO201"]


def test_arrow_table_has_the_fingerprints_of_the_equal_frame():
    import numpy as np
    import pandas as pd
    import pyarrow as pa

    frame = pd.DataFrame({
        "number": [0.5, None, 2.0], "count": [1, 2, 3], "text": ["a", None, "c"], "flag": [True, False, True],
        "time": pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-03"]), "tokens": [[1], [2, 3], []],
    })  # fmt: skip
    table = pa.Table.from_pandas(frame)
    chunked = pa.concat_tables([table[:1], table[1:]])
    expected, actual = (fingerprint_view(create_view(data), [])[0] for data in (frame, chunked))
    assert np.array_equal(actual, expected)
    assert len(set(expected.tolist())) == 3


def test_threads_give_the_fingerprints_of_one_thread():
    view = create_view(np.random.default_rng(0).normal(size=(90_000, 50)))
    threaded, serial = (fingerprint_view(one, [3]) for one in (view, view._replace(is_numeric_array=False)))
    assert all(map(np.array_equal, threaded, serial, strict=True))
