import pytest
from static_support import PRELUDE, check_file, write_program

SPLIT = """\
import keras
X, y = np.load("X.npy"), np.load("y.npy")
X_train, X_test, y_train, y_test = train_test_split(X, y)
X_train, X_val, y_train, y_val = train_test_split(X_train, y_train)
model = keras.Sequential([keras.layers.Dense(1)])
"""
FOLDS = """\
import keras
X, y = np.load("X.npy"), np.load("y.npy")
for train_index, test_index in KFold().split(X):
    {held_out}, model = X[test_index], keras.Sequential([keras.layers.Dense(1)])
    callbacks = [keras.callbacks.{callback}()]
    model.fit(X[train_index], y[train_index], validation_data=({held_out}, y[test_index]), callbacks=callbacks)
    print(model.evaluate({held_out}, y[test_index]))
"""


def list_codes(directory, program):
    result = check_file(write_program(directory, PRELUDE + program))
    return [code for _, code in result.findings + result.notes]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("validation_data=(X_test, y_test)", ["HO307"]),
        ("validation_data=(X_test, y_test), callbacks=[keras.callbacks.EarlyStopping()]", ["HO302"]),
        ("validation_data=(X_val, y_val)", []),
    ],
)
def test_monitored_test_set_is_a_note_unless_code_acts_on_it(tmp_path, arguments, expected):
    program = f"{SPLIT}model.fit(X_train, y_train, {arguments})\nmodel.evaluate(X_test, y_test)\n"
    assert list_codes(tmp_path, program) == expected


@pytest.mark.parametrize(
    ("held_out", "callback", "expected"),
    [
        ("X_test", "EarlyStopping", ["HO308"]),
        ("X_val", "EarlyStopping", ["HO305"]),
        ("X_test", "ReduceLROnPlateau", ["HO305"]),
    ],
)
def test_early_stopping_on_a_fold_depends_on_its_name(tmp_path, held_out, callback, expected):
    assert list_codes(tmp_path, FOLDS.format(held_out=held_out, callback=callback)) == expected
