"""Finds the commands that start Python in shell text. Nothing is executed."""

import re
import shlex
from collections.abc import Container, Iterable, Iterator
from posixpath import basename, join, normpath
from typing import NamedTuple

from heldout.sources.documents import InvalidDocument

UNKNOWN_TEXT = "\ufffd"  # stands for a piece of a word that only a run determines
MAX_VALUES = 64  # of one loop variable, and combinations of those of nested loops
MAX_NUMBERS = 8  # values of a loop, after which further large numbers are skipped
MAX_FUNCTION_DEPTH = 4
MAX_ARRAY_LENGTH = 1000
MAX_LINE_LENGTH = 10_000  # after the expansion of variables
MAX_EXPANDED_CHARACTERS = 2_000_000  # of one launcher
_WORD_COST = 8  # in characters

_VARIABLE = re.compile(r"\$\{([!#]?\w+)(?:\[[^]{}]*\])?(?::?[-=]([^{}]*)|([^{}]+))?\}|\$(\d|\w+|[@*])")
_FUNCTION_START = re.compile(r"\s*(?:function\s+([\w-]+)\s*(?:\(\))?|([\w-]+)\s*\(\))\s*\{?\s*$")
_OWN_DIRECTORY = re.compile(r"""\$\(dirname "?\$\{?(?:0|BASH_SOURCE(?:\[0\])?)\}?"?\)""")
_SUBSTITUTION = re.compile(r"\$\(\([^()]*\)\)|\$\([^()]*\)|`[^`]*`")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_ARRAY = re.compile(r"\s*(?:declare\s+-a\s+)?(\w+)(\+?)=\(([^()]*)\)")
_QUOTED_WORD = re.compile(r"""(["'])([\w./,=-]+)\1""")
_WHOLE_ARRAY = re.compile(r"\$\{(\w+)\[[@*]\]\}")
_BRACES = re.compile(r"(?<!\$)\{([^{}$]*,[^{}$]*)\}")
_BRANCH_WORDS = frozenset({"if", "elif", "else", "fi", "case", ";;", "esac"})
_INTERPRETER = re.compile(r"i?python[\d.]*(?:\.exe)?|torchrun|deepspeed|accelerate")
_LAUNCHER_MODULES = ("torch.distributed.", "cProfile", "pdb", "accelerate.")
_SWITCH_VALUES = (["0", "1"], ["1", "0"])  # other loops over numbers advance with the enclosing loop
_KEYWORDS = frozenset({"do", "then", "!", "{", "export", "local", "readonly", "env", "time"})
_WRAPPERS = frozenset({"uv", "poetry", "pipenv", "pdm", "conda", "nohup", "srun", "exec", UNKNOWN_TEXT})


class Command(NamedTuple):
    line: int
    target: str  # the path of a script, or the name of a module
    is_module: bool
    arguments: tuple[str, ...]
    directory: str  # relative to the one in which the text starts
    environment: tuple[tuple[str, str], ...]


class ExpansionBudget:
    """Variables and loops multiply the text of a launcher, so its size alone does not bound the work."""

    def __init__(self) -> None:
        self._remaining_characters = MAX_EXPANDED_CHARACTERS
        self.has_dropped_values = False

    def limit_values[T](self, values: list[T]) -> list[T]:
        """Return the values of a loop that are expanded."""
        values = values[:MAX_NUMBERS] + [one for one in values[MAX_NUMBERS:] if not is_large_number(str(one))]
        self.has_dropped_values |= len(values) > MAX_VALUES
        return values[:MAX_VALUES]

    def charge_text(self, text: str) -> str:
        """Return `text`. Raises `InvalidDocument` once the budget is exhausted."""
        self._remaining_characters -= len(text) + _WORD_COST
        if self._remaining_characters < 0:
            raise InvalidDocument(
                f"longer than the limit of {MAX_EXPANDED_CHARACTERS:,} characters when expanded"
            )
        return text


