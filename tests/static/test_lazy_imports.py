"""A project module runs when a member is first used, which must not change what the program means."""

import pytest
from static_support import PRELUDE, SHORTHAND, check_file, write_program

SPLIT = PRELUDE + "".join(f"{SHORTHAND[name]}\n" for name in ("LOAD", "XY", "SPLIT"))


@pytest.mark.parametrize("names", ["*", "SVC, rows, X_train, X_test, y, y_test"])
def test_an_imported_value_survives_a_conditional_assignment(tmp_path, names):
    write_program(tmp_path, SPLIT + "rows = X\n", "data.py")
    program = f"from data import {names}\nif input():\n    rows = X_train\nSVC().fit(rows, y).score(X_test, y_test)\n"
    assert check_file(write_program(tmp_path, program)).findings == [(4, "HO201")]


def test_a_module_that_a_loop_loads_keeps_its_evaluations(tmp_path):
    write_program(tmp_path, SPLIT + "SVC().fit(X, y).score(X_test, y_test)\n", "data.py")
    program = "from data import SVC\nfor c in (1, 2):\n    SVC(C=c)\n"
    assert check_file(write_program(tmp_path, program)).findings == [(12, "HO201")]
