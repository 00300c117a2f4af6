"""A run applies the detectors of `heldout data` to samples."""

import pytest
from run_support import audit_text

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("audit_environment")]

IMPORTS = """
import numpy as np, pandas as pd
from data_support import make_image, make_table, make_texts
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
rng = np.random.default_rng(0)
"""


def audit_program(text):
    report = audit_text(IMPORTS + text)
    assert not report.problems
    return report.findings


def test_a_large_table_is_sampled_and_the_leak_is_priced():
    program = """
train, test = rng.normal(size=(30_000, 8)), rng.normal(size=(10_000, 8))
{}
Ridge().fit(train, train.sum(axis=1)).score(test, test.sum(axis=1) + rng.normal(size=10_000))
"""
    [finding] = audit_program(program.format("test[:500] = train[:500] + rng.normal(0, 0.005, (500, 8))"))
    assert finding.code == "HO407" and "of 4,000 sampled rows" in finding.message
    assert any("`heldout data` compares all" in detail for detail in finding.details)
    assert finding.cost.honest is not None
    assert not audit_program(program.format(""))


def test_altered_texts_are_found():
    program = """
train, test = make_texts(200, 0), make_texts(100, 1)
{}
model = make_pipeline(CountVectorizer(), Ridge()).fit(train, rng.random(200))
model.score(test, rng.random(100))
"""
    [finding] = audit_program(program.format("test[:5] = [text.upper() + '!' for text in train[:5]]"))
    assert finding.code == "HO407" and finding.message.startswith("5 of 100 rows")
    assert not audit_program(program.format(""))


def test_flipped_images_are_found():
    [finding] = audit_program("""
images = np.array([make_image(seed, (24, 24)) for seed in range(90)])
test = np.concatenate([images[:5, :, ::-1], images[60:]])
flatten = FunctionTransformer(lambda batch: batch.reshape(len(batch), -1) / 255)
make_pipeline(flatten, Ridge()).fit(images[:60], rng.random(60)).score(test, rng.random(35))
""")
    assert finding.code == "HO407" and finding.message.startswith("5 of 35 rows")


@pytest.mark.parametrize(("columns", "expected"), [('"age", "paid"', [("6",)]), ('"age", "height"', [])])
def test_a_proxy_counts_only_if_the_pipeline_uses_it(columns, expected):
    """The source is hidden, so the column is given by position: its name could be a data value."""
    findings = audit_program(f"""
rows = make_table(400, 0)
labels = rows.pop("label")
rows["paid"] = labels * rows["income"]
model = make_pipeline(make_column_transformer((StandardScaler(), [{columns}])), Ridge())
model.fit(rows[:300], labels[:300]).score(rows[300:], labels[300:])
""")
    assert [finding.columns for finding in findings] == expected
