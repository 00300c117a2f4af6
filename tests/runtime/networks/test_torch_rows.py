"""Which rows a PyTorch program trains and scores on, with its source hidden."""

import pytest
from network_support import assert_twins, audit_network, get_outcome

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("audit_environment")]

SPLIT = "train_set, test_set = random_split(data, [90, 30])\n"
FIT_AND_SCORE = "\nscore(train(build(), DataLoader(train_set, 16, shuffle=True)), DataLoader(test_set, 16))"
CUSTOM = """
class Rows(Dataset):
    def __init__(self, features, labels): self.features, self.labels = features, labels
    def __len__(self): return len(self.labels)
    def __getitem__(self, index): return self.features[index] + 0.1 * torch.randn(6), self.labels[index]
class Indexed(Dataset):
    def __init__(self, base, chosen): self.base, self.chosen = base, chosen
    def __len__(self): return len(self.chosen)
    def __getitem__(self, index): return self.base[self.chosen[index]]
class Stream(IterableDataset):
    def __init__(self, rows): self.rows = rows
    def __iter__(self): return iter(self.rows)
"""
TWINS = {
    "whole dataset": (SPLIT + "train_set = CHOICE" + FIT_AND_SCORE, "data", "train_set", "HO201"),
    "subsets": ("train_set, test_set = Subset(data, range(CHOICE)), Subset(data, range(90, 120))" + FIT_AND_SCORE, "100", "90", "HO201"),
    "concatenation": (SPLIT + "train_set = ConcatDataset([train_set, CHOICE])" + FIT_AND_SCORE, "test_set", "train_set", "HO201"),
    "copies before the split": (
        "train_set, test_set = random_split(ConcatDataset([Rows(X, y), CHOICE]), [0.75, 0.25])" + FIT_AND_SCORE,
        "data", "Subset(data, [])", "HO202",
    ),
    "samplers": ("""
order = np.random.default_rng(0).permutation(120)
train_loader = DataLoader(data, 16, sampler=SubsetRandomSampler(order[:CHOICE]))
test_loader = DataLoader(data, 16, sampler=SubsetRandomSampler(order[90:]))
score(train(build(), train_loader), test_loader)""", "100", "90", "HO201"),
    "custom dataset with augmentation": (
        "train_set, test_set = Rows(X[:CHOICE], y[:CHOICE]), Rows(X[90:], y[90:])" + FIT_AND_SCORE, "105", "90", "HO201",
    ),
    "wrapper with indices": (
        "train_set, test_set = Indexed(data, list(range(CHOICE))), Indexed(data, list(range(90, 120)))" + FIT_AND_SCORE,
        "100", "90", "HO201",
    ),
    "iterable dataset": (
        "A, B, a, b = train_test_split(X, y)\ntrain_set, test_set = Stream(list(zip(*CHOICE))), Stream(list(zip(B, b)))"
        + FIT_AND_SCORE.replace(", shuffle=True", ""),
        "(X, y)", "(A, a)", "HO201",
    ),
    "list of pairs": (
        "train_set, test_set = random_split(list(zip(X, y)), [90, 30])\ntrain_set = CHOICE" + FIT_AND_SCORE,
        "train_set.dataset", "train_set", "HO201",
    ),
    "arrays that scikit-learn split": ("""
X_train, X_test, y_train, y_test = train_test_split(X.double().numpy(), y.numpy())
def wrap(features, labels): return TensorDataset(torch.tensor(features, dtype=torch.float32), torch.tensor(labels))
train_set, test_set = wrap(*CHOICE), wrap(X_test, y_test)""" + FIT_AND_SCORE, "(X.numpy(), y.numpy())", "(X_train, y_train)", "HO201"),
    "duplicates": (
        "train_set, test_set = random_split(TensorDataset(torch.cat([X, CHOICE]), torch.cat([y, y])), [180, 60])" + FIT_AND_SCORE,
        "X", "-X", "HO402",
    ),
    "workers out of order": (
        SPLIT + """loader = DataLoader(CHOICE, 8, num_workers=2, in_order=False, persistent_workers=True, multiprocessing_context="fork")
next(iter(loader))
score(train(build(), loader), DataLoader(test_set, 16))
del loader""", "data", "train_set", "HO201",
    ),
    "slices without a loader": ("""
X_test, y_test = X[90:], y[90:]
model = train(build(), [], epochs=0)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for start in range(0, CHOICE, 10):
    optimizer.zero_grad(); criterion(model(X[start:start + 10]), y[start:start + 10]).backward(); optimizer.step()
(model(X_test).argmax(1) == y_test).sum()""", "100", "90", "HO201"),
    "gathers without a loader": ("""
X_train, X_test, y_train, y_test = train_test_split(X, y)
features, labels = CHOICE
batches = [(features[rows], labels[rows]) for rows in torch.randperm(len(labels)).split(16)]
model = train(build(), batches)
with torch.no_grad(): model(X_test)""", "X, y", "X_train, y_train", "HO201"),
    "listed batches": (SPLIT + "score(train(build(), list(DataLoader(CHOICE, 16))), DataLoader(test_set, 16))", "data", "train_set", "HO201"),
    "accumulation with mixed precision": (SPLIT + """
model = build()
optimizer, scaler = torch.optim.SGD(model.parameters(), lr=0.1), torch.amp.GradScaler("cpu", init_scale=2.0)
for loader in (DataLoader(CHOICE, 16), DataLoader(train_set, 16)):
    for inputs, labels in loader:
        with torch.autocast("cpu"): loss = criterion(model(inputs), labels)
        scaler.scale(loss).backward()
scaler.step(optimizer); scaler.update()
score(model, DataLoader(test_set, 16))""", "test_set", "train_set", "HO201"),
    "gradients of test rows": (SPLIT + """
model = build()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for inputs, labels in DataLoader(test_set, 16):
    inputs.requires_grad_()
    loss = criterion(model(inputs), labels)
    CHOICE
for inputs, labels in DataLoader(train_set, 16):
    criterion(model(inputs), labels).backward(); optimizer.step(); optimizer.zero_grad()
score(model, DataLoader(test_set, 16))""", "loss.backward()", "loss.backward(retain_graph=True); model.zero_grad(); torch.autograd.grad(loss, inputs)", "HO201"),
    "closure": (SPLIT + """
model = build()
optimizer = torch.optim.LBFGS(model.parameters(), max_iter=2)
for inputs, labels in DataLoader(CHOICE, 64):
    def compute_loss():
        optimizer.zero_grad(); loss = criterion(model(inputs), labels); loss.backward(); return loss
    optimizer.step(compute_loss)
for inputs, labels in DataLoader(test_set, 16): model(inputs)""", "data", "train_set", "HO201"),
    "previewed test batch": (SPLIT + """
iterator = iter(DataLoader(test_set, 16))
next(iterator)
score(train(build(), list(DataLoader(CHOICE, 16))), DataLoader(test_set, 16))""", "data", "train_set", "HO201"),
    "windows": ("""
class Windows(Dataset):
    def __init__(self, series, size): self.series, self.size = series, size
    def __len__(self): return len(self.series) - self.size
    def __getitem__(self, index): return self.series[index:index + self.size], (self.series[index + self.size] > 0).long()
series = torch.randn(150).cumsum(0)
train_set, test_set = CHOICE""" + FIT_AND_SCORE, "random_split(Windows(series, 6), [0.8, 0.2])", "Windows(series[:110], 6), Windows(series[104:], 6)", "HO404"),
    "declared groups": ("import heldout\nheldout.declare(data, groups=CHOICE)\n" + SPLIT + FIT_AND_SCORE, "np.arange(120) // 6", "np.arange(120)", "HO403"),
    "declared role": ("""
import heldout
parts = [Subset(data, range(CHOICE)), Subset(data, range(90, 120))]
heldout.declare(parts[1], "test")
score(train(build(), DataLoader(parts[0], 16)), DataLoader(parts[1], 16))""", "120", "90", "HO201"),
    "metric of scikit-learn": (SPLIT + """
from sklearn.metrics import accuracy_score
model = train(build(), DataLoader(CHOICE, 16))
with torch.no_grad(): pairs = [(labels, model(inputs).argmax(1)) for inputs, labels in DataLoader(test_set, 16)]
accuracy_score(*map(torch.cat, zip(*pairs)))""", "data", "train_set", "HO201"),
}  # fmt: skip


