"""Converts nested dictionaries into the records that the annotations of their fields name."""

from functools import partial

from heldout.conditions import PathCondition
from heldout.static.configuration.annotations import (
    Type,
    evaluate_annotation,
    iterate_types,
    list_field_types,
)
from heldout.static.configuration.conversion import get_dictionary
from heldout.static.interpreter.containers import MAX_DEPTH, Dictionary, Sequence
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.objects import Class, FieldDefault, Instance
from heldout.static.interpreter.paths import OptionValue
from heldout.static.interpreter.values import (
    UNKNOWN_KEYWORDS,
    Call,
    Constant,
    Value,
    create_unknown_string,
    get_constant,
)


def is_required(cls: Class, field: str) -> bool:
    default = cls.find(field)
    return default is None or (isinstance(default, FieldDefault) and not default.factory)


def _matches_tags(context: Context, cls: Class, entries: dict[str, Value]) -> bool:
    """Whether each field of `cls` with a `Literal` type allows its entry."""
    for field in cls.fields:
        tag = entries[field].resolve() if field in entries else None
        types = list_field_types(context, cls, field) if isinstance(tag, Constant) else []
        if types and all(member.library_name == "Literal" for member in types):
            if isinstance(tag, OptionValue):
                context.invocation.decisive_options.add(tag.option.name)
            allowed = [evaluate_annotation(context, one) for member in types for one in member.arguments]
            if get_constant(tag) not in map(get_constant, allowed):
                return False
    return True


def _select_classes(context: Context, classes: list[Class], data: Dictionary) -> list[Class]:
    """Return the members of a union that take the most entries of `data`, as pydantic's smart mode does."""
    entries = data.get_keywords()
    if len(classes) > 1:
        classes = [cls for cls in classes if _matches_tags(context, cls, entries)] or classes
    if data.is_open:
        return classes
    ranks = {
        cls: (
            all(field in entries or not is_required(cls, field) for field in cls.fields),
            len(entries.keys() & cls.fields),
        )
        for cls in classes
    }
    return [cls for cls in classes if ranks[cls] == max(ranks.values())]


def create_record(
    context: Context, cls: Class, data: Value | None, call: Call, depth: int = MAX_DEPTH
) -> Value:
    if isinstance(data, Instance) and cls in data.cls.mro:
        return data
    entries = get_dictionary(data)
    keywords = {
        name: structure_field(context, cls, name, value, call, depth - 1)
        for name, value in (entries.get_keywords() if entries else {}).items()
    }
    if entries is None or entries.is_open:
        keywords[UNKNOWN_KEYWORDS] = create_unknown_string()
    return context.call(cls, Call(call.node, [], keywords))


def structure_field(
    context: Context, cls: Class, name: str, value: Value, call: Call, depth: int = MAX_DEPTH
) -> Value:
    is_nested = isinstance(value, Sequence) or get_dictionary(value)
    if not (is_nested or isinstance(value, Constant)):
        return value
    return structure_value(context, list_field_types(context, cls, name), value, call, depth)


def structure_value(context: Context, types: list[Type], value: Value, call: Call, depth: int) -> Value:
    """Return `value` as an instance of one of `types`, or unchanged if none is a class of the project."""
    classes = [member.origin for member in types if isinstance(member.origin, Class)]
    if isinstance(value, Constant):
        members = (member for cls in classes for member in cls.members.values())
        return next((member for member in members if member.payload.term == value.value), value)
    data, records = get_dictionary(value), [cls for cls in classes if not cls.members]
    if depth <= 0:
        return value
    if data and records:
        variable = object()
        branches = [
            (PathCondition({variable: cls}), partial(create_record, context, cls, value, call, depth))
            for cls in _select_classes(context, records, data)
        ]
        return context.paths.fork(branches) if branches[1:] else branches[0][1]()
    generic = next((member for member in types if member.arguments), None)
    if generic is None or not (data or isinstance(value, Sequence)):
        return value
    item_types = list(iterate_types(context, generic.arguments[-1 if data else 0]))
    if not any(isinstance(member.origin, Class) or member.arguments for member in item_types):
        return value
    convert = partial(structure_value, context, item_types, call=call, depth=depth - 1)
    if data:
        return Dictionary(((key, convert(item)) for key, item in data.pairs), data.is_open)
    assert isinstance(value, Sequence)
    return value.derive(map(convert, value.items))


def _create_converter(class_index: int, class_keyword: str, data_keyword: str) -> Model:
    def convert(context: Context, call: Call) -> Value | None:
        cls, data = call.get(class_index, class_keyword), call.get(1 - class_index, data_keyword)
        return create_record(context, cls, data, call) if isinstance(cls, Class) else None

    return convert


MODELS: dict[str, Model] = {
    "dacite.from_dict": _create_converter(0, "data_class", "data"),
    **dict.fromkeys(("cattrs.structure", "cattr.structure"), _create_converter(1, "cl", "obj")),
    "msgspec.convert": _create_converter(1, "type", "obj"),
}
