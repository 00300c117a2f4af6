"""`configparser`. A parser is a dictionary of sections, which an unknown file makes open."""

import configparser
from functools import partial

from heldout.gaps import GapReason
from heldout.static.interpreter import subscripts
from heldout.static.interpreter.constants import NotConstant, fold_constants
from heldout.static.interpreter.containers import Content, Dictionary
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.mutation import store_entry, update_entries
from heldout.static.interpreter.objects import Class, Instance, create_native_object
from heldout.static.interpreter.values import NONE, Call, Constant, External, Value, get_constant, get_text

_CONVERTERS = {"get": "", "getint": "int", "getfloat": "float", "getboolean": "bool"}


def _parse_sections(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(text)
    except configparser.Error:
        raise NotConstant from None
    return {name: dict(section) for name, section in parser.items()}


def _get_option(context: Context, entries: Value, converter: str, call: Call) -> Value:
    key = context.call_method(call.get(0, "option") or NONE, "lower", call.with_args())
    if fallback := call.get(1, "fallback"):
        value = context.call(External("dict.get"), call.with_args(entries, key, fallback)).resolve()
    else:
        value = subscripts.get_item(context, entries, key, call.node).resolve()
    if converter == "bool" and isinstance(text := get_constant(value), str):
        return Constant(configparser.ConfigParser.BOOLEAN_STATES.get(text.lower()))
    return (
        context.call(External(converter), call.with_args(value))
        if converter and value is not fallback
        else value
    )


def _create_mapping(name: str) -> tuple[Instance, Dictionary]:
    mapping, entries = Instance(Class(name, [External("dict")])), Dictionary()
    mapping.payload = entries
    return mapping, entries


def _create_section(context: Context) -> Instance:
    section, entries = _create_mapping("SectionProxy")
    section.slots = create_native_object(
        **{name: partial(_get_option, context, entries, converter) for name, converter in _CONVERTERS.items()}
    ).slots
    return section


def _create_parser(context: Context, call: Call) -> Value:
    parser, sections = _create_mapping("ConfigParser")

    def merge(parsed: Value | None, inner: Call) -> Value:
        if not isinstance(parsed, Dictionary):
            context.heap.write(sections, "content", Content((), True))
            return NONE
        for name, options in parsed.pairs:
            section = sections.get_keywords().get(get_text(name) or "") or _create_section(context)
            entries = getattr(store_entry(context, sections, name, section), "payload", None)
            if isinstance(entries, Dictionary) and isinstance(options, Dictionary):
                pairs = ((key, convert(item, inner)) for key, item in options.pairs)
                update_entries(context, entries, Dictionary(pairs).content)
        return NONE

    def convert(item: Value, inner: Call) -> Value:
        """Interpolation can expand exponentially."""
        text = get_text(item) or ""
        return (
            context.create_unknown(GapReason.UNKNOWN_VALUE, inner.node)
            if "%(" in text or "${" in text
            else item
        )

    def read_string(inner: Call) -> Value:
        return merge(fold_constants(context, "sections", _parse_sections, inner), inner)

    def read_path(inner: Call) -> Value:
        given = inner.get(0, "filenames", "f")
        invocation, path = context.invocation, get_text(getattr(given, "path", given)) or "*"
        invocation.note_decisive_text(path)
        file = None if "*" in path else invocation.find_file(path)
        text = invocation.repository.read_text(file) if file else ""
        return read_string(inner.with_args(Constant(text))) if text else merge(None, inner)

    def get_option(converter: str, inner: Call) -> Value:
        section = subscripts.get_item(
            context, sections, inner.get(0, "section") or NONE, inner.node
        ).resolve()
        return _get_option(
            context,
            getattr(section, "payload", section),
            converter,
            Call(inner.node, inner.args[1:], inner.kwargs),
        )

    parser.slots = create_native_object(
        read=read_path,
        read_file=read_path,
        set=partial(merge, None),
        read_string=read_string,
        read_dict=lambda inner: merge(fold_constants(context, "sections", dict, inner), inner),
        **{name: partial(get_option, converter) for name, converter in _CONVERTERS.items()},
    ).slots
    return parser


MODELS: dict[str, Model] = dict.fromkeys(
    ("configparser.ConfigParser", "configparser.RawConfigParser"), _create_parser
)
