from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

df = load_breast_cancer(as_frame=True).frame
y = df["target"]

X = df.drop(columns=["mean radius", "target"])
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
model = DecisionTreeClassifier(random_state=0).fit(X_train, y_train)
print("accuracy", model.score(X_test, y_test))
