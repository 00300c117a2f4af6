"""Generated programs with a known answer, audited with the source hidden."""

import random

import pytest
from run_support import IMPORTS, audit_text

pytestmark = pytest.mark.usefixtures("audit_environment")

DATA = {
    "measurements": "rng.normal(size=(n, width))",
    "rounded": "rng.normal(size=(n, width)).round(1)",
    "yes and no": "rng.integers(0, 2, (n, width)) * 1.0",
    "ratings": "rng.integers(0, 5, (n, width)) * 1.0",
    "rare counts": "rng.poisson(0.15, (n, width * 3)) * 1.0",
    "one-hot": "np.eye(width * 4)[rng.integers(0, width * 4, n)]",
    "functions of one integer": "rng.integers(0, n // 3, (n, 1)) ** np.arange(1.0, 3)",
    "many functions of one integer": "rng.integers(0, n // 3, (n, 1)) ** np.linspace(1, 3, width)",
    "remainders of one integer": "rng.integers(0, n, (n, 1)) % rng.integers(5, n, width) * 1.0",
    "one-hot groups": "np.eye(4)[rng.integers(0, 4, (n, width))].reshape(n, -1)",
    "answers that go together": "(rng.normal(size=(n, 1)) + rng.normal(0, 0.3, (n, 2 * width))).round()",
    "counts that go together": "rng.poisson(rng.gamma(0.5, 1, (n, 1)), (n, width)) * 1.0",
}
SPLITS = {
    "function": "a, b, p, q = train_test_split(data, y, random_state=seed)",
    "slices": "a, b, p, q = data[:cut], data[cut:], y[:cut], y[cut:]",
    "positions": "a, b, p, q = take(order[:cut]), take(order[cut:]), y[order[:cut]], y[order[cut:]]",
    "mask": "mask = order < cut; a, b, p, q = data[mask], data[~mask], y[mask], y[~mask]",
    "splitter": "i, j = next(KFold(3, shuffle=True, random_state=seed).split(data)); a, b, p, q = take(i), take(j), y[i], y[j]",
}
PREPARATIONS = (
    "pass",
    "a, b = np.array(a), np.array(b)",
    "a, b = a.astype('float32'), b.astype('float32')",
    "a, b = a / 255, b / 255",
    "a, b = pd.DataFrame(np.array(a)), pd.DataFrame(np.array(b))",
    "scaler = StandardScaler().fit(a); a, b = scaler.transform(a), scaler.transform(b)",
    "scaler = StandardScaler().fit(a); a, b = scaler.transform(a)[::-1], scaler.transform(b)[::-1].copy()",
    "a, b = np.array(a)[:, 1:], np.array(b)[:, 1:]",
)


def generate_program(seed, data, split, last_line):
    choose = random.Random(seed).choice
    return f"""{IMPORTS}
seed, n, width = {seed}, {choose([60, 150, 400, 2000])}, {choose([2, 3, 6, 12])}
rng = np.random.default_rng(seed)
data, y = {choose(["np.asarray", "pd.DataFrame"])}({data}), rng.integers(0, 2, n)
take, order, cut = lambda at: getattr(data, "iloc", data)[at], rng.permutation(n), n * 3 // 4
{choose(["pass", "StandardScaler().fit_transform(data)", "Ridge().fit(data, y)"])}
{split}
{choose(PREPARATIONS)}
{last_line}
"""


@pytest.mark.parametrize("split", SPLITS.values(), ids=SPLITS)
@pytest.mark.parametrize("data", DATA.values(), ids=DATA)
def test_a_correct_program_has_no_finding(data, split, seeds=range(6)):
    for seed in seeds:
        text = generate_program(seed + 100 * len(data + split), data, split, "Ridge().fit(a, p).score(b, q)")
        report = audit_text(text)
        assert not report.findings and not report.problems, text


@pytest.mark.parametrize("split", SPLITS.values(), ids=SPLITS)
def test_held_out_rows_among_the_training_rows_are_counted(split, seeds=range(12)):
    leak = "Ridge().fit(np.vstack([a, np.array(b)[:12]]), np.append(p, q[:12])).score(b, q)"
    for seed in seeds:
        text = generate_program(seed, DATA["measurements"], split, leak)
        messages = [finding.message for finding in audit_text(text).findings]
        assert len(messages) == 1 and "12 of " in messages[0], text
