"""Weights keep their history through folds, copies and checkpoints."""

import pytest
from network_support import assert_twins, audit_network, get_outcome

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("audit_environment")]

FOLDS = """
model = build()
initial_state, aliased_state, backbone = copy.deepcopy(model.state_dict()), model.state_dict(), nn.Linear(6, 8)
shared_optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for first, second in KFold(3, shuffle=True, random_state=0).split(data):
    optimizer = None
    CHOICE
    score(train(model, DataLoader(Subset(data, first), 16), optimizer), DataLoader(Subset(data, second), 16))
"""
RESET = "[layer.reset_parameters() for layer in model[::2]]"
KEEP_OPTIMIZER = "; optimizer = shared_optimizer"


@pytest.mark.parametrize(
    ("leaky", "clean"),
    [
        ("pass", "model = build()"),
        ("model.load_state_dict(aliased_state)", "model.load_state_dict(initial_state)"),
        ("model[2].reset_parameters()", RESET),
        (
            "pass" + KEEP_OPTIMIZER,
            "[weights.data.normal_() for weights in model.parameters()]" + KEEP_OPTIMIZER,
        ),
        ("model = copy.deepcopy(model)", "torch.manual_seed(1); model = build()"),
        (
            "model = nn.Sequential(backbone, nn.Linear(8, 2))",
            "model = nn.Sequential(copy.deepcopy(backbone), nn.Linear(8, 2))",
        ),
    ],
)
def test_folds_share_weights(leaky, clean):
    assert_twins(FOLDS, leaky, clean, "HO203")


@pytest.mark.parametrize(
    "copy_statement",
    [
        "restored = copy.deepcopy(model)",
        "torch.save(model.state_dict(), 'model.pt'); restored = build(); restored.load_state_dict(torch.load('model.pt'))",
        "torch.save(model, 'model.pt'); restored = torch.load('model.pt', weights_only=False)",
    ],
)
def test_copy_has_the_history_at_the_time_of_the_copy(copy_statement):
    code = f"""
train_set, test_set = random_split(data, [90, 30])
model = train(build(), DataLoader(CHOICE, 16))
{copy_statement}
train(model, DataLoader(data, 16))
score(restored, DataLoader(test_set, 16))
"""
    assert_twins(code, "data", "train_set", "HO201")


def test_autoencoder_on_all_rows_is_not_an_overlap():
    code = """
train_set, test_set = random_split(data, [90, 30])
encoder = nn.Linear(6, 8)
autoencoder = nn.Sequential(encoder, nn.Linear(8, 6))
optimizer = torch.optim.SGD(autoencoder.parameters(), lr=0.1)
for inputs, _ in DataLoader(data, 16):
    optimizer.zero_grad(); nn.functional.mse_loss(autoencoder(inputs), inputs).backward(); optimizer.step()
score(train(nn.Sequential(encoder, nn.Linear(8, 2)), DataLoader(train_set, 16)), DataLoader(test_set, 16))
"""
    assert get_outcome(audit_network(code)) == "verified"


def test_ledger_charges_each_network_once():
    code = """
train_set, test_set = random_split(data, [90, 30])
model = build()
score(train(model, DataLoader(train_set, 16), torch.optim.SGD(model.parameters(), lr=RATE)), DataLoader(test_set, 16))
"""
    outcomes = [
        get_outcome(audit_network(code.replace("RATE", rate), test_budget=1))
        for rate in ("0.1", "0.1", "0.2")
    ]
    assert outcomes == ["verified", "verified", "HO306"]


@pytest.mark.parametrize(("trained", "expected"), [("data", ["HO201"]), ("train_set", [])])
def test_source_and_run_agree_on_one_finding_and_one_evaluation(trained, expected):
    code = f"""
train_set, test_set = random_split(data, [90, 30])
model = train(build(), DataLoader({trained}, 16))
correct_count = 0
with torch.no_grad():
    for inputs, labels in DataLoader(test_set, 16):
        logits = model(inputs)
        correct_count += (logits.argmax(1) == labels).sum().item()
print(correct_count / len(test_set))
"""
    report = audit_network(code, source=True)
    assert [finding.code for finding in report.findings] == expected
    assert [verdict.status for verdict in report.verdicts] == ["leaking" if expected else "verified"]


def test_classifier_with_as_many_classes_as_features_is_no_autoencoder():
    code = """
train_set, test_set = random_split(data, [90, 30])
score(train(nn.Linear(6, 6), DataLoader(CHOICE, 16)), DataLoader(test_set, 16))
"""
    assert_twins(code, "data", "train_set", "HO201")


def test_class_around_a_network_is_observed_through_the_network():
    code = """
        from sklearn.metrics import accuracy_score
        class Classifier:
            def fit(self, X, y):
                self.network = train(build(), [(X[:90], y[:90])])
            def predict(self, X):
                with torch.no_grad():
                    return self.network(X).argmax(1)
        classifier = Classifier()
        classifier.fit(X, y)
        X_test = X[90:]
        accuracy_score(y[90:], classifier.predict(X_test))
    """
    assert get_outcome(audit_network(code, source=True)) == "verified"
