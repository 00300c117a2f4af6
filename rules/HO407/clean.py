import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

X, y = load_breast_cancer(return_X_y=True)
exports = [X[:450], X[450:].round(2)]  # the second export has fewer decimals

X, y = np.vstack(exports), np.append(y[:450], y[450:])
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

model = DecisionTreeClassifier(random_state=0).fit(X_train, y_train)
print("accuracy", model.score(X_test, y_test))
