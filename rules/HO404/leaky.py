import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split

df = pd.DataFrame({"sales": np.random.default_rng(0).normal(size=800).cumsum()})
df["yesterday"] = df["sales"].shift(1)
df = df.dropna()
X, y = df[["yesterday"]], df["sales"]

X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)  # expect: HO404

model = Ridge().fit(X_train, y_train)
print("R2", model.score(X_test, y_test))
