"""Programs whose rows depend on optional files, caches and many settings, as in benchmark repositories."""

import pytest
from static_support import PRELUDE, check_file, write_program

from heldout.checking import check_paths
from heldout.settings import SettingsFinder

CACHED = """
import os, pickle
def build(path):
    if os.path.exists(path):
        with open(path, "rb") as file:
            return pickle.load(file)
    df = pd.read_csv("rows.csv")
    X, y = df.drop(columns="label"), df["label"]
    STEP
    parts = train_test_split(X, y)
    with open(path, "wb") as file:
        pickle.dump(parts, file)
    return parts
X_train, X_test, y_train, y_test = build("parts.pickle")
print(SVC().fit(X_train, y_train).score(X_test, y_test))
"""
OPTIONAL_INPUTS = """
import os, torch, stoppers
class Net(torch.nn.Module):
    def forward(self, numbers, categories):
        return numbers
def load(kind):
    return {part: torch.as_tensor(np.load(f"{kind}_{part}.npy")) for part in ("train", "val", "test")}
N, C = (load(kind) if os.path.exists(f"{kind}_train.npy") else None for kind in "NC")
y, model, stopper = load("y"), Net(), stoppers.Plateau()
def apply(part, batch):
    return model(None if N is None else N[part][batch], None if C is None else C[part][batch])
def score(part):
    outputs = [apply(part, batch) for batch in torch.arange(len(y[part])).split(64)]
    return accuracy_score(y[part], torch.cat(outputs))
for epoch in range(100):
    for batch in torch.randperm(len(y["train"])).split(64):
        torch.nn.functional.cross_entropy(apply("train", batch), y["train"][batch]).backward()
    stopper.update(score("PART"))
    if stopper.should_stop() or os.path.exists("stop"):
        break
print(score("test"))
"""


def list_results(directory, program):
    result = check_file(write_program(directory, PRELUDE + program))
    return [code for _, code in result.findings], {status for _, status in result.verdicts}


@pytest.mark.parametrize(
    ("step", "expected"),
    [("pass", ([], {"verified"})), ("X = StandardScaler().fit_transform(X)", (["HO101"], {"leaking"}))],
)
def test_a_cache_file_holds_what_the_program_computes(tmp_path, step, expected):
    assert list_results(tmp_path, CACHED.replace("STEP", step)) == expected


def test_a_branch_that_does_more_than_load_the_cache_is_analysed(tmp_path):
    loaded = "train_test_split(StandardScaler().fit_transform(pickle.load(file)), np.load('y.npy'))"
    program = CACHED.replace("STEP", "pass").replace("pickle.load(file)", loaded)
    assert list_results(tmp_path, program) == (["HO101"], {"leaking"})


@pytest.mark.parametrize(
    ("part", "expected"), [("val", ([], {"verified"})), ("test", (["HO302"], {"leaking"}))]
)
def test_a_network_with_optional_inputs_is_followed(tmp_path, part, expected):
    assert list_results(tmp_path, OPTIONAL_INPUTS.replace("PART", part)) == expected


def test_a_call_that_a_caller_resolves_has_no_verdict_of_its_own(tmp_path):
    files = {
        "pyproject.toml": "",
        "job.py": PRELUDE + "def run(metric, model, X, y):\n    print(metric.score(y, model.predict(X)))",
        "main.py": PRELUDE
        + "import job\nclass Metric:\n    def score(self, y, predicted):\n        return f1_score(y, predicted)\n"
        + "A, B, a, b = train_test_split(np.load('X.npy'), np.load('y.npy'))\n"
        + "job.run(Metric(), SVC().fit(A, a), B, b)",
    }
    for name, text in files.items():
        write_program(tmp_path, text, name)
    report = check_paths([tmp_path], SettingsFinder(), use_cache=False).report
    assert [verdict.status for verdict in report.verdicts] == ["verified"]


@pytest.mark.parametrize(
    ("step", "expected"),
    [("X", ([], {"verified"})), ("StandardScaler().fit_transform(X)", (["HO101"], {"leaking"}))],
)
def test_the_defaults_alone_decide_where_other_values_exceed_the_bounds(tmp_path, step, expected):
    program = [
        "import os, sys",
        "def load(name):",
        "    return np.load(f'{name}.npy')",
        "X, y = load('X'), load('y')",
        "if os.getenv('SCALE'):",
        "    X = StandardScaler().fit_transform(X)",
        *(f"if os.getenv('DATA') == 'd{index}':\n    X = load('d{index}')" for index in range(13)),
        "if os.path.exists('a'):\n    X = load('a')\nif os.path.exists('b'):\n    X = load('b')",
        "if os.path.exists('c'):\n    X = load('c')",
        f"X_train, X_test, y_train, y_test = train_test_split({step}, y)",
        "print(SVC().fit(X_train, y_train).score(X_test, y_test))",
    ]
    assert list_results(tmp_path, "\n".join(program)) == expected


@pytest.mark.parametrize(
    ("scored", "expected"), [("valid", ([], {"verified"})), ("test", (["HO302"], {"leaking"}))]
)
def test_the_defaults_alone_decide_where_the_rows_of_two_values_are_merged(tmp_path, scored, expected):
    program = f"""
import os
def encode(table):
    encoded = []
    for row in table:
        encoded.append(np.unique(row).tolist() + [0])
    return np.array(encoded)
train, {scored} = np.load("train.npy"), np.load("{scored}.npy")
if os.getenv("HOLD_OUT"):
    train, {scored} = train_test_split(train)
model, best = SGDClassifier(), 0
for epoch in range(100):
    model.partial_fit(encode(train), train[:, 0])
    accuracy = model.score(encode({scored}), {scored}[:, 0])
    if accuracy < best:
        break
    best = accuracy
"""
    assert list_results(tmp_path, "from sklearn.linear_model import SGDClassifier" + program) == expected
