"""pydantic's models. They are instantiated as dataclasses are; then their fields are converted and validated."""

from collections.abc import Iterator
from functools import partial

from heldout.launches.shell import UNKNOWN_TEXT
from heldout.static.configuration.conversion import get_dictionary
from heldout.static.configuration.structuring import create_record, structure_field
from heldout.static.interpreter.containers import MAX_DEPTH, Dictionary, Sequence, create_dictionary
from heldout.static.interpreter.context import Context, Model
from heldout.static.interpreter.objects import (
    Class,
    FieldDefault,
    Function,
    Instance,
    MethodWrapper,
    NativeFunction,
)
from heldout.static.interpreter.values import NONE, Call, Constant, External, Value, get_constant, get_text
from heldout.static.stdlib.command_line import create_unknown_argument, list_texts, parse_literal
from heldout.static.stdlib.records import create_namespace

_VALIDATED_FIELDS = "__heldout_validated_fields__"  # of a validator; empty for one of the whole model
_SWITCH_WORDS = {"1": True, "yes": True, "on": True, "0": False, "no": False, "off": False}


def _create_field(context: Context, call: Call) -> Value:
    default = call.get(0, "default")
    return (
        default
        if default and get_constant(default) is not ...
        else FieldDefault(call.get(None, "default_factory"))
    )


def _declare_validator(context: Context, call: Call) -> Value:
    def decorate(inner: Call) -> Value:
        member = inner.get(0) or NONE
        function = member.function if isinstance(member, MethodWrapper) else member
        if isinstance(function, Function) and (call.args or get_text(call.get(None, "mode")) == "after"):
            function.slots[_VALIDATED_FIELDS] = Sequence(call.args)
        return member

    return NativeFunction(decorate)


def _iterate_validators(cls: Class) -> Iterator[tuple[Function, list[str]]]:
    for method in (method for base in reversed(cls.mro) for method in base.methods):
        if isinstance(fields := method.slots.get(_VALIDATED_FIELDS), Sequence):
            yield method, list_texts(fields.items)


def _read_environment(context: Context, instance: Instance, call: Call) -> None:
    """An environment variable replaces the default of the field that has its name."""
    cls = instance.cls
    settings, legacy = get_dictionary(cls.find("model_config")), cls.find("Config")
    declared = settings.get_keywords() if settings else legacy.slots if isinstance(legacy, Class) else {}
    delimiter = get_text(declared.get("env_nested_delimiter")) or "__"
    _read_fields(context, instance, call, get_text(declared.get("env_prefix")) or "", delimiter, MAX_DEPTH)


def _read_fields(
    context: Context, instance: Instance, call: Call, prefix: str, delimiter: str, depth: int
) -> None:
    cls, launch = instance.cls, context.invocation.launch
    variables = {name.upper(): text for name, text in launch.environment} if launch else {}
    for field in cls.fields:
        default, name = cls.find(field), f"{prefix}{field}".upper()
        group = instance.slots.get(field)
        if depth and isinstance(group, Instance) and group.cls.derives_from("BaseModel"):
            _read_fields(context, group, call, name + delimiter, delimiter, depth - 1)
        elif type(default) is Constant and instance.slots.get(field) is default:
            value, text = default.value, variables.get(name)
            if text is not None:
                value = text if isinstance(value, str) else parse_literal(text)
                value = _SWITCH_WORDS.get(text.lower(), value) if type(default.value) is bool else value
            option = (
                create_unknown_argument(context, f"${name}", call.node)
                if text and UNKNOWN_TEXT in text
                else context.create_option(f"${name}", value, call.node)
            )
            context.heap.write(instance, field, option)


def _finish_initialization(context: Context, call: Call) -> Value:
    instance = call.args[0].resolve()
    assert isinstance(instance, Instance)
    cls = instance.cls
    if cls.derives_from("BaseSettings"):
        _read_environment(context, instance, call)
    for field, value in list(instance.slots.items()):
        if (converted := structure_field(context, cls, field, value, call)) is not value:
            context.heap.write(instance, field, converted)
    validators = list(_iterate_validators(cls))
    for validator, fields in validators:
        for field in fields:
            if (given := instance.slots.get(field)) and given is not cls.find(field):
                details = create_namespace(context, Call(call.node, [], {"data": _dump(instance)}))
                arguments = [cls, given, details][: len(validator.node.args.args)]
                context.heap.write(instance, field, context.call(validator, call.with_args(*arguments)))
    if cls.find("model_post_init"):
        context.call_method(instance, "model_post_init", call.with_args(NONE))
    for validator in (validator for validator, fields in validators if not fields):
        context.call(validator, call.with_args(instance))
    return instance


def _dump(value: Value, depth: int = MAX_DEPTH) -> Value:
    if not (depth and isinstance(value, Instance) and value.cls.derives_from("BaseModel", "BaseSettings")):
        return value
    fields = {name: member for name, member in value.slots.items() if name[:1] != "_"}
    return create_dictionary({name: _dump(member, depth - 1) for name, member in fields.items()})


def _copy(context: Context, call: Call) -> Value:
    copied = context.call(External("copy.copy"), call.with_args(call.args[0]))
    if isinstance(copied, Instance) and isinstance(changes := call.get(None, "update"), Dictionary):
        copied.slots |= changes.get_keywords()
    return copied


def create_base_class(context: Context, name: str) -> Class:
    def validate(call: Call) -> Value:
        cls = call.args[0]
        assert isinstance(cls, Class)
        return create_record(context, cls, call.get(1, "obj"), call)

    def validate_text(call: Call) -> Value:
        data = context.call(External("json.loads"), call.with_args(*call.values[1:2]))
        return validate(call.with_args(call.args[0], data))

    def bind_class(function: NativeFunction) -> Value:
        return MethodWrapper(function, binds_class=True)

    base = Class(name.rpartition(".")[2], [External(name)])
    base.slots = {
        "__post_init__": NativeFunction(partial(_finish_initialization, context), is_method=True),
        **dict.fromkeys(
            ("model_dump", "dict"), NativeFunction(lambda call: _dump(call.get(0) or NONE), is_method=True)
        ),
        **dict.fromkeys(("model_copy", "copy"), NativeFunction(partial(_copy, context), is_method=True)),
        **dict.fromkeys(("model_validate", "parse_obj"), bind_class(NativeFunction(validate))),
        **dict.fromkeys(("model_validate_json", "parse_raw"), bind_class(NativeFunction(validate_text))),
    }
    return base


def _call_library(name: str) -> Model:
    return lambda context, call: context.call(External(name), call)


MODELS: dict[str, Model] = {
    **dict.fromkeys(("pydantic.Field", "pydantic.PrivateAttr"), _create_field),
    **dict.fromkeys(("pydantic.field_validator", "pydantic.model_validator"), _declare_validator),
    **dict.fromkeys(("pydantic.ConfigDict", "pydantic_settings.SettingsConfigDict"), _call_library("dict")),
    "pydantic.dataclasses.dataclass": _call_library("dataclasses.dataclass"),
}
