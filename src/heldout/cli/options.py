"""The flags that `check`, `run` and `measure` share."""

import argparse
from pathlib import Path

from heldout import plugins
from heldout.findings import LEVELS
from heldout.settings import Settings, SettingsFinder, absolute

_SELECTION_FIELDS = ("select", "extend_select", "ignore", "per_file_ignores")


def split_commas(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _parse_report_path(text: str) -> Path:
    if Path(text).suffix in (".py", ".ipynb"):
        raise argparse.ArgumentTypeError(f"{text} is source code, which the report would overwrite")
    return absolute(text)


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    rules = parser.add_argument_group("rule selection", "RULES: codes, starts of codes or names, with commas")
    for flag, summary in (
        ("--select", "report only these rules"),
        ("--extend-select", "report these rules too"),
        ("--ignore", "do not report these rules"),
    ):
        rules.add_argument(flag, type=split_commas, action="extend", metavar="RULES", help=summary)
    rules.add_argument("--min-level", choices=LEVELS, help="the lowest level to report (default: warning)")
    baseline = rules.add_mutually_exclusive_group()
    baseline.add_argument("--baseline", type=absolute, metavar="FILE", help="hide the findings known in FILE")
    baseline.add_argument("--no-baseline", action="store_true", help="show the known findings too")
    rules.add_argument(
        "--strict", action=argparse.BooleanOptionalAction, help="exit 1 if an evaluation is unverified"
    )

    output = parser.add_argument_group("output")
    output.add_argument(
        "--output-format",
        metavar="FORMAT",
        help="full (default), concise, json, sarif, github, gitlab, junit, markdown, html, or a plugin's",
    )
    output.add_argument(
        "-o", "--output-file", type=_parse_report_path, metavar="FILE", help="write the report to FILE"
    )

    settings = parser.add_argument_group("settings").add_mutually_exclusive_group()
    settings.add_argument("--config", type=Path, metavar="FILE", help="use this settings file")
    settings.add_argument("--isolated", action="store_true", help="use no settings file")


def create_finder(args: argparse.Namespace) -> SettingsFinder:
    """Any flag whose destination is a field of `Settings` overrides that field."""
    flags = {name: value for name, value in vars(args).items() if name in Settings._fields}
    overrides = {name: value for name, value in flags.items() if value is not None}
    if getattr(args, "no_baseline", False):
        overrides["baseline"] = None
    return SettingsFinder(overrides, args.config, args.isolated)


def resolve_settings(args: argparse.Namespace, start: Path | None = None) -> Settings:
    """Return the validated settings of the file or directory `start`."""
    start = absolute(start or ".")
    return validate_settings(create_finder(args).for_directory(start if start.is_dir() else start.parent))


def validate_settings(settings: Settings) -> Settings:
    """The defaults are valid, and importing the rules and formats would delay the start of a program."""
    defaults = Settings._field_defaults
    if any(getattr(settings, name) != defaults[name] for name in _SELECTION_FIELDS) or plugins.list_plugins():
        from heldout.filtering.selection import Selection

        Selection(settings)
    if settings.output_format != defaults["output_format"]:
        from heldout.rendering import get_renderer

        get_renderer(settings.output_format)
    return settings
