"""Sets of rows, as the rules see them. Each answer is yes, no or unknown (None)."""

import re
from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Literal, NamedTuple

from heldout.location import Location

Role = Literal["train", "validation", "test"]

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ROLE_WORDS: dict[Role, re.Pattern[str]] = {
    "train": re.compile(r"[xy]?(train(ing)?|trn|tr)(set|data|loader|ds|df|gen|[xy])?"),
    "validation": re.compile(r"[xy]?(val|vali|valid|validation|validate|vld|va|dev|eval|cv)(set|data|loader|ds|df|gen|[xy])?"),
    "test": re.compile(r"[xy]?(test(ing)?|tst|te|holdout|heldout|hold)(set|data|loader|ds|df|gen|[xy])?|[xy]ts"),
}  # fmt: skip
# Alone, `cal` may stand for calories or a calendar.
_CALIBRATION_SET = re.compile(
    r"(?:[xy]|df)_cal(?:ib(?:ration)?)?|cal(?:ib(?:ration)?)?_(?:set|data(?:set)?|loader|ds|df|[xy])"
)


@lru_cache(maxsize=4096)
def role_in_name(name: str) -> Role | None:
    """The one role that a variable or file name states: `X_te` is "test", `train_test` is nothing."""
    words = [word.lower() for word in _WORDS.findall(name)]
    if "hold" in words[1:] and "out" not in words and len(words[0]) > 2:
        words.remove("hold")  # `X_hold` and `hold_out` are held out, `case_hold` is not
    if not {"non", "not", "no", "without"}.isdisjoint(words[:-1]) and words[-1] in ("test", "train"):
        return None  # `X_non_test`
    if _CALIBRATION_SET.fullmatch("_".join(words)):
        return "validation"
    roles = {role for role, pattern in _ROLE_WORDS.items() if any(map(pattern.fullmatch, words))}
    if len(roles) > 1:  # in `X_test_tr`, the two letters stand for something else
        roles = {
            role
            for role in roles
            if any(len(word) > 2 and _ROLE_WORDS[role].fullmatch(word) for word in words)
        }
    return roles.pop() if len(roles) == 1 else None


class Split(NamedTuple):
    """One division of rows into parts."""

    at: Location
    order: int
    folds: bool = False
    shuffled: bool = False
    is_guessed: bool = False  # only a name shows that these are folds
    reshuffled_at: Location | None = None  # a shuffle before it that draws a new order on each pass


class Origin(NamedTuple):
    """Where a set of rows was split off or loaded, and what the program called it there."""

    at: Location | None = None
    split: Split | None = None
    name: str | None = None
    role: Role | None = None
    set_aside: bool = False  # the side of `split` that the splitter means for evaluation

    @property
    def is_fold(self) -> bool:
        return self.split is not None and self.split.folds


class Rows(ABC):
    """Symbolic in the analyser, concrete in the auditor. Only rows of one trace are compared."""

    __slots__ = ()

    @abstractmethod
    def overlaps(self, other: Rows) -> bool | None:
        """Is some row in both? A resampled copy counts as the row that it was made from."""

    @abstractmethod
    def within(self, other: Rows) -> bool | None:
        """Is each of these rows also in `other`?"""

    @property
    @abstractmethod
    def origin(self) -> Origin: ...

    @property
    def size(self) -> int | None:
        return None

    @property
    def input_files(self) -> frozenset[str]:
        """The paths, as written in the program, of the files that these rows were read from."""
        return frozenset()

    @property
    def parents(self) -> tuple[Rows, ...]:
        """The rows that these were split from, or the several that they unite, where the rows record that."""
        return ()

    def count_shared(self, other: Rows) -> int | None:
        """How many of these rows are also in `other`."""
        return None
