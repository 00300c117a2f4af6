"""`collections`, `dataclasses`, `enum`, `types` and `copy`."""

import ast
from collections import Counter
from functools import partial

from heldout.static.interpreter.constants import fold_constants
from heldout.static.interpreter.containers import (
    Container,
    Dictionary,
    Identified,
    Sequence,
    create_dictionary,
    create_tuple,
)
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.definitions import create_enum_members
from heldout.static.interpreter.mutation import update_entries
from heldout.static.interpreter.objects import (
    Class,
    FieldDefault,
    Instance,
    NativeFunction,
    Partial,
    create_native_object,
)
from heldout.static.interpreter.values import (
    NONE,
    Call,
    Constant,
    External,
    PartialString,
    Value,
    get_constant,
    get_text,
)
from heldout.static.stdlib import dictionaries

MAX_COPY_DEPTH = 4


def _create_default_dictionary(context: Context, call: Call) -> Value:
    dictionary = dictionaries.update(context, Dictionary(), Call(call.node, call.args[1:], call.kwargs))
    dictionary.factory = call.get(0)
    return dictionary


def _create_counter(context: Context, call: Call) -> Value | None:
    if len(call.args) != 1 or call.kwargs:
        return None  # folding would raise a TypeError that the program does not
    counter = fold_constants(context, "Counter", lambda items: dict(Counter(items)), call)
    if isinstance(counter, Dictionary):
        counter.factory, counter.is_counter = External("int"), True
    return counter


def _create_deque(context: Context, call: Call) -> Value:
    deque, max_length = Sequence(), get_constant(call.get(1, "maxlen"))
    deque.max_length = max_length if type(max_length) is int and max_length >= 0 else None
    if iterable := call.get(0, "iterable"):
        context.call_method(deque, "extend", call.with_args(iterable))
    return deque


def _chain_mappings(context: Context, call: Call) -> Value:
    """Each read merges the present entries of the mappings. A write goes to the first one."""
    maps = Sequence(call.args or [Dictionary()])

    def read(name: str, inner: Call) -> Value:
        merged = Dictionary()
        for mapping in reversed(maps.items):
            dictionaries.update(context, merged, inner.with_args(mapping))
        return context.call_method(merged, name, inner)

    def write(name: str, inner: Call) -> Value:
        return context.call_method(next(iter(maps.items), NONE), name, inner)

    cls = Class("ChainMap", [External("collections.abc.Mapping")])
    cls.slots = create_native_object(
        **{
            name: partial(read, name)
            for name in ("__getitem__", "__contains__", "__iter__", "get", "keys", "values", "items")
        },
        **{name: partial(write, name) for name in ("__setitem__", "__delitem__", "update", "pop")},
        new_child=lambda inner: _chain_mappings(
            context, inner.with_args(inner.get(0) or Dictionary(), *maps.items)
        ),
    ).slots | {"maps": maps}
    return Instance(cls)


def _list_names(names: Value | None) -> list[str]:
    if isinstance(names, Sequence):
        firsts = (
            item.items[0] if isinstance(item, Sequence) and item.items else item
            for item in names.resolve_items()
        )
        return [get_text(first) or "" for first in firsts]
    return (get_text(names) or "").replace(",", " ").split()


def _create_named_tuple(context: Context, call: Call) -> Value:
    cls = Class(
        get_text(call.get(0)) or "", [External("typing.NamedTuple")], _list_names(call.get(1, "field_names"))
    )
    if isinstance(defaults := call.get(None, "defaults"), Sequence):
        cls.slots.update(zip(reversed(cls.fields), reversed(defaults.items), strict=False))
    return cls


def _create_enum(context: Context, call: Call) -> Value:
    cls, members = Class(get_text(call.get(0)) or "", [External("enum.Enum")]), call.get(1, "names")
    if isinstance(members, Dictionary):
        cls.slots = members.get_keywords()
    else:
        cls.slots = dict.fromkeys(_list_names(members), FieldDefault(None))
    create_enum_members(cls)
    return cls


def create_namespace(context: Context, call: Call) -> Value:
    """Return an object with the keyword arguments as attributes. It may have further, unknown ones."""
    cls = Class("Namespace")
    cls.has_unknown_base = True
    return context.call(cls, Call(call.node, [], call.kwargs))


def _create_field(context: Context, call: Call) -> Value | None:
    factory = call.get(None, "default_factory", "factory")
    default = call.get(None, "default")
    is_computed = get_constant(call.get(None, "init")) is False
    kind = "computed" if is_computed else "keyword" if get_constant(call.get(None, "kw_only")) else ""
    if default and not kind:
        return default
    return FieldDefault(NativeFunction(lambda inner: default) if default else factory, kind)


def _create_simple_namespace(context: Context, call: Call) -> Value:
    entries = dictionaries.update(context, Dictionary(), call)
    namespace = create_namespace(context, Call(call.node, [], entries.get_keywords()))
    if isinstance(namespace, Instance):
        namespace.cls.has_unknown_base = entries.is_open
    return namespace


def _convert_record(context: Context, call: Call, is_tuple: bool) -> Value | None:
    """Model `asdict` or `astuple`, which also convert the dataclasses in the fields."""

    def convert(value: Value, depth: int) -> Value:
        fields = _get_fields(call.with_args(value)) if isinstance(value, Instance) and depth else None
        if not fields or (
            depth < MAX_COPY_DEPTH and not (isinstance(value, Instance) and value.cls.is_dataclass)
        ):
            return value
        converted = {name: convert(member, depth - 1) for name, member in fields.items()}
        return create_tuple(*converted.values()) if is_tuple else create_dictionary(converted)

    return convert(call.args[0].resolve(), MAX_COPY_DEPTH) if _get_fields(call) else None


