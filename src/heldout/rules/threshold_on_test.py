"""HO303: a threshold, calibration or ensemble weight is picked on the test set."""

from collections.abc import Iterator

from heldout.rules.protocol import Protocol
from heldout.rules.rule import Breach, Rule
from heldout.rules.wording import build_evidence, held_out_name, training_name
from heldout.trace import Setting

# What is set, and the estimator of scikit-learn that sets it by cross-validation.
_SETTINGS: dict[Setting, tuple[str, str]] = {
    "threshold": ("decision threshold", "TunedThresholdClassifierCV"),
    "calibration": ("calibration", "CalibratedClassifierCV(cv=5)"),
    "weight": ("blend weight", "StackingClassifier` or `StackingRegressor"),
    "unknown": ("post-processing parameter", ""),
}


def check(protocol: Protocol) -> Iterator[Breach]:
    for choice, evaluation in protocol.choices_on_test("threshold"):
        test = held_out_name(evaluation)
        setting, estimator = _SETTINGS[choice.setting]
        alternative = f" In scikit-learn, `{estimator}` does that by cross-validation." if estimator else ""
        yield Breach(
            choice.at,
            f"{choice.what} sets the {setting} on {test}",
            label="fitted to the test rows",
            why=f"The {setting} is fitted to {test}, so the score there is too good.",
            remedy=f"Set the {setting} on a validation set split from {training_name(evaluation)}, then apply it unchanged to {test}.{alternative}",
            evidence=build_evidence(evaluation, choice.at),
            evaluations=choice.evaluations,
            causes=(choice,),
        )


RULE = Rule(
    "HO303",
    "threshold-on-test",
    "error",
    "A threshold, calibration or ensemble weight is picked on the test set",
    check,
    precedence=40,
)
