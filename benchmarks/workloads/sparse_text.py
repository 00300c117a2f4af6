"""TF-IDF and a linear model on 60,000 short documents."""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split
from sklearn.svm import LinearSVC

rng = np.random.default_rng(0)
tokens = rng.zipf(1.3, size=(60_000, 30)) % 20_000
documents = [" ".join(f"t{token}" for token in row) for row in tokens.tolist()]
y = (tokens == 7).any(axis=1)
train, test, y_train, y_test = train_test_split(documents, y, random_state=0)
vectoriser = TfidfVectorizer()
model = LinearSVC(random_state=0).fit(vectoriser.fit_transform(train), y_train)
print(f1_score(y_test, model.predict(vectoriser.transform(test))))
