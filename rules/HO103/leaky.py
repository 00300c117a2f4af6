from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

X, y = load_wine(return_X_y=True)

X = StandardScaler().fit_transform(X)  # expect: HO103
model = SVC()

print("accuracy", cross_val_score(model, X, y).mean())
