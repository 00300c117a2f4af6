"""Runnable scikit-learn programs whose protocol depends on run-time flags.

Each stage has correct and leaky variants, and random control flow selects one. The conditions share a few
flags, so a leaky variant may be infeasible, and only running the program shows whether it leaks.
"""

import random
from textwrap import indent

FLAGS = ("flag_0", "flag_1")  # each is true if a file of that name exists
HEADER = """\
import contextlib, dataclasses, os
from sklearn.datasets import make_classification
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import accuracy_score
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import Normalizer, StandardScaler
flag_0, flag_1 = os.path.exists("flag_0"), os.path.exists("flag_1")
mode = "full" if flag_0 else "quick"
options = {"enabled": flag_1, "debug": False}
X, y = make_classification(80, 5, random_state=0)
"""
# Each row lists equivalent conditions.
CONDITIONS = (
    ("flag_0", 'mode == "full"', 'mode.startswith("f")', "not not flag_0"),
    ("not flag_0", 'mode != "full"', 'mode in ("quick", "dry")'),
    ("flag_1", 'options["enabled"]', 'options.get("enabled", False)'),
    ("flag_0 and flag_1", "not (not flag_0 or not flag_1)"),
    ("flag_0 or not flag_1", 'not flag_1 or mode == "full"'),
)
FALSE_CONDITIONS = (
    'options["debug"]',
    "flag_0 and not flag_0",
    'flag_0 and mode == "quick"',
    'mode == "dry"',
)
# Each template runs the block THEN if COND is true, and the block ELSE otherwise. ID makes a name unique.
BRANCHES = (
    "if COND:\n    THEN\nelse:\n    ELSE",
    "match bool(COND):\n    case True:\n        THEN\n    case _:\n        ELSE",
    "match mode:\n    case str() if COND:\n        THEN\n    case _:\n        ELSE",
    "try:\n    if COND:\n        raise KeyError(mode)\nexcept LookupError:\n    THEN\nelse:\n    ELSE",
    "def require_ID(value):\n    if not value:\n        raise ValueError(value)\n"
    "try:\n    require_ID(COND)\nexcept ValueError:\n    ELSE\nelse:\n    THEN",
    "for attempt in range(2):\n    if COND:\n        THEN\n        break\nelse:\n    ELSE",
    "while COND:\n    THEN\n    break\nelse:\n    ELSE",
    "for expected_ID in (True, False):\n    if bool(COND) != expected_ID:\n        continue\n"
    "    if expected_ID:\n        THEN\n    else:\n        ELSE",
    "done_ID = False\nwith contextlib.suppress(AssertionError):\n    assert COND\n    THEN\n    done_ID = True\n"
    "if not done_ID:\n    ELSE",
    "def run_ID(value):\n    GLOBALS\n    if value:\n        THEN\n        return\n    ELSE\nrun_ID(COND)",
    "class Base_ID:\n    def run(self):\n        GLOBALS\n        ELSE\n"
    "class Derived_ID(Base_ID):\n    def run(self):\n        GLOBALS\n        THEN\n"
    "(Derived_ID if COND else Base_ID)().run()",
)
# Each template assigns THEN to TARGET if COND is true, and ELSE otherwise.
SELECTIONS = (
    "TARGET = THEN if COND else ELSE",
    "TARGET = ELSE\nif COND:\n    TARGET = THEN",
    "TARGET = [ELSE, THEN][bool(COND)]",
    'TARGET = {"a": THEN, "b": ELSE}["a" if COND else "b"]',
    'TARGET = ({"rows": ELSE} | ({"rows": THEN} if COND else {}))["rows"]',
    'cache_ID = {}\nif COND:\n    cache_ID["rows"] = THEN\ntry:\n    TARGET = cache_ID["rows"]\n'
    "except KeyError:\n    TARGET = ELSE",
    "stack_ID = [ELSE]\nif COND:\n    stack_ID.append(THEN)\nTARGET = stack_ID.pop()",
    "TARGET = next(rows for enabled, rows in [(COND, THEN), (True, ELSE)] if enabled)",
    "def select_ID(default, override=None):\n    if override is None:\n        return default\n"
    "    return override\nTARGET = select_ID(ELSE, THEN if COND else None)",
    "@dataclasses.dataclass\nclass Holder_ID:\n    rows: object\nholder_ID = Holder_ID(ELSE)\n"
    "alias_ID = holder_ID\nif COND:\n    alias_ID.rows = THEN\nTARGET = holder_ID.rows",
)
GLOBALS = "global X, X_train, X_test, y_train, y_test, features, labels, scaler, model"
SPLIT = "X_train, X_test, y_train, y_test = train_test_split(X, y, random_state={})"
TRANSFORM = "X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)"
SCORES = ("model.score(X_test, y_test)", "accuracy_score(y_test, model.predict(X_test))")


