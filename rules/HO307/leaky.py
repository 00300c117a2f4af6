from sklearn.datasets import make_classification
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import train_test_split

X, y = make_classification(n_samples=2000, flip_y=0.2, random_state=0)

X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
model = SGDClassifier(random_state=0)
for epoch in range(5):
    model.partial_fit(X_train, y_train, classes=[0, 1])
    print(epoch, model.score(X_test, y_test))  # expect: HO307
