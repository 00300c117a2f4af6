import sys

from sklearn.datasets import make_classification
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.tree import DecisionTreeClassifier

depth = int(sys.argv[1]) if sys.argv[1:] else 4  # run again and again, with other depths
X, y = make_classification(n_samples=2000, flip_y=0.2, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

model = DecisionTreeClassifier(max_depth=depth, random_state=0)
print("accuracy", cross_val_score(model, X_train, y_train).mean())