class TrainingGenerator:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.template_count = 0

    def expand_template(self, template, condition, then, otherwise, target=""):
        self.template_count += 1
        names = {"_ID": f"_{self.template_count}", "COND": f"({condition})", "GLOBALS": GLOBALS}
        for placeholder, text in (names | {"TARGET": target}).items():
            template = template.replace(placeholder, text)
        blocks = {"THEN": then, "ELSE": otherwise}
        return "\n".join(
            indent(blocks[line.strip()], line[:-4])
            if line.strip() in blocks
            else line.replace("THEN", then).replace("ELSE", otherwise)
            for line in template.splitlines()
        )

    def generate_condition(self):
        return self.rng.choice(self.rng.choice(CONDITIONS))

    def generate_leak_condition(self):
        return self.generate_condition() if self.rng.random() < 0.3 else self.rng.choice(FALSE_CONDITIONS)

    def generate_branch(self, condition, then, otherwise):
        return self.expand_template(self.rng.choice(BRANCHES), condition, then, otherwise)

    def generate_selection(self, target, condition, then, otherwise):
        return self.expand_template(self.rng.choice(SELECTIONS), condition, then, otherwise, target)

    def generate_condition_pair(self):
        """Return two conditions that are more often equivalent than not."""
        equivalents = self.rng.choice(CONDITIONS)
        second = self.rng.choice(equivalents) if self.rng.random() < 0.7 else self.generate_condition()
        return self.rng.choice(equivalents), second

    def generate_preprocessing(self):
        leaky = self.rng.choice(["StandardScaler().fit_transform(X)", "SelectKBest(k=3).fit_transform(X, y)"])
        correct = self.generate_branch(self.generate_condition(), "X = Normalizer().fit_transform(X)", "pass")
        return self.generate_branch(self.generate_leak_condition(), f"X = {leaky}", correct)

    def generate_split(self):
        """The variant with two splits leaks where the training rows and the test rows have different seeds."""
        first, second = self.generate_condition_pair()
        if self.rng.random() < 0.5:
            return self.generate_branch(first, SPLIT.format(0), SPLIT.format(1))
        return "\n".join(
            [
                "a, b = train_test_split(X, y, random_state=0), train_test_split(X, y, random_state=1)",
                self.generate_selection("X_train, y_train", first, "(a[0], a[2])", "(b[0], b[2])"),
                self.generate_selection("X_test, y_test", second, "(a[1], a[3])", "(b[1], b[3])"),
            ]
        )

    def generate_scaling(self):
        """The second variant leaks where a scaler that was fitted on all rows is also applied."""
        if self.rng.random() < 0.5:
            selection = self.generate_selection("features", self.generate_leak_condition(), "X", "X_train")
            return f"{selection}\nscaler = StandardScaler().fit(features)\n{TRANSFORM}"
        first, second = self.generate_condition_pair()
        fit = "scaler = StandardScaler().fit({})".format
        return "\n".join(
            [
                self.generate_branch(first, fit("X_train"), fit("X")),
                self.generate_branch(second, TRANSFORM, "pass"),
            ]
        )

    def generate_training(self):
        """The second variant leaks where the fit on all rows is not replaced."""
        if self.rng.random() < 0.5:
            condition = self.generate_leak_condition()
            selection = self.generate_selection("features, labels", condition, "(X, y)", "(X_train, y_train)")
            return f"{selection}\nmodel = GaussianNB().fit(features, labels)"
        first, second = self.generate_condition_pair()
        correct = "model.fit(X_train, y_train)"
        return "\n".join(
            [
                "model = GaussianNB()",
                self.generate_branch(first, "model.fit(X, y)", correct),
                self.generate_branch(second, correct, "pass"),
            ]
        )

    def generate_scoring(self):
        scores = [f"score = {self.rng.choice(SCORES)}\nprint(score)" for _ in range(2)]
        return (
            self.generate_branch(self.generate_condition(), *scores) if self.rng.random() < 0.5 else scores[0]
        )

    def generate_program(self):
        stages = [self.generate_preprocessing()] if self.rng.random() < 0.4 else []
        stages.append(self.generate_split())
        if self.rng.random() < 0.5:
            stages += [self.generate_scaling(), "model = GaussianNB().fit(X_train, y_train)"]
        else:
            stages.append(self.generate_training())
        return HEADER + "\n".join([*stages, self.generate_scoring()]) + "\n"
