"""Are the honest scores right? Leaks whose true score is known, each simulated over many seeds.

python benchmarks/cost_accuracy.py [SEEDS]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np
from sklearn.metrics import accuracy_score
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

import heldout

NOISE = """
import sys
import numpy as np
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

seed = int(sys.argv[1])
X = np.random.default_rng(seed).normal(size=(200, 5000))
y = np.arange(200) % 2
X = SelectKBest(k=50).fit_transform(X, y)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=seed)
print(LogisticRegression().fit(X_train, y_train).score(X_test, y_test))
"""


def features_selected_from_noise(seed):
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "noise.py").write_text(NOISE)
        command = sys.executable, "-m", "heldout", "measure", "--output-format", "json", "noise.py", str(seed)
        report = subprocess.run(command, cwd=directory, capture_output=True, text=True).stderr
    return json.loads(report[report.index("{") :])["findings"][0]["cost"], 0.5


def best_of_200_useless_models(seed):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(600, 20)), random.integers(2, size=600)
    with heldout.audit() as audit:
        X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=200, random_state=seed)
        for number in range(200):
            tree = DecisionTreeClassifier(max_features=1, max_depth=4 + number % 9, random_state=number)
            accuracy_score(y_test, tree.fit(X_train, y_train).predict(X_test))
    return audit.findings[0].cost._asdict(), 0.5


def duplicated_rows(seed):
    random = np.random.default_rng(seed)

    def draw(rows):
        X = random.normal(size=(rows, 6))
        return X, (X[:, 0] + random.normal(size=rows) > 0).astype(int)

    X, y = draw(1000)
    twice = np.append(np.arange(1000), np.arange(500))
    with heldout.audit() as audit:
        X_train, X_test, y_train, y_test = train_test_split(X[twice], y[twice], random_state=seed)
        tree = DecisionTreeClassifier(random_state=0).fit(X_train, y_train)
        tree.score(X_test, y_test)
    return audit.findings[0].cost._asdict(), tree.score(*draw(50_000))


def main():
    seeds = int(sys.argv[1]) if sys.argv[1:] else 100
    print(
        "| leak | reported | honest | true | interval holds the truth | called noise |\n|---|---|---|---|---|---|"
    )
    for leak in (duplicated_rows, best_of_200_useless_models, features_selected_from_noise):
        costs, truths = zip(*map(leak, range(seeds)), strict=True)
        means = [fmean(cost[name] for cost in costs) for name in ("reported", "honest")] + [fmean(truths)]
        held = fmean(
            c["interval"][0] <= truth <= c["interval"][1] for c, truth in zip(costs, truths, strict=True)
        )
        noise = fmean(cost["within_noise"] for cost in costs)
        cells = (
            leak.__name__.replace("_", " "),
            *(f"{mean:.3f}" for mean in means),
            f"{held:.0%}",
            f"{noise:.0%}",
        )
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
