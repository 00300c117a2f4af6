import numpy as np
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split

X, y = make_classification(n_samples=2000, flip_y=0.2, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

X_fit, X_val, y_fit, y_val = train_test_split(X_train, y_train, random_state=0)
model = LogisticRegression().fit(X_fit, y_fit)
chances = model.predict_proba(X_val)[:, 1]
thresholds = np.linspace(0.1, 0.9, 17)
scores = [f1_score(y_val, chances >= threshold) for threshold in thresholds]
best = thresholds[np.argmax(scores)]

print("F1", f1_score(y_test, model.predict_proba(X_test)[:, 1] >= best))
