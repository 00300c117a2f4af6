from textwrap import dedent

import pytest
from run_support import audit_text

TORCH_PRELUDE = """\
import copy, numpy as np, torch
from torch import nn
from torch.utils.data import (
    ConcatDataset, DataLoader, Dataset, IterableDataset, Subset, SubsetRandomSampler, TensorDataset, random_split,
)
from sklearn.model_selection import KFold, train_test_split
torch.manual_seed(0)
X = torch.randn(120, 6)
y = (X[:, 0] + torch.randn(120) > 0).long()
data = TensorDataset(X, y)
criterion = nn.CrossEntropyLoss()
def build():
    return nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 2))
def train(model, loader, optimizer=None, epochs=2):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(epochs):
        for inputs, labels in loader:
            loss = criterion(model(inputs * 1), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    return model
def score(model, loader):
    with torch.no_grad():
        return sum((model(inputs * 1).argmax(1) == labels).sum().item() for inputs, labels in loader)
"""


def audit_network(code, prelude=TORCH_PRELUDE, source=False, **settings):
    """Without `source`, the findings are those of the run alone."""
    pytest.importorskip("torch")
    report = audit_text(prelude + dedent(code), source, **settings)
    assert not report.problems
    return report


def get_outcome(report):
    """Return the codes of the findings, or else the verdict that all evaluations share."""
    codes = {finding.code for finding in report.findings}
    return " ".join(sorted(codes or {verdict.status for verdict in report.verdicts}))


def assert_twins(code, leaky, clean, expected, prelude=TORCH_PRELUDE):
    """`code` has `expected` with `leaky` in place of `CHOICE`, and is verified with `clean`."""
    outcomes = [get_outcome(audit_network(code.replace("CHOICE", one), prelude)) for one in (leaky, clean)]
    assert outcomes == [expected, "verified"]
