import json
import re
import shutil
from pathlib import Path

import pytest
from run_support import IMPORTS, list_json_findings, parse_expected_findings

pytestmark = pytest.mark.usefixtures("audit_environment")

CHURN = Path(__file__).parents[1] / "cases/churn"
QUICK = (
    "-p",
    "no:hypothesispytest",
    "-p",
    "no:pytest-lsp",
    "-p",
    "no:asyncio",
    "-p",
    "no:cacheprovider",
    "-rA",
)
TESTS = (
    IMPORTS
    + """
import unittest, pytest

@pytest.fixture(scope="session")
def parts():
    return train_test_split(X, y, random_state=0)

@pytest.fixture(scope="module")
def greedy(parts):
    return Ridge().fit(X, y)

def test_sets_the_fixture_up(greedy):
    assert greedy.coef_.any()

def test_sound(parts):
    Ridge().fit(parts[0], parts[2]).score(parts[1], parts[3])

def test_toy():
    assert Ridge().fit(X, y).score(X, y) > 0

def test_unmarked(greedy, parts):
    greedy.score(parts[1], parts[3])

@pytest.mark.heldout
def test_marked(greedy, parts):
    greedy.score(parts[1], parts[3])

@pytest.mark.heldout(False)
def test_exempt(greedy, parts):
    greedy.score(parts[1], parts[3])

@pytest.mark.heldout(report_only=True)
def test_findings(heldout_audit, request):
    assert heldout_audit.findings == ()
    request.getfixturevalue("greedy").predict(request.getfixturevalue("parts")[1])
    assert [finding.code for finding in heldout_audit.findings] == ["HO201"]

def test_own_failure(greedy, parts):
    assert greedy.score(parts[1], parts[3]) > 5, "its own reason"

class TestUnit(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.parts = train_test_split(StandardScaler().fit_transform(X), y)

    def test_unit(self):
        Ridge().fit(self.parts[0], self.parts[2]).score(self.parts[1], self.parts[3])
"""
)


def list_failed_tests(result):
    assert "errors" not in result.parseoutcomes()
    return set(re.findall(r"^FAILED \S*::(\S+)", result.stdout.str(), re.MULTILINE))


@pytest.mark.parametrize("workers", [[], ["-n2"]], ids=["serial", "xdist"])
def test_churn(pytester, workers):
    shutil.copytree(CHURN, pytester.path, dirs_exist_ok=True)
    output = "--heldout-output-format", "json", "--heldout-output-file", "leaks.json"
    result = pytester.runpytest_subprocess("--heldout", *output, *QUICK, *workers)
    assert list_failed_tests(result) == {f"test_case[l{number}]" for number in range(1, 7)}
    result.assert_outcomes(passed=6, failed=6)
    assert result.stdout.str().count("= heldout =") == 1
    expected = [
        leak
        for file in sorted(CHURN.glob("churn/*.py"))
        for leak in parse_expected_findings(file.read_text())
    ]
    assert list_json_findings(json.loads(Path("leaks.json").read_text())) == expected


def test_every_test_by_the_ini_setting(pytester):
    pytester.makeini("[pytest]\nheldout = true")
    pytester.makepyfile(TESTS)
    result = pytester.runpytest_subprocess(*QUICK)
    assert list_failed_tests(result) == {"test_unmarked", "test_marked", "test_own_failure", "test_unit"}
    result.stdout.fnmatch_lines(
        ["*100 of 100 held-out rows reached this fit*", "*AssertionError: its own reason"]
    )


def test_marked_tests_only_under_xdist(pytester):
    pytester.makepyfile(TESTS)
    result = pytester.runpytest_subprocess(*QUICK, "-n1", "--strict-markers")
    assert list_failed_tests(result) == {"test_marked", "test_own_failure"}
    result.stdout.fnmatch_lines(["*= heldout =*", "*error?HO201?*", "Found 1 error."])


