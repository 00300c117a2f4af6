"""Rule selection: `select`, `ignore`, `per-file-ignores` and the minimum level."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from heldout import plugins
from heldout.errors import UsageError, unknown
from heldout.findings import LEVELS, UNVERIFIED, Level
from heldout.patterns import matches_any
from heldout.settings import Settings


def resolve_selector(selector: str) -> list[str]:
    """Return the codes that `selector` matches: it is `ALL`, a code, a code prefix or a rule name."""
    return [
        rule.code
        for rule in plugins.rules()
        if selector in ("ALL", rule.name) or (selector and rule.code.startswith(selector.upper()))
    ]


def names_unverified(selector: str) -> bool:
    return selector in ("ALL", UNVERIFIED)


def _compute_specificity(selectors: Iterable[str], settings: Settings) -> dict[str, float]:
    """Return the specificity of the narrowest selector of each rule: 1 if it matches only that rule."""
    specificity: dict[str, float] = {}
    for selector in selectors:
        if not (codes := resolve_selector(selector)):
            known_names = [name for rule in plugins.rules() for name in (rule.code, rule.name)]
            origin = f" (in a flag, or in {settings.file})" if settings.file else ""
            raise UsageError(unknown("rule", selector, known_names) + origin)
        for code in codes:
            specificity[code] = max(specificity.get(code, 0), 1 / len(codes))
    return specificity


class Selection:
    """As in ruff, the narrower of `select` and `ignore` wins, and `ignore` wins a tie."""

    def __init__(self, settings: Settings) -> None:
        selected = _compute_specificity((*settings.select, *settings.extend_select), settings)
        if not selected:
            raise UsageError("no rule is selected: `select` is empty")
        ignored = _compute_specificity(settings.ignore, settings)
        self._settings = settings
        self._enabled = {code: value for code, value in selected.items() if value > ignored.get(code, 0)}
        self._per_file: Sequence[tuple[str, dict[str, float]]] = [
            (pattern, _compute_specificity((name for name in selectors if name != UNVERIFIED), settings))
            for pattern, selectors in settings.per_file_ignores
        ]

    def excuses_unverified(self, path: str) -> bool:
        return any(
            any(map(names_unverified, selectors)) and self._matches_path(pattern, path)
            for pattern, selectors in self._settings.per_file_ignores
        )

    def is_enabled(self, code: str, level: Level, path: str) -> bool:
        if code not in self._enabled:
            return False
        min_level = self._settings.min_level or ("note" if self._enabled[code] == 1 else "warning")
        return LEVELS.index(level) >= LEVELS.index(min_level) and not any(
            code in codes and self._matches_path(pattern, path) for pattern, codes in self._per_file
        )

    def _matches_path(self, pattern: str, path: str) -> bool:
        return pattern.startswith("!") != matches_any(
            [pattern.removeprefix("!")], Path(path), self._settings.root
        )
