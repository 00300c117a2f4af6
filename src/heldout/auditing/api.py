"""`heldout.audit`, `heldout.declare` and `heldout.wrap`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType
from typing import Any, cast, get_args

from heldout import plugins
from heldout.auditing.auditor import Auditor, Scope
from heldout.findings import Finding, Report, Verdict
from heldout.runtime.instrumentation.call_stacks import Stack
from heldout.runtime.instrumentation.recorder import RECORDER
from heldout.runtime.integrations.declarations import WrappedModel, declare_rows, is_declarable_dataset
from heldout.settings import load_api_settings
from heldout.trace import Role


class Audit:
    """Audits the calls inside a `with` block. It prints nothing, and a finding raises nothing."""

    def __init__(self, auditor: Auditor) -> None:
        self._auditor = auditor
        self._block: Stack = ()
        self._final: Report | None = None
        self._state = "new"

    def __enter__(self) -> Audit:
        if self._state != "new":
            raise RuntimeError("an audit is used once; call heldout.audit() again")
        self._state = "open"
        self._auditor.log.open()
        self._block = RECORDER.stack_inspector.get_user_stack(sys._getframe(1))
        return self

    def __exit__(
        self, error_type: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        self._auditor.log.close()
        self._state = "closed"
        self._final = self._auditor.build_report(Scope(whole_program=error_type is None, block=self._block))
        if error_type is None:
            self._auditor.check_ledger(self._final)

    @property
    def report(self) -> Report:
        """Inside the block, the report of the calls so far."""
        return self._final or self._auditor.build_report(Scope(whole_program=False, block=self._block))

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.report.findings

    @property
    def verdicts(self) -> tuple[Verdict, ...]:
        return self.report.verdicts

    def render(self, output_format: str = "full") -> str:
        report = (
            self._auditor.analysis.attach_diagram(self.report) if output_format == "html" else self.report
        )
        return self._auditor.render(report, output_format)

    __str__ = render


def audit(
    *,
    select: Sequence[str] | None = None,
    ignore: Sequence[str] | None = None,
    min_level: str | None = None,
    group_column: str | None = None,
    time_column: str | None = None,
    test_budget: int | None = None,
    ledger: str | Path | None = None,
) -> Audit:
    """`with heldout.audit() as audit:`. The arguments override the settings of the working directory."""
    if test_budget is not None and (type(test_budget) is not int or test_budget < 1):
        raise ValueError(f"test_budget must be a positive integer, not {test_budget!r}")
    settings = load_api_settings(
        select,
        ignore,
        min_level,
        group_column=group_column,
        time_column=time_column,
        test_budget=test_budget,
        ledger=ledger and Path(ledger).absolute(),
    )
    return Audit(Auditor(settings))


def declare(rows: Any, role: Role | None = None, *, groups: Any = None, times: Any = None) -> None:
    """Declare the role of `rows`, and their groups or times. Outside an audit, only validate the arguments."""
    from heldout.tables.adapters import create_view

    if role not in (None, *get_args(Role)):
        raise ValueError(f'role must be "train", "validation" or "test", not {role!r}')
    view = create_view(rows)
    if view is None and not is_declarable_dataset(rows, plugins.list_integrations()):
        raise TypeError(
            f"rows must be an array, a frame, a sparse matrix, a list or a dataset, not {type(rows).__name__}"
        )
    for name, values in (("groups", groups), ("times", times)):
        if values is not None:
            row_count, values_view = view.size if view else len(rows), create_view(values)
            if values_view is None or values_view.size != row_count:
                raise ValueError(f"{name} must have one value for each of the {row_count:,} rows")
    declare_rows(rows, role, groups, times)


def wrap[M](model: M) -> M:
    """Return a proxy for any object with `fit(X, y)` and `predict(X)`, whose calls an audit records."""
    if not callable(getattr(model, "fit", None)):
        raise TypeError(f"{type(model).__name__} has no fit method")
    return model if isinstance(model, WrappedModel) else cast(M, WrappedModel(model))
