"""One self-contained page, with no script and nothing to fetch."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from heldout.errors import printable
from heldout.findings import Report
from heldout.reports import diagram, flow, program_diagram, unverified, wording
from heldout.reports.context import Context
from heldout.reports.excerpts import extract_excerpt


def render(report: Report, context: Context) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html").render(
        report=report,
        context=context,
        extract_excerpt=extract_excerpt,
        diagram=diagram,
        flow=flow,
        program_diagram=program_diagram,
        wording=wording,
        unverified=unverified,
    )
    # ASCII, with character references, is right whatever the encoding of the stream.
    return page.encode("ascii", "xmlcharrefreplace").decode() + "\n"
