from sklearn.datasets import make_classification
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

X, y = make_classification(n_samples=2000, flip_y=0.2, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

model = SGDClassifier(loss="log_loss", random_state=0)
lowest = float("inf")
for _ in range(50):
    model.partial_fit(X_train, y_train, classes=[0, 1])
    loss = log_loss(y_test, model.predict_proba(X_test))
    if loss > lowest:  # expect: HO302
        break
    lowest = loss

print("accuracy", model.score(X_test, y_test))
