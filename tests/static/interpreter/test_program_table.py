"""Each program in programs/ sets `result`, which must be what CPython computes.

A program starts at a line `## name`, and may use the tuples `first` and `second`. With `[3.15]` in its name
it needs that version. With `[sound]` the result may be unknown, but not wrong.
"""

import re
import sys
from pathlib import Path

import pytest
from interpreter_support import EXACT, SOUND, describe, execute, grade, interpret

PRELUDE = "first, second = (1, 'a'), (2, 'b')\n"
PROGRAMS = [
    pytest.param(name, PRELUDE + code, id=f"{path.stem}: {name}")
    for path in sorted(Path(__file__).with_name("programs").glob("*.txt"))
    for name, code in re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", path.read_text(), re.MULTILINE)
]


@pytest.mark.parametrize(("name", "code"), PROGRAMS)
def test_result_equals_that_of_cpython(name, code):
    if "[3.15]" in name and sys.version_info < (3, 15):
        pytest.skip("needs Python 3.15")
    result, expected = interpret(code).main.scope.slots.get("result"), execute(code)
    assert grade(result, expected) >= (SOUND if "[sound]" in name else EXACT), (describe(result), expected)
