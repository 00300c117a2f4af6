"""What an audit records, from its settings and the plugins."""

import time

from heldout import plugins
from heldout.runtime.instrumentation.recorder import RecordingOptions
from heldout.settings import Settings


def create_recording_options(settings: Settings) -> RecordingOptions:
    return RecordingOptions(
        plugins.libraries(settings),
        plugins.list_custom_callees(settings),
        settings.group_column,
        settings.time_column,
        settings.test_budget is not None,
        start_time=time.time(),
        integrations=plugins.list_integrations(),
    )
