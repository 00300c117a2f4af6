import numpy as np
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

rng = np.random.default_rng(0)
patient = np.repeat(np.arange(100), 8)
X = rng.normal(size=(100, 5))[patient] + rng.normal(scale=0.1, size=(800, 5))
y = rng.integers(0, 2, 100)[patient]

folds = KFold(shuffle=True, random_state=0)
scores = cross_val_score(KNeighborsClassifier(), X, y, groups=patient, cv=folds)  # expect: HO403 runtime

print("accuracy", scores.mean())