@pytest.mark.parametrize("name", TWINS)
def test_leak_is_found_and_its_twin_is_verified(name):
    code, *arguments = TWINS[name]
    assert_twins(CUSTOM + code, *arguments)


def test_finding_counts_the_shared_rows():
    code = "train_set, test_set = Subset(data, range(97)), Subset(data, range(90, 120))"
    (finding,) = audit_network(code + FIT_AND_SCORE).findings
    assert "7 of 30 test rows" in finding.message
    assert "`test_set`" in finding.message


FILES = """
from pathlib import Path
for directory, rows in {"first": X[:90], "second": CHOICE}.items():
    Path(directory).mkdir(exist_ok=True)
    for index, row in enumerate(rows): np.save(f"{directory}/{index}.npy", row.numpy())
class Files(Dataset):
    def __init__(self, root, count): self.root, self.names = root, [f"{index}.npy" for index in range(count)]
    def __len__(self): return len(self.names)
    def __getitem__(self, index): return torch.tensor(np.load(Path(self.root, self.names[index]))), index % 2
train_set, test_set = Files("first", 90), Files("second", 30)"""


def test_files_are_compared_by_path_and_content():
    assert_twins(FILES + FIT_AND_SCORE, "X[75:105]", "X[90:]", "HO402")


UNKNOWN_ROWS = {
    "offset into a shared array": """
class Part(Dataset):
    def __init__(self, start, count): self.features, self.start, self.count = X, start, count
    def __len__(self): return self.count
    def __getitem__(self, index): return self.features[self.start + index], 0
train_set, test_set = Part(0, 90), Part(90, 30)""" + FIT_AND_SCORE,
    "keys of a lookup table": """
class Pairs(Dataset):
    def __init__(self, keys): self.table, self.keys = X, keys
    def __len__(self): return len(self.keys)
    def __getitem__(self, index): return self.table[self.keys[index]], index % 2
train_set, test_set = Pairs(torch.randint(120, (90,))), Pairs(torch.randint(120, (40,)))""" + FIT_AND_SCORE,
    "a flag chooses the array": """
class Either(Dataset):
    def __init__(self, flag): self.first, self.second, self.flag = X[:60], X[60:], flag
    def __len__(self): return 60
    def __getitem__(self, index): return (self.first if self.flag else self.second)[index], 0
train_set, test_set = Either(True), Either(False)""" + FIT_AND_SCORE,
    "a mask selects the loss": """
model, X_test = build(), X[90:]
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(2):
    optimizer.zero_grad(); criterion(model(X)[torch.arange(90)], y[:90]).backward(); optimizer.step()
with torch.no_grad(): model(X_test)""",
    "few distinct rows without indices": """
X = (X > 0).float()
X_train, X_test = X[:90].clone(), X[90:].clone()
model = train(build(), [(X_train[rows], y[rows]) for rows in torch.arange(90).split(16)])
with torch.no_grad(): model(X_test)""",
    "two loaders advance together": SPLIT + """
model = build()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for (inputs, labels), _ in zip(DataLoader(train_set, 10), DataLoader(test_set, 10)):
    optimizer.zero_grad(); criterion(model(inputs * 2), labels).backward(); optimizer.step()
score(model, DataLoader(test_set, 16))""",
    "weights from elsewhere": SPLIT + "score(build(), DataLoader(test_set, 16))",
}  # fmt: skip


