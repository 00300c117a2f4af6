import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

table = load_breast_cancer(as_frame=True).frame
exports = [table.iloc[:450], table.iloc[150:]]

df = pd.concat(exports, ignore_index=True)
X, y = df.drop(columns="target"), df["target"]
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

model = DecisionTreeClassifier(random_state=0).fit(X_train, y_train)  # expect: HO402 runtime
print("accuracy", model.score(X_test, y_test))
