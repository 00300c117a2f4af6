"""The role that the name of a variable or a file states."""

import pytest

from heldout.trace import role_in_name


@pytest.mark.parametrize(
    ("name", "expected_role"),
    [
        ("X_hold", "test"),
        ("data_hold_out.csv", "test"),
        ("case_hold", None),
        ("cached_train_case_hold", "train"),
        ("X_test_tr", "test"),
        ("train_test", None),
    ],
)
def test_name_states_a_role(name, expected_role):
    assert role_in_name(name) == expected_role
