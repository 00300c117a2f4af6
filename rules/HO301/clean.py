from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

X, y = make_classification(n_samples=2000, flip_y=0.2, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

X_fit, X_val, y_fit, y_val = train_test_split(X_train, y_train, random_state=0)
best_score, best_k = 0, 1
for k in range(1, 20, 2):
    score = KNeighborsClassifier(k).fit(X_fit, y_fit).score(X_val, y_val)
    if score > best_score:
        best_score, best_k = score, k

model = KNeighborsClassifier(best_k).fit(X_train, y_train)
print("accuracy", model.score(X_test, y_test))
