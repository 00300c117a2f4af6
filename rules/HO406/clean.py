from sklearn.datasets import load_wine
from sklearn.model_selection import KFold, cross_val_score
from sklearn.tree import DecisionTreeClassifier

X, y = load_wine(return_X_y=True)
model = DecisionTreeClassifier(random_state=0)

scores = cross_val_score(model, X, y, cv=KFold(shuffle=True, random_state=0))
print("accuracy", scores.mean(), "spread", scores.std())
