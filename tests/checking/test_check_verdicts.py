"""Verdicts in `heldout check`, and what makes an unverified evaluation fail."""

import json
from itertools import permutations
from pathlib import Path

import pytest
from check_support import CLEAN, IMPORTS, LEAKY, LOAD, add_comment_to_leak, write_files

from heldout.findings import Verdict
from heldout.gaps import Gap, GapReason
from heldout.location import Location
from heldout.rules import merge_verdicts
from heldout.rules.verdicts import create_verdict

pytestmark = pytest.mark.usefixtures("project")

SCORE = 'accuracy_score(y, vendor.load_predictions("run"))'
UNVERIFIED = f"import vendor\nfrom sklearn.metrics import accuracy_score\n{IMPORTS}{LOAD}{SCORE}\n"
RESCORE = "print(model.score(X_test, y_test))\n"
REFIT = "print(LogisticRegression(C=C).fit(X_train, y_train).score(X_test, y_test))\n"
TRAINING_SCORE = "print(model.score(X_train, y_train))\n"
TUNE = "C = max([1, 2], key=lambda C: LogisticRegression(C=C).fit(X_train, y_train).score(X_test, y_test))\n"


def get_statuses(result):
    return {verdict["path"]: verdict["status"] for verdict in result.report["verdicts"]}


def test_each_evaluation_has_a_verdict_with_and_without_the_cache(check):
    write_files({"clean.py": CLEAN, "leaky.py": LEAKY, "opaque.py": UNVERIFIED})
    cold, warm = check(), check()
    assert get_statuses(cold) == {"clean.py": "verified", "leaky.py": "leaking", "opaque.py": "unverified"}
    assert (cold.report["evaluations"], [at["path"] for at in cold.report["untraced"]]) == (2, ["opaque.py"])
    assert warm.report == cold.report


@pytest.mark.parametrize(
    ("program", "expected_statuses"),
    [
        (LEAKY + RESCORE + REFIT + TRAINING_SCORE, ["leaking", "leaking", "leaking", "verified"]),
        (
            CLEAN.replace("fit(X_train, y_train)", "fit(X, y)") + RESCORE + TRAINING_SCORE,
            ["leaking", "leaking", "verified"],
        ),
        (CLEAN.replace("print(model.score(X_test, y_test))\n", TUNE) + REFIT, ["leaking", "leaking"]),
    ],
)
def test_a_finding_applies_to_every_evaluation_that_it_affects(check, program, expected_statuses):
    write_files({"train.py": f"C = 1\n{program}"})
    assert [verdict["status"] for verdict in check().report["verdicts"]] == expected_statuses


def test_a_suppressed_leak_is_not_verified_and_does_not_fail(check):
    write_files({"leaky.py": add_comment_to_leak("# heldout: ignore[HO101]")})
    result = check("--strict")
    assert (result.status, get_statuses(result)) == (0, {"leaky.py": "leaking"})


def test_only_strict_fails_on_an_unverified_evaluation(check):
    write_files({"clean.py": CLEAN, "project/opaque.py": UNVERIFIED})
    assert [check(*flags).status for flags in ((), ("--strict",), ("--strict", "--exit-zero"))] == [0, 1, 0]
    assert check("--strict", "clean.py").status == 0
    write_files({"project/heldout.toml": "strict = true"})
    assert (check().status, check("--no-strict").status) == (1, 0)


@pytest.mark.parametrize(
    ("comment", "expected_status"), [("ignore[unverified]", 0), ("ignore", 0), ("ignore[HO101]", 1)]
)
def test_an_ignore_comment_excuses(check, comment, expected_status):
    write_files({"opaque.py": UNVERIFIED.replace(SCORE, f"{SCORE}  # heldout: {comment}")})
    result = check("--strict")
    assert (result.status, get_statuses(result)) == (expected_status, {"opaque.py": "unverified"})
    assert bool(result.notices) == bool(expected_status)


def test_ignoring_unverified_silences_no_finding(check):
    write_files({"leaky.py": add_comment_to_leak("# heldout: ignore[unverified]")})
    assert check().found == [("leaky.py", "HO101")]


def test_per_file_ignores_excuse(check):
    write_files(
        {"old/a.py": UNVERIFIED, "heldout.toml": 'strict = true\nper-file-ignores."old/" = ["unverified"]'}
    )
    assert check().status == 0
    write_files({"b.py": UNVERIFIED})
    assert check().status == 1


def test_a_baseline_excuses_known_evaluations_only(check):
    write_files({"opaque.py": UNVERIFIED})
    check("--write-baseline", "known.jsonl")
    header, entry = map(json.loads, filter(None, Path("known.jsonl").read_text().splitlines()))
    assert (header, entry["code"]) == ({"heldout-baseline": 1}, "unverified")
    flags = "--strict", "--baseline", "known.jsonl"
    write_files({"opaque.py": f"\n\n{UNVERIFIED}"})
    assert check(*flags).status == 0
    write_files({"opaque.py": f"{UNVERIFIED}{SCORE}\n"})
    assert check(*flags).status == 1
    write_files({"opaque.py": CLEAN})
    assert "Stale baseline entry: opaque.py unverified" in check(*flags).notices


@pytest.mark.parametrize("reason", [GapReason.UNKNOWN_ARGUMENT, GapReason.UNREACHED])
def test_a_helper_takes_the_most_severe_verdict_of_its_callers(reason):
    at = Location("helper.py", 3)
    alone, opaque = (create_verdict(at, Gap(one, at, "X")) for one in (reason, GapReason.UNKNOWN_CALL))
    by_severity = [alone, Verdict(at, "verified"), opaque, Verdict(at, "leaking")]
    for count, expected in enumerate(by_severity, 1):
        for verdicts in permutations(by_severity[:count]):
            assert merge_verdicts(verdicts) == [expected]


OWN_METRIC = """\
import numpy as np
import torch
import vendor
def dice(expected, predicted):
    return 2 * np.sum(expected * predicted) / np.sum(expected + predicted)
test_images = vendor.list_files("data/test")
print(dice(vendor.read_masks(test_images), vendor.segment(test_images)))
"""
UNKNOWN_MODEL = """\
import vendor
graph, model = vendor.load_graph(), vendor.Network()
model.fit(graph.features, graph.labels)
model.test(graph.test_nodes)
"""
LOGGED_MODEL = 'import mlflow\nmlflow.models.evaluate("models:/churn/1", open("test.csv"), targets="label")\n'


@pytest.mark.parametrize("program", [OWN_METRIC, UNKNOWN_MODEL, LOGGED_MODEL])
def test_an_evaluation_through_an_unknown_library_is_unverified(check, program):
    write_files({"train.py": program})
    assert get_statuses(check()) == {"train.py": "unverified"}
