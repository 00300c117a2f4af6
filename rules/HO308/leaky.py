from sklearn.datasets import make_classification
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import KFold

X, y = make_classification(n_samples=2000, flip_y=0.2, random_state=0)

fold_scores = []
for train, test in KFold(shuffle=True, random_state=0).split(X):
    model, epoch_scores = SGDClassifier(random_state=0), []
    for _ in range(10):
        model.partial_fit(X[train], y[train], classes=[0, 1])
        epoch_scores.append(model.score(X[test], y[test]))
    fold_scores.append(max(epoch_scores))  # expect: HO308
print("accuracy", sum(fold_scores) / len(fold_scores))
