from sklearn.datasets import make_classification
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import KFold

X, y = make_classification(n_samples=2000, flip_y=0.2, random_state=0)

for train, test in KFold(shuffle=True, random_state=0).split(X):
    model = SGDClassifier(random_state=0)
    model.partial_fit(X[train], y[train], classes=[0, 1])
    print("accuracy", model.score(X[test], y[test]))
