"""Findings and verdicts do not depend on how a program is written."""

import ast
import json
import random
import re
from collections import defaultdict
from functools import cache

import pytest
from rewrites import DEFINITIONS, REWRITES, swap_branches
from static_support import CASE_FILES, check_file, read_cases, write_program

pytestmark = pytest.mark.parametrize("case_file", CASE_FILES, ids=lambda path: path.stem)


@pytest.fixture(scope="module")
def check_originals(tmp_path_factory):
    """Return a function that yields the title, text and result of each program in a case file."""
    directory = tmp_path_factory.mktemp("originals")

    @cache
    def check_case_file(case_file):
        return [
            (f"{case.title} ({variant})", program, check_file(write_program(directory, program)))
            for case in read_cases(case_file)
            for variant, program in (("leaky", case.leaky), ("clean", case.clean))
        ]

    return check_case_file


def map_lines(tree, text):
    """Map each line of `text`, which is `tree` unparsed, to the original lines of the nodes that start on it."""
    original_lines = defaultdict(set)
    for old, new in zip(ast.walk(tree), ast.walk(ast.parse(text)), strict=True):
        if hasattr(new, "lineno"):
            original_lines[new.lineno].add(getattr(old, "lineno", 0))
    return original_lines


def is_equivalent(original, rewritten, original_lines):
    """Whether each finding, note and verdict of `rewritten` pairs with one of `original` on the same line."""
    for expected, actual in zip(original, rewritten, strict=True):
        unpaired = list(expected)
        for line, label in actual:
            pair = next(
                (pair for pair in unpaired if pair[0] in original_lines[line] and pair[1] == label), None
            )
            if pair is None:
                return False
            unpaired.remove(pair)
        if unpaired:
            return False
    return True


@pytest.mark.parametrize("rewrite", REWRITES)
def test_rewrite_preserves_results_and_their_lines(tmp_path, check_originals, case_file, rewrite):
    differences = {}
    for title, program, original in check_originals(case_file):
        if rewrite is swap_branches and not re.search(r"\bif\b", program):
            continue
        tree = ast.parse(program)
        rewrite(tree, random.Random(title))
        text = ast.unparse(tree)
        rewritten = check_file(write_program(tmp_path, text))
        if not is_equivalent(original, rewritten, map_lines(tree, text)):
            differences[title] = (original, rewritten, text)
    assert differences == {}


def format_statements(statements, rng):
    separators = ["\n", "\n\n# note\n", "  \r\n"]
    return "".join(ast.unparse(node) + rng.choice(separators) for node in statements)


def write_two_modules(directory, statements, rng):
    # A function reads the globals of its own module, so it stays with the statements after it.
    definitions = (index for index, node in enumerate(statements) if isinstance(node, DEFINITIONS))
    boundary = rng.randint(1, next(definitions, len(statements) - 1))
    write_program(directory, format_statements(statements[:boundary], rng), "parts/start.py")
    main = format_statements(statements[boundary:], rng)
    return write_program(directory, f"from parts.start import *\n{main}")


def write_notebook(directory, statements, rng):
    cells = []
    for statement in statements:
        magic = rng.choice(["", "", "%%time\n", "!ls\n"])
        cells.append({"cell_type": "code", "source": magic + ast.unparse(statement)})
        cells += [{"cell_type": "markdown", "source": "Text."}] * rng.randint(0, 1)
    return write_program(
        directory, json.dumps({"nbformat": 4, "metadata": {}, "cells": cells}), "program.ipynb"
    )


def remove_lines(result):
    return [sorted(label for _, label in pairs) for pairs in result]


@pytest.mark.parametrize("write_layout", [write_two_modules, write_notebook])
def test_file_layout_preserves_results(tmp_path, check_originals, case_file, write_layout):
    differences = {}
    for title, program, original in check_originals(case_file):
        rewritten = check_file(write_layout(tmp_path, ast.parse(program).body, random.Random(title)))
        if remove_lines(rewritten) != remove_lines(original):
            differences[title] = (original, rewritten)
    assert differences == {}
