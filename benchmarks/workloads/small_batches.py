"""A small MLP with 6,000 optimizer steps: the worst case for per-step hooks."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split

torch.manual_seed(0)
features = torch.randn(24_000, 32)
train_set, test_set = random_split(TensorDataset(features, (features[:, 0] > 0).long()), [0.8, 0.2])
model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2))
optimizer = torch.optim.Adam(model.parameters())
for _ in range(10):
    for inputs, labels in DataLoader(train_set, batch_size=32, shuffle=True):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
with torch.no_grad():
    correct_count = sum(
        (model(inputs).argmax(1) == labels).sum().item() for inputs, labels in DataLoader(test_set, 256)
    )
print(correct_count / len(test_set))