@pytest.mark.parametrize("name", UNKNOWN_ROWS)
def test_unknown_rows_are_unverified(name):
    assert get_outcome(audit_network(UNKNOWN_ROWS[name])) == "unverified"


def test_predictions_for_all_rows_and_a_training_score_are_no_leak():
    code = "model = train(build(), DataLoader(train_set, 16))\nfor rows in (train_set, test_set, data): score(model, DataLoader(rows, 16))"
    assert get_outcome(audit_network(SPLIT + code)) == "verified"


@pytest.mark.parametrize("order", ["X_test, X_train", "X_train, X_test"])
@pytest.mark.parametrize("mode", ["torch.no_grad()", "torch.enable_grad()"])
def test_one_line_scores_the_training_rows_and_the_test_rows(order, mode):
    code = f"""
X_train, X_test = X[:CHOICE], X[90:]
model = train(build(), [(X_train, y[:len(X_train)])])
with {mode}:
    for features in ({order}): model(features)"""
    assert_twins(code, "100", "90", "HO201")


def test_loss_estimate_on_random_training_batches_is_no_leak():
    code = """
def draw_batch():
    rows = torch.randint(120, (16,))
    return X[rows], y[rows]
model = train(build(), [draw_batch() for _ in range(4)])
with torch.no_grad():
    for _ in range(4): model(draw_batch()[0])"""
    assert not audit_network(code).findings


def test_pseudo_labelled_rows_are_not_evaluated_by_a_prediction():
    code = """
test_set = TensorDataset(X[90:])
model = train(build(), DataLoader(data, 16))
with torch.no_grad(): submission = [model(inputs) for inputs, in DataLoader(test_set, 16)]"""
    assert not audit_network(code).findings


def test_later_epochs_keep_a_batch_from_another_loader():
    code = """
model = build()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
train(model, DataLoader(train_set, 16), optimizer)
for index, batch in enumerate(DataLoader(train_set, 16)):
    train(model, [batch], optimizer, 1)
    if index == 2: train(model, DataLoader(CHOICE, 30), optimizer, 1)
score(model, DataLoader(test_set, 16))"""
    assert_twins(SPLIT + code, "test_set", "train_set", "HO201")


@pytest.mark.parametrize(("scored", "is_held_out"), [("test_mask", True), ("train_mask", False)])
def test_masks_that_divide_the_outputs_are_a_split(scored, is_held_out):
    code = f"""
features, labels = torch.randn(200, 6), torch.randint(0, 2, (200,))
train_mask = torch.rand(200) < 0.7
test_mask = ~train_mask
model = torch.nn.Linear(6, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(2):
    optimizer.zero_grad(); criterion(model(features)[train_mask], labels[train_mask]).backward(); optimizer.step()
print((model(features).argmax(1)[{scored}] == labels[{scored}]).float().mean())"""
    assert (get_outcome(audit_network(code, source=True)) == "verified") is is_held_out
