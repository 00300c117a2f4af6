"""A run names the call that passed the wrong rows to a helper."""

from pathlib import Path

import pytest
from run_support import audit_text, build_program

PROGRAM = build_program("""
    class Model:
        def fit(self, X, y):
            self.model = LogisticRegression()
            self.model.fit(X, y)
            return self.model
    def train(X, y):
        return Model().fit(X, y)
    SPLIT
    print(train(X_train, y_train).score(X_test, y_test))
    print(train(X, y).score(X_test, y_test))  # first
    print(train(X_test, y_test).score(X_test, y_test))  # second
""")

pytestmark = pytest.mark.usefixtures("audit_environment")


def list_call_comments(finding, program):
    lines = program.splitlines()
    return [lines[mistake.call.at.line - 1].partition("# ")[2] for mistake in finding.mistakes]


@pytest.mark.parametrize("is_seen_in_source", [True, False])
def test_each_wrong_call_is_a_mistake(is_seen_in_source):
    hidden_rows = "eval(open('name.txt').read())"
    Path("name.txt").write_text("X")
    program = PROGRAM if is_seen_in_source else PROGRAM.replace("model.fit(X", f"model.fit({hidden_rows}")
    (finding,) = audit_text(program, source=True, select=["HO201"]).findings
    assert list_call_comments(finding, program) == ["first", "second"]
    assert all(("static" in one.seen_by) == is_seen_in_source for one in finding.mistakes)
    assert all("runtime" in one.seen_by for one in finding.mistakes)
    assert finding.message.startswith("`Model.model` is trained on rows of `X_test`")


def test_a_comment_silences_only_its_call():
    program = PROGRAM.replace("# first", "# heldout: ignore[HO201]")
    (finding,) = audit_text(program, source=True, select=["HO201"]).findings
    assert list_call_comments(finding, program) == ["second"]