def join_continued_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each logical line with the number of its first line."""
    pieces: list[str] = []
    is_open_array = False
    for number, line in enumerate(text.splitlines(), 1):
        line = line.rstrip()
        if not line.lstrip().startswith("#"):
            pieces.append(line.removesuffix("\\"))
        elif pieces:
            pieces.append("")
            continue
        starts_array = len(pieces) == 1 and bool(re.match(r"\s*\w+=\(", line))
        is_open_array = (is_open_array or starts_array) and ")" not in line
        if pieces and not (line.endswith("\\") or is_open_array):
            yield number - len(pieces) + 1, " ".join(pieces)
            pieces = []
    if pieces:
        yield number - len(pieces) + 1, " ".join(pieces)


def is_large_number(word: str) -> bool:
    """Such numbers are alike, since they rarely select code."""
    return bool(re.fullmatch(r"[\d.e-]+", word)) and word not in ("-1", "0", "1")


def _split_words(line: str) -> list[str]:
    unquoted = _QUOTED_WORD.sub(r"\2", line)
    if not re.search(r"""["'#;&|()<>\\]""", unquoted):
        return unquoted.split()  # shlex is many times slower
    lexer = shlex.shlex(re.sub(r"\s\d>", " >", line), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:  # a quotation that continues on the next line
        return []


def _expand_braces(word: str) -> list[str]:
    match = _BRACES.search(word)
    return (
        [word[: match.start()] + one + word[match.end() :] for one in match[1].split(",")]
        if match
        else [word]
    )


def _split_commands(words: list[str]) -> Iterator[list[str]]:
    command: list[str] = []
    is_redirected = False
    for word in [*words, ";"]:
        if word and not word.strip("<>&") and word.strip("&"):
            is_redirected = True
        elif word and not word.strip(";&|()"):
            yield from (command, [word]) if word in _BRANCH_WORDS else (command,)
            command, is_redirected = [], False
        elif not command and word in _BRANCH_WORDS:
            yield [word]
        elif not is_redirected and (command or word not in _KEYWORDS):
            command.append(word)


def _find_target(words: list[str], scripts: Container[str]) -> tuple[int, bool] | None:
    """Return the index of the script or module that `words` start, and whether it is a module."""
    has_interpreter = words[0] in _WRAPPERS
    for index, word in enumerate(words):
        if word in scripts and (index == 0 or (has_interpreter and words[index - 1] == "run")):
            return index, False
        if word.endswith(".py") and (has_interpreter or index == 0):
            return index, False
        if has_interpreter and words[index - 1] == "-m" and not word.startswith(_LAUNCHER_MODULES):
            return index, True
        has_interpreter |= bool(_INTERPRETER.fullmatch(basename(word)))
    return None


class Shell:
    """The variables and the directory of a shell. A loop variable or an array has several values."""

    def __init__(self, budget: ExpansionBudget, scripts: Container[str] = ()) -> None:
        """`scripts` are the names of the project's console scripts."""
        self._budget, self._charge_text, self._scripts = budget, budget.charge_text, scripts
        self._functions: dict[str, list[tuple[int, str]]] = {}
        self._uncalled_functions: dict[str, None] = {}
        self._function_depth = 0
        self._conditionals: list[
            list[dict[str, list[str]]]
        ] = []  # the variables before it and after each branch
        self._loop_periods: list[int] = []  # for each open loop: its combinations with the enclosing ones
        self._variables: dict[str, list[str]] = {}
        self._exported: set[str] = set()
        self._directory = "."

    def list_commands(self, lines: Iterable[tuple[int, str]]) -> list[Command]:
        commands: list[Command] = []
        body: list[tuple[int, str]] | None = None
        for number, line in lines:
            if body is not None:
                body.append((number, line))
                body = None if line.startswith("}") or line.strip() == "}" else body
            elif start := _FUNCTION_START.match(line):
                name = start[1] or start[2]
                body = self._functions[name] = []
                self._uncalled_functions[name] = None
            else:
                commands += self._read_line(number, line)
        for name in list(self._uncalled_functions):  # a caller outside the text may choose one
            commands += self._call_function(name, []) if name in self._uncalled_functions else ()
        return list(dict.fromkeys(commands))

    def _call_function(self, name: str, arguments: list[str]) -> list[Command]:
        self._uncalled_functions.pop(name, None)
        self._charge_variables()
        outer = {key: values for key, values in self._variables.items() if key.isdigit() or key == "@"}
        self._set_arguments(
            {str(index): [word] for index, word in enumerate(arguments, 1)} | {"@": arguments}
        )
        self._function_depth += 1
        lines = self._functions[name] if self._function_depth <= MAX_FUNCTION_DEPTH else []
        commands = [command for number, line in lines for command in self._read_line(number, line)]
        self._function_depth -= 1
        self._set_arguments(outer)
        return commands

    def _charge_variables(self) -> None:
        """Calls and branches copy the variables."""
        self._charge_text(" " * len(self._variables))

    def _set_arguments(self, arguments: dict[str, list[str]]) -> None:
        kept = {key: values for key, values in self._variables.items() if not (key.isdigit() or key == "@")}
        self._variables = kept | arguments

    def _enter_loop(self, name: str, values: list[str]) -> None:
        """Each value is repeated for the combinations of the enclosing loops, so that one index selects all."""
        period = self._loop_periods[-1] if self._loop_periods else 1
        if all(re.fullmatch(r"[\d.e-]+", value) for value in values) and values not in _SWITCH_VALUES:
            self._variables[name] = values
        elif period * len(values) > MAX_VALUES:
            self._variables[name], self._budget.has_dropped_values = values, True
        else:
            self._variables[name] = [value for value in values for _ in range(period)]
            period *= len(values)
        self._loop_periods.append(period)

    def _change_branch(self, word: str) -> None:
        """After a conditional, a variable has the values of all the branches that assign it."""
        self._charge_variables()
        if word in ("if", "case"):
            self._conditionals.append([self._variables.copy()])
        elif self._conditionals:
            initial, *ends = states = self._conditionals[-1]
            if word not in ("fi", "esac"):
                states.append(self._variables)
                self._variables = initial.copy()
                return
            self._conditionals.pop()
            ends += [self._variables] + [initial] * (not ends)
            self._variables = initial.copy()
            for name in {name: None for end in ends for name in end if end[name] is not initial.get(name)}:
                self._variables[name] = [value for end in ends for value in end.get(name, ())][:MAX_VALUES]

    def _read_line(self, number: int, line: str) -> Iterator[Command]:
        line = _SUBSTITUTION.sub(UNKNOWN_TEXT, _OWN_DIRECTORY.sub(".", line[:MAX_LINE_LENGTH]))
        self._charge_text(line)
        if array := _ARRAY.match(line):
            earlier = self._variables.get(array[1], []) if array[2] else []
            self._variables[array[1]] = (earlier + self._expand_all(_split_words(array[3])))[
                :MAX_ARRAY_LENGTH
            ]
            return
        directory = self._directory
        for words in _split_commands(_split_words(line)):
            if words[:1] == ["for"] and words[2:3] == ["in"]:
                self._enter_loop(words[1], self._budget.limit_values(self._expand_all(words[3:])))
            elif words[:1] in (["for"], ["while"], ["until"]):
                self._loop_periods.append(self._loop_periods[-1] if self._loop_periods else 1)
            elif len(words) == 1 and words[0] in _BRANCH_WORDS:
                self._change_branch(words[0])
            elif words[:1] == ["done"]:
                del self._loop_periods[-1:]
            elif words[:1] == ["cd"] and words[1:]:
                self._directory = normpath(
                    self._charge_text(join(self._directory, self._expand(words[1], 0)))
                )
            else:
                yield from self._read_command(number, words, line.lstrip().startswith("export"))
        if line.lstrip().startswith("("):
            self._directory = directory

    def _read_command(self, number: int, words: list[str], is_exported: bool) -> Iterator[Command]:
        assigned = {}
        while words and (assignment := _ASSIGNMENT.fullmatch(words[0])):
            name, is_appended, text = assignment.groups()
            assigned[name], words = f"${{{name}}}" * bool(is_appended) + text, words[1:]
        if not words:
            for name, text in assigned.items():
                self._variables[name] = [self._expand(text, index) for index in self._list_indices([text])]
            self._exported.update(assigned if is_exported else ())
            return
        assigned = {name: self._charge_text(f"${name}") for name in sorted(self._exported)} | assigned
        for index in self._list_indices([*words, *assigned.values()]):
            expanded = [piece for word in words for piece in self._expand_word(word, index)]
            if not expanded or expanded[0] in ("echo", "printf"):
                continue
            if expanded[0] in self._functions:
                yield from self._call_function(expanded[0], expanded[1:])
            elif found := _find_target(expanded, self._scripts):
                position, is_module = found
                environment = tuple((name, self._expand(text, index)) for name, text in assigned.items())
                arguments = tuple(expanded[position + 1 :])
                yield Command(number, expanded[position], is_module, arguments, self._directory, environment)

    def _list_indices(self, words: list[str]) -> range:
        """One index selects a value of each variable in `words`."""
        names = (match[1] or match[4] for match in _VARIABLE.finditer(_WHOLE_ARRAY.sub("", " ".join(words))))
        return range(max((len(self._variables.get(name, ())) for name in names), default=0) or 1)

    def _expand(self, word: str, index: int) -> str:
        def replace(match: re.Match[str]) -> str:
            values = None if match[3] else self._variables.get(match[1] or match[4])
            return self._charge_text(values[index % len(values)] if values else match[2] or UNKNOWN_TEXT)

        expanded = _VARIABLE.sub(replace, self._charge_text(word))
        return expanded if len(expanded) < MAX_LINE_LENGTH else UNKNOWN_TEXT

    def _expand_word(self, word: str, index: int) -> list[str]:
        if word in ("$@", "$*"):
            return list(map(self._charge_text, self._variables.get("@", ())))
        if array := _WHOLE_ARRAY.fullmatch(word):
            return list(map(self._charge_text, self._variables.get(array[1], [UNKNOWN_TEXT])))
        return self._expand(word, index).split() if _VARIABLE.fullmatch(word) else [self._expand(word, index)]

    def _expand_all(self, words: list[str]) -> list[str]:
        values = (
            piece
            for given in words
            for word in _expand_braces(given)
            for index in self._list_indices([word])
            for piece in self._expand_word(word, index)
        )
        return [UNKNOWN_TEXT if re.search(r"[*{]", one) else one for one in values]
