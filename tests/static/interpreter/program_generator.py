"""Generates terminating programs with control flow. Each reads the booleans in `INPUTS` and sets `result`."""

import random

INPUTS = ("p", "q", "r")
_PRELUDE = """\
class Box:
    def __init__(self, value):
        self.value = value
a, b, c = 1, 2, 3
box, table, items = Box(4), {"x": 5, "y": [6, 7]}, [8]
alias = box
"""
_TARGETS = ("a", "b", "c", "box.value", "alias.value", "table['x']", "table['y'][0]", "items[0]")


class _Generator:
    def __init__(self, seed):
        self.random, self.functions, self.loop_count = random.Random(seed), [], 0

    def create_expression(self, depth=2):
        choice = self.random.randrange(9 if depth else 5)
        if choice < 2:
            return str(self.random.randrange(10))
        if choice < 5:
            return self.random.choice((*_TARGETS, "items[-1]", "len(items)", "table.get('z', 0)"))
        left, right = self.create_expression(depth - 1), self.create_expression(depth - 1)
        if choice == 5:
            return f"({left} if {self.create_test(depth - 1)} else {right})"
        if choice == 7 and self.random.random() < 0.3:
            return f"max(*([{left}] if {self.create_test(depth - 1)} else [{right}, 2]), 1)"
        if choice == 6 and self.functions:
            return f"{self.random.choice(self.functions)}({left})"
        return f"({left} {self.random.choice(('+', '-', 'or', 'and'))} {right})"

    def create_test(self, depth=1):
        choice = self.random.randrange(8 if depth else 4)
        if choice < 4:
            return self.random.choice(("", "not ")) + self.random.choice(INPUTS)
        if choice < 6:
            operator = self.random.choice(("<", "==", "!="))
            return f"{self.create_expression(depth)} {operator} {self.create_expression(0)}"
        return f"({self.create_test(depth - 1)} {self.random.choice(('and', 'or'))} {self.create_test(1)})"

    def create_block(self, depth, jumps):
        count = self.random.randint(1, 2)
        return [f"    {line}" for _ in range(count) for line in self.create_statement(depth - 1, jumps)]

    def create_statement(self, depth, jumps):
        choice, choose = self.random.randrange(14 if depth > 0 else 7), self.random.choice

        def create_clause(header, *more_jumps, probability=1.0):
            if self.random.random() > probability:
                return []
            return [header, *self.create_block(depth, (*jumps, *more_jumps))]

        if choice == 0 and jumps:
            return [f"if {self.create_test()}:", "    " + choose(jumps).format(self.create_expression(1))]
        if choice == 1:
            template = choose(("items.append({})", "table['z'] = {}", "alias = Box({})", "a += {}"))
            return [template.format(self.create_expression(1))]
        if choice < 7:
            return [f"{choose(_TARGETS)} = {self.create_expression()}"]
        if choice < 10:
            return [
                *create_clause(f"if {self.create_test()}:"),
                *create_clause(f"elif {self.create_test()}:", probability=0.3),
                *create_clause("else:", probability=0.5),
            ]
        if choice == 10:
            self.loop_count += 1
            counter = f"index{self.loop_count}"
            header = choose(
                (
                    f"for {counter} in range(2):",
                    f"for c in ({self.create_expression(0)}, 1):",
                    f"while ({counter} := {counter} + 1) < 3:",
                )
            )
            body = create_clause(header, "break", "continue")
            return [f"{counter} = 0", *body, *create_clause("else:", probability=0.3)]
        if choice == 11:
            cases = [
                *create_clause(f"case {self.random.randrange(5)} | 5:"),
                *create_clause(f"case _ if {self.create_test(0)}:"),
                *create_clause("case _:", probability=0.5),
            ]
            return [f"match {self.create_expression(1)}:", *(f"    {line}" for line in cases)]
        error = choose(("KeyError", "ValueError"))
        return [
            *create_clause("try:", *[f"raise {error}"] * 2),
            *create_clause(f"except {error}:"),
            *create_clause("else:", probability=0.3),
            *(["finally:", *self.create_block(1, ())] if self.random.random() < 0.4 else []),
        ]


def generate_program(seed):
    generator, lines = _Generator(seed), []
    for name in ("f", "g"):
        body = generator.create_block(3, ("return {}",) * 2)
        lines += [f"def {name}(c):", "    global a, b, alias", *body, "    return c"]
        generator.functions.append(name)
    lines += [line for _ in range(3) for line in generator.create_statement(2, ())]
    return _PRELUDE + "\n".join(lines) + "\nresult = a, b, c, box.value, alias.value, table, items\n"
