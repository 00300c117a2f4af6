"""Programs that do not terminate, grow without a limit or are ill-typed are analysed to their end."""

import random

import pytest
from interpreter_support import interpret

from heldout.static.interpreter import context
from heldout.static.stdlib import registry

GROW = "for _ in range(40):\n    for _ in 'ab':\n        "
USE = "\n{x: 1}, x == y, str(x), f'{x}', x in [y], sorted([x, y]), copy.deepcopy(x)\nfor z in unknown:\n    for w in [x] * 99: unknown()"
PROGRAMS = {
    "doubling tuple": f"x = y = 1\n{GROW}x, y = (x, x), (y, y){USE}",
    "wide list": f"x = y = 1\n{GROW}x, y = [x] * 200, [y] * 200{USE}",
    "narrow list": f"x = y = 1\n{GROW}x, y = [x] * 8, [y] * 8{USE}",
    "cyclic list": f"x, y = [], []\nx += [x, x]\ny += [y, y]{USE}",
    "cyclic dictionary": f"x, y = {{}}, {{}}\nx[1], y[1] = x, y{USE}",
    "doubling string": f"x = y = 'a'\n{GROW}x, y = x + x, f'{{(y, y)}}{{unknown}}'{USE}",
    "doubling path": f"import pathlib\nx = y = pathlib.Path('a')\n{GROW}x = x / x{USE}",
    "large numbers": f"x = y = 9\n{GROW}x, y = x**x, y << y{USE}",
    "wide format": "f'{1:999999999999}', '%999999999999d' % 1, format(1, '999999999999'), 'a' * 10**12",
    "branching lambda": "f = lambda n: f(n) + f(n)\nf(1)",
    "branching function": "def f(n):\n    return f(n) + f(n)\nf(1)",
    "nested while": "".join(
        f"{' ' * n}i{n} = 0\n{' ' * n}while (i{n} := i{n} + 1) < 200:\n" for n in range(6)
    )
    + "      pass",
    "recursive eval": "x = 'eval(x)'\neval(x)",
    "backtracking": "import re\nre.match('(a+)+b', 'a' * 99), re.match('a*' * 20 + 'b', 'a' * 99)",
    "callable instance as its own method": "class C: pass\nC.__call__ = C()\nC()()",
    "recursive copy of a partial": "import functools\nx = []\nx.append(functools.partial(map, lambda f: f(x)))\nx[0](x)",
    "nested finally": "def f():\n"
    + "".join(
        f"{' ' * n}try:\n{' ' * n} if unknown(): return\n{' ' * n} if unknown(): return\n{' ' * n}finally:\n"
        for n in range(1, 16)
    )
    + " " * 16
    + "pass\nf()",
    "nested summarised loops": "".join(
        f"{' ' * n}x{n} = None\n{' ' * n}for i in unknown:\n{' ' * n} x{n} = [x{n}]\n" for n in range(18)
    ),
    "starred branches": "print(" + "*([1] if unknown() else [2, 3]), " * 40 + ")",
    "endless generator": "def f():\n    while True:\n        yield 1\nlist(f())",
    "many branches": "x = []\n" + "if unknown(): x.append(1)\n" * 60 + "x[0], len(x)",
}
ARGUMENTS = (
    "0", "-1", "2", "10**17", "1.5", "None", "'a'", "'{'", "''", "b'a'", "[]", "[2, 1]", "[[1], 'a']", "(1, unknown)", "{1}", "{'a': 1}", "{}",
    "iter([1, 2])", "unknown", "unknown()", "C", "C()", "lambda *args: 1", "int", "(1 if unknown() else [])", "*unknown", "*[]",
    "itertools.count()", "slice(1)", "f'{unknown}a'",
)  # fmt: skip


@pytest.mark.parametrize("name", PROGRAMS)
def test_analysis_terminates(name, monkeypatch):
    monkeypatch.setattr(context, "STATEMENT_BUDGET", 3000)
    assert interpret(f"import copy\n{PROGRAMS[name]}\nresult = 1").main.scope.slots["result"].value == 1


def generate_calls(seed):
    generator = random.Random(seed)
    functions = {name for package in registry._MODULES for name in registry._load_models(package)}
    receivers = {"[2, 1]": list, "{1}": set, "{'a': 1}": dict, "'a{}'": str, "(1)": int}
    methods = [f"{receiver}.{name}" for receiver, cls in receivers.items() for name in dir(cls)]
    for function in [*sorted(functions), *methods]:
        arguments = ", ".join(generator.choices(ARGUMENTS, k=generator.randrange(4)))
        package = function.partition(".")[0] if function in functions else ""
        use = generator.choice(("x()", "x(1)", "x[0]", "list(x)", "x.get()", "with x as y: pass"))
        yield f"import itertools, {package if package in registry._MODULES and package else 'os'}\nclass C: pass\nx = {function}({arguments})\n{use}\nresult = 1"


def test_models_accept_any_arguments():
    for code in (code for seed in range(3) for code in generate_calls(seed)):
        assert interpret(code).main.scope.slots["result"].value == 1, code
