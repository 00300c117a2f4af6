"""Libraries that run the training loop themselves, with the program's source hidden."""

import pytest
from network_support import assert_twins

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("audit_environment")]

LIGHTNING = """
import lightning
class Classifier(lightning.LightningModule):
    def __init__(self): super().__init__(); self.network = build()
    def training_step(self, batch, index): return criterion(self.network(batch[0]), batch[1])
    def validation_step(self, batch, index): self.log("val_loss", self.training_step(batch, index))
    def test_step(self, batch, index): self.log("test_loss", self.training_step(batch, index))
    def configure_optimizers(self): return torch.optim.SGD(self.parameters(), lr=0.1)
train_set, val_set, test_set = random_split(data, [60, 30, 30])
trained, monitored = CHOICE
checkpoint = lightning.pytorch.callbacks.ModelCheckpoint(monitor="val_loss")
trainer = lightning.Trainer(max_epochs=2, callbacks=[checkpoint], logger=False, enable_progress_bar=False, accelerator="cpu")
trainer.fit(Classifier(), DataLoader(trained, 30), DataLoader(monitored, 30))
trainer.test(dataloaders=DataLoader(test_set, 30), ckpt_path="best")
"""


@pytest.mark.parametrize(("leaky", "code"), [("data, val_set", "HO201"), ("train_set, test_set", "HO302")])
def test_lightning(leaky, code):
    pytest.importorskip("lightning")
    assert_twins(LIGHTNING, leaky, "train_set, val_set", code)


DATASETS = """
import datasets
rows = datasets.Dataset.from_dict({"inputs": X.tolist(), "labels": y.tolist()})
def load(part): return DataLoader(part.with_format("torch"), 16, collate_fn=lambda items: torch.utils.data.default_collate([tuple(item.values()) for item in items]))
def add_noise(item): return {"inputs": [value + 0.01 for value in item["inputs"]]}
"""
DATASET_TWINS = {
    "ranges after a shuffle and a map": (
        "rows = rows.shuffle(seed=0).map(add_noise)\ntrain_set, test_set = rows.select(range(CHOICE)), rows.skip(90)",
        "100", "90", "HO201",
    ),
    "two splits": (
        "train_set = rows.train_test_split(0.25, seed=0)['train'].filter(lambda item: item['inputs'][1] < 1)\n"
        "test_set = rows.train_test_split(0.25, seed=CHOICE)['test'].map(add_noise)",
        "1", "0", "HO201",
    ),
    "augmentation": (
        "def augment(part): return datasets.concatenate_datasets([part, part.shuffle(seed=0).map(add_noise)])\n"
        "before, after = CHOICE\ntrain_set, test_set = before(rows).train_test_split(0.25, seed=0).values()\ntrain_set = after(train_set)",
        "augment, lambda part: part", "lambda part: part, augment", "HO202",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", DATASET_TWINS)
def test_datasets(name):
    pytest.importorskip("datasets")
    code, *arguments = DATASET_TWINS[name]
    assert_twins(DATASETS + code + "\nscore(train(build(), load(train_set)), load(test_set))", *arguments)


TRAINER = """
from transformers import Trainer, TrainingArguments
class Classifier(nn.Module):
    def __init__(self): super().__init__(); self.network = build()
    def forward(self, inputs, labels): return {"loss": criterion(self.network(inputs), labels)}
splits = rows.train_test_split(0.25, seed=0)
inner_splits = splits["train"].train_test_split(0.25, seed=0)
arguments = TrainingArguments(
    "output", num_train_epochs=2, per_device_train_batch_size=32, eval_strategy="epoch", save_strategy="epoch",
    load_best_model_at_end=True, report_to="none", disable_tqdm=True, use_cpu=True,
)
trainer = Trainer(Classifier(), arguments, train_dataset=inner_splits["train"], eval_dataset=CHOICE["test"])
trainer.train()
trainer.evaluate(splits["test"])
"""


def test_hugging_face_trainer():
    pytest.importorskip("datasets")
    pytest.importorskip("transformers")
    assert_twins(DATASETS + TRAINER, "splits", "inner_splits", "HO302")


SKORCH = """
from skorch import NeuralNetClassifier
from sklearn.metrics import accuracy_score
net = NeuralNetClassifier(build(), criterion=nn.CrossEntropyLoss, max_epochs=1, verbose=0, train_split=None)
train_set, test_set = random_split(data, [90, 30])
X_train, X_test, y_train, y_test = train_test_split(X.numpy(), y.numpy())
"""


@pytest.mark.parametrize(
    ("code", "leaky", "clean"),
    [
        ("net.fit(CHOICE).score(X_test, y_test)", "X.numpy(), y.numpy()", "X_train, y_train"),
        ("accuracy_score(y[test_set.indices], net.fit(CHOICE, None).predict(test_set))", "data", "train_set"),
    ],
)
def test_skorch(code, leaky, clean):
    pytest.importorskip("skorch")
    assert_twins(SKORCH + code, leaky, clean, "HO201")
