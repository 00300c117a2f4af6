"""`argparse` and `optparse`."""

from collections.abc import Callable, Iterator
from collections.abc import Sequence as AbstractSequence
from dataclasses import replace
from functools import partial

from heldout.conditions import ALWAYS, PathCondition
from heldout.launches.invocation import POSITIONAL
from heldout.launches.shell import UNKNOWN_TEXT
from heldout.static.interpreter.containers import Sequence, create_tuple
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.objects import Class, Function, Instance, Namespace, NativeFunction
from heldout.static.interpreter.paths import MAX_ALTERNATIVES, OptionValue
from heldout.static.interpreter.values import (
    FALSE,
    NONE,
    TRUE,
    Call,
    Constant,
    External,
    Value,
    get_constant,
    get_text,
)
from heldout.static.stdlib.command_line import (
    Parameter,
    bind_words,
    create_converter,
    create_unknown_argument,
    list_texts,
)
from heldout.static.stdlib.options import ARGUMENT_VECTOR
from heldout.static.stdlib.records import create_namespace

_PARSER_SLOT = "__heldout_parser__"


class _RemainingWords(Sequence):
    """What a parser leaves for another one, which is given the whole command line in its place."""


class Parser(Namespace):
    def __init__(self, context: Context, call: Call) -> None:
        super().__init__()
        self.context = context
        methods: dict[str, Callable[[Call], Value]] = {
            "add_argument": self.add_argument,
            "set_defaults": self._set_defaults,
            "add_subparsers": self._add_subparsers,
            "add_parser": self._add_parser,
            **dict.fromkeys(("parse_args", "parse_intermixed_args"), self._parse),
            "parse_known_args": lambda call: create_tuple(self._parse(call), _RemainingWords(is_open=True)),
            "error": lambda call: context.call(External("exit"), call),
            **dict.fromkeys(("add_argument_group", "add_mutually_exclusive_group"), lambda call: self),
        }
        self.slots = {name: NativeFunction(method) for name, method in methods.items()}
        self.parameters: list[Parameter] = []
        self._defaults: dict[str, Value] = {}  # of names that no argument declares
        self._subparsers: dict[str, Parser] = {}
        self._subcommand_name = ""
        self._allows_prefixes = bool(get_constant(call.get(None, "allow_abbrev"), True))
        self._file_prefixes = get_text(call.get(None, "fromfile_prefix_chars")) or ""
        parents = call.get(None, "parents")
        for parent in parents.items if isinstance(parents, Sequence) else ():
            if isinstance(parent, Parser):
                self.parameters += parent.parameters
                self._defaults |= parent._defaults

    def add_argument(self, call: Call) -> Value:
        names = list_texts(call.args) or [""]
        flags = [name for name in names if name.startswith("-")]
        parameter = Parameter(names[0], flags, call.node)
        parameter.name = get_text(call.get(None, "dest")) or parameter.label.lstrip("-").replace("-", "_")
        action, count = get_text(call.get(None, "action")) or "", get_constant(call.get(None, "nargs"))
        default = call.get(None, "default") or self._defaults.pop(parameter.name, None)
        default = default or {"store_true": FALSE, "store_false": TRUE}.get(action)
        switches = {"store_true": TRUE, "store_false": FALSE, "store_const": call.get(None, "const")}
        parameter.switch, parameter.implicit = switches.get(action), call.get(None, "const") or TRUE
        is_remainder = isinstance(call.get(None, "nargs"), External)
        parameter.is_list = action in ("append", "extend") or count not in (None, "?") or is_remainder
        if getattr(call.get(None, "action"), "short_name", "") == "BooleanOptionalAction":
            parameter.switch, negations = TRUE, [f"--no-{flag[2:]}" for flag in flags]
        else:
            negations = []
        if isinstance(converter := call.get(None, "type"), (External, Function, Class)):
            parameter.convert = create_converter(self.context, converter, call)
            if isinstance(text := get_constant(default), str):
                default = parameter.convert(text)
        if not get_constant(call.get(None, "required")):
            parameter.default = default or (NONE if flags else None)
        self.parameters.append(parameter)
        if negations:
            self.parameters.append(replace(parameter, flags=negations, switch=FALSE))
        return NONE

    def _set_defaults(self, call: Call) -> Value:
        self._defaults |= call.kwargs
        return NONE

    def _add_subparsers(self, call: Call) -> Value:
        self._subcommand_name = get_text(call.get(None, "dest")) or ""
        return self

    def _add_parser(self, call: Call) -> Value:
        name = get_constant(call.get(0, "name"))
        parser = self._subparsers[name if isinstance(name, str) else UNKNOWN_TEXT] = type(self)(
            self.context, call
        )
        return parser

    def _iterate_commands(self, call: Call) -> Iterator[tuple[list[str], list[Parameter], dict[str, Value]]]:
        """Yield the names, the parameters and the fixed values of each subcommand."""
        parameters = [
            replace(parameter, default=self._defaults.get(parameter.name, parameter.default))
            for parameter in self.parameters
        ]
        declared = {parameter.name for parameter in parameters}
        parameters += [
            Parameter(name, [f"--{name}"], call.node, value)
            for name, value in self._defaults.items()
            if name not in declared
        ]
        if not self._subparsers:
            yield [], parameters, {}
        is_known = UNKNOWN_TEXT not in self._subparsers and len(self._subparsers) <= MAX_ALTERNATIVES
        unknown = create_unknown_argument(self.context, self._subcommand_name, call.node)
        for name, parser in self._subparsers.items():
            for names, own, fixed in parser._iterate_commands(call):
                inherited = [outer for outer in parameters if all(outer.name != inner.name for inner in own)]
                selected = {self._subcommand_name: Constant(name) if is_known else unknown}
                yield [name, *names], [*inherited, *own], selected | fixed

    def bind(self, parameters: list[Parameter], words: AbstractSequence[str], call: Call) -> dict[str, Value]:
        return bind_words(self.context, parameters, words, allows_prefixes=self._allows_prefixes)

    def _read_argument_file(self, word: str) -> list[str]:
        invocation = self.context.invocation
        file = invocation.find_file(word[1:]) if word and word[0] in self._file_prefixes else None
        invocation.decisive_options.update([POSITIONAL] * bool(file))
        return invocation.repository.read_text(file).splitlines() if file else [word]

    def _parse(self, call: Call) -> Value:
        context, given = self.context, _get_explicit_words(call.get(0, "args"))
        cases: dict[str, list[tuple[PathCondition, Value]]] = {}
        commands = list(self._iterate_commands(call))
        named = [command for command in commands if given and all(name in given for name in command[0])]
        for names, parameters, fixed in named or commands:
            words = list(context.invocation.get_subcommand_arguments(names) or () if given is None else given)
            words = [piece for word in words for piece in self._read_argument_file(word)]
            for name in set(names).intersection(words):
                words.remove(name)
            guard = PathCondition({self: tuple(names)}) if names else ALWAYS
            for name, value in (self.bind(parameters, words, call) | fixed).items():
                cases.setdefault(name, []).append((guard, value))
        namespace = call.get(1, "namespace") or create_namespace(context, call.with_args())
        if isinstance(namespace, Instance):
            namespace.slots |= {name: self._join(values) for name, values in cases.items() if name}
        return namespace

    def _join(self, cases: list[tuple[PathCondition, Value]]) -> Value:
        """An option that the subcommands share stays one value, unless their launches give it several."""
        if len({(value.term, get_constant(value)) for _, value in cases}) == 1:
            return cases[0][1]
        return self.context.paths.join_values(cases)


