from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

X, y = make_classification(n_samples=2000, flip_y=0.2, random_state=0)

search = GridSearchCV(DecisionTreeClassifier(random_state=0), {"max_depth": [2, 4, 8]})
search.fit(X, y)  # expect: HO305
print("accuracy", search.best_score_)
