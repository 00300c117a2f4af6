from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier

X, y = make_classification(n_samples=2000, flip_y=0.2, random_state=0)

model = DecisionTreeClassifier(random_state=0).fit(X, y)  # expect: HO204
print("accuracy", model.score(X, y))