def _get_explicit_words(given: Value | None) -> list[str] | None:
    """Return the words that the program passes in place of its own arguments."""
    if not isinstance(given, Sequence) or isinstance(given, _RemainingWords):
        return None
    items = given.resolve_items()
    if any(isinstance(item, OptionValue) and item.option.name.startswith(ARGUMENT_VECTOR) for item in items):
        return None
    return [str(item.value) if isinstance(item, Constant) else UNKNOWN_TEXT for item in items]


def create_base_class(context: Context) -> Class:
    """Each instance of a subclass delegates to a parser of its own."""

    def call_parser(name: str, call: Call) -> Value:
        instance, inner = call.args[0].resolve(), Call(call.node, call.args[1:], call.kwargs)
        assert isinstance(instance, Instance)
        if _PARSER_SLOT not in instance.slots:
            instance.slots[_PARSER_SLOT] = Parser(context, inner if name == "__init__" else call.with_args())
        return context.call_method(instance.slots[_PARSER_SLOT], name, inner)

    base, names = (
        Class("ArgumentParser", [External("argparse.ArgumentParser")]),
        Parser(context, Call(context.statement, [])).slots,
    )
    base.slots = {
        name: NativeFunction(partial(call_parser, name), is_method=True) for name in ("__init__", *names)
    }
    return base


def _create_option_parser(context: Context, call: Call) -> Value:
    """optparse names its types by strings, and returns the positional arguments too."""
    parser = Parser(context, call)

    def add_option(inner: Call) -> Value:
        kind = get_text(inner.get(None, "type"))
        converter: dict[str, Value] = {"type": External(kind)} if kind in ("int", "float") else {}
        return parser.add_argument(Call(inner.node, inner.args, inner.kwargs | converter))

    parser.slots |= {"add_option": NativeFunction(add_option), "parse_args": parser.slots["parse_known_args"]}
    return parser


MODELS: dict[str, Model] = {
    "argparse.ArgumentParser": Parser,
    "argparse.FileType": lambda context, call: External("open"),
    "argparse.Namespace": create_namespace,
    "optparse.OptionParser": _create_option_parser,
}
