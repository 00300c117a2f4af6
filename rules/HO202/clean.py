from imblearn.over_sampling import SMOTE
from sklearn.datasets import make_classification
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

X, y = make_classification(n_samples=2000, weights=[0.9], flip_y=0.1, random_state=0)

X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
X_train, y_train = SMOTE(random_state=0).fit_resample(X_train, y_train)

model = DecisionTreeClassifier(random_state=0).fit(X_train, y_train)
print("F1", f1_score(y_test, model.predict(X_test)))