def test_report_only(pytester):
    pytester.makepyfile(TESTS)
    result = pytester.runpytest_subprocess("--heldout-report-only", *QUICK, "-k", "not own_failure")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["Found 1 error, 1 warning*", "HO101 *::test_unit", "HO201 *::test_marked"])


def test_the_disabled_plugin_does_not_import_the_auditor(pytester):
    pytester.makepyfile("""
        import sys
        def test_modules():
            assert {name for name in sys.modules if name.startswith(("heldout", "wrapt", "numpy"))} == {"heldout", "heldout.pytest_plugin", "heldout.pytest_plugin.markers"}
    """)
    result = pytester.runpytest_subprocess(*QUICK)
    assert result.ret == 0 and "= heldout =" not in result.stdout.str()


def test_wrong_settings_are_a_usage_error(pytester):
    result = pytester.runpytest_subprocess("--heldout", "--heldout-output-format", "yaml", *QUICK)
    assert result.ret == pytest.ExitCode.USAGE_ERROR and "unknown output format 'yaml'" in result.stderr.str()


SUBTESTS = (
    IMPORTS
    + """
import unittest, pytest

def score_split(features):
    X_train, X_test, y_train, y_test = train_test_split(features, y, random_state=0)
    return LogisticRegression().fit(X_train, y_train).score(X_test, y_test)

def test_loop(subtests):
    for name in ("leaky", "clean"):
        with subtests.test(f"loop {name}"):
            features = X
            if name == "leaky":
                features = StandardScaler().fit_transform(X)
            score_split(features)

def test_blocks(subtests):
    with subtests.test("blocks clean"):
        score_split(X)
    with subtests.test("blocks leaky"):
        score_split(X - X.mean(axis=0))
    with subtests.test("blocks clean again"):
        score_split(X)

def test_setup(subtests):
    centered = X - X.mean(axis=0)
    with subtests.test("setup leaky"):
        score_split(centered)
    with subtests.test("setup clean"):
        score_split(X)

def test_nested(subtests, heldout_audit):
    with subtests.test("outer clean"):
        X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
        with subtests.test("nested leaky"):
            Ridge().fit(X, y).score(X_test, y_test)
        with subtests.test("nested clean"):
            Ridge().fit(X_train, y_train).score(X_test, y_test)
            assert heldout_audit.findings == ()

def test_grid(subtests):
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    for depth in range(1, 8):
        with subtests.test(depth=depth):
            model = DecisionTreeClassifier(max_depth=depth).fit(X_train, y_train)
            assert model.score(X_test, y_test) > 0.5

def test_body(subtests):
    score = score_split(StandardScaler().fit_transform(X))
    with subtests.test("body clean"):
        assert score > 0.5

@pytest.mark.heldout(report_only=True)
def test_findings(subtests, heldout_audit):
    with subtests.test("findings"):
        score_split(StandardScaler().fit_transform(X))
    assert [finding.code for finding in heldout_audit.findings] == ["HO101"]

class TestUnit(unittest.TestCase):
    def test_unit(self):
        with self.subTest("unit leaky"):
            score_split(StandardScaler().fit_transform(X))
        with self.subTest("unit clean"):
            score_split(X)
"""
)


@pytest.mark.parametrize("workers", [[], ["-n1"]], ids=["serial", "xdist"])
def test_each_subtest_is_judged_alone(pytester, workers):
    pytester.makepyfile(SUBTESTS)
    output = "--heldout-output-format", "json", "--heldout-output-file", "leaks.json"
    result = pytester.runpytest_subprocess("--heldout", *output, *QUICK, *workers)
    failed_subtests = re.findall(r"^SUBFAILED(\[.*?\]|\(.*?\))", result.stdout.str(), re.MULTILINE)
    assert failed_subtests == [f"[{name} leaky]" for name in ("loop", "blocks", "setup", "nested", "unit")]
    assert list_failed_tests(result) == {"test_loop", "test_blocks", "test_setup", "test_nested", "test_body"}
    assert len(list_json_findings(json.loads(Path("leaks.json").read_text()))) == 7
