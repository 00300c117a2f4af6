from sklearn.datasets import make_classification
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.tree import DecisionTreeClassifier

X, y = make_classification(n_samples=2000, flip_y=0.2, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

for depth in [2, 4, 8]:
    tree = DecisionTreeClassifier(max_depth=depth, random_state=0)
    print(depth, cross_val_score(tree, X_train, y_train).mean())

model = DecisionTreeClassifier(max_depth=4, random_state=0).fit(X_train, y_train)
print("accuracy", model.score(X_test, y_test))
