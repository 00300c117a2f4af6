import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

rng = np.random.default_rng(0)
loans = pd.DataFrame({"income": rng.normal(50, 10, 1000), "amount": rng.normal(20, 5, 1000)})
defaulted = loans["amount"] / loans["income"] + rng.normal(0, 0.2, 1000) > 0.6
loans["recovered"] = np.where(defaulted, rng.uniform(1, 10, 1000), 0)

X = loans[["income", "amount"]]
X_train, X_test, y_train, y_test = train_test_split(X, defaulted, random_state=0)

model = DecisionTreeClassifier(random_state=0).fit(X_train, y_train)
print("accuracy", model.score(X_test, y_test))
