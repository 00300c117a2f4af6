"""Report formats. Each turns a `Report` into text, and is imported only when it is used."""

from collections.abc import Callable, Mapping
from importlib import import_module

from heldout.findings import Report
from heldout.reports.context import Context

Renderer = Callable[[Report, Context], str]


def _lazy(name: str) -> Renderer:
    def render(report: Report, context: Context) -> str:
        renderer: Renderer = import_module(f"{__name__}.{name}").render
        return renderer(report, context)

    return render


FORMATS: Mapping[str, Renderer] = {
    name: _lazy(name)
    for name in ("full", "concise", "json", "sarif", "github", "gitlab", "junit", "markdown", "html")
}

__all__ = ["FORMATS", "Context", "Renderer"]
