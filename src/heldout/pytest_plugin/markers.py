"""The marker and the fixture with which a test requests an audit."""

import pytest

FIXTURE = "heldout_audit"


def is_marked(item: pytest.Item) -> bool | None:
    """Whether the closest marker audits the test or exempts it."""
    marker = item.get_closest_marker("heldout")
    return marker and bool(marker.args[0] if marker.args else marker.kwargs.get("enabled", True))
