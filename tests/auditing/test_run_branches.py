"""A leak that only the source shows counts if its branch ran."""

import json
from pathlib import Path

import pytest
from run_support import (
    assert_expected_findings,
    build_program,
    list_json_findings,
    parse_expected_findings,
    run_json,
)

pytestmark = pytest.mark.usefixtures("audit_environment")

LEAK = "X = (X - X.mean(axis=0)) / X.std(axis=0)"
SCORE = "\nSPLIT\nRidge().fit(X_train, y_train).score(X_test, y_test)\n"
EXPECT = "  # expect: HO101"


@pytest.mark.parametrize("on", [True, False])
@pytest.mark.parametrize(
    ("setting", "test"),
    [
        ("SCALE = os.environ['SCALE'] == 'True'", "SCALE"),
        ("", "os.getenv('SCALE', '').lower() in ('true', 'yes')"),
        (
            "config = json.loads(os.environ['CONFIG'])",
            "config['steps'].get('scale') and not config.get('raw')",
        ),
        ("config = types.SimpleNamespace(mode=os.environ['SCALE'])", "config.mode != 'False'"),
    ],
)
def test_a_constant_condition(setting, test, on, monkeypatch):
    monkeypatch.setenv("SCALE", str(on))
    monkeypatch.setenv("CONFIG", f'{{"steps": {{"scale": {int(on)}}}}}')
    code = f"import json, os, types\n{setting}\nif {test}:\n    {LEAK}{EXPECT * on}\nelse:\n    X = X / 2"
    assert not assert_expected_findings(code + SCORE, source=True).notices


@pytest.mark.parametrize("on", [True, False])
def test_a_command_line_option(on):
    text = build_program(f"""
import argparse
def scaled(X, args):
    if not args.scale:
        return X
    {LEAK}{EXPECT * on}
    return X
def main(X):
    parser = argparse.ArgumentParser()
    parser.add_argument("--scale", action="store_true")
    args = parser.parse_args()
    X_train, X_test, y_train, y_test = train_test_split(scaled(X, args), y)
    Ridge().fit(X_train, y_train).score(X_test, y_test)
if __name__ == "__main__":
    main(X)
""")
    Path("train.py").write_text(text)
    assert list_json_findings(run_json("run", "train.py", *["--scale"] * on)[1]) == parse_expected_findings(
        text
    )


@pytest.mark.parametrize(
    "code",
    [
        f"if X.max() > 99:\n    {LEAK}",
        f"def scaled(X):\n    {LEAK}\n    return X\nif X.max() > 99:\n    X = scaled(X)",
        f"wide = bool(X.max() > 99)\nif wide:\n    {LEAK}\nwide = True",
        f"import os\nstate = os.environ.copy()\nif state.get('seen'):\n    {LEAK}\nstate['seen'] = True",
    ],
)
def test_a_leak_in_a_skipped_branch_is_no_finding(code):
    assert not assert_expected_findings(code + SCORE, source=True).notices


@pytest.mark.parametrize(
    "code",
    [
        f"if X.max() < 99:\n    {LEAK}{EXPECT}",
        f"def scaled(X, scale=True):\n    if scale:\n        {LEAK}{EXPECT}\n    return X\nX = scaled(X)",
        f"def scaled(X):\n    {LEAK}{EXPECT}\n    return X\nif X.max() > 99:\n    scaled(X)\nX = scaled(X)",
    ],
)
def test_a_leak_in_an_executed_branch(code):
    assert not assert_expected_findings(code + SCORE, source=True).notices


@pytest.mark.slow
@pytest.mark.parametrize(("default", "given"), [("keep", "scale"), ("scale", "keep")])
def test_an_argument_selects_from_a_registry(default, given):
    text = build_program(f"""
import argparse
def scale(X):
    return X - X.mean(axis=0){EXPECT * (given == "scale")}
def keep(X):
    return X
parser = argparse.ArgumentParser()
parser.add_argument("--step", default="{default}")
X = {{"scale": scale, "keep": keep}}[parser.parse_args().step](X){SCORE}""")
    Path("train.py").write_text(text)
    _, report = run_json("run", "train.py", "--step", given)
    assert list_json_findings(report) == parse_expected_findings(text)


def test_only_the_executed_one_of_two_leaky_branches_is_reported():
    code = f"""
if df.a.skew() > 1:
    df["a"] = df.a.fillna(df.a.median())
else:
    df["a"] = df.a.fillna(df.a.mean()){EXPECT}
X = df.drop(columns="y")"""
    assert_expected_findings(code + SCORE, source=True)


@pytest.mark.parametrize("is_taken", [True, False])
@pytest.mark.parametrize(
    "code",
    [
        "X = (X - X.mean(axis=0)) if FLAG else X{expect}",
        "if FLAG: X = X - X.mean(axis=0){expect}",
        "match int(FLAG):\n    case 1:\n        {leak}{expect}\n    case _:\n        pass",
        "try:\n    np.ones(2)[2 * FLAG]\nexcept IndexError:\n    {leak}{expect}",
        "for _ in np.ones(int(FLAG)):\n    {leak}{expect}",
        "def scale(X):\n    {leak}{expect}\n    return X\ndef keep(X):\n    return X\nX = [keep, scale][int(FLAG)](X)",
        "def scale(X):\n    if not FLAG:\n        return X\n    {leak}{expect}\n    return X\nX = scale(X)",
        "scaled = X - X.mean(axis=0){expect}\nif FLAG:\n    X = scaled",
    ],
)
def test_each_kind_of_branch_is_followed(code, is_taken):
    flag = f"FLAG = bool(X.max() {'<' if is_taken else '>'} 99)\n"
    assert_expected_findings(flag + code.format(leak=LEAK, expect=EXPECT * is_taken) + SCORE, source=True)


def test_early_stopping_that_never_triggers_is_still_a_choice():
    code = """
        SPLIT
        model, best, stale_count = SGDClassifier(random_state=0), 0, 0
        for epoch in range(3):
            model.partial_fit(X_train, y_train, classes=[0, 1])
            score = model.score(X_test, y_test)
            if score > best:
                best, stale_count = score, 0
            else:
                stale_count += 1
                if stale_count > 50:  # expect: HO302
                    break
    """
    assert_expected_findings(code, source=True)


@pytest.mark.parametrize("is_scored", [True, False])
def test_a_fit_is_paired_only_with_the_scores_of_its_own_iteration(is_scored):
    jobs = [{"all_rows": False, "is_scored": True}, {"all_rows": True, "is_scored": is_scored}]
    Path("jobs.txt").write_text(json.dumps(jobs))
    code = f"""
    import json
    SPLIT
    for job in json.loads(bytes(np.fromfile("jobs.txt", np.uint8))):
        if job["all_rows"]:
            center = X.mean(axis=0){EXPECT * is_scored}
            model = Ridge().fit(X_train - center, y_train)
        else:
            center = X_train.mean(axis=0)
            model = Ridge().fit(X_train - center, y_train)
        if job["is_scored"]:
            model.score(X_test - center, y_test)
    """
    assert_expected_findings(code, source=True)


@pytest.mark.parametrize(("default", "value"), [("train", "all"), ("all", "train")])
def test_an_environment_variable_has_its_real_value(default, value, monkeypatch):
    monkeypatch.setenv("ROWS", value)
    code = f"""
    import os
    SPLIT
    rows = {{"train": X_train, "all": X}}[os.environ.get("ROWS", "{default}")]
    center = rows.mean(axis=0){EXPECT * (value == "all")}
    Ridge().fit(X_train - center, y_train).score(X_test - center, y_test)
    """
    assert_expected_findings(code, source=True)
