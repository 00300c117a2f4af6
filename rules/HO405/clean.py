from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

X, y = load_digits(return_X_y=True)
X, y = X[y.argsort()], y[y.argsort()]  # sorted by class

X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

model = DecisionTreeClassifier(random_state=0).fit(X_train, y_train)
print("accuracy", model.score(X_test, y_test))
