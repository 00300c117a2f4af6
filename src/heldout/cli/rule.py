"""`heldout rule`."""

import argparse
import sys
from collections.abc import Sequence

from heldout import plugins
from heldout.cli.manual import format_manual, format_rule
from heldout.errors import UsageError, unknown
from heldout.filtering.selection import resolve_selector
from heldout.rendering import write_text
from heldout.rules import Rule


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "rule", nargs="?", metavar="CODE|NAME", help="the rule to explain, or the start of the codes to list"
    )
    group.add_argument("--all", action="store_true", help="explain every rule, as Markdown")


def execute(args: argparse.Namespace) -> int:
    rules = sorted(plugins.rules(), key=lambda rule: rule.code)
    codes = resolve_selector("ALL" if args.rule is None else args.rule)
    selected = [rule for rule in rules if rule.code in codes]
    if not selected:
        raise UsageError(
            unknown("rule", args.rule, (name for rule in rules for name in (rule.code, rule.name)))
        )
    if args.all:
        write_text(format_manual(rules), sys.stdout)
    else:
        write_text(format_rule(selected[0]) if len(selected) == 1 else _format_table(selected), sys.stdout)
    return 0


def _format_table(rules: Sequence[Rule]) -> str:
    width = max(len(f"{rule.code} {rule.name}") for rule in rules)
    return "".join(
        f"{f'{rule.code} {rule.name}':{width}}  {rule.level:7}  {rule.summary}\n" for rule in rules
    )
