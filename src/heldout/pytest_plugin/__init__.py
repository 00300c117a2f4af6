"""The pytest plugin's options. The auditor is imported only if a test is audited."""

import pytest

from heldout.pytest_plugin.markers import FIXTURE, is_marked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from heldout.pytest_plugin.audits import ItemAudit, SessionAudit

_PLUGIN_NAME = "heldout-audits"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("heldout", "data leakage")
    group.addoption("--heldout", action="store_true", help="audit every test, and fail those that leak")
    group.addoption("--heldout-report-only", action="store_true", help="audit every test, and fail none")
    group.addoption(
        "--heldout-strict",
        action="store_true",
        default=None,
        help="as --heldout, and fail unverified evaluations too",
    )
    group.addoption("--heldout-output-format", metavar="FORMAT", help="as --output-format of `heldout run`")
    group.addoption("--heldout-output-file", metavar="FILE", help="write the session's report to FILE")
    parser.addini("heldout", "audit every test for data leakage", "bool", False)
    parser.addini("heldout_report_only", "audit every test for data leakage, and fail none", "bool", False)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "heldout(enabled=True, report_only=False): audit this test for data leakage, or exempt it"
    )
    report_only = config.option.heldout_report_only or config.getini("heldout_report_only")
    if report_only or config.option.heldout or config.option.heldout_strict or config.getini("heldout"):
        _get_session_audit(config, audit_all=True, report_only=report_only).start()
    elif config.option.heldout_output_format or config.option.heldout_output_file:
        _get_session_audit(config)
    else:
        config.pluginmanager.register(_ReportRelay(config))


def _get_session_audit(
    config: pytest.Config, audit_all: bool = False, report_only: bool = False
) -> SessionAudit:
    session_audit: SessionAudit | None = config.pluginmanager.get_plugin(_PLUGIN_NAME)
    if session_audit is None:
        from heldout.pytest_plugin.audits import SessionAudit

        session_audit = SessionAudit(config, audit_all, report_only)
        config.pluginmanager.register(session_audit, _PLUGIN_NAME)
        config.pluginmanager.register(session_audit.summary)
    return session_audit


class _ReportRelay:
    """Under xdist the controller collects nothing, and learns of marked tests from their reports."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "heldout") and not self._config.pluginmanager.has_plugin(_PLUGIN_NAME):
            _get_session_audit(self._config).summary.pytest_runtest_logreport(report)


def pytest_collection_finish(session: pytest.Session) -> None:
    # A marked test may use a fixture that an earlier, unmarked one has set up, so all of the session is watched.
    if any(is_marked(item) or FIXTURE in getattr(item, "fixturenames", ()) for item in session.items):
        _get_session_audit(session.config).start()


@pytest.fixture
def heldout_audit(request: pytest.FixtureRequest) -> ItemAudit:
    """The data leakage found in this test so far: `.findings`, and the whole `.report`."""
    session_audit = _get_session_audit(request.config)
    session_audit.start()
    return session_audit.create_item_audit(request.node)
