"""`heldout ledger`: each test set's history, and retiring one."""

import argparse
import sys
from collections.abc import Iterator

from heldout.errors import UsageError, printable
from heldout.ledger import Ledger, TestSet
from heldout.phrases import format_count, format_score
from heldout.rendering import write_text
from heldout.settings import SettingsFinder, absolute


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--retire", metavar="TEST_SET", help="mark a test set as used up; needs --reason")
    parser.add_argument("--reason", help="why it is retired")
    parser.add_argument("--config", type=absolute, metavar="FILE", help="use this settings file")


def execute(args: argparse.Namespace) -> int:
    settings = SettingsFinder(config=args.config).for_directory(absolute("."))
    if bool(args.retire) != bool(args.reason and args.reason.strip()):
        raise UsageError("--retire and --reason go together")
    ledger = Ledger(settings.ledger)
    if args.retire:
        ledger.retire(args.retire, args.reason)
        print(f"Retired test set {args.retire}.")
        return 0
    blocks = [
        list(_format_history(test_set, settings.test_budget))
        for test_set in ledger.read().test_sets
        if test_set.looks
    ]
    hint = "" if settings.test_budget else " Set `test-budget` to start a ledger."
    blocks = blocks or [[f"No test set has been scored yet.{hint}"]]
    write_text("\n".join("".join(f"{printable(line)}\n" for line in block) for block in blocks), sys.stdout)
    write_text(
        "".join(f"{problem.path}:{problem.line}: {problem.message}\n" for problem in ledger.problems),
        sys.stderr,
    )
    return 1 if ledger.problems else 0


def _format_history(test_set: TestSet, budget: int | None) -> Iterator[str]:
    looks = list(test_set.looks.values())
    name = f"`{looks[-1]['name']}`, " if looks[-1]["name"] else ""
    state = ""
    if retirement := test_set.retirement:
        state = f"; retired on {retirement['when'][:10]}: {retirement['reason']}"
    elif budget:
        remaining = budget - len(looks)
        state = (
            f"; {remaining} left of a budget of {budget}"
            if remaining >= 0
            else f"; {-remaining} over the budget of {budget}"
        )
    size = format_count(looks[-1]["rows"], "row")
    yield f"Test set {test_set.id} ({name}{size}): {format_count(len(looks), 'model')}{state}"
    table = [("when (UTC)", "commit", "place", "model", "score")] + [
        (
            look["when"][:16].replace("T", " "),
            look["commit"] or "-",
            look["place"],
            f"{look['family']} {look['model'][:6]}",
            "-" if look["score"] is None else f"{look['metric']} {format_score(look['score'])}",
        )
        for look in looks
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        yield "  " + "  ".join(map(str.ljust, row, widths, strict=False)).rstrip()
    if len(looks) > 1 and (bias := test_set.estimate_selection_bias()):
        yield f"  With {len(looks)} looks, selection bias can inflate the best {bias[0]} by about {bias[1]:.2g}."
