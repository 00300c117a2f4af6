"""A small CNN on a custom Dataset with random augmentation."""

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, Subset


class ImageDataset(Dataset):
    def __init__(self, images, labels, augment):
        self.images, self.labels, self.augment = images, labels, augment

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        image = self.images[index]
        return image + 0.1 * torch.randn_like(image) if self.augment else image, self.labels[index]


torch.manual_seed(0)
images = torch.randn(6_000, 3, 32, 32)
labels = (images.mean((1, 2, 3)) > 0).long()
indices = torch.randperm(len(images)).tolist()
train_set = Subset(ImageDataset(images, labels, augment=True), indices[:5_000])
test_set = Subset(ImageDataset(images, labels, augment=False), indices[5_000:])
model = nn.Sequential(
    nn.Conv2d(3, 16, 3),
    nn.ReLU(),
    nn.MaxPool2d(2),
    nn.Conv2d(16, 32, 3),
    nn.ReLU(),
    nn.AdaptiveAvgPool2d(1),
    nn.Flatten(),
    nn.Linear(32, 2),
)
optimizer = torch.optim.Adam(model.parameters())
for _ in range(3):
    for inputs, targets in DataLoader(train_set, batch_size=64, shuffle=True):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), targets).backward()
        optimizer.step()
with torch.no_grad():
    correct_count = sum(
        (model(inputs).argmax(1) == targets).sum().item() for inputs, targets in DataLoader(test_set, 256)
    )
print(correct_count / len(test_set))
