"""HO402 tells copied rows from rows that repeat by chance."""

import numpy as np
import pytest
from run_support import audit_text

pytestmark = pytest.mark.usefixtures("audit_environment")


def passengers(rng, n):
    """One-hot groups, sums, bins and a logarithm, as in a prepared Titanic table."""
    deck, woman = rng.choice(3, n, p=[0.24, 0.21, 0.55]), rng.random(n) < 0.35
    age = np.where(rng.random(n) < 0.2, 28, rng.normal(38 - 6 * deck, 13).clip(1, 80).round())
    siblings, parents = rng.poisson(0.35, (2, n))
    family = siblings + parents + 1
    fare = np.array([60, 15, 7.9])[deck] * (1 + rng.zipf(1.6, n) % 40 * 0.0317) * family
    title = np.eye(4)[np.where(woman, age < 25, 2 + (age < 13))]
    derived = age // 16, age * deck, family, family == 1, np.log(fare), fare / family
    return np.column_stack([np.eye(3)[deck], woman, ~woman, title, age, siblings, parents, fare, *derived])


def answers(rng, n):
    return (3 + 1.2 * rng.normal(size=(n, 1)) + 0.3 * rng.normal(size=(n, 20))).round().clip(1, 5)


def shops(rng, n):
    """Each sale has only the measurements of its shop."""
    return rng.normal(size=(n // 2, 5))[rng.integers(0, n // 2, n)]


def comments(rng, n, longest=25):
    return np.array(
        [" ".join(map("word{}".format, rng.zipf(1.5, k) % 300)) for k in rng.integers(1, longest, n)]
    )


def phrases(rng, n):
    return comments(rng, n, longest=5)


def findings(rows, labels):
    np.savez("data.npz", rows=rows, labels=labels)
    report = audit_text("""
import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
with np.load("data.npz") as data:
    a, b, p, q = train_test_split(data["rows"], data["labels"], random_state=0)
make_pipeline(*[CountVectorizer()] * (a.ndim == 1), Ridge()).fit(a, p).score(b, q)
""")
    assert report.evaluations and not report.problems
    return [
        finding.code for finding in report.findings if finding.code != "HO408"
    ]  # the labels here are proxies


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("make", [passengers, answers, comments, phrases])
def test_dependent_columns_and_short_texts_repeat_by_chance(make, seed):
    rows = make(np.random.default_rng(seed), 1500)
    # The label follows from the row, so that it cannot give chance away.
    labels = np.char.str_len(rows) % 2 if rows.ndim == 1 else rows[:, -1] > np.median(rows[:, -1])
    assert findings(rows, labels) == []
    again = np.arange(2400) % 1500
    assert findings(rows[again], labels[again]) == ["HO402"]


def test_equal_rows_with_labels_of_their_own_are_no_copies():
    rng = np.random.default_rng(0)
    rows = shops(rng, 1000)
    assert findings(rows, rows[:, 0] + rng.normal(size=1000) > 0) == []
    assert findings(rows, rows[:, 0] > 0) == ["HO402"]


def test_a_few_copies_among_measurements_are_found():
    rows = np.random.default_rng(0).normal(size=(1000, 6)).round(2)
    again = np.arange(1040) % 1000
    assert findings(rows[again], rows[again, 0] > 0) == ["HO402"]


def test_partitions_that_were_deduplicated_separately():
    assert not audit_text("""
import numpy as np
from sklearn.linear_model import Ridge
a, b = (np.unique(np.random.default_rng(n).integers(0, 4, (n, 5)), axis=0) for n in (1500, 500))
whole = np.vstack([a, b])
Ridge().fit(whole[: len(a)], a.sum(axis=1)).score(whole[len(a) :], b.sum(axis=1))
""").findings
