"""A column transformer and boosted trees on 200,000 rows of numbers and strings."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

rng = np.random.default_rng(0)
n = 200_000
numbers = [f"n{i}" for i in range(16)]
words = [f"w{i}" for i in range(4)]
frame = pd.DataFrame(rng.normal(size=(n, 16)), columns=numbers)
for name in words:
    frame[name] = rng.choice([f"{name}_{i}" for i in range(30)], n)
y = frame["n0"] + rng.normal(size=n) > 0
X_train, X_test, y_train, y_test = train_test_split(frame, y, random_state=0)
model = make_pipeline(
    make_column_transformer((StandardScaler(), numbers), (OrdinalEncoder(), words)),
    HistGradientBoostingClassifier(max_iter=40, random_state=0),
)
print(model.fit(X_train, y_train).score(X_test, y_test))