def _get_fields(call: Call) -> dict[str, Value] | None:
    instance = call.get(0)
    if not isinstance(instance, Instance):
        return None
    return {name: instance.slots[name] for name in instance.cls.fields if name in instance.slots}


def _replace_fields(context: Context, call: Call) -> Value | None:
    instance, fields = call.get(0), _get_fields(call)
    return (
        context.call(instance.cls, Call(call.node, [], fields | call.kwargs))
        if isinstance(instance, Instance) and fields
        else None
    )


def _list_fields(context: Context, call: Call) -> Value | None:
    given = call.get(0)
    cls = given.cls if isinstance(given, Instance) else given
    if not isinstance(cls, Class):
        return None

    def describe(name: str) -> Value:
        attributes: dict[str, Value] = {"name": Constant(name)}
        if isinstance(default := cls.find(name), Constant):
            attributes["default"] = default
        annotation = next((base.annotations[name] for base in cls.mro if name in base.annotations), None)
        if isinstance(annotation, ast.Name) and annotation.id in ("bool", "float", "int", "str"):
            attributes["type"] = External(annotation.id)
        return create_namespace(context, Call(call.node, [], attributes))

    return create_tuple(*map(describe, cls.fields))


def _decorate_dataclass(context: Context, call: Call) -> Value:
    def decorate(inner: Call) -> Value:
        if isinstance(cls := inner.get(0), Class):
            cls.is_dataclass = True
            declared = {name for base in cls.mro if base.is_dataclass for name in base.own_fields}
            cls.fields = [name for name in cls.fields if name in declared]
            cls.is_hashed_by_fields = any(
                get_constant(call.get(None, name)) for name in ("frozen", "unsafe_hash")
            )
        return cls or NONE

    return decorate(call) if call.args else NativeFunction(decorate)


def _copy(
    context: Context, value: Value, call: Call, depth: int, copies: dict[Value, Value] | None = None
) -> Value:
    """Copy `depth` levels below `value`. `copies` preserves the sharing of members."""
    known = {} if copies is None else copies

    def copy_member(member: Value) -> Value:
        if depth and (member := member.resolve()) not in known:
            known[member] = _copy(context, member, call, depth - 1, known)
        return known[member] if depth else member

    if isinstance(value, Sequence):
        return value.derive(map(copy_member, value.items))
    if isinstance(value, Dictionary):
        copied = value.copy()
        if depth:
            update_entries(
                context, copied, Dictionary((key, copy_member(member)) for key, member in value.pairs).content
            )
        return copied
    if isinstance(value, Instance):
        instance = Instance(value.cls)
        instance.slots = {name: copy_member(member) for name, member in value.slots.items()}
        instance.payload = value.payload and _copy(context, value.payload, call, depth, known)
        if value.payload and value.slots.get("__dict__") is value.payload and instance.payload:
            instance.slots["__dict__"] = instance.payload
        instance.extension = context.domain.copy_extension(value.extension)
        return instance
    if isinstance(value, (Constant, Identified, External, PartialString)):
        return value
    return context.domain.call_value(External("copy.deepcopy"), call.with_args(value))


class _Pickle(Identified):
    def __init__(self, snapshot: Value) -> None:
        self.snapshot = snapshot


def _serialize(context: Context, call: Call) -> Value:
    return _Pickle(_copy(context, call.get(0, "obj") or NONE, call, MAX_COPY_DEPTH))


def _deserialize(context: Context, call: Call) -> Value | None:
    data = call.get(0)
    return _copy(context, data.snapshot, call, MAX_COPY_DEPTH) if isinstance(data, _Pickle) else None


def _create_copier(depth: int) -> Model:
    def copy(context: Context, call: Call) -> Value | None:
        value = call.get(0)
        return (
            _copy(context, value, call, depth) if isinstance(value, (Container, Instance, Constant)) else None
        )

    return copy


def _call_builtin(name: str) -> Model:
    return lambda context, call: context.call(External(name), call)


MODELS: dict[str, Model] = {
    "collections.OrderedDict": _call_builtin("dict"),
    "collections.deque": _create_deque,
    "collections.defaultdict": _create_default_dictionary,
    "collections.Counter": _create_counter,
    "collections.ChainMap": _chain_mappings,
    "collections.namedtuple": _create_named_tuple,
    "dataclasses.dataclass": _decorate_dataclass,
    "dataclasses.field": _create_field,
    **dict.fromkeys(("attrs.field", "attr.field"), _create_field),
    "dataclasses.fields": _list_fields,
    "dataclasses.replace": _replace_fields,
    "dataclasses.asdict": lambda context, call: _convert_record(context, call, is_tuple=False),
    "dataclasses.astuple": lambda context, call: _convert_record(context, call, is_tuple=True),
    "dataclasses.make_dataclass": lambda context, call: Class(
        get_text(call.get(0)) or "", [], _list_names(call.get(1, "fields"))
    ),
    "types.ModuleType": lambda context, call: create_namespace(context, call.with_args()),
    "types.MethodType": lambda context, call: Partial(call.args[0], call.args[1:]) if call.args else None,
    "weakref.ref": lambda context, call: NativeFunction(lambda inner: call.get(0) or NONE),
    "weakref.proxy": lambda context, call: call.get(0),
    "pickle.dumps": _serialize,
    "pickle.loads": _deserialize,
    "enum.auto": lambda context, call: FieldDefault(None),
    "enum.Enum": _create_enum,
    "types.SimpleNamespace": _create_simple_namespace,
    "types.MappingProxyType": lambda context, call: call.get(0),
    "copy.copy": _create_copier(0),
    "copy.deepcopy": _create_copier(MAX_COPY_DEPTH),
    "copy.replace": _replace_fields,
}
