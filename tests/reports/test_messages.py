"""Messages use the program's own names, and point at the line to change."""

from pathlib import Path

import pytest
from check_support import IMPORTS, LOAD, write_files

SPLIT = IMPORTS + LOAD + "X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)\n"
TRAINED = f"""{SPLIT}\
import numpy as np
from sklearn.metrics import f1_score, log_loss
model, other = LogisticRegression().fit(X_train, y_train), LogisticRegression(C=5).fit(X_train, y_train)
p, q = model.predict_proba(X_test)[:, 1], other.predict_proba(X_test)[:, 1]
grid = np.linspace(0, 1, 50)
"""
LOADERS = """\
import torch
from torch.utils.data import DataLoader, TensorDataset, random_split
dataset = TensorDataset(torch.load("X.pt"), torch.load("y.pt"))
train_set, test_set = random_split(dataset, [80, 20])
train_loader = DataLoader({training})
test_loader = DataLoader({test})
class Trainer:
    def __init__(self):
        self.net = torch.nn.Sequential(torch.nn.Linear(3, 2))
    def fit(self, loader):
        for inputs, targets in loader:
            torch.nn.functional.cross_entropy(self.net(inputs), targets).backward(){comment}
trainer = Trainer()
trainer.fit(train_loader)
inputs, targets = next(iter(test_loader))
print((trainer.net(inputs).argmax(1) == targets).float().mean())
"""

pytestmark = pytest.mark.usefixtures("project")


@pytest.fixture
def get_finding(check):
    def get_finding(program):
        write_files({"train.py": program})
        (finding,) = check().report["findings"]
        return finding

    return get_finding


@pytest.mark.parametrize(
    ("code", "setting", "remedy"),
    [
        ("np.argmax([f1_score(y_test, p > t) for t in grid])", "decision threshold", "TunedThreshold"),
        ("np.argmin([log_loss(y_test, w * p + (1 - w) * q) for w in grid])", "blend weight", "Stacking"),
        ("np.argmin([log_loss(y_test, p**k) for k in grid])", "post-processing parameter", "validation set"),
        (
            "from sklearn.calibration import CalibratedClassifierCV\n"
            "CalibratedClassifierCV(model, cv='prefit').fit(X_test, y_test)",
            "calibration",
            "CalibratedClassifierCV(cv=5)",
        ),
    ],
)
def test_the_setting_is_named(get_finding, code, setting, remedy):
    finding = get_finding(TRAINED + code)
    assert finding["message"].endswith(f"sets the {setting} on `X_test`")
    assert remedy in finding["remedy"]


def test_the_remedy_names_the_argument_that_takes_the_monitored_rows(get_finding):
    code = "XGBClassifier(early_stopping_rounds=5).fit(X_train, y_train, eval_set=[(X_test, y_test)])"
    finding = get_finding(f"{SPLIT}from xgboost import XGBClassifier\n{code}")
    assert finding["remedy"].startswith("Pass a validation set split from `X_train` as `eval_set`")


def test_a_file_is_named_where_no_variable_says_what_the_rows_are(get_finding):
    finding = get_finding(f"""{IMPORTS}\
def read(path):
    lines = pd.read_csv(path)
    return StandardScaler().fit_transform(lines.drop(columns="label")), lines["label"]
print(LogisticRegression().fit(*read("data/train.csv")).score(*read("data/test.csv")))
""")
    assert finding["message"] == "`StandardScaler` is learned from `test.csv` itself"


def test_a_test_file_that_is_called_validation_is_named(get_finding):
    finding = get_finding(f"""{IMPORTS}\
from xgboost import XGBClassifier
train, val = pd.read_csv("train.csv"), pd.read_csv("test.csv")
XGBClassifier(early_stopping_rounds=5).fit(train[["x"]], train["y"], eval_set=[(val[["x"]], val["y"])])
""")
    assert finding["message"] == "early stopping is driven by the score on `test.csv`"


@pytest.mark.parametrize(
    ("training", "test", "line", "message"),
    [
        ("dataset", "test_set", 5, "the loader that trains `Trainer.net` serves rows of `test_set`"),
        ("train_set", "dataset", 6, "the loader that scores `Trainer.net` serves its training rows"),
    ],
)
def test_the_loader_of_all_rows_is_blamed(get_finding, training, test, line, message):
    finding = get_finding(LOADERS.format(training=training, test=test, comment=""))
    assert (finding["code"], finding["line"]) == ("HO201", line)
    assert finding["message"].startswith(message)


def test_a_comment_or_a_baseline_entry_at_the_fit_covers_the_loader(check):
    write_files({"a.py": LOADERS.format(training="dataset", test="test_set", comment="  # heldout: ignore")})
    write_files({"b.py": LOADERS.format(training="dataset", test="test_set", comment="")})
    assert check().paths == ["b.py"]
    text = "torch.nn.functional.cross_entropy(self.net(inputs), targets).backward()"
    Path("known").write_text(
        f'{{"heldout-baseline": 1}}\n{{"path": "b.py", "code": "HO201", "text": "{text}"}}'
    )
    result = check("--baseline", "known")
    assert (result.status, result.notices) == (0, "The baseline hides 1 known finding.")


def test_a_shuffle_on_each_pass_is_blamed(get_finding):
    finding = get_finding("""\
import tensorflow as tf
rows = tf.data.Dataset.from_tensor_slices((tf.ones((9, 2)), tf.ones(9)))
rows = rows.shuffle(9)
test_rows, train_rows = rows.take(3), rows.skip(3)
tf.keras.Sequential().fit(train_rows, validation_data=test_rows)
""")
    assert finding["line"] == 3
    assert "`reshuffle_each_iteration=False`" in finding["remedy"]
