"""Library models from the settings change the result of `check` as docs/library_models.md describes."""

import pytest
from static_support import PRELUDE, SHORTHAND, write_program

from heldout.checking import check_paths
from heldout.settings import SettingsFinder

HEADER = f"{PRELUDE}import acme\n{SHORTHAND['LOAD']}\n{SHORTHAND['XY']}\n"
SPLIT, FIT, SCORE = SHORTHAND["SPLIT"], SHORTHAND["FIT"], SHORTHAND["SCORE"]
VERIFIED, UNVERIFIED = ([], ["verified"]), ([], ["unverified"])

TABLE_MODEL = """
[[callable]]
effect = "keep"
names.acme = ["Table"]
returns = "acme.Table"
"""
METHOD_MODEL = """
[[callable]]
effect = "learn"
methods."acme.Table" = ["calibrate"]
"""
FACTORY_MODEL = """
[[callable]]
effect = "keep"
names.acme = ["wrap"]
"""
ROWWISE_MODEL = """
[[callable]]
effect = "rowwise"
names.acme = ["clean"]
"""
STORAGE_MODELS = """
[[callable]]
effect = "restore"
names.acme = ["read_bundle"]

[[callable]]
effect = "save"
names.acme = ["write_bundle"]
arguments = { path = [0] }
"""


@pytest.fixture
def check_program(tmp_path_factory):
    """Return a function that checks `lines` under `settings`, and returns the rule codes and the verdicts."""

    def run_check(settings, lines):
        directory = tmp_path_factory.mktemp("project")
        (directory / "heldout.toml").write_text(settings)
        path = write_program(directory, HEADER + "\n".join(lines) + "\n")
        report = check_paths([path], SettingsFinder(), use_cache=False).report
        assert not report.problems
        return [finding.code for finding in report.findings], [verdict.status for verdict in report.verdicts]

    return run_check


def create_calibration_twins(constructor):
    leaky = [f"X = acme.{constructor}(X).calibrate()", SPLIT, FIT, SCORE]
    clean = [SPLIT, f"X_train = acme.{constructor}(X_train).calibrate()", FIT, SCORE]
    return leaky, clean


def test_methods_declares_the_effect_of_a_method(check_program):
    leaky, clean = create_calibration_twins("Table")
    assert check_program(TABLE_MODEL, leaky)[0] == []
    assert check_program(TABLE_MODEL + METHOD_MODEL, leaky) == (["HO101"], ["leaking"])
    assert check_program(TABLE_MODEL + METHOD_MODEL, clean) == VERIFIED


def test_methods_does_not_apply_to_another_class(check_program):
    leaky, _ = create_calibration_twins("Table")
    assert check_program(TABLE_MODEL + METHOD_MODEL.replace("Table", "Series"), leaky)[0] == []


def test_returns_selects_the_method_models_of_the_result(check_program):
    leaky, clean = create_calibration_twins("wrap")
    without_returns = METHOD_MODEL + FACTORY_MODEL
    with_returns = without_returns + 'returns = "acme.Table"\n'
    assert check_program(without_returns, leaky)[0] == []
    assert check_program(with_returns, leaky) == (["HO101"], ["leaking"])
    assert check_program(with_returns, clean) == VERIFIED


def test_rowwise_keeps_the_rows_and_learns_nothing(check_program):
    clean = ["X = acme.clean(X)", SPLIT, FIT, SCORE]
    leaky = ["X = StandardScaler().fit_transform(X)", *clean]
    assert check_program("", clean) == UNVERIFIED
    assert check_program(ROWWISE_MODEL, clean) == VERIFIED
    assert check_program(ROWWISE_MODEL, leaky) == (["HO101"], ["leaking"])


@pytest.mark.parametrize(
    ("arguments", "train_key", "test_key"),
    [("first=X_train, second=X_test", "first", "second"), ("X_train, X_test", "arr_0", "arr_1")],
)
def test_archive_stores_each_argument_under_its_key(check_program, arguments, train_key, test_key):
    clean = [
        SPLIT,
        f'acme.write_bundle("rows.bundle", {arguments})',
        'bundle = acme.read_bundle("rows.bundle")',
        f'X_train, X_test = bundle["{train_key}"], bundle["{test_key}"]',
        FIT,
        SCORE,
    ]
    leaky = ["X = StandardScaler().fit_transform(X)", *clean]
    with_archive = STORAGE_MODELS + 'traits = ["archive"]\n'
    assert check_program(STORAGE_MODELS, leaky)[0] == []
    assert check_program(with_archive, leaky) == (["HO101"], ["leaking"])
    assert check_program(with_archive, clean) == VERIFIED
