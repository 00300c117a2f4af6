"""Render a report in a built-in format or in that of a plugin, and write it."""

from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from heldout import plugins
from heldout.errors import UsageError, unknown
from heldout.findings import Report
from heldout.reports import Context, Renderer
from heldout.sources import Source, text_reader


def get_renderer(output_format: str) -> Renderer:
    formats = plugins.formats()
    if output_format not in formats:
        raise UsageError(f"{unknown('output format', output_format, ())}; use one of {', '.join(formats)}")
    return formats[output_format]


def render(
    report: Report,
    output_format: str = "full",
    colour: bool = False,
    source: Callable[[str], Source | None] | None = None,
) -> str:
    rules = {rule.code: rule for rule in plugins.rules()}
    return get_renderer(output_format)(report, Context(Path.cwd(), colour, source or text_reader(), rules))


def write_text(text: str, stream: TextIO, output_file: Path | None = None) -> None:
    """Escape the characters that the encoding cannot represent."""
    if output_file is None:
        encoding = stream.encoding or "utf-8"
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
        return
    try:
        output_file.parent.mkdir(parents=True, exist_ok=True)
        output_file.write_bytes(text.encode("utf-8", "backslashreplace"))
    except OSError as error:
        raise UsageError(f"{output_file}: cannot be written: {error.strerror}") from error
